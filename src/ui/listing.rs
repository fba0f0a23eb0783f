//! Agents, mail and transcripts as text.

use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use super::figures;
use crate::coordinator::Row;
use crate::protocol::{Block, Message, Name, Record, Stop, text};

/// The agents as a tree.
pub fn agents(rows: &[Row]) -> String {
    let mut children: HashMap<Option<&Name>, Vec<&Row>> = HashMap::new();
    rows.iter().rev().for_each(|row| children.entry(row.parent.as_ref()).or_default().push(row));
    let (mut ordered, mut stack) =
        (Vec::new(), Vec::from_iter(children.remove(&None).into_iter().flatten().map(|row| (row, 0))));
    while let Some((row, indent)) = stack.pop() {
        stack.extend(children.remove(&Some(&row.name)).into_iter().flatten().map(|child| (child, indent + 2)));
        ordered.push((row, indent));
    }
    // Their parent was on a damaged line of the journal.
    ordered.extend(children.into_values().flatten().map(|row| (row, 0)));
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".into());
    let cells = ordered.into_iter().map(|(row, indent)| {
        let status = match (row.status, row.reason) {
            _ if !row.questions.is_empty() => "running (needs approval)".into(),
            (Some(status), Some(reason)) => format!("{status} ({reason})"),
            (status, _) => status.map_or("idle".into(), |status| status.to_string()),
        };
        [
            format!("{}{}", " ".repeat(indent), row.name),
            status,
            or_dash(row.pid.map(|pid| pid.to_string())),
            or_dash(row.task_id.map(String::from)),
            row.turns.to_string(),
            figures::tokens(row.total_tokens),
            or_dash(row.cost_usd.map(figures::dollars)),
            row.restarts.to_string(),
            row.unread.to_string(),
        ]
    });
    let table =
        figures::table(["AGENT", "STATUS", "PID", "TASK", "TURNS", "TOKENS", "COST", "RESTARTS", "UNREAD"], cells);
    let total =
        figures::spend(rows.iter().map(|row| row.total_tokens).sum(), rows.iter().map(|row| row.cost_usd).sum());
    format!("{table}\n{}, {total}", text::count(rows.len() as u64, "agent"))
}

pub fn message(message: &Message) -> String {
    const YEAR_9999: u64 = 253_402_300_799_000;
    let time = |ms: u64| {
        format!("{}  ", humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(ms.min(YEAR_9999))))
    };
    let (time, unread) =
        (message.timestamp.map(time).unwrap_or_default(), if message.read { "" } else { "  (unread)" });
    section(&format!("{time}from {}{unread}", text::preview(&message.from, 80)), &message.text)
}

pub fn record(record: &Record) -> Option<String> {
    Some(match record {
        Record::System { prompt, tools, .. } => {
            section(&format!("system (tools: {})", text::list(tools.iter().map(|tool| &tool.name))), prompt)
        }
        Record::Inherited { conversation, .. } => {
            format!("forked after {}", text::count(conversation.turns.len() as u64, "turn"))
        }
        Record::Task { id } => format!("== task {id} =="),
        Record::User { text, .. } => section("user", text),
        Record::Assistant(reply) => {
            let lines = reply.blocks.iter().filter_map(|block| match block {
                Block::Text(text) => Some(text.clone()),
                Block::Call(call) => Some(format!("-> {} {}", call.name, call.input)),
                Block::Native(_) => None,
            });
            let stop =
                if reply.stop == Stop::Done { String::new() } else { format!(", {:?}", reply.stop).to_lowercase() };
            section(
                &format!("model ({}, {} tokens{stop})", reply.model, reply.usage.total()),
                &lines.collect::<Vec<_>>().join("\n"),
            )
        }
        Record::Summarising { .. } => "== the conversation is too long, and is being summarised ==".into(),
        Record::Compacted { text } => section("in place of the earlier turns", text),
        Record::Output { text } => section("output", text),
        Record::ToolStarted { .. } | Record::Cursor { .. } => return None,
        Record::ToolResult { text, is_error, .. } => {
            section(if *is_error { "tool error" } else { "tool result" }, text)
        }
    })
}

/// Indented, so that no text can pass for a heading.
fn section(heading: &str, body: &str) -> String {
    text::printable(&body.lines().fold(heading.to_owned(), |section, line| section + "\n    " + line))
}
