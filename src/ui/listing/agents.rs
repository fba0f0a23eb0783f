//! The table of `swarm ps`.

use crate::coordinator::{Activity, AgentRow, State, TreeNode};
use crate::os;
use crate::protocol::text;
use crate::ui::figures;

const HEADING: [&str; 9] = [
    "AGENT", "STATUS", "PID", "TASK", "TURNS", "TOKENS", "COST", "RESTARTS", "UNREAD",
];
const EMPTY_CELL: &str = "-";

/// The agents as a tree, and under it their totals. `rows` is in the order of `state.agents`.
pub fn agents(state: &State, rows: &[AgentRow]) -> String {
    let mut body = Vec::new();
    for TreeNode { agent, level } in state.tree() {
        let index = state.agents.get_index_of(&agent.spec.name);
        if let Some(row) = index.and_then(|index| rows.get(index)) {
            body.push(cells(row, level, state));
        }
    }

    let table = figures::table(HEADING, body);
    let count = text::count(rows.len() as u64, "agent");
    let total = state.total();
    let spend = figures::spend(total.tokens, total.cost);
    let mut lines = vec![table];
    lines.extend(outages(state));
    lines.push(format!("{count}, {spend}"));
    lines.join("\n")
}

/// A line for each model that agents wait for, or for the one that made the team stop.
fn outages(state: &State) -> Vec<String> {
    let mut lines = Vec::new();
    for (model, error) in &state.models.outages {
        if let Some(waiting) = figures::waiting_for(model, state, os::wall_clock()) {
            lines.push(text::printable(&format!("{waiting}: {error}")));
        }
    }
    lines.sort();

    if let Some(error) = &state.models.lost {
        lines.push(text::printable(&format!("The team has stopped: {error}")));
    }
    lines
}

fn cells(row: &AgentRow, level: usize, state: &State) -> [String; 9] {
    [
        format!("{}{}", "  ".repeat(level), row.name),
        status(row, state),
        location(row),
        row.task_id.map_or(EMPTY_CELL.into(), String::from),
        row.turns.to_string(),
        figures::tokens(row.total_tokens),
        row.cost_usd.map_or(EMPTY_CELL.into(), figures::dollars),
        row.restarts.to_string(),
        row.unread.to_string(),
    ]
}

fn status(row: &AgentRow, state: &State) -> String {
    if let Some(current) = state.activity(&row.name)
        && let Activity::NeedsApproval(_) = current.activity
    {
        return "running (needs approval)".into();
    }
    if let Some(waiting) = &row.waiting {
        return format!("running (waiting for {})", waiting.model);
    }
    let Some(status) = row.status else {
        return "idle".into();
    };
    match row.reason {
        Some(reason) => format!("{status} ({reason})"),
        None => status.to_string(),
    }
}

fn location(row: &AgentRow) -> String {
    if let Some(pid) = row.pid {
        pid.to_string()
    } else if let Some(node) = &row.node {
        format!("on {node}")
    } else {
        EMPTY_CELL.into()
    }
}
