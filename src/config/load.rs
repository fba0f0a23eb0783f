//! Putting the sources of settings on top of each other, and holding back what needs trust.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tracing::debug;

use super::file::ConfigFile;
use super::servers::{Server, ServersFile};
use super::settings::UserConfig;
use super::{Catalog, Environment, Options, RuleParser, Settings, trust};
use crate::protocol::Refusal;
use crate::store::{self, Home};

/// All that the files and the environment configure for one workspace.
///
/// Nothing in it comes from a project's file that needs trust and does not have it.
pub struct Config {
    /// The defaults, under the user's file, the project's and the environment. Flags go on top.
    pub settings: Settings,
    pub catalog: Catalog,
    pub untrusted: Vec<UntrustedFile>,
    /// The project's `.mcp.json`, if it is trusted.
    project_servers: Option<ServersFile>,
    environment: Environment,
}

/// A file of the project that says something which counts only after `--trust`.
pub struct UntrustedFile {
    pub path: PathBuf,
    /// What was left out, in words for the user.
    pub ignored: String,
}

/// Answers whether a file of the project is trusted.
struct ProjectTrust<'a> {
    home: &'a Home,
    /// Whether the user has just said to trust the project's files as they are now.
    is_granted: bool,
}

impl ProjectTrust<'_> {
    fn covers(&self, file: &Path, fingerprint: &str) -> Result<bool, Refusal> {
        if trust::is_trusted(self.home, file, fingerprint)? {
            return Ok(true);
        }
        if self.is_granted {
            trust::grant(self.home, file, fingerprint)?;
        }
        Ok(self.is_granted)
    }
}

impl Config {
    /// With `grant_trust`, the project's files as they are now are trusted from here on.
    pub fn load(
        home: &Home,
        workspace: &Path,
        environment: Environment,
        grant_trust: bool,
        parse_rule: RuleParser,
    ) -> Result<Self, Refusal> {
        let mut config = Self {
            settings: Settings::default(),
            catalog: Catalog::new(environment.clone())?,
            untrusted: Vec::new(),
            project_servers: None,
            environment,
        };
        let trust = ProjectTrust {
            home,
            is_granted: grant_trust,
        };

        let user_path = home.path().join("config.toml");
        if let Some(file) = ConfigFile::read(&user_path, parse_rule)? {
            debug!(path = %user_path.display(), "applying the user's settings");
            config.apply(file);
        }

        // In the user's home folder, the project's file is the user's own.
        let project_path = workspace.join(".swarm/config.toml");
        if project_path != user_path
            && let Some(file) = ConfigFile::read(&project_path, parse_rule)?
        {
            config.apply_project_file(file, project_path, &trust)?;
        }

        if let Some(file) = ServersFile::read(&workspace.join(".mcp.json"))? {
            config.add_project_servers(file, &trust)?;
        }

        for options in Options::from_environment(&config.environment, parse_rule)? {
            config.settings.apply(&options);
        }
        Ok(config)
    }

    /// The MCP servers of the project, and of the files at `paths`. A later file wins a name.
    ///
    /// `warn` hears of each server that is left out.
    pub fn servers(
        &self,
        paths: &[PathBuf],
        mut warn: impl FnMut(String),
    ) -> Result<BTreeMap<String, Server>, Refusal> {
        let mut files = Vec::new();
        if let Some(file) = &self.project_servers {
            files.push(file.clone());
        }
        for path in paths {
            let Some(file) = ServersFile::read(path)? else {
                let why = format!("--mcp-config: there is no file {}", path.display());
                return Err(Refusal::Mistake(why));
            };
            files.push(file);
        }

        let mut servers = BTreeMap::new();
        for file in files {
            let parsed = file.parse(&self.environment)?;
            for warning in parsed.warnings {
                warn(warning);
            }
            servers.extend(parsed.servers);
        }
        Ok(servers)
    }

    fn apply(&mut self, file: ConfigFile) {
        for options in &file.options {
            self.settings.apply(options);
        }
        self.catalog.extend(file.tables);
    }

    /// Applies as much of a project's `config.toml` as counts. Only the user's own file may have
    /// been applied before, since the project's values are judged against the settings so far.
    fn apply_project_file(
        &mut self,
        mut file: ConfigFile,
        path: PathBuf,
        trust: &ProjectTrust,
    ) -> Result<(), Refusal> {
        if let Some(reason) = file
            .options
            .iter()
            .find_map(Options::why_not_from_a_project)
        {
            return Err(Refusal::Mistake(format!("{}: {reason}", path.display())));
        }

        let is_trusted = trust.covers(&path, &file.fingerprint)?;
        debug!(path = %path.display(), is_trusted, "applying the project's settings");
        if !is_trusted {
            let removed = file.remove_untrusted(&UserConfig {
                settings: &self.settings,
                catalog: &self.catalog,
            });
            if !removed.is_empty() {
                debug!(?removed, "leaving out what needs trust");
                let ignored = removed.join(", ");
                self.untrusted.push(UntrustedFile { path, ignored });
            }
        }

        self.apply(file);
        Ok(())
    }

    /// Takes a project's `.mcp.json` if it is trusted, and else lists it as ignored. A server runs
    /// outside the sandbox, so no part of the file counts without trust.
    fn add_project_servers(
        &mut self,
        file: ServersFile,
        trust: &ProjectTrust,
    ) -> Result<(), Refusal> {
        let fingerprint = store::fingerprint(file.json.as_bytes());
        let is_trusted = trust.covers(&file.path, &fingerprint)?;
        debug!(path = %file.path.display(), is_trusted, "found the project's MCP servers");

        if is_trusted {
            self.project_servers = Some(file);
        } else {
            self.untrusted.push(UntrustedFile {
                path: file.path,
                ignored: "its MCP servers".into(),
            });
        }
        Ok(())
    }
}
