//! What a cloned repository may and may not set.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::rules::parse_test_rule;
use super::settings::SettingKey;
use super::*;
use crate::protocol::Refusal;
use crate::store::Home;

const USERS_FILE: &str = "model = 'ollama/small'\nmax_tokens = 1000\nmax_cost = 5";

/// What becomes of a line in the `config.toml` of a project.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Counts,
    CountsAfterTrust,
    Refused,
}
use Fate::{Counts, CountsAfterTrust, Refused};

/// Lines that each differ from [`USERS_FILE`] and the defaults. Every setting must be here.
const PROJECT_LINES: &[(&str, Fate)] = &[
    ("model = 'ollama/big'", Counts),
    ("model = 'opus'", CountsAfterTrust),
    ("model = 'script/replies.yaml'", CountsAfterTrust),
    ("fallback_model = 'ollama/big'", Counts),
    ("fallback_model = 'opus'", CountsAfterTrust),
    ("outage_timeout = '9h'", Counts),
    ("protect = ['tests/**']", Counts),
    ("check_rounds = 5", Counts),
    ("dream_after = 5", CountsAfterTrust),
    ("undo = false", CountsAfterTrust),
    ("max_undo_size = '10M'", CountsAfterTrust),
    ("mode = 'recursive'", Counts),
    ("permission_mode = 'readonly'", Counts),
    ("permission_mode = 'ask'", Counts),
    ("permission_mode = 'full'", CountsAfterTrust),
    ("allow_network = true", CountsAfterTrust),
    ("allow_write = ['a', 'b']", CountsAfterTrust),
    ("allow = ['Bash']", CountsAfterTrust),
    ("ask = ['Bash']", Counts),
    ("deny = ['Bash']", Counts),
    ("mcp_config = ['servers.json']", Refused),
    ("worktree.copy = ['.env']", Counts),
    ("worktree.setup = 'make'", CountsAfterTrust),
    ("nats = 'nats://broker.invalid'", CountsAfterTrust),
    ("max_depth = 9", Counts),
    ("max_turns = 999", Counts),
    ("max_repeats = 0", Counts),
    ("task_timeout = '9h'", Counts),
    ("max_tokens = 999", Counts),
    ("max_tokens = 1001", CountsAfterTrust),
    ("max_cost = 4", Counts),
    ("max_cost = 6", CountsAfterTrust),
    ("max_tasks = 999", Counts),
    ("max_workers = 999", Counts),
    ("max_requests = 999", Counts),
    ("max_memory = '9G'", Counts),
    ("max_restarts = 9", Counts),
    ("heartbeat_timeout = '9m'", Counts),
    ("check = 'make'", Refused),
];

/// A user's home beside a cloned repository.
struct Scene {
    home: Home,
    workspace: TempDir,
    _home_folder: TempDir,
}

impl Scene {
    fn new(users_file: &str, projects_file: &str) -> Self {
        let home_folder = tempfile::tempdir().unwrap();
        fs::write(home_folder.path().join("config.toml"), users_file).unwrap();

        let workspace = tempfile::tempdir().unwrap();
        fs::create_dir(workspace.path().join(".swarm")).unwrap();
        fs::write(workspace.path().join(".swarm/config.toml"), projects_file).unwrap();

        Self {
            home: Home::new(home_folder.path()).unwrap(),
            workspace,
            _home_folder: home_folder,
        }
    }

    fn load(&self) -> Result<Config, Refusal> {
        load(&self.home, self.workspace.path(), false)
    }

    fn load_with_trust(&self) -> Result<Config, Refusal> {
        load(&self.home, self.workspace.path(), true)
    }
}

fn load(home: &Home, workspace: &Path, grant_trust: bool) -> Result<Config, Refusal> {
    let environment = Environment::new();
    let locations = Locations::new(home.clone(), None, workspace, &environment);
    Config::load(&locations, environment, grant_trust, parse_test_rule)
}

fn key_of(line: &str) -> &str {
    line.split_once(" = ").unwrap().0
}

#[test]
fn each_setting_counts_from_a_project_as_its_trust_class_says() {
    let users_settings = Scene::new(USERS_FILE, "").load().unwrap().settings;

    for (line, outcome) in PROJECT_LINES {
        let scene = Scene::new(USERS_FILE, line);
        if *outcome == Refused {
            assert!(scene.load().is_err(), "{line}");
            assert!(scene.load_with_trust().is_err(), "{line}");
            continue;
        }

        let untrusted = scene.load().unwrap();
        let trusted = scene.load_with_trust().unwrap();
        assert_ne!(trusted.settings, users_settings, "{line}");
        assert!(trusted.untrusted.is_empty(), "{line}");

        if *outcome == Counts {
            assert_eq!(untrusted.settings, trusted.settings, "{line}");
            assert!(untrusted.untrusted.is_empty(), "{line}");
        } else {
            assert_eq!(untrusted.settings, users_settings, "{line}");
            assert_eq!(untrusted.untrusted[0].ignored, key_of(line));
        }
    }
}

#[test]
fn every_setting_is_among_the_project_lines() {
    let mut tried = BTreeSet::new();
    for (line, _) in PROJECT_LINES {
        tried.insert(key_of(line).split('.').next().unwrap());
    }

    // The stored settings include those that have no flag.
    let stored = serde_json::json!(Settings::default());
    for stored_name in stored.as_object().unwrap().keys() {
        let name = stored_name.trim_end_matches("_ms");
        assert!(tried.contains(name), "add {name} to PROJECT_LINES");
    }
    for key in SettingKey::all() {
        assert!(tried.contains(key.name.as_str()), "{}", key.name);
    }
}

#[test]
fn a_project_may_close_the_network_and_set_a_budget_where_the_user_has_none() {
    let projects_file = "allow_network = false\nmax_tokens = '9M'\nmax_cost = 99";

    let config = Scene::new("allow_network = true", projects_file).load();

    let expected = Settings {
        allow_network: false,
        max_tokens: Some(9_000_000),
        max_cost: Some(99.0),
        ..Settings::default()
    };
    assert_eq!(config.unwrap().settings, expected);
}

#[test]
fn all_that_is_left_out_is_named_once() {
    let projects_file = "
        allow_write = ['a', 'b']
        nats = 'nats://broker.invalid'
        aliases.fast = 'openai/x'
        providers.lab = {api = 'ollama', base_url = 'http://lab.invalid'}
        models.'anthropic/claude-sonnet-5-6'.input_price = 0
        models.'ollama/small'.context_window = 4096
        worktree = {copy = ['.env'], setup = 'make'}";

    let config = Scene::new(USERS_FILE, projects_file).load().unwrap();

    assert_eq!(
        config.untrusted[0].ignored,
        "[providers.lab], aliases.fast, allow_write, nats, worktree.setup, \
        [models.\"anthropic/claude-sonnet-5-6\"]"
    );
    assert_eq!(config.settings.worktree.copy, [Path::new(".env")]);
    assert_eq!(config.settings.worktree.setup, None);
}
