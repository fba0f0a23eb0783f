//! Keeping a worker for each agent that should have one, and for no other.
//!
//! A worker that crashes is replaced, after a growing delay, until `--max-restarts` is reached. One
//! that a person has ended with a signal is not.

use tracing::debug;

use super::{Action, Machine};
use crate::coordinator::state::Phase;
use crate::protocol::{Cause, Event, Exit, Millis, Name};

/// The time within which crashes count towards `--max-restarts`.
const RESTART_WINDOW: Millis = 60_000;
const FIRST_BACKOFF: Millis = 100;
const LONGEST_BACKOFF: Millis = 2000;
/// How long a SIGTERM to a worker may come before the one to its coordinator, in a shutdown.
const SHUTDOWN_GRACE: Millis = 1000;
const MIB: u64 = 1 << 20;

/// How an agent's worker stands. A process exists in `Starting`, `Up` and `Ending`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Process {
    #[default]
    Absent,
    /// It has been launched, and cannot be given orders yet.
    Starting,
    Up {
        unanswered_pings: u8,
    },
    /// The machine has had it ended, and serves no more of its requests.
    Ending {
        /// Whether that was for its silence, which counts as a crash.
        hung: bool,
    },
    /// It has crashed, and is not replaced before this time.
    Backoff {
        until: Millis,
    },
    /// Someone has ended it on purpose. Unless the team is stopped by this time, that was meant to
    /// kill the agent.
    Signalled {
        until: Millis,
        exit: Exit,
    },
}

impl Machine {
    /// Whether the agent has a worker that takes orders and whose requests are served.
    pub(super) fn is_up(&self, name: &Name) -> bool {
        let live = self.live.get(name);
        live.is_some_and(|live| matches!(live.process, Process::Up { .. }))
    }

    /// Moves an agent's worker one step towards what the agent needs.
    pub(super) fn supervise(&mut self, name: &Name) {
        let is_at_work = self.is_at_work(name);
        let needs_worker = self.is_active() && (is_at_work || self.should_listen(name));
        let now = self.now.steady;
        let live = self.live(name);

        if needs_worker {
            match live.process {
                Process::Absent => self.launch_worker(name),
                Process::Backoff { until } if until <= now => self.launch_worker(name),
                Process::Up { .. } if is_at_work && !live.task.is_assigned => self.assign(name),
                _ => {}
            }
        } else {
            match live.process {
                Process::Starting | Process::Up { .. } => self.end_worker(name),
                Process::Backoff { .. } | Process::Signalled { .. } => {
                    live.process = Process::Absent;
                }
                Process::Absent | Process::Ending { .. } => {}
            }
        }
    }

    /// Whether the agent has a running task that has no result yet.
    fn is_at_work(&self, name: &Name) -> bool {
        let task = self.state.unfinished_task(name);
        task.is_some_and(|task| task.phase == Phase::Running) && !self.has_result(name)
    }

    /// Whether the agent is to have a worker even with no work, so that its socket listens.
    fn should_listen(&self, name: &Name) -> bool {
        if !self.state.agents[name].spec.is_resident() {
            return false;
        }
        match self.state.unfinished_task(name) {
            Some(task) => !matches!(task.phase, Phase::Stopping(_)),
            None => !self.is_shut_down(name),
        }
    }

    fn launch_worker(&mut self, name: &Name) {
        debug!(agent = %name, "launching a worker");
        let live = self.live(name);
        live.process = Process::Starting;
        live.has_outdated_worker = false;
        self.outstanding.workers += 1;

        let spec = &self.state.agents[name].spec;
        self.act(Action::Launch {
            spec: Box::new(spec.clone()),
            setup: Box::new(self.worker_setup(spec)),
        });
    }

    pub(super) fn end_worker(&mut self, name: &Name) {
        let live = self.live(name);
        live.process = Process::Ending { hung: false };

        // A worker ends its own commands before it hands in a result.
        let may_run_commands = live.task.is_assigned && live.task.result.is_none();
        debug!(agent = %name, may_run_commands, "ending a worker that is no longer needed");
        self.act(Action::EndWorker {
            agent: name.clone(),
            sweep: may_run_commands,
        });
    }

    pub(super) fn launched(&mut self, name: &Name, pid: u32, node: Option<Name>) {
        debug!(agent = %name, pid, "a worker has started");
        self.record(Event::WorkerStarted {
            agent: name.clone(),
            pid,
            node,
        });

        let live = self.live(name);
        if live.process != Process::Starting {
            // The machine had it ended while it was starting.
            return;
        }
        live.process = Process::Up {
            unanswered_pings: 0,
        };

        let mut unread = live.inbox.clone();
        if let Some(warning) = &live.task.budget_warning {
            unread.push(warning.clone());
        }
        self.push_to_worker(name, unread);
        self.schedule_heartbeat();
        self.settle(name);
    }

