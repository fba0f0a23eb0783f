//! The one fold of a team's journal into its [`State`].

use super::State;
use crate::protocol::{Entry, Event};
use crate::store::{self, Damage, JournalReader, TeamDir};

/// A team's state as far as its journal has been read.
///
/// Coordinators, commands and views all get their state here, so they agree on it.
pub struct Replay {
    team: TeamDir,
    journal: JournalReader,
    pub state: State,
}

impl Replay {
    /// Starts before the first entry.
    pub fn new(team: &TeamDir) -> Self {
        Self {
            team: team.clone(),
            journal: JournalReader::new(team),
            state: State::default(),
        }
    }

    /// The state just after the entry numbered `seq`.
    pub fn state_at(team: &TeamDir, seq: u64) -> store::Result<State> {
        let mut state = State::default();
        JournalReader::new(team).read(|entry| {
            if entry.seq <= seq {
                apply(team, &mut state, &entry);
            }
        })?;
        Ok(state)
    }

    /// Applies the entries that are new, and returns the damaged lines among them. `observe` sees
    /// each entry with the state that it has led to.
    pub fn catch_up(
        &mut self,
        mut observe: impl FnMut(&Entry, &State),
    ) -> store::Result<Vec<Damage>> {
        self.journal.read(|entry| {
            apply(&self.team, &mut self.state, &entry);
            observe(&entry, &self.state);
        })
    }

    /// How many bytes of the journal have been read.
    pub fn offset(&self) -> u64 {
        self.journal.offset()
    }
}

fn apply(team: &TeamDir, state: &mut State, entry: &Entry) {
    // If the line that made an agent is damaged, the agent's meta file says the same.
    if let Event::TaskCreated { task, .. } = &entry.event
        && !state.agents.contains_key(&task.agent)
    {
        match store::read_json(&team.meta(&task.agent)) {
            Ok(Some(spec)) => state.add_agent(spec),
            Ok(None) => {}
            Err(error) => {
                tracing::warn!(%error, "an agent is lost along with its line of the journal")
            }
        }
    }
    state.apply(entry);
}
