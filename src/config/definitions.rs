//! All the types of agent that a team knows: built in, the project's and the user's.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::definition::{Broken, Definition};
use super::{Catalog, RuleParser};
use crate::protocol::{AgentProfile, AgentSpec, Permission, Refusal, Rule, text};
use crate::store;

const FOLDERS: [&str; 2] = [".swarm/agents", ".claude/agents"];
const MAX_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 10_000;
/// How much of a model's prompt the list of types may take.
const LISTING_BYTES: usize = 4000;

#[derive(Clone)]
pub struct Definitions {
    /// By name in lower case. The error says why that type's file cannot be used.
    types: IndexMap<String, Result<Definition, String>>,
    pub warnings: Vec<String>,
}

impl Default for Definitions {
    fn default() -> Self {
        let looker = AgentProfile {
            permission: Some(Permission::Readonly),
            tools: Some(
                ["Read", "Glob", "Grep", "Bash", "WebFetch"]
                    .map(Rule::whole_tool)
                    .into(),
            ),
            one_shot: true,
            ..AgentProfile::default()
        };
        let types = [
            (
                AgentSpec::GENERAL,
                "the default; works with files and commands",
                None,
                AgentProfile::default(),
            ),
            (
                "Explore",
                "read-only; finds things out in the files",
                Some(include_str!("explore.md")),
                looker.clone(),
            ),
            (
                "Plan",
                "read-only; designs a change",
                Some(include_str!("plan.md")),
                looker,
            ),
        ];
        let types = types.map(|(name, description, prompt, profile)| {
            let (description, prompt) = (
                description.into(),
                prompt.map(|prompt| prompt.trim().to_owned()),
            );
            (
                name.to_lowercase(),
                Ok(Definition {
                    name: name.into(),
                    description,
                    prompt,
                    profile,
                    ..Definition::default()
                }),
            )
        });
        Self {
            types: types.into(),
            warnings: Vec::new(),
        }
    }
}

impl Definitions {
    /// The first file with a name wins: the project's before the user's, then in the order of paths.
    pub fn load(
        workspace: &Path,
        home: Option<&Path>,
        catalog: &Catalog,
        parse_rule: RuleParser,
    ) -> Self {
        let (mut loaded, mut origins) =
            (Self::default(), IndexMap::<String, (&Path, PathBuf)>::new());
        for root in [Some(workspace), home.filter(|home| *home != workspace)]
            .into_iter()
            .flatten()
        {
            for path in FOLDERS
                .iter()
                .flat_map(|folder| files_in(&root.join(folder), &mut loaded.warnings))
                .collect::<Vec<_>>()
            {
                let Some((name, definition)) = loaded.read(&path, catalog, parse_rule) else {
                    continue;
                };
                match origins.get(&name.to_lowercase()) {
                    Some((other_root, _)) if *other_root != root => {}
                    Some((_, first)) => {
                        loaded.warnings.push(format!(
                            "{}: skipped, since {} also defines {name}",
                            path.display(),
                            first.display()
                        ));
                    }
                    None => {
                        origins.insert(name.to_lowercase(), (root, path));
                        loaded.types.insert(name.to_lowercase(), definition);
                    }
                }
            }
        }
        loaded
    }

    fn read(
        &mut self,
        path: &Path,
        catalog: &Catalog,
        parse_rule: RuleParser,
    ) -> Option<(String, Result<Definition, String>)> {
        let (stem, mut notes) = (path.file_stem()?.to_string_lossy().into_owned(), Vec::new());
        let text = store::read_text(path, MAX_BYTES).map_err(|error| Broken {
            name: stem.clone(),
            why: error.to_string(),
        });
        let parsed = text.and_then(|text| {
            Definition::parse(
                &text.unwrap_or_default(),
                path,
                catalog,
                parse_rule,
                &mut notes,
            )
        });
        let reserved =
            |name: &str| [AgentSpec::FORK, AgentSpec::DREAM].contains(&&*name.to_lowercase());
        let found = match parsed {
            Ok(Some(definition)) if reserved(&definition.name) => {
                notes.push(format!(
                    "skipped, since the name {} is reserved",
                    definition.name
                ));
                None
            }
            Ok(Some(definition)) => Some((definition.name.clone(), Ok(definition))),
            Ok(None) => {
                notes.extend(
                    (!stem.eq_ignore_ascii_case("readme"))
                        .then(|| "skipped, since it has no frontmatter".into()),
                );
                None
            }
            Err(Broken { name, why }) => {
                notes.push(format!("cannot be used: {why}"));
                Some((
                    name.clone(),
                    Err(format!(
                        "the agent type {name} cannot be used: {}: {why}",
                        path.display()
                    )),
                ))
            }
        };
        self.warnings.extend(
            notes
                .iter()
                .map(|note| format!("{}: {note}", path.display())),
        );
        found
    }

