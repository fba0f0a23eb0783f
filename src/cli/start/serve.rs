//! Keeping a team up until the user stops it.

use std::future::pending;

use anyhow::Result;

use super::welcome::{Interface, Welcome};
use crate::cli::{Code, board, outcome};
use crate::client::{LockedTeam, Team, log_file};
use crate::coordinator::{Observer, Snapshot, State, Until};
use crate::os::process::{Starting, StopSignal};
use crate::protocol::{Entry, Event, Request, Status};
use crate::ui::{self, Progress};

/// Runs the team for as long as the user chats with its lead.
pub fn with_chat(locked: LockedTeam) -> Result<Code> {
    let team = locked.team.clone();
    let welcome = Welcome::new(&locked, Interface::Chat);
    let signal = ui::chat::converse(locked, |state| welcome.text(state))?;
    let state = Snapshot::read(&team.dir)?.state;
    Ok(take_leave(&team, &state, signal))
}

/// Runs the team until a signal comes, with a line for each thing that happens.
///
/// With `starting`, this process leaves the terminal as soon as the team is up.
pub fn with_progress(
    locked: LockedTeam,
    opening: Option<Request>,
    starting: Option<Starting>,
) -> Result<Code> {
    let team = locked.team.clone();
    let mut observer = ServingProgress {
        progress: Progress::start(team.name())?,
        team: team.clone(),
        welcome: Welcome::new(&locked, Interface::Commands),
        starting,
    };

    let finished = locked.run(opening, Until::Stopped, &mut observer, pending())?;
    // Dropping the observer writes its last lines, which must come before the farewell.
    drop(observer);
    Ok(take_leave(&team, &finished.state, finished.signal))
}

fn take_leave(team: &Team, state: &State, signal: Option<StopSignal>) -> Code {
    board::note_open_items(state);
    ui::note(&outcome::farewell(team, state));

    match signal {
        None if state.models.lost.is_some() => Code::Failed,
        Some(StopSignal::Interrupt) => Code::Interrupted,
        // `swarm stop` is the ordinary end of a team that stays up.
        Some(StopSignal::Terminate) | None => Code::Done,
    }
}

/// Narrates a team that stays up, and prints the result of each task that the user asked for.
struct ServingProgress {
    progress: Progress,
    team: Team,
    welcome: Welcome,
    starting: Option<Starting>,
}

impl Observer for ServingProgress {
    fn entry(&mut self, entry: &Entry, state: &State) {
        self.progress.show(entry, state);

        if let Event::TaskEnded { notification } = &entry.event
            && notification.status == Status::Completed
            && state.result_recipient(notification.task_id).is_user()
            && state.tasks[&notification.task_id].spec.errand.is_none()
        {
            let agent = &state.tasks[&notification.task_id].spec.agent;
            let result = format!("{agent}: {}", notification.result);
            self.progress.result(result);
        }
    }

    fn ready(&mut self, state: &State) -> Result<()> {
        // The team is of use even if nobody reads its welcome.
        if let Err(error) = ui::print(&self.welcome.text(state)) {
            ui::warn(error);
        }
        if let Some(starting) = self.starting.take() {
            starting.ready(&log_file(&self.team)?)?;
        }
        Ok(())
    }
}
