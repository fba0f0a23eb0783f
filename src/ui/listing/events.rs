//! The entries of the journal, as `swarm events` shows them.

use serde_json::{Map, Value};

use super::{MAX_SENDER_CHARS, section};
use crate::coordinator::State;
use crate::protocol::{
    Entry, Event, Exit, FileChanges, MergeResult, MergeVerdict, Name, RewindKind, TaskId,
    ToolOutcome, text,
};
use crate::ui::figures;

/// How many characters are shown of what an entry says.
const MAX_SENTENCE_CHARS: usize = 300;

/// An entry after its time. `state` is the state that the entry has led to.
pub fn entry(entry: &Entry, state: &State) -> String {
    let time = figures::time(entry.at);
    let sentence = text::preview(&describe(&entry.event, state), MAX_SENTENCE_CHARS);
    let line = format!("{time}  {sentence}");

    match &entry.event {
        // A bridge has no mailbox, so this is the one place where its mail can be read.
        Event::Bridged { text, .. } => section(&line, text),
        _ => text::printable(&line),
    }
}

fn describe(event: &Event, state: &State) -> String {
    let label = |task: &TaskId| task_label(*task, state);

    match event {
        Event::TeamStarted { pid } => format!("the team starts (pid {pid})"),
        Event::TeamStopped => "the team stops".into(),
        Event::SettingsChanged { settings } => settings_change(settings, state),
        Event::BudgetRenewed => "the budgets are renewed".into(),
        Event::PointMarked { point } => {
            format!("point {}, {}: {}", point.number, point.agent, point.what)
        }
        Event::FilesChanged { changes } => changed_files(changes),
        Event::StepEnded { point, gap: None } => format!("the step of point {point} has ended"),
        Event::StepEnded {
            point,
            gap: Some(gap),
        } => {
            format!("the step of point {point} has ended, and {gap}")
        }
        Event::PointsDropped { .. } => "the oldest points are dropped".into(),
        Event::Rewound { rewind } => match rewind.kind {
            RewindKind::Undo => format!("the team goes back to before point {}", rewind.point),
            RewindKind::FilesOnly => format!("the files go back to before point {}", rewind.point),
            RewindKind::Redo => format!("the undo to point {} is taken back", rewind.point),
        },
        Event::AgentCreated { agent } => {
            format!("{} is made, of the type {}", agent.name, agent.agent_type)
        }

        Event::TaskCreated { task, .. } => {
            format!("{} is pending: {}", label(&task.id), task.description)
        }
        Event::PromptAdded { task, prompt } => format!("{} gets a prompt: {prompt}", label(task)),
        Event::TaskStarted { task } => format!("{} is running", label(task)),
        Event::TaskStopping { task, cause } => format!("{} is being ended: {cause}", label(task)),
        Event::TaskEnded { notification } => {
            let task = label(&notification.task_id);
            format!("{task} is {}", notification.status)
        }
        Event::TaskAnnounced { task } => {
            let recipient = state.result_recipient(*task);
            format!("{} is reported to {recipient}", label(task))
        }

        Event::WorkerStarted { agent, pid, node } => match node {
            Some(node) => format!("{agent} is on {node}"),
            None => format!("{agent} has pid {pid}"),
        },
        Event::WorkerExited {
            agent,
            death,
            restart,
        } => worker_exit(agent, death.as_ref(), *restart),

        Event::CallStarted { agent, model, .. } => format!("{agent} calls {model}"),
        Event::CallAnswered {
            agent,
            spent,
            tools,
            ..
        } => {
            let spend = figures::spend(spent.tokens, Some(spent.usd));
            format!("{agent} is answered ({spend}) {}", tools.join(", "))
        }
        Event::CallFailed { agent, error, .. } => format!("{agent}'s call fails: {error}"),
        Event::OutageBegan { error, .. } => format!("an outage begins: {error}"),
        Event::CallHeld { agent, model } => format!("{agent} waits for {model}"),
        Event::OutageEnded { model } => format!("{model} answers again"),
        Event::FallbackBegan {
            fallback, error, ..
        } => format!("{fallback} takes over: {error}"),
        Event::ServiceLost { error } => format!("the team gives up waiting: {error}"),
        Event::LimitsLearned { model, learned, .. } => format!(
            "{model} takes {} tokens, and writes up to {}",
            learned.context_window, learned.max_output
        ),
        Event::AnswerKept { agent, .. } => format!("{agent}'s answer is kept for its next process"),

        Event::ToolEnded { agent, id, outcome } => tool_end(agent, id, *outcome, state),
        Event::CheckStarted { by, command } => format!("{by} runs a check: {command}"),
        Event::CheckEnded { by, check } => {
            let outcome = check.failure.as_deref().unwrap_or("passed");
            format!("{by}'s check {outcome}: {}", check.command)
        }
        Event::MergeEnded { by, merge } => merge_end(by, merge),

        Event::MailArrived {
            from, to, preview, ..
        } => format!("{from} writes to {to}: {preview}"),
        Event::Bridged { from, to, .. } => {
            let from = text::preview(from, MAX_SENDER_CHARS);
            format!("{from} writes to bridge:{to}")
        }
        Event::Asked { question } => {
            let agent = &question.agent;
            format!("{agent} asks ({}): {}", question.id, question.what)
        }
        Event::Decided { id, approved: true } => format!("{id} is approved"),
        Event::Decided { id, .. } => format!("{id} is denied"),
        Event::BoardChanged { item, .. } => {
            let id = item.id;
            format!(
                "item {id} of the board is {}: {}",
                item.status, item.subject
            )
        }
        Event::BoardSettled { .. } => "the lead is told that the board has come to rest".into(),
        Event::TeammateDismissed { agent } => format!("{agent} is dismissed"),
        Event::TakenOver { agent, takeover } => {
            format!("{agent} takes over the work of {}", takeover.from)
        }
        Event::Warning { text } => format!("warning: {text}"),
    }
}

