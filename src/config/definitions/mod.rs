//! The types of agent that a team knows: the built-in ones, the project's and the user's.
//!
//! A type is a Markdown file, with its fields in the frontmatter and its prompt in the body. Many
//! such files were written for other tools, so they are read leniently. The exception is a limit:
//! one that cannot be read makes the type unusable, since going without it would allow more than
//! was meant. Agent files need no trust, because none can widen the team's permissions.

mod builtin;
mod definition;
mod fields;
mod files;
mod frontmatter;
mod listing;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use tracing::debug;

pub use definition::Definition;

use super::{Catalog, MAX_FILE_BYTES, RuleParser};
use crate::protocol::{AgentSpec, Refusal};
use crate::store;
use definition::Broken;

/// The types that the runtime gives to agents of its own, and that no file can define.
const RESERVED_NAMES: [&str; 2] = [AgentSpec::FORK, AgentSpec::DREAM];

/// The types of agent, by name. Names are compared without regard to case.
///
/// Loading never fails. A broken file still holds its name, so that asking for that type gives the
/// reason and not another type of the same name. The default has only the built-in types.
#[derive(Clone)]
pub struct Definitions {
    /// The keys are in lower case. An error says why that type's file cannot be used.
    types: IndexMap<String, Result<Definition, String>>,
    /// What is wrong with the files, for the user.
    pub warnings: Vec<String>,
}

impl Default for Definitions {
    fn default() -> Self {
        let mut types = IndexMap::new();
        for definition in builtin::definitions() {
            types.insert(definition.name.to_lowercase(), Ok(definition));
        }
        Self {
            types,
            warnings: Vec::new(),
        }
    }
}

impl Definitions {
    /// Reads the agent files under the workspace and under the user's `home` folder.
    ///
    /// The first file with a name wins: the project's before the user's, and then in the order of
    /// their paths. Any file wins over a built-in type.
    pub fn load(
        workspace: &Path,
        home: Option<&Path>,
        catalog: &Catalog,
        parse_rule: RuleParser,
    ) -> Self {
        let mut loader = Loader {
            catalog,
            parse_rule,
            definitions: Self::default(),
            origins: HashMap::new(),
        };

        loader.add_files_under(workspace);
        if let Some(home) = home
            && home != workspace
        {
            loader.add_files_under(home);
        }
        loader.definitions
    }

    /// The types that can be used.
    pub fn all(&self) -> impl Iterator<Item = &Definition> {
        // Each broken file is among the warnings.
        self.types.values().filter_map(|entry| entry.as_ref().ok())
    }

    /// The type with this name, if it can be used. [`Definitions::get`] says why not.
    pub fn named(&self, name: &str) -> Option<&Definition> {
        match self.types.get(&name.to_lowercase()) {
            Some(Ok(definition)) => Some(definition),
            Some(Err(_)) | None => None,
        }
    }

    /// The type with this name. The error for an unknown name lists the types that are most like
    /// it, so that a model can also search by it.
    pub fn get(&self, name: &str) -> Result<&Definition, Refusal> {
        match self.types.get(&name.trim().to_lowercase()) {
            Some(Ok(definition)) => Ok(definition),
            Some(Err(why)) => Err(Refusal::mistake(why)),
            None => Err(Refusal::Mistake(listing::no_such_type(name, self.all()))),
        }
    }

    /// The allowed types, as a model is told of them.
    pub fn listing(&self, is_allowed: impl Fn(&str) -> bool) -> String {
        let allowed = self.all().filter(|definition| is_allowed(&definition.name));
        listing::for_model(&Vec::from_iter(allowed))
    }
}

/// Adds agent files to [`Definitions`], one at a time.
struct Loader<'a> {
    catalog: &'a Catalog,
    parse_rule: RuleParser,
    definitions: Definitions,
    /// The file that has won each name, by the name in lower case.
    origins: HashMap<String, SourceFile>,
}

struct SourceFile {
    /// The workspace or the home folder.
    root: PathBuf,
    file: PathBuf,
}

impl Loader<'_> {
    fn add_files_under(&mut self, root: &Path) {
        for file in files::under(root, &mut self.definitions.warnings) {
            let root = root.to_owned();
            self.add_file(SourceFile { root, file });
        }
    }

    fn add_file(&mut self, origin: SourceFile) {
        let file = &origin.file;
        match self.read(file) {
            Ok(Some(definition)) if is_reserved(&definition.name) => {
                let name = definition.name;
                self.warn(file, &format!("skipped, since the name {name} is reserved"));
            }
            Ok(Some(definition)) => {
                let name = definition.name.clone();
                self.add_type(&name, Ok(definition), origin);
            }
            Ok(None) if files::stem(file).eq_ignore_ascii_case("readme") => {}
            Ok(None) => self.warn(file, "skipped, since it has no frontmatter"),
            Err(Broken { name, why }) => {
                self.warn(file, &format!("cannot be used: {why}"));
                let path = file.display();
                let refusal = format!("the agent type {name} cannot be used: {path}: {why}");
                self.add_type(&name, Err(refusal), origin);
            }
        }
    }

    /// Returns `None` for a file that defines no type.
    fn read(&mut self, file: &Path) -> Result<Option<Definition>, Broken> {
        let text = match store::read_text(file, MAX_FILE_BYTES) {
            Ok(Some(text)) => text,
            // The file has been deleted since its folder was listed.
            Ok(None) => return Ok(None),
            Err(error) => {
                return Err(Broken {
                    name: files::stem(file),
                    why: error.to_string(),
                });
            }
        };

        let mut warnings = Vec::new();
        let parsed = Definition::parse(&text, file, self.catalog, self.parse_rule, &mut warnings);
        for warning in warnings {
            self.warn(file, &warning);
        }
        parsed
    }

    /// Gives the name to this file, unless an earlier one has it.
    fn add_type(&mut self, name: &str, entry: Result<Definition, String>, origin: SourceFile) {
        let key = name.to_lowercase();
        match self.origins.get(&key) {
            None => {
                debug!(name, file = %origin.file.display(), "found a type of agent");
                self.origins.insert(key.clone(), origin);
                self.definitions.types.insert(key, entry);
            }
            Some(first) if first.root == origin.root => {
                let first_file = first.file.display();
                let warning = format!("skipped, since {first_file} also defines {name}");
                self.warn(&origin.file, &warning);
            }
            // A project means to override a type of the user's, so that gets no warning.
            Some(_) => debug!(name, "the project's type of agent hides the user's"),
        }
    }

    fn warn(&mut self, file: &Path, warning: &str) {
        let warning = format!("{}: {warning}", file.display());
        self.definitions.warnings.push(warning);
    }
}

fn is_reserved(name: &str) -> bool {
    RESERVED_NAMES.contains(&name.to_lowercase().as_str())
}
