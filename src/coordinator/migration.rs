//! Bringing a team's files up to the current format.
//!
//! Every reader understands format 1 as it stands, so a command that only reads changes nothing.
//! A migration only appends to the journal. It rewrites no line and touches no transcript, so
//! the positions that key calls and forks do not move.

use super::State;
use crate::config::Settings;
use crate::os;
use crate::protocol::{Entry, Event};
use crate::store::{self, Log, TeamDir, TeamFile};

/// Migrates a team if it is outdated. The caller holds the team's lock, and `state` is what the
/// journal adds up to.
///
/// The new format is stamped last. After a kill at any earlier point the team is still a whole team
/// of format 1, and the next coordinator does what is left.
pub fn migrate(
    team: &TeamDir,
    stored: &TeamFile<Settings>,
    state: &mut State,
) -> store::Result<()> {
    if !stored.is_outdated() {
        return Ok(());
    }
    tracing::info!(team = %team.name(), "migrating the team's files to the current format");

    // Format 1 kept the settings only in `team.json`, which the next start overwrites.
    let mut journal = Log::open(&team.journal())?;
    if state.settings.is_none() {
        let settings = Box::new(stored.settings.for_journal());
        let entry = Entry {
            // The time of the last entry keeps the downtime out of the unfinished tasks' clocks.
            at: state.last_at().unwrap_or_else(os::wall_clock),
            seq: state.seq + 1,
            event: Event::SettingsChanged { settings },
        };
        journal.append(&entry)?;
        state.apply(&entry);
    }
    journal.sync()?;

    TeamFile::new(stored.workspace.clone(), &stored.settings).write(team)
}
