//! The one fold of a team's journal into its [`State`].

use std::io;

use tracing::{debug, warn};

use super::State;
use super::state_cache::{self, JournalPlace};
use crate::protocol::{Entry, Event, Name};
use crate::store::{self, Damage, IoContext, JournalReader, Jump, TeamDir, Timeline};

/// So many entries take a moment to read. A cache is made no more often.
pub const ENTRIES_WORTH_A_CACHE: u64 = 5000;

/// A team's state as far as its journal has been read.
///
/// Coordinators, commands and views all get their state here, so they agree on it. One that follows
/// a team keeps its replay, and calls [`Replay::catch_up`] again and again.
pub struct Replay {
    team: TeamDir,
    journal: JournalReader,
    /// Goes ahead, to find the entries that an undo has taken back. This is `None` if they are
    /// wanted.
    scout: Option<JournalReader>,
    jumps: Vec<Jump>,
    pub state: State,
}

impl Replay {
    /// Starts before the first entry.
    pub fn new(team: &TeamDir) -> Self {
        Self {
            scout: Some(JournalReader::new(team)),
            ..Self::whole(team)
        }
    }

    /// As [`Self::new`], for showing the journal itself: the state forgets nothing that was undone.
    pub fn whole(team: &TeamDir) -> Self {
        Self {
            team: team.clone(),
            journal: JournalReader::new(team),
            scout: None,
            jumps: Vec::new(),
            state: State::default(),
        }
    }

    /// Reads as much of the journal as the cache lacks, and returns all the damaged lines.
    ///
    /// A cache that is missing or far behind is made anew.
    pub fn up_to_now(team: &TeamDir) -> store::Result<(Self, Vec<Damage>)> {
        // While a team is busy, it is its coordinator that keeps the cache close.
        Self::renewing_cache(team, |seq| ENTRIES_WORTH_A_CACHE.max(seq / 10))
    }

    /// Brings the cache up to date, unless it nearly is.
    pub fn renew_cache(team: &TeamDir) -> store::Result<()> {
        Self::renewing_cache(team, |_| ENTRIES_WORTH_A_CACHE).map(drop)
    }

    /// `max_lag` gives the entries by which the cache may be behind a journal with so many.
    fn renewing_cache(
        team: &TeamDir,
        max_lag: fn(u64) -> u64,
    ) -> store::Result<(Self, Vec<Damage>)> {
        let (mut replay, mut damage) = Self::from_cache(team)?;
        let cached_jumps = replay.jumps.len();
        let mut cached_seq = replay.state.seq;

        let new_damage = replay.catch_up(|_, _| {})?;
        if replay.jumps.len() > cached_jumps {
            // The journal has been read again from its start.
            cached_seq = 0;
            damage.clear();
        }
        damage.extend(new_damage);

        if replay.state.seq.saturating_sub(cached_seq) >= max_lag(replay.state.seq)
            && let Err(error) = replay.write_cache(&damage)
        {
            debug!("the cache of the state is not written: {error:#}");
        }
        Ok((replay, damage))
    }

    /// Starts where the cache ends, or without one before the first entry.
    fn from_cache(team: &TeamDir) -> store::Result<(Self, Vec<Damage>)> {
        match state_cache::read(team) {
            Ok((state, place)) => {
                if let Some(journal) = JournalReader::from_bookmark(team, &place.bookmark)? {
                    let replay = Self {
                        team: team.clone(),
                        scout: Some(journal.clone()),
                        journal,
                        jumps: place.jumps,
                        state,
                    };
                    return Ok((replay, place.damage));
                }
            }
            Err(why) => debug!("the state has no cache: {why:#}"),
        }
        Ok((Self::new(team), Vec::new()))
    }

    fn write_cache(&mut self, damage: &[Damage]) -> anyhow::Result<()> {
        self.state.shelve();
        let place = JournalPlace {
            bookmark: self.journal.bookmark()?,
            jumps: self.jumps.clone(),
            damage: damage.to_vec(),
        };
        state_cache::write(&self.team, &self.state, place)
    }

