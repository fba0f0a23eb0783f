//! The records of a transcript, as `swarm logs` and the dashboard show them.

use super::section;
use crate::protocol::{Block, Record, Reply, StopReason, text};

/// A record in full, unless it is only the runtime's bookkeeping.
pub fn record(record: &Record) -> Option<String> {
    let shown = match record {
        Record::System { prompt, tools, .. } => {
            let names = text::list(tools.iter().map(|tool| &tool.name));
            section(&format!("system (tools: {names})"), prompt)
        }
        Record::Inherited { conversation, .. } => {
            let turns = text::count(conversation.turns.len() as u64, "turn");
            format!("forked after {turns}")
        }
        Record::TakenOver(taken) => section(
            &format!("in place of all that, the work of {}", taken.from),
            &taken.result,
        ),
        Record::Passed => "== the work is to be reviewed ==".into(),
        Record::Reviewed { findings } if findings.is_empty() => {
            "== the review finds nothing ==".into()
        }
        Record::Reviewed { findings } => section("review", &findings.join("\n")),
        Record::Task { id, .. } => format!("== task {id} =="),
        Record::User { content, .. } => section("user", &content.text()),
        Record::Noted { content, .. } => section("note", &content.text()),
        Record::Cleared { .. } => "== the conversation starts anew ==".into(),
        Record::Assistant(reply) => model_reply(reply),
        Record::ToolResult {
            content,
            is_error: true,
            ..
        } => section("tool error", &content.text()),
        Record::ToolResult { content, .. } => section("tool result", &content.text()),
        Record::Withdrawn { .. } => {
            "== a message does not fit the model's context, and is withdrawn ==".into()
        }
        Record::Dropped { .. } => "== a prompt is refused ==".into(),
        Record::Halted { cause, .. } => format!("== the task must end: {cause} =="),
        Record::Skill { name, .. } => format!("== {name} is in use =="),
        Record::Summarising { .. } => {
            "== the conversation is too long, and is being summarised ==".into()
        }
        Record::Compacted { text } => section("in place of the earlier turns", text),
        Record::ImagesRefused { error } => section("the images so far are refused", error),
        Record::Output { text } => section("output", text),
        Record::ToolStarted { .. } | Record::Cursor { .. } | Record::Rewound { .. } => return None,
    };
    Some(shown)
}

fn model_reply(reply: &Reply) -> String {
    let mut facts = format!("{}, {} tokens", reply.model, reply.usage.total());
    if reply.stop != StopReason::Done {
        facts += &format!(", {:?}", reply.stop).to_lowercase();
    }

    let mut lines = Vec::new();
    for block in &reply.blocks {
        match block {
            Block::Text(text) => lines.push(text.clone()),
            Block::Call(call) => lines.push(format!("-> {} {}", call.name, call.input)),
            // Only the model's service can read these.
            Block::Native(_) => {}
        }
    }
    section(&format!("model ({facts})"), &lines.join("\n"))
}
