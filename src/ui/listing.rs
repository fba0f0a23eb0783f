//! Agents, mail and transcripts as text.

use std::time::{Duration, UNIX_EPOCH};

use super::figures;
use crate::coordinator::{AgentRow, State, TreeNode};
use crate::protocol::{Block, Entry, Event, Message, Millis, Record, StopReason, text};

/// The agents as a tree.
pub fn agents(state: &State, rows: &[AgentRow]) -> String {
    let ordered = state
        .tree()
        .into_iter()
        .filter_map(|TreeNode { agent, level }| {
            Some((
                rows.get(state.agents.get_index_of(&agent.spec.name)?)?,
                level * 2,
            ))
        });
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".into());
    let cells = ordered.map(|(row, indent)| {
        let status = match (row.status, row.reason) {
            _ if !row.questions.is_empty() => "running (needs approval)".into(),
            (Some(status), Some(reason)) => format!("{status} ({reason})"),
            (status, _) => status.map_or("idle".into(), |status| status.to_string()),
        };
        [
            format!("{}{}", " ".repeat(indent), row.name),
            status,
            or_dash(
                row.pid
                    .map(|pid| pid.to_string())
                    .or(row.node.as_ref().map(|node| format!("on {node}"))),
            ),
            or_dash(row.task_id.map(String::from)),
            row.turns.to_string(),
            figures::tokens(row.total_tokens),
            or_dash(row.cost_usd.map(figures::dollars)),
            row.restarts.to_string(),
            row.unread.to_string(),
        ]
    });
    let table = figures::table(
        [
            "AGENT", "STATUS", "PID", "TASK", "TURNS", "TOKENS", "COST", "RESTARTS", "UNREAD",
        ],
        cells,
    );
    let total = state.total();
    let total = figures::spend(total.tokens, total.cost);
    format!(
        "{table}\n{}, {total}",
        text::count(rows.len() as u64, "agent")
    )
}

pub fn time(at: Millis) -> String {
    const YEAR_9999: Millis = 253_402_300_799_000;
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(at.min(YEAR_9999)))
        .to_string()
}

/// A line of the journal. The entry must be part of the state.
pub fn entry(Entry { at, event, .. }: &Entry, state: &State) -> String {
    let of_task = |task| {
        state.tasks.get(task).map_or_else(
            || "?".into(),
            |task| format!("{} {}", task.spec.agent, task.spec.id),
        )
    };
    let said = match event {
        Event::TeamStarted { pid } => format!("the team starts (pid {pid})"),
        Event::TeamStopped => "the team stops".into(),
        Event::SettingsChanged { settings } => {
            format!("the settings are {}", serde_json::json!(settings))
        }
        Event::ToolEnded { agent, id, outcome } => format!(
            "{agent}'s call {id} has {}",
            if *outcome == crate::protocol::ToolOutcome::Succeeded {
                "succeeded"
            } else {
                "failed"
            }
        ),
        Event::CheckStarted { by, command } => format!("{by} runs the check `{command}`"),
        Event::CheckEnded { by, check } => format!(
            "{by}'s check {}",
            check.failure.as_deref().unwrap_or("passed")
        ),
        Event::MergeEnded { by, merge } => format!("{by} merges {merge}"),
        Event::BudgetRenewed => "the budgets are renewed".into(),
        Event::AgentCreated { agent } => {
            format!("{} is made, of the type {}", agent.name, agent.kind)
        }
        Event::TaskCreated { task, .. } => {
            format!("{} is pending: {}", of_task(&task.id), task.description)
        }
        Event::PromptAdded { task, prompt } => format!("{} gets a prompt: {prompt}", of_task(task)),
        Event::TaskStarted { task } => format!("{} is running", of_task(task)),
        Event::TaskStopping { task, cause } => {
            format!("{} is being ended: {}", of_task(task), cause)
        }
        Event::TaskEnded { notification } => format!(
            "{} is {}",
            of_task(&notification.task_id),
            notification.status
        ),
        Event::TaskAnnounced { task } => {
            format!(
                "{} is reported to {}",
                of_task(task),
                state.result_recipient(*task)
            )
        }
        Event::WorkerStarted {
            agent,
            node: Some(node),
            ..
        } => format!("{agent} is on {node}"),
        Event::WorkerStarted { agent, pid, .. } => format!("{agent} has pid {pid}"),
        Event::WorkerExited {
            agent, death: None, ..
        } => format!("{agent}'s process is ended"),
        Event::WorkerExited {
            agent,
            death: Some(exit),
            restart,
        } => {
            format!(
                "{agent} {exit}{}",
                if *restart { ", and is restarted" } else { "" }
            )
        }
        Event::CallStarted { agent, model, .. } => format!("{agent} calls {model}"),
        Event::CallAnswered {
            agent,
            spent,
            tools,
            ..
        } => {
            format!(
                "{agent} is answered ({}) {}",
                figures::spend(spent.tokens, Some(spent.usd)),
                tools.join(", ")
            )
        }
        Event::CallFailed { agent, error, .. } => format!("{agent}'s call fails: {error}"),
        Event::AnswerKept { agent, .. } => format!("{agent}'s answer is kept for its next process"),
        Event::MailArrived {
            from, to, preview, ..
        } => format!("{from} writes to {to}: {preview}"),
        Event::Bridged { from, to, text, .. } => {
            return section(
                &format!(
                    "{}  {} writes to bridge:{to}",
                    time(*at),
                    text::preview(from, 80)
                ),
                text,
            );
        }
        Event::Asked { question } => format!(
            "{} asks ({}): {}",
            question.agent, question.id, question.what
        ),
        Event::Decided { id, approved } => {
            format!("{id} is {}", if *approved { "approved" } else { "denied" })
        }
        Event::BoardChanged { item, .. } => {
            format!(
                "item {} of the board is {}: {}",
                item.id, item.status, item.subject
            )
        }
        Event::Warning { text } => format!("warning: {text}"),
    };
    text::printable(&format!("{}  {}", time(*at), text::preview(&said, 300)))
}

