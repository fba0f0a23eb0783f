//! What a worker is told of the instructions, hooks and skills that the user and the project have.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Hook, SkillListings, SkillTerms};

/// One agent's part of the conventions. The default is an agent that has none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ConventionSetup {
    pub instructions: InstructionSetup,
    /// The team's hooks, and those of the agent's type.
    pub hooks: Vec<Hook>,
    /// The id by which hooks and skills know the team's conversation.
    pub session_id: String,
    pub skills: SkillListings,
    /// The terms of each skill that has any, by its name.
    pub skill_terms: BTreeMap<String, SkillTerms>,
}

/// What a reader of instructions cannot find out from the repository itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct InstructionSetup {
    /// The user's own files, whose imports need no trust.
    pub personal_files: Vec<PathBuf>,
    /// The user's own folder of rules.
    pub personal_rules: Option<PathBuf>,
    /// The files in the folders above the repository, from the outermost down.
    pub outer_files: Vec<PathBuf>,
    /// Globs on the absolute paths of files that are to be skipped.
    pub excludes: Vec<String>,
    /// The real paths outside the repository that its files may import.
    pub trusted_imports: Vec<PathBuf>,
}

impl InstructionSetup {
    /// What still holds on another machine, which has only the repository.
    pub fn for_node(&self) -> Self {
        Self {
            excludes: self.excludes.clone(),
            ..Self::default()
        }
    }
}
