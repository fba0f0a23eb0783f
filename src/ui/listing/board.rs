//! The team's board as a table.

use crate::coordinator::State;
use crate::protocol::{Name, text};
use crate::ui::figures;

const HEADING: [&str; 5] = ["ID", "STATUS", "OWNER", "WAITS FOR", "SUBJECT"];
const MAX_SUBJECT_CHARS: usize = 100;

pub fn board(state: &State) -> String {
    let rows = state.board.iter().map(|item| {
        [
            item.id.to_string(),
            item.status.to_string(),
            item.owner.as_ref().map(Name::to_string).unwrap_or_default(),
            text::list(state.board().blockers(item)),
            text::preview(&item.subject, MAX_SUBJECT_CHARS),
        ]
    });
    figures::table(HEADING, rows)
}
