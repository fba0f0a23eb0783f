//! What the user and the project have configured: settings, models, types of agent and MCP servers.
//!
//! - [`Config::load`] reads the two `config.toml` files, `.mcp.json` and the environment. It is the
//!   one place that decides what counts from a project that is not trusted.
//! - [`Settings`] and [`Options`] are made from the list in `settings/list.rs`.
//! - [`Catalog`] knows the providers and their models.
//! - [`Definitions`] holds the types of agent.
//!
//! Nothing here prints. Warnings go to the caller, and a mistake in a file is a `Refusal`.

mod catalog;
mod definitions;
mod file;
mod load;
mod price;
mod rules;
mod servers;
mod settings;
mod tables;
#[cfg(test)]
mod tests;
mod trust;

use std::collections::BTreeMap;

use tracing::debug;

pub use catalog::{Catalog, KeyHeader, NO_MODEL, Quirk, Route, Target};
pub use definitions::{Definition, Definitions};
pub use load::{Config, UntrustedFile};
pub use price::Price;
pub use rules::{RuleParser, with_rule_parser};
pub use servers::{Server, Transport};
pub use settings::{Options, Settings};

/// The most that is read of a `config.toml`, a file of MCP servers or an agent file.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Environment variables by name. Each value is trimmed, and none is empty.
pub type Environment = BTreeMap<String, String>;

/// This process's environment. A variable that is empty, or is not UTF-8, counts as not set.
pub fn environment() -> Environment {
    let mut environment = Environment::new();
    for (name, value) in std::env::vars_os() {
        let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else {
            debug!(?name, "skipping a variable that is not UTF-8");
            continue;
        };

        let value = value.trim();
        if !value.is_empty() {
            environment.insert(name.to_owned(), value.to_owned());
        }
    }
    environment
}
