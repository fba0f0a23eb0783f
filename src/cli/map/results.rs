//! Printing the results of a map that has ended.

use std::io;

use serde_json::{Value, json};

use super::spend;
use crate::cli::escalations;
use crate::client::MapRun;
use crate::coordinator::{State, Task};
use crate::protocol::{Notification, Status, text};
use crate::ui;
use crate::workflow::Item;

const LABEL_CHARS: usize = 200;
const SUMMARY_CHARS: usize = 300;

#[derive(Clone, Copy)]
pub enum Format {
    /// A Markdown section for each item, or with `--reduce` only the combined result.
    Text,
    /// A JSON object for each item, and one more for the combined result.
    Json,
}

/// Prints each item's result and the combined one, and then notes how many were completed.
pub fn print(map: &MapRun, ended: &Notification, state: &State, format: Format) -> io::Result<()> {
    let is_reduced = map.plan.reduce.is_some();
    for (key, item) in &map.plan.items {
        let result = map.task_of(key, state).and_then(Task::notification);
        let result = result.map(AsRef::as_ref);
        match format {
            Format::Json => ui::print_json(&row(map, item, result))?,
            Format::Text if is_reduced => {}
            Format::Text => ui::print(&section(item, result))?,
        }
    }

    if is_reduced && !ended.result.is_empty() {
        match format {
            Format::Json => {
                let row = json!({"item": null, "status": ended.status, "result": ended.result});
                ui::print_json(&row)?;
            }
            Format::Text => ui::print(&ended.result)?,
        }
    }
    ui::note(&summary(map, state));
    Ok(())
}

fn row(map: &MapRun, item: &Item, ended: Option<&Notification>) -> Value {
    let Some(ended) = ended else {
        return json!({"item": item.value, "status": Status::Pending, "result": null});
    };

    let mut row = json!({"item": item.value, "status": ended.status, "result": ended.result});
    if ended.reason.is_some() {
        row["reason"] = json!(ended.reason);
        row["error"] = json!(ended.summary);
    } else if map.plan.each.schema.is_some() {
        // A result that is not JSON after all is still shown, as text.
        if let Ok(parsed) = serde_json::from_str(&ended.result) {
            row["result"] = parsed;
        }
    }
    if let Some(changes) = &ended.changes {
        row["branch"] = json!(changes.branch);
    }
    if let Some(findings) = &ended.findings {
        row["findings"] = json!(findings);
    }
    if !ended.notes.is_empty() {
        row["notes"] = json!(ended.notes);
    }
    row
}

fn section(item: &Item, ended: Option<&Notification>) -> String {
    let label = text::preview(&item.label(), LABEL_CHARS);
    let Some(ended) = ended else {
        return format!("## {label} (not begun)");
    };

    let mut heading = format!("## {label}");
    if ended.reason.is_some() {
        let summary = text::preview(&ended.summary, SUMMARY_CHARS);
        heading += &format!(" ({}: {summary})", ended.status);
    } else if let Some(changes) = &ended.changes {
        heading += &format!(" (branch {})", changes.branch);
    }
    let mut section = format!("{heading}\n{}", ended.result);
    for finding in ended.findings.iter().flatten() {
        section += &format!("\nOpen finding of its review: {finding}");
    }
    section
}

fn summary(map: &MapRun, state: &State) -> String {
    let mut completed = 0;
    let mut reused = 0;
    for (key, _) in &map.plan.items {
        if let Some(task) = map.task_of(key, state)
            && task.status() == Status::Completed
        {
            completed += 1;
            if !map.has_started(task) {
                reused += 1;
            }
        }
    }

    let total = text::count(map.plan.items.len() as u64, "item");
    let spend = spend(map, state);
    let escalations = escalations::summary_of_plan(map.task, state);
    format!("{completed} of {total} completed, {reused} reused; {spend}{escalations}")
}
