//! A team as its files show it. Reading it needs no coordinator, so it works with a dead or frozen one.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;

use super::{Replay, State};
use crate::os::lock;
use crate::protocol::{Name, Question, Reason, Status, TaskId};
use crate::store::{Damage, Mailbox, TeamDir};

pub struct Snapshot {
    pub state: State,
    pub damage: Vec<Damage>,
    /// The pid of the running coordinator.
    pub running: Option<u32>,
}

/// A line of `swarm ps`.
#[derive(Serialize)]
pub struct Row {
    pub id: String,
    pub name: Name,
    pub task_id: Option<TaskId>,
    #[serde(rename = "type")]
    pub kind: String,
    pub status: Option<Status>,
    pub reason: Option<Reason>,
    pub pid: Option<u32>,
    /// Where a remote agent runs, or ran last.
    pub node: Option<Name>,
    pub socket: Option<PathBuf>,
    pub parent: Option<Name>,
    pub depth: u32,
    pub restarts: u32,
    pub turns: u32,
    pub total_tokens: u64,
    /// `None` where a model's price is not known.
    pub cost_usd: Option<f64>,
    pub unread: usize,
    /// The calls that wait for `swarm approve`.
    pub questions: Vec<Question>,
    pub branch: Option<String>,
}

impl Snapshot {
    pub fn read(team: &TeamDir) -> Result<Self> {
        let mut replay = Replay::new(team);
        let damage = replay.catch_up(|_, _| {})?;
        let mut state = replay.state;
        let running = lock::holder(&team.lock())
            .with_context(|| format!("cannot read {}", team.lock().display()))?;
        if running.is_none() || running != state.coordinator {
            state.interrupt();
        }
        Ok(Self {
            state,
            damage,
            running,
        })
    }

    pub fn rows(&mut self, team: &TeamDir) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for (name, agent) in &self.state.agents {
            let (mail, task) = (
                Mailbox::new(team, name).load()?,
                self.state.latest_task(name),
            );
            self.damage.extend(mail.damage);
            rows.push(Row {
                id: name.at(team.name()),
                name: name.clone(),
                task_id: agent.latest,
                kind: agent.spec.kind.clone(),
                status: self.state.status(name),
                reason: task.and_then(|task| task.notification()?.reason),
                pid: agent.local_pid(),
                node: agent.node.clone(),
                socket: agent.local_pid().map(|_| team.socket(name)),
                parent: agent.spec.parent.clone(),
                depth: agent.spec.depth,
                restarts: agent.tally.restarts,
                turns: agent.tally.turns,
                total_tokens: agent.tally.spent.tokens,
                cost_usd: agent.tally.cost(),
                unread: mail.messages.iter().filter(|message| !message.read).count(),
                questions: self
                    .state
                    .questions
                    .values()
                    .filter(|question| question.agent == *name)
                    .cloned()
                    .collect(),
                branch: task
                    .and_then(|task| Some(task.notification()?.changes.as_ref()?.branch.clone())),
            });
        }
        Ok(rows)
    }
}
