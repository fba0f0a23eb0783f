//! Taking up a worker's tasks, from what the agent's files hold.

use std::rc::Rc;

use anyhow::{Context, Result};
use tokio::sync::mpsc::UnboundedReceiver;
use tracing::{debug, warn};

use super::host::WorkerHost;
use super::jobs::JobRun;
use super::link::Link;
use crate::agent::{Agent, History, Host};
use crate::os::command::ProcessOwner;
use crate::os::stack::boxed;
use crate::protocol::{AgentSpec, Assignment, Cause, Job, Request, WorkerSetup};
use crate::store::{self, Log, TeamDir, TranscriptReader};
use crate::workspace::Shell;

/// The launch of each worker writes the file anew if it is gone.
const MISSING_META_FILE: &str =
    "the agent's meta file is missing; stop the team, and resume the agent";

/// Works on the tasks of one agent, one at a time. A first process and a replacement do the same.
pub struct TaskRunner<'a> {
    link: Rc<Link>,
    setup: &'a WorkerSetup,
    team: TeamDir,
    owner: ProcessOwner,
    /// The agent is loaded for its first task, so that an idle teammate holds no conversation.
    agent: Option<Box<Agent<WorkerHost>>>,
}

impl<'a> TaskRunner<'a> {
    pub fn new(link: Rc<Link>, setup: &'a WorkerSetup, owner: ProcessOwner) -> Self {
        Self {
            link,
            setup,
            team: TeamDir::new(setup.team.clone(), setup.team_dir.clone()),
            owner,
            agent: None,
        }
    }

    /// Works on each task that is assigned. A task whose files cannot be read fails.
    pub async fn run(&mut self, mut assignments: UnboundedReceiver<Box<Assignment>>) {
        while let Some(assignment) = assignments.recv().await {
            debug!(task = %assignment.task, "a task is assigned");
            // The work is boxed, so that an idle teammate does not carry its state.
            let Err(error) = boxed(|| self.work_on(&assignment)).await else {
                continue;
            };

            let cause = Cause::runtime_error(error);
            warn!(task = %assignment.task, %cause, "the task cannot be taken up");
            if let Err(refusal) = self.link.ask(Request::Fail(cause)).await {
                debug!(%refusal, "the coordinator no longer wants the task's end");
            }
        }
    }

    async fn work_on(&mut self, assignment: &Assignment) -> Result<()> {
        if let Some(agent) = &mut self.agent {
            agent.work(assignment).await;
            return Ok(());
        }

        let name = &self.setup.name;
        let spec: AgentSpec =
            store::read_json(&self.team.meta(name))?.context(MISSING_META_FILE)?;
        let transcript = Log::open(&self.team.transcript(name))?;
        let host = WorkerHost::new(Rc::clone(&self.link), transcript);
        if let Some(job) = &spec.job {
            // A job is boxed, so that an agent with a model does not carry its state.
            return boxed(|| self.run_job(job, &spec, &host, assignment)).await;
        }

        let agent = self.load_agent(spec, host, assignment)?;
        self.agent.insert(agent).work(assignment).await;
        Ok(())
    }

    async fn run_job(
        &self,
        job: &Job,
        spec: &AgentSpec,
        host: &WorkerHost,
        assignment: &Assignment,
    ) -> Result<()> {
        let mut earlier_records = Vec::new();
        let mut transcript = TranscriptReader::new(&self.team, &self.setup.name);
        let damage = transcript.read(|record| earlier_records.push(record))?;
        for line in damage {
            host.warn(line.to_string());
        }

        let run = JobRun {
            host,
            setup: self.setup,
            team: &self.team,
            spec,
            shell: Shell::new(self.owner.clone()),
            assignment,
            earlier_records,
        };
        run.work(job).await;
        Ok(())
    }

    fn load_agent(
        &self,
        spec: AgentSpec,
        host: WorkerHost,
        assignment: &Assignment,
    ) -> Result<Box<Agent<WorkerHost>>> {
        let shell = Shell::new(self.owner.clone());
        shell.rejoin(&assignment.background_pids);

        let history = host.history_of(&self.team, &self.setup.name);
        let mut history = history.map_err(anyhow::Error::msg)?;
        if history.is_empty()
            && let Some(fork) = spec.fork
            && let Some(parent) = &spec.parent
        {
            debug!(%parent, position = fork.position, "copying the parent's conversation");
            let parents_transcript = TranscriptReader::new(&self.team, parent);
            let inherited = History::read_for_fork(parents_transcript, fork, self.setup.mode)?;
            host.record(&inherited).map_err(anyhow::Error::msg)?;
            history.apply(inherited);
        }
        let agent = Agent::new(host, self.setup.clone(), spec, shell, history);
        Ok(Box::new(agent))
    }
}