/// A task's agent and id, or `?` if the line that made the task is damaged.
fn task_label(id: TaskId, state: &State) -> String {
    match state.tasks.get(&id) {
        Some(task) => format!("{} {id}", task.spec.agent),
        None => "?".into(),
    }
}

/// The settings that differ from those before. The first time, those are all that have a value.
fn settings_change(settings: &Map<String, Value>, state: &State) -> String {
    let mut changes = Vec::new();
    for (key, value) in settings {
        let earlier = state.earlier_settings.get(key).unwrap_or(&Value::Null);
        let stays_unset = is_unset(earlier) && is_unset(value);
        if value != earlier && !stays_unset {
            changes.push(setting(key, value));
        }
    }
    for (key, earlier) in &state.earlier_settings {
        if !settings.contains_key(key) && !is_unset(earlier) {
            changes.push(setting(key, &Value::Null));
        }
    }

    if changes.is_empty() {
        return "the settings stay as they are".into();
    }
    format!("the settings become: {}", changes.join(", "))
}

fn changed_files(changes: &FileChanges) -> String {
    let points = text::list(&changes.points);
    if changes.files.is_empty() {
        return format!("after point {points}, only folders or ignored files have changed");
    }
    format!(
        "after point {points}, these have changed: {}",
        changes.files.join(", ")
    )
}

fn setting(key: &str, value: &Value) -> String {
    match value {
        _ if is_unset(value) => format!("no {key}"),
        Value::String(word) => format!("{key} {word}"),
        _ => format!("{key} {value}"),
    }
}

fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) | Value::String(_) => false,
    }
}

fn worker_exit(agent: &Name, death: Option<&Exit>, is_restarted: bool) -> String {
    match death {
        None => format!("{agent}'s process is ended"),
        Some(exit) if is_restarted => format!("{agent} {exit}, and is restarted"),
        Some(exit) => format!("{agent} {exit}"),
    }
}

