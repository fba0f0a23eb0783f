//! Settings: from flags, the environment and `config.toml`; and the models, agent types and servers that they name.

mod catalog;
mod definition;
mod definitions;
mod file;
mod frontmatter;
mod options;
mod price;
mod rules;
mod servers;
mod settings;
mod trust;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use catalog::{Catalog, Model, NO_MODEL};
pub use definition::Definition;
pub use definitions::Definitions;
pub use options::Options;
pub use price::Price;
pub use rules::{RuleParser, with_rule_parser};
pub use servers::{Server, Transport};
pub use settings::Settings;

use crate::protocol::Refusal;
use crate::store::{self, Home};
use file::ConfigFile;

/// The process's environment variables, without those that are empty.
pub type Environment = BTreeMap<String, String>;

pub fn environment() -> Environment {
    let pairs = std::env::vars_os()
        .filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)));
    pairs
        .map(|(key, value)| (key, value.trim().to_owned()))
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

pub struct Config {
    /// The defaults, under the user's file, the project's and the environment. Flags go on top.
    pub settings: Settings,
    pub catalog: Catalog,
    /// The project's files that say something which counts only once they are trusted, and what.
    pub untrusted: Vec<(PathBuf, String)>,
    /// The project's `.mcp.json`, if it is trusted.
    projects_servers: Option<(PathBuf, String)>,
    environment: Environment,
}

impl Config {
    /// With `trust`, the project's files as they are now are trusted from here on.
    pub fn load(
        home: &Home,
        workspace: &Path,
        environment: Environment,
        trust: bool,
        parse_rule: RuleParser,
    ) -> Result<Self, Refusal> {
        let (users, projects) = (
            home.path().join("config.toml"),
            workspace.join(".swarm/config.toml"),
        );
        let (settings, catalog) = (Settings::default(), Catalog::new(environment.clone())?);
        let mut config = Self {
            settings,
            catalog,
            untrusted: Vec::new(),
            projects_servers: None,
            environment,
        };
        ConfigFile::read(&users, parse_rule)?
            .into_iter()
            .for_each(|file| config.apply(file));
        if let Some(mut file) =
            ConfigFile::read(&projects, parse_rule)?.filter(|_| projects != users)
        {
            // Trust is given to a file's content, which would not cover another file that it names.
            if file
                .options
                .iter()
                .any(|options| !options.mcp_config.is_empty())
            {
                return Err(Refusal::Mistake(format!(
                    "{}: a project names its servers in .mcp.json, not with mcp_config",
                    projects.display()
                )));
            }
            if !trust::check(home, &projects, &file.fingerprint, trust)? {
                let ignored = file.drop_what_needs_trust(&config.settings, &config.catalog);
                config
                    .untrusted
                    .extend((!ignored.is_empty()).then(|| (projects, ignored.join(", "))));
            }
            config.apply(file);
        }
        let path = workspace.join(".mcp.json");
        if let Some(json) = store::read_text(&path, file::MAX_BYTES).map_err(Refusal::mistake)? {
            match trust::check(home, &path, &store::fingerprint(json.as_bytes()), trust)? {
                true => config.projects_servers = Some((path, json)),
                false => config.untrusted.push((path, "its MCP servers".into())),
            }
        }
        Options::from_environment(&config.environment, parse_rule)?
            .iter()
            .for_each(|options| config.settings.apply(options));
        Ok(config)
    }

    fn apply(&mut self, mut file: ConfigFile) {
        file.options
            .iter()
            .for_each(|options| self.settings.apply(options));
        file.tables
            .worktree
            .take()
            .into_iter()
            .for_each(|table| self.settings.worktree = table);
        self.catalog.extend(file.tables);
    }

    /// The project's, under those of the files that the settings name. `warn` hears of any that is left out.
    pub fn servers(
        &self,
        files: &[PathBuf],
        mut warn: impl FnMut(String),
    ) -> Result<BTreeMap<String, Server>, Refusal> {
        let mut texts = Vec::from_iter(self.projects_servers.clone());
        for path in files {
            let missing =
                || Refusal::Mistake(format!("--mcp-config: there is no file {}", path.display()));
            texts.push((
                path.clone(),
                store::read_text(path, file::MAX_BYTES)
                    .map_err(Refusal::mistake)?
                    .ok_or_else(missing)?,
            ));
        }
        texts
            .iter()
            .try_fold(BTreeMap::new(), |mut all, (path, json)| {
                let named = servers::parse(json, path, &self.environment)?.into_iter();
                all.extend(
                    named
                        .filter_map(|(name, server)| Some((name, server.map_err(&mut warn).ok()?))),
                );
                Ok(all)
            })
    }
}
