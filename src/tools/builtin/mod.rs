//! The registry of built-in tools.
//!
//! To add a tool, write a file in this folder that implements [`Tool`], and name it below: as a
//! `mod`, and in [`ALL`]. No other code needs to know of it. (A macro could do both in one line,
//! but rustfmt does not format the modules that a macro declares.)

mod agent;
mod bash;
mod edit;
mod give_up;
mod glob;
mod grep;
mod kill_shell;
mod map;
mod merge;
mod read;
mod send_message;
mod skill;
mod subscribe_pr;
mod task_claim;
mod task_create;
mod task_list;
mod task_output;
mod task_stop;
mod task_update;
mod team_create;
mod team_delete;
mod web_fetch;
mod write;

use super::Tool;

/// Every built-in tool, in the order in which models are sent them.
pub const ALL: &[&dyn Tool] = &[
    &read::Read,
    &write::Write,
    &edit::Edit,
    &glob::Glob,
    &grep::Grep,
    &bash::Bash,
    &kill_shell::KillShell,
    &web_fetch::WebFetch,
    &skill::Skill,
    &agent::Agent,
    &map::Map,
    &send_message::SendMessage,
    &task_stop::TaskStop,
    &task_output::TaskOutput,
    &merge::Merge,
    &subscribe_pr::SubscribePr,
    &team_create::TeamCreate,
    &team_delete::TeamDelete,
    &task_create::TaskCreate,
    &task_list::TaskList,
    &task_claim::TaskClaim,
    &task_update::TaskUpdate,
    &give_up::GiveUp,
];

/// The tool that a check or a command with no model behind it counts as, for rules and questions.
pub const SHELL: &dyn Tool = &bash::Bash;

/// The tool by whose calls a map knows what its results depend on.
pub const READ: &dyn Tool = &read::Read;

/// The tool whose rules hold for every change of a file.
pub const EDIT: &dyn Tool = &edit::Edit;

/// The tool that a merge counts as, whoever asks for it.
pub const MERGE: &dyn Tool = &merge::Merge;

/// The tool that starts an agent. A view that lists the agents' tasks leaves out its calls.
pub const DELEGATION: &dyn Tool = &agent::Agent;

/// The tool after a call of which its caller has teammates, and with them a board.
pub const TEAM_CREATE: &dyn Tool = &team_create::TeamCreate;

/// The tool without which a teammate can take nothing from the board.
pub const CLAIM: &dyn Tool = &task_claim::TaskClaim;

/// The tool whose rules hold for every use of a skill or a command.
pub const SKILL: &dyn Tool = &skill::Skill;

/// The built-in tool with this name or alias, in any letter case.
pub fn find(name: &str) -> Option<&'static dyn Tool> {
    ALL.iter().copied().find(|tool| tool.answers_to(name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Definitions;
    use crate::protocol::ModelClass;
    use crate::tools::{Approval, Files, Input, parse_rule};

    #[test]
    fn every_name_and_alias_leads_to_its_own_tool() {
        for (index, tool) in ALL.iter().enumerate() {
            for name in [&[tool.name()], tool.aliases()].concat() {
                let found = ALL.iter().position(|other| other.answers_to(name));
                assert_eq!(found, Some(index), "{name}");
            }
        }
    }

    #[test]
    fn a_call_that_may_write_needs_approval_whatever_its_input() {
        for tool in ALL {
            for written in [json!({}), json!("{broken"), json!([1])] {
                let effect = tool.effect(&Input::new(*tool, &written));
                if effect.writes != Files::None {
                    assert_ne!(effect.approval, Approval::NotNeeded, "{}", tool.name());
                }
            }
        }
    }

    #[test]
    fn the_profile_for_small_models_names_tools_that_exist() {
        let profile = ModelClass::Small.profile();
        for name in [profile.withheld_tools, profile.simplified_tools].concat() {
            assert_eq!(find(name).map(Tool::name), Some(name));
        }
    }

    #[test]
    fn the_built_in_types_of_agent_name_tools_that_exist() {
        for definition in Definitions::default().all() {
            for rule in definition.profile.tools.as_deref().unwrap_or_default() {
                assert_eq!(parse_rule(&rule.to_string()).as_ref(), Ok(rule));
            }
        }
    }
}
