//! The types of agent that need no file.

use super::Definition;
use crate::protocol::{AgentProfile, AgentSpec, Permission, Rule};

const READING_TOOLS: [&str; 5] = ["Read", "Glob", "Grep", "Bash", "WebFetch"];

pub fn definitions() -> [Definition; 3] {
    [
        Definition {
            name: AgentSpec::GENERAL.into(),
            description: "the default; works with files and commands".into(),
            ..Definition::default()
        },
        Definition {
            name: "Explore".into(),
            description: "read-only; searches, reads and runs commands, to answer or to review"
                .into(),
            prompt: Some(include_str!("explore.md").trim().into()),
            profile: read_only_profile(),
            ..Definition::default()
        },
        Definition {
            name: "Plan".into(),
            description: "read-only; designs a change".into(),
            prompt: Some(include_str!("plan.md").trim().into()),
            profile: read_only_profile(),
            ..Definition::default()
        },
    ]
}

fn read_only_profile() -> AgentProfile {
    AgentProfile {
        permission: Some(Permission::Readonly),
        tools: Some(READING_TOOLS.map(Rule::whole_tool).into()),
        one_shot: true,
        ..AgentProfile::default()
    }
}
