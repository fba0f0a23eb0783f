//! A test's own world: its folders, its environment and its model service.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::service::{Call, Reply, Service};
use super::text::parse_json;

/// The Anthropic key in every scene's environment.
pub const API_KEY: &str = "dummy-key-for-tests";

/// The variable that tells one scene's processes from those of the tests that run beside it.
pub(super) const MARKER_VARIABLE: &str = "SCENE";

/// Scenes stay out of `/tmp`, because a sandboxed command gets a private one.
const SCRATCH_FOLDER: &str = "/var/tmp";

/// Returns the absolute path of a file in this project, such as a fixture or an example.
pub fn project_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// A scratch world for one test, in which `swarm` runs a team named `t`.
///
/// Its root folder holds the workspace `work/`, the user's `home/`, and `state/` as `SWARM_HOME`.
/// The workspace starts with one file, `notes.txt`, which reads "the word is quince". Programs get
/// only the scene's environment, in which every provider's URL leads to the scene's [`Service`].
///
/// Dropping a scene kills the processes that it started and removes its folders. It also fails the
/// test if the service was sent a conversation that Anthropic's API would refuse.
///
/// This file has the methods for files and settings. `command.rs` has those that run programs,
/// `team.rs` those that drive and watch the team, and `process.rs` those that find processes.
pub struct Scene {
    /// The workspace, which is where commands run.
    pub work: PathBuf,
    /// The stand-in for the model, which also records each call.
    pub service: Service,
    /// The whole environment of each program that is started from here on.
    pub env: BTreeMap<String, String>,
    /// How many programs have been launched, which numbers their output files.
    pub(super) launch_count: Cell<u32>,
    root: TempDir,
}

impl Scene {
    /// Makes a scene whose model answers each call with `responder`.
    pub fn new(responder: impl Fn(&Call) -> Reply + Send + 'static) -> Self {
        let root = TempDir::with_prefix_in("swarm", SCRATCH_FOLDER).unwrap();
        let mut scene = Self {
            work: root.path().join("work"),
            service: Service::start(responder),
            env: BTreeMap::new(),
            launch_count: Cell::new(0),
            root,
        };
        scene.set_default_env();

        fs::create_dir(scene.path("home")).unwrap();
        scene.write_file("notes.txt", "the word is quince\n");
        scene
    }

    /// Makes a scene whose model follows a script for each tag, as [`Service::follow`] describes.
    pub fn scripted<const N: usize>(scripts: [(&'static str, Vec<Reply>); N]) -> Self {
        let scene = Self::unscripted();
        scene.service.follow(scripts);
        scene
    }

    /// Makes a scene in which any model call fails the test, until the service is given a script.
    pub fn unscripted() -> Self {
        Self::new(|call| panic!("no model call was expected, but {} was asked", call.path))
    }

    fn set_default_env(&mut self) {
        self.set_env("PATH", std::env::var("PATH").unwrap());
        self.set_env("HOME", self.path("home"));
        self.set_env(MARKER_VARIABLE, self.path(""));

        self.set_env("SWARM_HOME", self.path("state"));
        self.set_env("SWARM_TEAM", "t");
        self.set_env("SWARM_MODEL", "anthropic/test");

        let url = self.service.url.clone();
        self.set_env("ANTHROPIC_API_KEY", API_KEY);
        self.set_env("ANTHROPIC_BASE_URL", &url);
        self.set_env("OPENAI_BASE_URL", format!("{url}/v1"));
        self.set_env("OLLAMA_HOST", &url);
    }

    /// Sets a variable for the programs that are started from here on.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        let value = value.as_ref().to_str().unwrap();
        self.env.insert(name.to_owned(), value.to_owned());
    }

    /// Removes a variable for the programs that are started from here on.
    pub fn remove_env(&mut self, name: &str) {
        self.env.remove(name);
    }

    /// Returns the absolute path of something in the scene's root folder, such as `home/.ssh`.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    /// Returns the absolute path of something in the team's folder, such as `journal.jsonl`.
    pub fn team_path(&self, relative: &str) -> PathBuf {
        let swarm_home = Path::new(&self.env["SWARM_HOME"]);
        swarm_home.join("teams/t").join(relative)
    }

    /// Writes a file and makes its folders. A relative path starts at the workspace.
    pub fn write_file(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.work.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Adds text to the end of a file that exists. A relative path starts at the workspace.
    pub fn append_file(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.work.join(path);
        let mut file = File::options().append(true).open(path).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    /// Replaces every `old` in a file, which must hold at least one, with `new`.
    #[track_caller]
    pub fn replace_in_file(&self, path: impl AsRef<Path>, old: &str, new: &str) {
        let content = self.read_file(&path);
        assert!(content.contains(old), "{old:?} is not in:\n{content}");
        self.write_file(path, content.replace(old, new));
    }

    /// Reads a file that must exist. A relative path starts at the workspace.
    #[track_caller]
    pub fn read_file(&self, path: impl AsRef<Path>) -> String {
        let path = self.work.join(path);
        match fs::read_to_string(&path) {
            Ok(content) => content,
            Err(error) => panic!("cannot read {}: {error}", path.display()),
        }
    }

    /// Reads a file that must hold one JSON value. A relative path starts at the workspace.
    #[track_caller]
    pub fn read_json(&self, path: impl AsRef<Path>) -> Value {
        parse_json(&self.read_file(path))
    }

    /// Says whether a file or folder exists. A relative path starts at the workspace.
    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.work.join(path).exists()
    }

    /// Says whether a file has exactly this content. A file that is not there yet has not.
    pub fn file_holds(&self, path: impl AsRef<Path>, expected: &str) -> bool {
        let content = fs::read(self.work.join(path));
        content.is_ok_and(|content| content == expected.as_bytes())
    }

    /// Writes the user's own `config.toml`, which needs no `--trust`.
    pub fn write_user_config(&self, toml: &str) {
        self.write_file(self.path("state/config.toml"), toml);
    }

    /// Defines a type of agent in the project. `fields` are further lines of its front matter.
    pub fn define_agent(&self, name: &str, fields: &str) {
        let definition = format!("---\ndescription: Is {name}\n{fields}\n---\nYou are {name}.\n");
        self.write_file(format!(".claude/agents/{name}.md"), definition);
    }

    /// Returns an MCP configuration that runs the server among the fixtures under the name `notes`.
    ///
    /// The server's one resource is the file `self.path("note")`, which this resets to "quiet".
    pub fn mcp_config(&self) -> String {
        let note = self.path("note");
        self.write_file(&note, "quiet");

        let script = project_path("tests/fixtures/mcp_server.py");
        let server = json!({"command": "python3", "args": [script, note]});
        json!({"mcpServers": {"notes": server}}).to_string()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        self.kill_all_processes();

        // A second panic would abort the run and hide the first.
        if !thread::panicking() {
            let violations = self.service.violations();
            assert!(violations.is_empty(), "invalid model calls: {violations:?}");
        }
    }
}