    pub fn all(&self) -> impl Iterator<Item = &Definition> {
        self.types.values().flatten()
    }

    pub fn named(&self, name: &str) -> Option<&Definition> {
        self.types.get(&name.to_lowercase())?.as_ref().ok()
    }

    /// The error for an unknown name lists the types that are most like it, so it also serves as a search.
    pub fn get(&self, name: &str) -> Result<&Definition, Refusal> {
        let wanted = name.trim().to_lowercase();
        if let Some(found) = self.types.get(&wanted) {
            return found.as_ref().map_err(Refusal::mistake);
        }
        let words: Vec<&str> = wanted
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| word.len() > 1)
            .take(10)
            .collect();
        let likeness = |definition: &Definition| {
            let hits = |text: String| words.iter().filter(|word| text.contains(**word)).count();
            let spelling = strsim::jaro_winkler(
                &text::preview(&wanted, 100),
                &definition.name.to_lowercase(),
            );
            300 * hits(definition.name.to_lowercase())
                + 100 * hits(definition.description.to_lowercase())
                + (spelling * 150.0) as usize
        };
        let mut likely: Vec<_> = self.all().collect();
        likely.sort_by_cached_key(|definition| std::cmp::Reverse(likeness(definition)));
        let lines: String = likely
            .iter()
            .take(10)
            .map(|definition| line(definition, 160))
            .collect();
        Err(Refusal::Mistake(format!(
            "there is no agent type {:?}. The closest are:{lines}",
            text::preview(name, 100)
        )))
    }

    /// The types as a model is told of them: the more there are, the less of each.
    pub fn listing(&self, is_allowed: impl Fn(&str) -> bool) -> String {
        let types: Vec<_> = self
            .all()
            .filter(|definition| is_allowed(&definition.name))
            .collect();
        let described = [400, 160, 60].map(|length| {
            types
                .iter()
                .map(|definition| line(definition, length))
                .collect::<String>()
        });
        described
            .into_iter()
            .find(|listing| listing.len() <= LISTING_BYTES)
            .unwrap_or_else(|| {
                let mut room = LISTING_BYTES;
                let fits = |name: &&str| {
                    room.checked_sub(name.len() + 2)
                        .map(|left| room = left)
                        .is_some()
                };
                let names: Vec<&str> = types
                    .iter()
                    .map(|definition| &*definition.name)
                    .take_while(fits)
                    .collect();
                format!(
                    " {} ({} in all). Give a few keywords as the type to be shown those that fit.",
                    names.join(", "),
                    types.len()
                )
            })
    }
}

fn line(definition: &Definition, length: usize) -> String {
    let without_examples = definition
        .description
        .split("<example>")
        .next()
        .unwrap_or_default();
    format!(
        "\n- {}: {}",
        definition.name,
        text::preview(without_examples, length)
    )
}

fn files_in(folder: &Path, warnings: &mut Vec<String>) -> Vec<PathBuf> {
    if !folder.is_dir() {
        return Vec::new();
    }
    let mut walker = ignore::WalkBuilder::new(folder);
    walker
        .standard_filters(false)
        .hidden(true)
        .follow_links(true)
        .max_depth(Some(16))
        .sort_by_file_name(Ord::cmp);
    let mut entries = walker.build().filter_map(|entry| {
        entry
            .inspect_err(|error| warnings.push(error.to_string()))
            .ok()
    });
    let is_markdown = |path: &PathBuf| {
        path.extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("md"))
    };
    let files = entries
        .by_ref()
        .take(MAX_FILES)
        .map(ignore::DirEntry::into_path)
        .filter(is_markdown)
        .collect();
    if entries.next().is_some() {
        warnings.push(format!(
            "{}: only its first {MAX_FILES} files are read",
            folder.display()
        ));
    }
    files
}
