//! `swarm board`, and the note with which a run names the items that it leaves open.

use anyhow::Result;

use crate::client::Team;
use crate::coordinator::State;
use crate::protocol::text;
use crate::ui::{self, listing};

/// How many open items the end of a run names.
const MAX_ITEMS_NAMED: usize = 20;

pub fn list(team: &Team, json: bool) -> Result<()> {
    let state = team.snapshot()?.state;
    if json {
        ui::print_json(&state.board)?;
    } else if state.board.is_empty() {
        ui::note("The board is empty.");
    } else {
        ui::print(&listing::board(&state))?;
    }
    Ok(())
}

pub fn note_open_items(state: &State) {
    let open = Vec::from_iter(state.board.iter().filter(|item| item.is_open()));
    if open.is_empty() {
        return;
    }

    let count = text::count(open.len() as u64, "open item");
    let mut note = format!("The board still has {count}:");
    for item in open.iter().take(MAX_ITEMS_NAMED) {
        note += &format!("\n  {}", state.board().line(item));
    }
    if open.len() > MAX_ITEMS_NAMED {
        note += "\n  and more, which `swarm board` lists";
    }
    ui::note(&note);
}