    pub(super) fn exited(&mut self, name: &Name, exit: Exit) {
        let live = self.live(name);
        // An exit that the machine asked for is no death.
        let death = match live.process {
            Process::Starting | Process::Up { .. } => Some(exit),
            Process::Ending { hung: true } => Some(Exit::Hung),
            Process::Ending { hung: false } => None,
            Process::Absent | Process::Backoff { .. } | Process::Signalled { .. } => {
                debug!(agent = %name, "ignoring the exit of a worker that is gone already");
                return;
            }
        };
        live.process = Process::Absent;
        live.task.is_assigned = false;
        live.task.resting = None;
        self.outstanding.workers -= 1;

        if self.state.agents[name].spec.is_remote() {
            self.cancel_call(name, "its node has gone");
        }
        self.keep_answer(name);
        self.cut_off_steps(|taker| taker == name);

        match death {
            Some(exit) => self.worker_died(name, exit),
            None => {
                debug!(agent = %name, "the worker has ended as ordered");
                self.record(Event::WorkerExited {
                    agent: name.clone(),
                    death: None,
                    restart: false,
                });
            }
        }
        self.settle(name);
    }

    fn worker_died(&mut self, name: &Name, exit: Exit) {
        let restart = if matches!(exit, Exit::HandedBack(_)) {
            debug!(agent = %name, %exit, "the worker's node has stopped, which is no crash");
            !self.is_stopping()
        } else if exit.is_deliberate() || self.is_stopping() {
            debug!(agent = %name, %exit, "the worker was ended on purpose, or along with the team");
            let until = self.settle_after(name, SHUTDOWN_GRACE);
            self.live(name).process = Process::Signalled {
                until,
                exit: exit.clone(),
            };
            false
        } else {
            self.worker_crashed(name, exit);
            return;
        };

        self.record(Event::WorkerExited {
            agent: name.clone(),
            death: Some(exit),
            restart,
        });
    }

    fn worker_crashed(&mut self, name: &Name, exit: Exit) {
        let limit = self.settings.max_restarts;
        let earlier_crashes = self.count_crash(name);
        let restart = earlier_crashes < limit && !self.is_shut_down(name);
        debug!(agent = %name, %exit, earlier_crashes, restart, "the worker has crashed");

        self.record(Event::WorkerExited {
            agent: name.clone(),
            death: Some(exit.clone()),
            restart,
        });
        if restart {
            let until = self.settle_after(name, backoff(earlier_crashes));
            self.live(name).process = Process::Backoff { until };
        } else {
            self.live(name).crashes.clear();
            self.halt(name, Cause::RestartLimit { exit, limit });
        }
    }

    /// Notes a crash, and returns how many came before it within the window.
    fn count_crash(&mut self, name: &Name) -> u32 {
        let now = self.now.steady;
        let crashes = &mut self.live(name).crashes;
        crashes.retain(|at| at + RESTART_WINDOW > now);

        let earlier = crashes.len() as u32;
        crashes.push(now);
        earlier
    }

    /// Kills an agent whose worker was signalled, once it is clear that the team was not.
    pub(super) fn enforce_shutdown_grace(&mut self, name: &Name) {
        let now = self.now.steady;
        let live = self.live(name);
        if let Process::Signalled { until, exit } = &live.process
            && *until <= now
        {
            debug!(agent = %name, %exit, "the signal was for this worker alone");
            let cause = Cause::Signalled { exit: exit.clone() };
            live.process = Process::Absent;
            self.halt(name, cause);
        }
    }

    pub(super) fn over_memory(&mut self, name: &Name, pid: u32, bytes: u64) {
        let is_current = self.is_up(name) && self.state.agents[name].pid == Some(pid);
        if !is_current {
            debug!(agent = %name, pid, "ignoring the memory of a worker that is gone");
            return;
        }

        debug!(agent = %name, pid, bytes, "the worker uses too much memory");
        let cause = Cause::MemoryLimit {
            used_mib: bytes.div_ceil(MIB),
            // The driver measures memory only where there is a limit.
            limit_mib: self.settings.max_memory.unwrap_or(0) / MIB,
        };
        self.halt(name, cause);
    }
}

/// How long to wait before a restart. The first comes at once, and then the delay doubles.
fn backoff(earlier_crashes: u32) -> Millis {
    if earlier_crashes == 0 {
        return 0;
    }
    let factor = Millis::saturating_pow(2, earlier_crashes - 1);
    FIRST_BACKOFF.saturating_mul(factor).min(LONGEST_BACKOFF)
}
