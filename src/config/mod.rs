//! Settings: from flags, the environment and `config.toml`; and the models that they name.

mod catalog;
mod file;
mod options;
mod price;
mod settings;
mod trust;

use std::collections::BTreeMap;
use std::path::Path;

pub use catalog::{Catalog, Model, NO_MODEL};
pub use options::Options;
pub use price::Price;
pub use settings::Settings;

use crate::protocol::Refusal;
use crate::store::Home;
use file::ConfigFile;

/// The process's environment variables, without those that are empty.
pub type Environment = BTreeMap<String, String>;

pub fn environment() -> Environment {
    let pairs =
        std::env::vars_os().filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)));
    pairs.map(|(key, value)| (key, value.trim().to_owned())).filter(|(_, value)| !value.is_empty()).collect()
}

pub struct Config {
    /// The defaults, under the user's file, the project's and the environment. Flags go on top.
    pub settings: Settings,
    pub catalog: Catalog,
    pub warnings: Vec<String>,
}

impl Config {
    /// With `trust`, the project's file as it is now is trusted from here on.
    pub fn load(home: &Home, workspace: &Path, environment: Environment, trust: bool) -> Result<Self, Refusal> {
        let (users, projects) = (home.path().join("config.toml"), workspace.join(".swarm/config.toml"));
        let mut files = Vec::from_iter(ConfigFile::read(&users)?);
        let mut warnings = Vec::new();
        if let Some(mut file) = ConfigFile::read(&projects)?.filter(|_| projects != users) {
            if !trust::check(home, &projects, &file.fingerprint, trust)? {
                let ignored = file.drop_what_needs_trust();
                if !ignored.is_empty() {
                    let (path, ignored) = (projects.display(), ignored.join(", "));
                    warnings.push(format!("{path}: ignoring {ignored}; read the file, then run with --trust"));
                }
            }
            files.push(file);
        }
        let from_environment = Options::from_environment(&environment)?;
        let (mut settings, mut catalog) = (Settings::default(), Catalog::new(environment)?);
        for file in files {
            file.options.iter().for_each(|options| settings.apply(options));
            catalog.extend(file.tables);
        }
        from_environment.iter().for_each(|options| settings.apply(options));
        Ok(Self { settings, catalog, warnings })
    }
}
