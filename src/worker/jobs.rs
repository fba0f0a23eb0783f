//! Tasks that have no model: a command, a workflow, a monitor.

use std::convert::Infallible;
use std::time::Duration;

use super::Local;
use crate::agent::{self, Host};
use crate::protocol::{
    AgentSpec, Assignment, Cause, Job, Millis, MonitorSource, Name, Record, Request, Response,
    Service, WorkerSetup,
};
use crate::store::{self, TeamDir};
use crate::tools::{
    ActionContext, Authorization, CommandOutcome, CommandTask, Coordinator, Transcript, run_command,
};
use crate::workflow::{Outcome, Plan, Stage};
use crate::workspace::Shell;

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Runner<'a> {
    pub host: &'a Local,
    pub setup: &'a WorkerSetup,
    pub spec: &'a AgentSpec,
    pub shell: &'a Shell,
    pub assignment: &'a Assignment,
    /// What earlier processes wrote.
    pub records: Vec<Record>,
}

impl Runner<'_> {
    pub async fn work(&self, job: &Job) {
        let (output, ending) = self
            .run(job)
            .await
            .unwrap_or_else(|ending| (String::new(), Some(ending)));
        self.shell.end_all().await;
        if ending.is_some() {
            let _ = self.record(Record::Output {
                text: output.clone(),
            });
        }
        let _ = self
            .host
            .ask(ending.map_or(Request::Complete(output), Request::Fail))
            .await;
    }

    async fn run(&self, job: &Job) -> Result<Outcome, Cause> {
        if !self.records.contains(&Record::Task {
            id: self.assignment.task,
        }) {
            self.record(Record::Task {
                id: self.assignment.task,
            })?;
        }
        match job {
            Job::Bash {
                command,
                timeout_ms,
                only_stdout,
                loopback,
            } => {
                loopback
                    .iter()
                    .for_each(|loopback| self.shell.join(loopback));
                self.command(command, *timeout_ms, *only_stdout).await
            }
            Job::Workflow(plan) => {
                let path = self.team().plan(plan);
                let plan: Plan = store::read_json(&path)
                    .map_err(crashed)?
                    .ok_or_else(|| crashed(format!("{} is gone", path.display())))?;
                let (window, context_window) = (
                    self.setup.max_workers as usize * 2,
                    self.assignment.context_window,
                );
                Ok(plan
                    .run(&Stage {
                        team: self.host,
                        warn: &|text| self.host.warn(text),
                        window,
                        context_window,
                    })
                    .await)
            }
            Job::Monitor { source, to, since } => {
                let Err(ending) = self.monitor(source, to, since).await;
                Ok((format!("{source} is closed."), ending))
            }
        }
    }

    async fn command(
        &self,
        command: &str,
        limit: Option<Millis>,
        only_stdout: bool,
    ) -> Result<Outcome, Cause> {
        let started = Record::ToolStarted {
            id: self.assignment.task.into(),
        };
        if let Some(at) = self.records.iter().position(|record| *record == started) {
            return match self.records.get(at + 1) {
                Some(Record::ToolResult {
                    content,
                    is_error: false,
                    ..
                }) => Ok((content.to_string(), None)),
                _ => Err(Cause::CommandInterrupted),
            };
        }
        let access = agent::move_in(self.setup, self.spec, self.shell, self.host).await?;
        // An agent's command has been asked about; one of the user's or of a workflow has not.
        let authorization = if self.spec.parent.is_some() && !only_stdout {
            Authorization::Approved
        } else {
            Authorization::User
        };
        let task = CommandTask {
            id: self.assignment.task,
            agent: self.spec,
            transcript: self,
            command,
            timeout: limit,
            only_stdout,
        };
        let context = ActionContext {
            coordinator: self.host,
            shell: self.shell,
            access: &access,
        };
        let CommandOutcome { output, failure } = run_command(&task, authorization, context).await?;
        Ok((output, failure))
    }

    /// Ends with `None` when its source has closed.
    async fn monitor(
        &self,
        source: &MonitorSource,
        to: &Name,
        since: &str,
    ) -> Result<Infallible, Option<Cause>> {
        let cursors = self.records.iter().filter_map(|record| {
            if let Record::Cursor { at } = record {
                Some(at)
            } else {
                None
            }
        });
        let (mut count, mut cursor) = cursors.fold((0, since.to_owned()), |(count, _), at| {
            (count + 1, at.clone())
        });
        let mut pause = Duration::ZERO;
        loop {
            let news = self
                .host
                .ask(Request::Service(Service::News {
                    source: source.clone(),
                    cursor: Some(cursor.clone()),
                }))
                .await;
            let Ok(Response::News {
                texts,
                cursor: next,
            }) = news
            else {
                if let (Err(refusal), true) = (news, pause.is_zero()) {
                    self.host
                        .warn(format!("cannot watch {source} for now: {refusal}"));
                }
                pause = (pause * 2).clamp(Duration::from_millis(100), LONGEST_PAUSE);
                tokio::time::sleep(pause).await;
                continue;
            };
            for text in texts {
                // Sent again after a crash, it has the same id.
                let id = format!(
                    "{}-{count}-{}",
                    self.assignment.task,
                    store::fingerprint(text.as_bytes())
                );
                self.host
                    .ask(Request::Send {
                        id,
                        to: to.clone().into(),
                        text,
                    })
                    .await
                    .map_err(crashed)?;
            }
            (count, cursor, pause) = (count + 1, next.ok_or(None)?, Duration::ZERO);
            self.record(Record::Cursor { at: cursor.clone() })?;
        }
    }

    fn record(&self, record: Record) -> Result<(), Cause> {
        self.host.record(&record).map_err(crashed)
    }

    fn team(&self) -> TeamDir {
        TeamDir::new(self.setup.team.clone(), self.setup.team_dir.clone())
    }
}

impl Transcript for Runner<'_> {
    fn append(&self, record: Record) -> Result<(), Cause> {
        self.record(record)
    }
}

fn crashed(why: impl ToString) -> Cause {
    Cause::runtime_error(why.to_string())
}