fn tool_end(name: &Name, key: &str, outcome: ToolOutcome, state: &State) -> String {
    let agent = state.agents.get(name);
    let call = match agent.and_then(|agent| agent.last_ended_tool.as_ref()) {
        Some(call) if call.id == key => call.to_string(),
        // The line that made the call is damaged.
        _ => key.to_owned(),
    };
    match outcome {
        ToolOutcome::Succeeded => format!("{name}'s tool succeeds: {call}"),
        ToolOutcome::Failed => format!("{name}'s tool fails: {call}"),
    }
}

fn merge_end(by: &Name, merge: &MergeResult) -> String {
    let source = &merge.source;
    let obstacle = match &merge.verdict {
        MergeVerdict::Merged => return format!("{by} merges the work of {source}"),
        MergeVerdict::NothingNew => return format!("{by} has nothing to merge from {source}"),
        MergeVerdict::Conflict { files } => format!("conflict in {files}"),
        MergeVerdict::CheckFailed { how, .. } => format!("the check {how}"),
        MergeVerdict::Refused { reason } => reason.clone(),
    };
    format!("{by} leaves out the work of {source}: {obstacle}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protocol::AgentSpec;

    /// Applies an event, and returns what is said of it.
    fn describe_next(state: &mut State, mut event: Value) -> String {
        event["at"] = json!(0);
        let entry: Entry = serde_json::from_value(event).unwrap();
        state.apply(&entry);
        describe(&entry.event, state)
    }

    #[test]
    fn only_the_settings_that_change_are_named() {
        let mut state = State::default();
        let mut change_to = |settings: Value| {
            let event = json!({"event": "settings_changed", "settings": settings});
            describe_next(&mut state, event)
        };

        let first = change_to(json!({"model": "m", "max_turns": 5, "check": "make", "deny": []}));
        let second = change_to(json!({"model": "m", "max_turns": 9, "deny": []}));

        assert_eq!(
            first,
            "the settings become: model m, max_turns 5, check make"
        );
        assert_eq!(second, "the settings become: max_turns 9, no check");
    }

    #[test]
    fn the_end_of_a_tool_names_its_call_if_that_is_known() {
        let mut state = State::default();
        state.add_agent(AgentSpec::lead());
        let answer = json!({
            "event": "call_answered",
            "agent": "lead",
            "usage": {},
            "spent": {"tokens": 1, "usd": 0.0},
            "tools": ["Read a.rs"],
            "calls": [{"id": "known", "name": "Read", "input": "a.rs", "position": 1}],
        });
        describe_next(&mut state, answer);
        let mut end = |key: &str, outcome: &str| {
            let mut event = json!({"event": "tool_ended", "agent": "lead", "id": key});
            event["outcome"] = json!(outcome);
            describe_next(&mut state, event)
        };

        assert_eq!(end("known", "succeeded"), "lead's tool succeeds: Read a.rs");
        assert_eq!(end("lost", "failed"), "lead's tool fails: lost");
    }

    #[test]
    fn checks_and_merges_say_what_came_of_them() {
        let check_ended = |failure: Option<&str>| {
            let check = json!({"command": "make", "failure": failure, "output": "noise"});
            json!({"event": "check_ended", "by": "w", "check": check})
        };
        let merge_ended = |verdict: Value| {
            let merge = json!({"source": "w", "verdict": verdict});
            json!({"event": "merge_ended", "by": "user", "merge": merge})
        };
        let cases = [
            (
                json!({"event": "check_started", "by": "w", "command": "make"}),
                "w runs a check: make",
            ),
            (check_ended(None), "w's check passed: make"),
            (
                check_ended(Some("exited with status 2")),
                "w's check exited with status 2: make",
            ),
            (
                merge_ended(json!({"kind": "merged"})),
                "user merges the work of w",
            ),
            (
                merge_ended(json!({"kind": "conflict", "files": "a.rs"})),
                "user leaves out the work of w: conflict in a.rs",
            ),
        ];

        for (event, expected) in cases {
            assert_eq!(describe_next(&mut State::default(), event), expected);
        }
    }
}
