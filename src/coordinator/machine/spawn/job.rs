//! Describing a new job: an agent that runs a command, a workflow or a monitor, and has no model.

use super::{Machine, Spawner};
use crate::protocol::{
    Address, AgentProfile, AgentSpec, Isolation, Job, Name, Refusal, SpawnRequest, TaskId,
    TaskOptions,
};
use crate::tools::rules::vet_command;

impl Machine {
    /// Describes the agent for a job. It is named by its task's id, which is returned with it.
    pub(super) fn job_spec(
        &mut self,
        spawner: &Spawner,
        job: Job,
        request: &SpawnRequest,
    ) -> Result<(TaskId, AgentSpec), Refusal> {
        self.check_job(&job)?;
        let id = self.unused_task_id(job.kind());

        let isolation = match job {
            Job::Bash { .. } => request.options.isolation,
            Job::Workflow(_) => None,
            Job::Monitor { .. } => Some(Isolation::InProcess),
        };
        let options = TaskOptions {
            isolation,
            base: request.options.base.clone(),
            protect: request.options.protect.clone(),
            ..TaskOptions::default()
        };
        self.check_isolation(&options)?;

        let name = Name::nearest(id.as_str(), "");
        let profile = AgentProfile {
            options,
            ..AgentProfile::default()
        };
        let mut agent = spawner
            .new_agent(name, &job.kind().to_string())
            .with(profile);
        if matches!(job, Job::Workflow(_)) {
            // Its agents stand where those of whoever asked do, and the user counts as the lead.
            agent.depth -= 1;
            if let Some(delegator) = spawner.delegator() {
                self.check_may_delegate(&delegator.agent)?;
            }
        }
        agent.job = Some(Box::new(job));
        Ok((id, agent))
    }

    fn check_job(&self, job: &Job) -> Result<(), Refusal> {
        match job {
            Job::Bash { command, .. } => {
                vet_command(command, &self.settings.deny).map_err(Refusal::Mistake)?;
            }
            Job::Monitor { to, .. } => {
                let address = Address::from(to.clone());
                self.state.recipients(&address, None, &self.context.team)?;
            }
            Job::Workflow(_) => {}
        }
        Ok(())
    }
}
