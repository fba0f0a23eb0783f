//! Who or what an address stands for. Commands use this too, when the team is down.

use super::{State, Task};
use crate::protocol::{Address, Name, Refusal, Role, TaskId, text};
use crate::store::TeamDir;

pub enum Found<'a> {
    Agent(Name),
    Task(&'a Task),
}

impl Found<'_> {
    pub fn agent(&self) -> &Name {
        match self {
            Self::Agent(name) => name,
            Self::Task(task) => &task.spec.agent,
        }
    }
}

impl State {
    /// Where a word could be a name or a task id, the name wins.
    pub fn find(&self, address: &Address, team: &TeamDir) -> Result<Found<'_>, Refusal> {
        let found = match address {
            Address::Agent {
                team: Some(other), ..
            } if other != team.name() => {
                return Err(Refusal::Failed(format!(
                    "{address} is outside this team, which is {}",
                    team.name()
                )));
            }
            Address::Agent { name, .. } if self.agents.contains_key(name) => {
                Some(Found::Agent(name.clone()))
            }
            Address::Agent { name, .. } => name
                .as_str()
                .parse::<TaskId>()
                .ok()
                .and_then(|id| self.tasks.get(&id))
                .map(Found::Task),
            Address::Socket(path) => self
                .agents
                .keys()
                .find(|name| team.socket(name) == *path)
                .cloned()
                .map(Found::Agent),
            Address::Everyone | Address::Bridge(_) => {
                return Err(Refusal::Mistake(format!(
                    "name one agent or task; '{address}' is only for messages"
                )));
            }
        };
        found.ok_or_else(|| {
            Refusal::Failed(format!(
                "team {} has no agent or task {address}; its agents are: {}",
                team.name(),
                text::list(self.agents.keys())
            ))
        })
    }

    /// The task that an address stands for: an agent stands for its latest.
    pub fn find_task(&self, address: &Address, team: &TeamDir) -> Result<&Task, Refusal> {
        match self.find(address, team)? {
            Found::Task(task) => Ok(task),
            Found::Agent(name) => self
                .latest_task(&name)
                .ok_or_else(|| Refusal::Failed(format!("{name} has had no task yet"))),
        }
    }

    /// The mailboxes that a message goes to. Only from outside the team (no `sender`) may it go to a
    /// name that no agent has yet.
    pub fn recipients(
        &self,
        to: &Address,
        sender: Option<&Name>,
        team: &TeamDir,
    ) -> Result<Vec<Name>, Refusal> {
        let recipient = match (to, self.find(to, team)) {
            (Address::Everyone, _) => {
                let listens = |name: &&Name| {
                    let spec = &self.agents[*name].spec;
                    spec.takes_mail()
                        && (spec.role == Role::Teammate || self.unfinished_task(name).is_some())
                };
                let all: Vec<Name> = self
                    .agents
                    .keys()
                    .filter(listens)
                    .filter(|name| Some(*name) != sender)
                    .cloned()
                    .collect();
                return if all.is_empty() {
                    Err(Refusal::failed("there is no teammate to write to"))
                } else {
                    Ok(all)
                };
            }
            (_, Ok(found)) => found.agent().clone(),
            (Address::Agent { name, team: other }, Err(_))
                if (sender.is_none() || name.is_user())
                    && other.as_ref().is_none_or(|other| other == team.name()) =>
            {
                name.clone()
            }
            (_, Err(refusal)) => return Err(refusal),
        };
        if Some(&recipient) == sender {
            return Err(Refusal::failed("that is your own address"));
        }
        if let Some(agent) = self
            .agents
            .get(&recipient)
            .filter(|agent| !agent.spec.takes_mail())
        {
            return Err(Refusal::Failed(format!(
                "{recipient} is of the type {}, which takes no mail",
                agent.spec.kind
            )));
        }
        Ok(vec![recipient])
    }

    /// Why mail to this name will not be read for now, if it will not.
    pub fn why_unread(&self, name: &Name) -> Option<String> {
        if !self.agents.contains_key(name) && !name.is_user() {
            let agents = text::list(self.agents.keys());
            return Some(format!(
                "there is no agent named {name} yet, so the message waits for one; the agents are: {agents}"
            ));
        }
        self.halted(name).map(|status| {
            format!("{name} has ended as {status}; the message waits until `swarm resume {name}`")
        })
    }
}