pub fn message(message: &Message) -> String {
    let (time, unread) = (
        message
            .timestamp
            .map(|at| time(at) + "  ")
            .unwrap_or_default(),
        if message.read { "" } else { "  (unread)" },
    );
    section(
        &format!("{time}from {}{unread}", text::preview(&message.from, 80)),
        &message.text,
    )
}

pub fn record(record: &Record) -> Option<String> {
    Some(match record {
        Record::System { prompt, tools, .. } => section(
            &format!(
                "system (tools: {})",
                text::list(tools.iter().map(|tool| &tool.name))
            ),
            prompt,
        ),
        Record::Inherited { conversation, .. } => {
            format!(
                "forked after {}",
                text::count(conversation.turns.len() as u64, "turn")
            )
        }
        Record::Task { id } => format!("== task {id} =="),
        Record::User { content, .. } => section("user", &content.text()),
        Record::Assistant(reply) => {
            let lines = reply.blocks.iter().filter_map(|block| match block {
                Block::Text(text) => Some(text.clone()),
                Block::Call(call) => Some(format!("-> {} {}", call.name, call.input)),
                Block::Native(_) => None,
            });
            let stop = if reply.stop == StopReason::Done {
                String::new()
            } else {
                format!(", {:?}", reply.stop).to_lowercase()
            };
            section(
                &format!(
                    "model ({}, {} tokens{stop})",
                    reply.model,
                    reply.usage.total()
                ),
                &lines.collect::<Vec<_>>().join("\n"),
            )
        }
        Record::Summarising { .. } => {
            "== the conversation is too long, and is being summarised ==".into()
        }
        Record::Compacted { text } => section("in place of the earlier turns", text),
        Record::Output { text } => section("output", text),
        Record::ToolStarted { .. } | Record::Cursor { .. } => return None,
        Record::ToolResult {
            content, is_error, ..
        } => section(
            if *is_error {
                "tool error"
            } else {
                "tool result"
            },
            &content.text(),
        ),
    })
}

/// Indented, so that no text can pass for a heading.
fn section(heading: &str, body: &str) -> String {
    text::printable(&body.lines().fold(heading.to_owned(), |section, line| {
        section + "\n    " + line
    }))
}
