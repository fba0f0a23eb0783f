//! The thread that looks at the files before and after each step.
//!
//! It takes all the orders that have come at once, so that many steps share one look.

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use anyhow::Result;
use tracing::debug;

use super::{Notice, Notifier};
use crate::coordinator::machine::{Input, LookOccasion, Requester};
use crate::os::thread::QueueThread;
use crate::protocol::{Event, Name};
use crate::store::{JournalReader, TeamDir};
use crate::workspace::snapshots::{Findings, HEARTBEAT, Listed, Recorder, Round};

pub enum StepOrder {
    /// The fields are those of `Action::Look`.
    Look(LookOccasion, u64),
    TaskEnded,
    /// No task is left in the worktree of this owner.
    Release(Name),
}

/// The thread starts with the first step, so a team that only reads has none.
///
/// To drop this waits for the thread, which thus writes nothing after the team's lock is released.
pub struct Steps {
    setup: Setup,
    thread: Option<QueueThread<StepOrder>>,
}

#[derive(Clone)]
struct Setup {
    team: TeamDir,
    workspace: PathBuf,
    max_bytes: u64,
    notifier: Notifier,
}

impl Steps {
    pub fn new(team: TeamDir, workspace: PathBuf, max_bytes: u64, notifier: Notifier) -> Self {
        let setup = Setup {
            team,
            workspace,
            max_bytes,
            notifier,
        };
        Self {
            setup,
            thread: None,
        }
    }

    pub fn order(&mut self, order: StepOrder) -> io::Result<()> {
        if self.thread.is_none() && matches!(order, StepOrder::Look(..)) {
            let setup = self.setup.clone();
            let thread = QueueThread::start("steps", move |orders| setup.obey(&orders))?;
            self.thread = Some(thread);
        }
        match &self.thread {
            Some(thread) => thread.send(order).map_err(io::Error::other),
            None => Ok(()),
        }
    }
}

impl Setup {
    fn obey(&self, orders: &Receiver<StepOrder>) {
        let mut recorder = Recorder::open(&self.team, &self.workspace);
        while let Some(first) = next_order(orders, recorder.as_ref().ok()) {
            let (round, waiting) = gather(std::iter::once(first).chain(orders.try_iter()));
            match &mut recorder {
                Ok(recorder) => recorder.advance(&round, |findings| self.commit(findings)),
                Err(error) => self.commit(Findings::without_store(&round, error)),
            }
            for requester in waiting {
                self.notifier.input(Input::StepBegun { requester });
            }
            if let Ok(recorder) = &mut recorder {
                self.trim(recorder);
            }
        }
        if let Ok(recorder) = recorder {
            recorder.close();
        }
    }

    /// Hands findings to the machine, and returns once the changes among them are in the journal.
    fn commit(&self, findings: Findings) {
        let has_changes = !findings.changes.is_empty();
        for warning in findings.warnings {
            self.notifier.warn_once(warning);
        }
        for changes in findings.changes {
            self.notifier.input(Input::FilesChanged(changes));
        }
        for (point, gap) in findings.ended {
            self.notifier.input(Input::StepEnded { point, gap });
        }

        if has_changes {
            let (receipt, handled) = mpsc::channel();
            self.notifier.notify(Notice::Receipt(receipt));
            if handled.recv().is_err() {
                debug!("the coordinator has stopped before it has recorded some changes");
            }
        }
    }

    fn trim(&self, recorder: &mut Recorder) {
        match recorder.trim(self.max_bytes, || self.listed()) {
            Ok(Some(until_seq)) => self.notifier.input(Input::PointsDropped { until_seq }),
            Ok(None) => {}
            Err(error) => {
                let warning = format!(
                    "old snapshots cannot be dropped: {error:#}; \
                     mend that, or they will outgrow --max-undo-size"
                );
                self.notifier.warn_once(warning);
            }
        }
    }

    fn listed(&self) -> Result<Vec<Listed>> {
        let mut listed = Vec::new();
        JournalReader::new(&self.team).read(|entry| {
            let (list, record) = match entry.event {
                Event::FilesChanged { changes } => (changes.list, None),
                Event::Rewound { rewind } => (rewind.list, Some(rewind.record)),
                _ => return,
            };
            let seq = entry.seq;
            listed.push(Listed { seq, list, record });
        })?;
        Ok(listed)
    }
}

/// Makes one round of some orders. Returns it with the requests whose steps wait to begin.
fn gather(orders: impl Iterator<Item = StepOrder>) -> (Round, Vec<Requester>) {
    let mut round = Round::default();
    let mut waiting = Vec::new();
    for order in orders {
        match order {
            StepOrder::TaskEnded => round.has_task_ended = true,
            StepOrder::Release(owner) => round.idle_worktrees.push(owner),
            StepOrder::Look(occasion, seq) => {
                round.seq.get_or_insert(seq);
                match occasion {
                    LookOccasion::Begin(point, step, requester) => {
                        round.beginning.push((point, *step));
                        waiting.push(requester);
                    }
                    LookOccasion::End(point, step) => round.ending.push((point, *step)),
                    LookOccasion::Prompt => round.is_for_all_steps = true,
                }
            }
        }
    }
    (round, waiting)
}

/// Waits for an order. `None` means that the coordinator has stopped.
fn next_order(orders: &Receiver<StepOrder>, recorder: Option<&Recorder>) -> Option<StepOrder> {
    let Some(recorder) = recorder.filter(|it| it.has_running_steps()) else {
        return orders.recv().ok();
    };
    loop {
        match orders.recv_timeout(HEARTBEAT) {
            Ok(order) => return Some(order),
            Err(RecvTimeoutError::Timeout) => recorder.show_life(),
            Err(RecvTimeoutError::Disconnected) => return None,
        }
    }
}
