//! Keeping a process for each agent that should have one, and for no other.

use super::{Action, Machine, Timer};
use crate::coordinator::state::Phase;
use crate::protocol::{
    AgentSpec, Assignment, Cause, Event, Exit, Job, Millis, Mode, Name, Order, Role, WorkerSetup,
};

const RESTART_WINDOW: Millis = 60_000;
const FIRST_BACKOFF: Millis = 100;
const LONGEST_BACKOFF: Millis = 2000;
/// How long a SIGTERM to a worker may come before the one to its coordinator, in a shutdown.
const SHUTDOWN_GRACE: Millis = 1000;
/// Pings are counted, not seconds, so that time in which the coordinator was itself paused counts for nothing.
const PINGS_IN_TIMEOUT: u8 = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Process {
    #[default]
    Absent,
    Starting,
    Up {
        unanswered_pings: u8,
    },
    Ending {
        hung: bool,
    },
    Backoff {
        until: Millis,
    },
    /// Someone ended it on purpose; what that means depends on whether the team is stopping too.
    Signalled {
        until: Millis,
        exit: Exit,
    },
}

impl Machine {
    pub(super) fn is_up(&self, name: &Name) -> bool {
        self.live
            .get(name)
            .is_some_and(|live| matches!(live.process, Process::Up { .. }))
    }

    pub(super) fn supervise(&mut self, name: &Name) {
        let (spec, task) = (
            &self.state.agents[name].spec,
            self.state.unfinished_task(name),
        );
        let live = self.live.entry(name.clone()).or_default();
        let at_work =
            task.is_some_and(|task| task.phase == Phase::Running) && live.run.result.is_none();
        let resides = spec.is_resident()
            && (live.summoned && task.is_none() || self.state.halted(name).is_none());
        let wanted = self.lifecycle == super::Lifecycle::Active && (at_work || resides);
        match live.process {
            Process::Backoff { until } if wanted && until > self.now.steady => {}
            Process::Absent | Process::Backoff { .. } if wanted => {
                live.process = Process::Starting;
                self.processes += 1;
                self.act(Action::Launch {
                    spec: Box::new(spec.clone()),
                    setup: Box::new(self.setup_of(spec)),
                });
            }
            Process::Up { .. } if wanted && at_work && !live.run.assigned => self.assign(name),
            Process::Starting | Process::Up { .. } if !wanted => {
                live.process = Process::Ending { hung: false };
                let sweep = live.run.assigned && live.run.result.is_none();
                self.act(Action::EndWorker {
                    agent: name.clone(),
                    sweep,
                });
            }
            Process::Backoff { .. } | Process::Signalled { .. } if !wanted => {
                live.process = Process::Absent
            }
            _ => {}
        }
    }

    fn setup_of(&self, agent: &AgentSpec) -> WorkerSetup {
        let Self {
            settings, context, ..
        } = self;
        let may_delegate = agent.role == Role::Lead || settings.mode == Mode::Recursive;
        let definition = context
            .definitions
            .named(&agent.kind)
            .filter(|_| agent.role != Role::Lead && agent.job.is_none());
        WorkerSetup {
            team: context.team.name().clone(),
            team_dir: context.team.root().to_owned(),
            workspace: context.workspace.clone(),
            name: agent.name.clone(),
            mode: settings.mode,
            max_depth: settings.max_depth,
            policy: settings.policy(agent.profile.permission),
            worktree_setup: settings.worktree.clone(),
            prompt: definition.and_then(|definition| definition.prompt.clone()),
            types: if may_delegate {
                self.listing.clone()
            } else {
                String::new()
            },
            has_mcp: context.has_mcp,
            max_workers: settings.max_workers,
        }
    }

    fn assign(&mut self, name: &Name) {
        let Some(task) = self.state.unfinished_task(name) else {
            return;
        };
        let spec = &self.state.agents[name].spec;
        let route = self.routes.for_agent(spec, &self.settings);
        let hears_of_teammates = if spec.is_resident() { usize::MAX } else { 0 };
        let teammates = self
            .state
            .agents
            .values()
            .take(hears_of_teammates)
            .map(|agent| &agent.spec)
            .filter(|spec| spec.role == Role::Teammate);
        let children = task.children.iter().filter_map(|child| {
            self.state
                .agents
                .get(&self.state.tasks.get(child)?.spec.agent)
        });
        let commands = children.filter(|child| {
            matches!(
                child.spec.job.as_deref(),
                Some(Job::Bash {
                    loopback: Some(_),
                    ..
                })
            )
        });
        let run = &mut self.live.entry(name.clone()).or_default().run;
        run.assigned = true;
        let assignment = Assignment {
            task: task.spec.id,
            budget_tokens: task.spec.budget_tokens,
            model_class: route
                .as_ref()
                .map(|route| route.target.class)
                .unwrap_or_default(),
            // Without a model the task fails at its first call, and says why.
            context_window: route.map_or(128_000, |route| route.target.context_window),
            teammates: teammates
                .map(|spec| (spec.name.clone(), spec.kind.clone()))
                .collect(),
            open_call: run.call.as_ref().map(|call| call.position),
            background_pids: commands.filter_map(|command| command.local_pid()).collect(),
        };
        self.tell(name, Order::Assign(assignment));
    }