    /// The state just after the entry numbered `seq`. Damaged lines are skipped without a word.
    pub fn state_at(team: &TeamDir, seq: u64) -> store::Result<State> {
        let (mut replay, _damage) = Self::from_cache(team)?;
        let later_jumps = replay.journal.clone().read_jumps()?;
        if replay.state.seq > seq || later_jumps.iter().any(|jump| jump.at <= seq) {
            replay.journal = JournalReader::new(team);
            replay.state = State::default();
        }
        replay.jumps.extend(later_jumps);
        replay.jumps.retain(|jump| jump.at <= seq);

        let timeline = Timeline::new(&replay.jumps);
        replay.journal.read(|entry| {
            if entry.seq <= seq {
                apply(team, &timeline, &mut replay.state, &entry);
            }
        })?;
        Ok(replay.state)
    }

    /// Applies the entries that are new, and returns the damaged lines among them. `observe` sees
    /// each entry that counts, with the state that it has led to.
    ///
    /// After an undo or a redo, the journal is read again from its start.
    pub fn catch_up(
        &mut self,
        mut observe: impl FnMut(&Entry, &State),
    ) -> store::Result<Vec<Damage>> {
        if let Some(scout) = &mut self.scout {
            let new_jumps = scout.read_jumps()?;
            if !new_jumps.is_empty() {
                self.jumps.extend(new_jumps);
                self.journal = JournalReader::new(&self.team);
                self.state = State::default();
            }
        }

        let timeline = Timeline::new(&self.jumps);
        self.journal.read(|entry| {
            apply(&self.team, &timeline, &mut self.state, &entry);
            if !timeline.has_forgotten(entry.seq) {
                observe(&entry, &self.state);
            }
        })
    }

    /// Goes back to before the first entry if the journal is shorter than what has been read of it,
    /// as when the team was deleted and started anew.
    pub fn rewind_if_replaced(&mut self) -> store::Result<()> {
        let path = self.team.journal();
        let length = match path.metadata() {
            Ok(metadata) => metadata.len(),
            // The last state of a deleted team stands until there is a new one.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Err(error) => return Err(error).io_context("read", &path),
        };

        if length < self.offset() {
            debug!(team = %self.team.name(), "the journal was replaced; reading it again");
            *self = Self::new(&self.team);
        }
        Ok(())
    }

    /// How many bytes of the journal have been read.
    pub fn offset(&self) -> u64 {
        self.journal.offset()
    }
}

fn apply(team: &TeamDir, timeline: &Timeline, state: &mut State, entry: &Entry) {
    if timeline.has_forgotten(entry.seq) {
        return state.apply_forgotten(entry);
    }
    if let Event::TaskCreated { task, .. } = &entry.event
        && !state.agents.contains_key(&task.agent)
    {
        restore_agent(team, state, &task.agent);
    }
    state.follow(entry);
}

/// Adds an agent whose line of the journal is damaged from its meta file, which says the same.
fn restore_agent(team: &TeamDir, state: &mut State, agent: &Name) {
    match store::read_json(&team.meta(agent)) {
        Ok(Some(spec)) => {
            debug!(%agent, "restoring an agent from its meta file");
            state.add_agent(spec);
        }
        Ok(None) => warn!(%agent, "an agent is lost: it has no meta file"),
        Err(error) => warn!(%agent, %error, "an agent is lost: its meta file cannot be read"),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_journal_that_was_replaced_is_read_from_its_start() {
        let folder = tempfile::tempdir().unwrap();
        let team = TeamDir::new("t".parse().unwrap(), folder.path().into());
        let started = |pid: u32| format!("{{\"at\":1,\"event\":\"team_started\",\"pid\":{pid}}}\n");
        fs::write(team.journal(), started(1) + &started(2)).unwrap();
        let mut replay = Replay::new(&team);
        replay.catch_up(|_, _| {}).unwrap();

        fs::remove_file(team.journal()).unwrap();
        replay.rewind_if_replaced().unwrap();
        assert_eq!(replay.state.coordinator, Some(2));

        fs::write(team.journal(), started(3)).unwrap();
        replay.rewind_if_replaced().unwrap();
        replay.catch_up(|_, _| {}).unwrap();
        assert_eq!(replay.state.coordinator, Some(3));
        assert_eq!(replay.state.seq, 1);
    }
}
