//! Turning a request for standing teammates into agents.

use indexmap::IndexMap;

use super::State;
use crate::config::{Catalog, Definitions, Settings};
use crate::protocol::{AgentSpec, Name, Refusal, Role, TeammateRequest};

/// The agents that a request stands for, with all that their types lay down. Those that are
/// teammates already are left out.
///
/// This changes nothing, so a client may call it to find a mistake before it starts the team.
pub fn new_teammates(
    requests: &[TeammateRequest],
    state: &State,
    definitions: &Definitions,
    catalog: &Catalog,
    settings: &Settings,
) -> Result<Vec<AgentSpec>, Refusal> {
    let mut teammates = IndexMap::new();
    for request in requests {
        if request.name.is_reserved() {
            return Err(Refusal::Mistake(format!(
                "the name {} is reserved; choose another",
                request.name
            )));
        }
        let definition = definitions.get(&request.kind)?;
        if definition.profile.one_shot {
            return Err(Refusal::Mistake(format!(
                "{} takes no mail, so it cannot be a standing teammate",
                definition.name
            )));
        }

        let name = free_name(&request.name, &teammates, state);
        let mut agent = AgentSpec::top_level(name.clone(), &definition.name, Role::Teammate)
            .with(definition.profile.clone());
        if let Some(wanted) = &definition.model {
            let model = catalog.full_name(wanted, settings.model.as_ref());
            if Some(&model) != settings.model.as_ref() {
                agent.model = Some(model);
            }
        }
        teammates.insert(name, agent);
    }

    teammates.retain(|name, _| !state.agents.contains_key(name));
    Ok(teammates.into_values().collect())
}

/// Numbers a name that the request gives twice, or that an agent other than a teammate has.
fn free_name(wanted: &Name, chosen: &IndexMap<Name, AgentSpec>, state: &State) -> Name {
    let mut name = wanted.clone();
    let mut number = 1;
    loop {
        let belongs_to_another = state
            .agents
            .get(&name)
            .is_some_and(|agent| agent.spec.role != Role::Teammate);
        if !chosen.contains_key(&name) && !belongs_to_another {
            return name;
        }
        number += 1;
        name = wanted.numbered(number);
    }
}
