//! Adding standing teammates, and dismissing them.

use tracing::debug;

use super::Machine;
use super::requests::Served;
use crate::coordinator::new_teammates;
use crate::protocol::{AgentSpec, Cause, Event, Name, Refusal, Response, TeammateRequest, text};

/// Each teammate keeps a process, and no budget counts those, so a model may have only so many.
const MAX_TEAMMATES_FOR_LEAD: usize = 100;

impl Machine {
    pub(super) fn add_teammates(
        &mut self,
        requests: &[TeammateRequest],
    ) -> Result<Served, Refusal> {
        let teammates = self.new_teammates(requests)?;
        self.create_teammates(teammates);
        Ok(Served::DONE)
    }

    /// Adds teammates as far as a model may, and lists all that there are then.
    pub(super) fn add_teammates_for_lead(
        &mut self,
        requests: &[TeammateRequest],
    ) -> Result<Served, Refusal> {
        let teammates = self.new_teammates(requests)?;
        if self.state.teammates().count() + teammates.len() > MAX_TEAMMATES_FOR_LEAD {
            return Err(Refusal::Failed(format!(
                "you can have at most {MAX_TEAMMATES_FOR_LEAD} teammates; for many items, use Map"
            )));
        }
        for teammate in &teammates {
            self.check_type_is_allowed(&teammate.agent_type)?;
            self.routes.for_agent(teammate, &self.settings)?;
        }

        self.create_teammates(teammates);
        Ok(self.list_teammates())
    }

    /// Makes ordinary agents of the teammates that are named, or of all, and stops their tasks. It
    /// lists those that are left.
    pub(super) fn dismiss_teammates(&mut self, names: &[Name]) -> Result<Served, Refusal> {
        if let Some(unknown) = names
            .iter()
            .find(|name| !self.state.agents.contains_key(*name))
        {
            let teammates = text::list(self.state.teammates());
            return Err(Refusal::Failed(format!(
                "there is no teammate {unknown}; they are: {teammates}"
            )));
        }
        let mut dismissed = Vec::from_iter(self.state.teammates().cloned());
        dismissed.retain(|name| names.is_empty() || names.contains(name));

        // None may be woken for the item of another that is going too.
        for name in &dismissed {
            debug!(agent = %name, "dismissing a teammate");
            self.record(Event::TeammateDismissed {
                agent: name.clone(),
            });
        }
        for name in &dismissed {
            if let Some(task) = self.state.unfinished_task(name) {
                self.stop_task(task.spec.id, Cause::StoppedBy { name: Name::lead() });
            }
            self.settle(name);
        }
        self.work_board();
        Ok(self.list_teammates())
    }

    /// The name and the type of each standing teammate.
    pub(super) fn standing_teammates(&self) -> Vec<(Name, String)> {
        let with_type = |name: &Name| {
            (
                name.clone(),
                self.state.agents[name].spec.agent_type.clone(),
            )
        };
        self.state.teammates().map(with_type).collect()
    }

    fn new_teammates(&self, requests: &[TeammateRequest]) -> Result<Vec<AgentSpec>, Refusal> {
        new_teammates(
            requests,
            &self.state,
            &self.context.definitions,
            self.routes.catalog(),
            &self.settings,
        )
    }

    fn create_teammates(&mut self, teammates: Vec<AgentSpec>) {
        for agent in teammates {
            let name = agent.name.clone();
            debug!(agent = %name, agent_type = agent.agent_type, "adding a standing teammate");
            self.record(Event::AgentCreated {
                agent: Box::new(agent),
            });
            self.settle(&name);
        }
        self.work_board();
    }

    fn list_teammates(&self) -> Served {
        let teammates = self.standing_teammates().into_iter();
        let listed = teammates.map(|(name, agent_type)| format!("{name} ({agent_type})"));
        Served::Now(Response::Text(text::list(listed)))
    }
}