    pub(super) fn launched(&mut self, name: &Name, pid: u32, node: Option<Name>) {
        self.record(Event::WorkerStarted {
            agent: name.clone(),
            pid,
            node,
        });
        let live = self.live(name);
        if live.process != Process::Starting {
            return;
        }
        live.process = Process::Up {
            unanswered_pings: 0,
        };
        let unread: Vec<_> = live
            .inbox
            .iter()
            .chain(&live.run.warning)
            .cloned()
            .collect();
        self.push_mail(name, unread);
        self.keep_heartbeat();
        self.settle(name);
    }

    pub(super) fn exited(&mut self, name: &Name, exit: Exit) {
        let death = match self.live(name).process {
            Process::Absent | Process::Backoff { .. } | Process::Signalled { .. } => return,
            Process::Ending { hung } => hung.then_some(Exit::Hung),
            Process::Starting | Process::Up { .. } => Some(exit),
        };
        self.processes -= 1;
        let live = self.live(name);
        (live.process, live.run.assigned, live.run.resting) = (Process::Absent, false, None);
        if self.state.agents[name].spec.is_remote() {
            self.cancel_call(name, "its node has gone");
        }
        self.keep_answer(name);
        match death {
            Some(Exit::HandedBack(_)) => self.record(Event::WorkerExited {
                agent: name.clone(),
                death,
                restart: !self.is_stopping(),
            }),
            Some(exit) if !exit.is_deliberate() && !self.is_stopping() => self.crashed(name, exit),
            death => {
                if let Some(exit) = death.clone() {
                    self.live(name).process = Process::Signalled {
                        until: self.remind(name, SHUTDOWN_GRACE),
                        exit,
                    };
                }
                self.record(Event::WorkerExited {
                    agent: name.clone(),
                    death,
                    restart: false,
                });
            }
        }
        self.settle(name);
    }

    fn crashed(&mut self, name: &Name, exit: Exit) {
        let (now, allowed) = (self.now.steady, self.settings.max_restarts);
        let is_ending = self.state.halted(name).is_some() && !self.live(name).summoned;
        let crashes = &mut self.live(name).crashes;
        crashes.retain(|at| at + RESTART_WINDOW > now);
        let earlier = crashes.len() as u32;
        crashes.push(now);
        let restart = earlier < allowed && !is_ending;
        self.record(Event::WorkerExited {
            agent: name.clone(),
            death: Some(exit.clone()),
            restart,
        });
        if restart {
            let backoff = earlier.checked_sub(1).map_or(0, |doublings| {
                (FIRST_BACKOFF << doublings.min(8)).min(LONGEST_BACKOFF)
            });
            self.live(name).process = Process::Backoff {
                until: self.remind(name, backoff),
            };
        } else {
            self.live(name).crashes.clear();

            self.halt(
                name,
                Cause::RestartLimit {
                    exit,
                    limit: allowed,
                },
            );
        }
    }

    pub(super) fn enforce_deadlines(&mut self, name: &Name) {
        let now = self.now.steady;
        if self.is_stopping() {
            return;
        }
        if let Process::Signalled { until, exit } = self.live(name).process.clone()
            && until <= now
        {
            self.live(name).process = Process::Absent;
            self.halt(name, Cause::Signalled { exit });
        }
        if let (Some(0), Some(limit), None) = (
            self.time_left(name),
            self.settings.task_timeout,
            &self.live(name).run.result,
        ) && let Some(task) = self.state.unfinished_task(name)
        {
            self.stop_task(task.spec.id, Cause::TimeLimit { limit_ms: limit });
        }
    }

    pub(super) fn over_memory(&mut self, name: &Name, pid: u32, bytes: u64) {
        if self.is_up(name) && self.state.agents[name].pid == Some(pid) {
            let (used, limit) = (
                bytes.div_ceil(1 << 20),
                self.settings.max_memory.unwrap_or_default() >> 20,
            );
            self.halt(
                name,
                Cause::MemoryLimit {
                    used_mib: used,
                    limit_mib: limit,
                },
            );
        }
    }

    /// Any frame is a sign of life. Returns whether the worker is one that we still listen to.
    pub(super) fn note_heartbeat(&mut self, name: &Name) -> bool {
        let Process::Up { unanswered_pings } = &mut self.live(name).process else {
            return false;
        };
        *unanswered_pings = 0;
        true
    }

    fn keep_heartbeat(&mut self) {
        if !std::mem::replace(&mut self.heartbeat_is_set, true) {
            let interval = self
                .settings
                .heartbeat_timeout
                .div_ceil(PINGS_IN_TIMEOUT.into());
            self.timers
                .insert((self.now.steady + interval, Timer::Heartbeat));
        }
    }

    pub(super) fn check_heartbeats(&mut self) {
        self.heartbeat_is_set = false;
        for name in self.state.agents.keys() {
            let Some(live) = self.live.get_mut(name) else {
                continue;
            };
            let Process::Up { unanswered_pings } = &mut live.process else {
                continue;
            };
            *unanswered_pings += 1;
            self.effects
                .actions
                .push(if *unanswered_pings > PINGS_IN_TIMEOUT {
                    live.process = Process::Ending { hung: true };
                    Action::EndWorker {
                        agent: name.clone(),
                        sweep: true,
                    }
                } else {
                    Action::Tell {
                        agent: name.clone(),
                        order: Order::Ping,
                    }
                });
        }
        if self.processes > 0 {
            self.keep_heartbeat();
        }
    }
}
