//! Which agents and tasks are shelved, and the whole state as lines of JSON.

use std::io::{self, Write};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Agent, Shelf, State};
use crate::os::thread::side_by_side;
use crate::protocol::{Entry, Role, Status};

/// More is shelved after so many entries. The simulation has short journals.
const SHELVING_INTERVAL: u64 = if cfg!(test) { 64 } else { 5000 };

/// What a team's totals need to know of an agent. It is stored as an array, since a team may have
/// a hundred thousand.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "StoredSummary", into = "StoredSummary")]
pub struct AgentSummary {
    pub status: Option<Status>,
    /// Whether nothing is under way for the agent, and nothing will be until it gets mail or a
    /// task.
    pub is_retired: bool,
    pub tokens: u64,
    pub cost: Option<f64>,
    pub restarts: u32,
}

type StoredSummary = (Option<Status>, bool, u64, Option<f64>, u32);

impl State {
    /// A summary of each agent, from the oldest to the youngest.
    pub fn agent_summaries(
        &self,
    ) -> impl DoubleEndedIterator<Item = AgentSummary> + ExactSizeIterator {
        self.agents.summaries(|agent| self.summarise(agent))
    }

    /// Applies an entry for a reader that may see very many, and so shelves from time to time.
    ///
    /// An entry that does not fit follows a damaged line, and is passed over.
    pub fn follow(&mut self, entry: &Entry) {
        let earlier_seq = self.seq;
        self.apply(entry);
        self.shelve_if_due(earlier_seq);
    }

    /// Shelves, if the time for that has come since the state was at the entry `earlier_seq`.
    pub fn shelve_if_due(&mut self, earlier_seq: u64) {
        if self.seq / SHELVING_INTERVAL > earlier_seq / SHELVING_INTERVAL {
            self.shelve();
        }
    }

    /// Shelves the agents that are retired, and the tasks whose end has been announced.
    pub fn shelve(&mut self) {
        let agents = self.agents.in_use();
        let summaries = agents.map(|agent| (agent.spec.name.clone(), self.summarise(agent)));
        for (name, summary) in Vec::from_iter(summaries) {
            if summary.is_retired {
                self.agents.shelve(&name, summary);
            }
        }

        for id in Vec::from_iter(self.tasks.in_use().map(|task| task.spec.id)) {
            if !self.open.contains(&id) {
                self.tasks.shelve(&id, ());
            }
        }
        self.agents.forget_parsed();
        self.tasks.forget_parsed();
    }

    /// Moves what is newly shelved to a cheaper place, on the terms of [`Shelf::stow`].
    pub fn stow(&mut self, keep: impl Fn(&[u8]) -> io::Result<Bytes>) -> io::Result<()> {
        self.agents.stow(&keep)?;
        self.tasks.stow(&keep)
    }

    pub fn write_lines(&self, output: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer(&mut *output, self)?;
        output.write_all(b"\n")?;
        self.agents.write_lines(output)?;
        self.tasks.write_lines(output)
    }

    /// Reads what [`Self::write_lines`] wrote, on the terms of [`Shelf::read_lines`].
    pub fn read_lines(lines: &mut impl Iterator<Item = Bytes>) -> serde_json::Result<Self> {
        let first_line = lines.next().unwrap_or_default();
        // The first line is megabytes long too, since it has the key of every task's call.
        let (rest, (agents, tasks)) = side_by_side(
            || serde_json::from_slice(&first_line),
            || (Shelf::read_lines(lines), Shelf::read_lines(lines)),
        );
        Ok(Self {
            agents: agents?,
            tasks: tasks?,
            ..rest?
        })
    }

    fn summarise(&self, agent: &Agent) -> AgentSummary {
        AgentSummary {
            status: self.status(&agent.spec.name),
            is_retired: self.is_retired(agent),
            tokens: agent.tally.spent.tokens,
            cost: agent.tally.cost(),
            restarts: agent.tally.restarts,
        }
    }

    fn is_retired(&self, agent: &Agent) -> bool {
        agent.spec.role == Role::Worker
            && agent.latest.is_some_and(|task| !self.open.contains(&task))
            && agent.pid.is_none()
            && agent.reservation.is_none()
            && !agent.is_restarted
            && agent.prompts.is_empty()
            && agent.kept_answer.is_none()
    }
}

impl From<StoredSummary> for AgentSummary {
    fn from((status, is_retired, tokens, cost, restarts): StoredSummary) -> Self {
        Self {
            status,
            is_retired,
            tokens,
            cost,
            restarts,
        }
    }
}

impl From<AgentSummary> for StoredSummary {
    fn from(it: AgentSummary) -> Self {
        (it.status, it.is_retired, it.tokens, it.cost, it.restarts)
    }
}
