//! A scratch workspace and home, and a team named `t` in them.

mod service;
mod stdio;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub use nix::sys::signal::Signal;
pub use serde_json::{Value, json};
pub use service::{Call, Gate, Reply, Service, http, refuse, say, using};
pub use stdio::Peer;

pub const KEY: &str = "dummy-key-for-tests";
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Scene {
    pub work: PathBuf,
    pub service: Service,
    pub env: BTreeMap<String, String>,
    root: tempfile::TempDir,
    runs: RefCell<u32>,
}

pub struct Running {
    child: Child,
    stem: PathBuf,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn wait_for(what: &str, mut holds: impl FnMut() -> bool) {
    until(what, || holds().then_some(()));
}

pub fn signal(pid: u32, signal: Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid as i32), signal).unwrap();
}

pub fn signal_if_alive(pid: u32, signal: Signal) {
    let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid as i32), signal);
}

pub fn agent(name: &str) -> (&'static str, Value) {
    agent_with(name, json!({}))
}

/// Its prompt is its tag, by which the service tells agents apart.
pub fn agent_with(name: &str, mut more: Value) -> (&'static str, Value) {
    (more["name"], more["prompt"], more["description"]) =
        (name.into(), format!("[[{name}]]").into(), "a part".into());
    ("Agent", more)
}

pub fn bash(command: &str) -> (&'static str, Value) {
    ("Bash", json!({"command": command}))
}

pub fn read(path: &str) -> (&'static str, Value) {
    ("Read", json!({"file_path": path}))
}

pub fn write(path: impl AsRef<Path>, content: &str) -> (&'static str, Value) {
    (
        "Write",
        json!({"file_path": path.as_ref(), "content": content}),
    )
}

/// Runs an agent `w` that makes these calls in one reply, and returns what they gave.
pub fn results_of(
    flags: &[&str],
    prepare: impl FnOnce(&Scene) -> Vec<(&'static str, Value)>,
) -> (Scene, Vec<Result<String, String>>) {
    let calls = std::sync::Arc::new(std::sync::OnceLock::new());
    let known = calls.clone();
    let scene = Scene::new(move |call| {
        if call.turn == 0 {
            using(Vec::clone(known.wait()))
        } else {
            say("done")
        }
    });
    calls.set(prepare(&scene)).unwrap();
    scene.ok(&["wait", &scene.with_worker(flags)]);
    let results = scene.service.last().results;
    (scene, results)
}

pub fn message(to: &str, text: &str) -> (&'static str, Value) {
    ("SendMessage", json!({"to": to, "message": text}))
}

/// The contents of every element with this tag.
pub fn elements(xml: &str, tag: &str) -> Vec<String> {
    let (open, close) = (format!("<{tag}>"), format!("</{tag}>"));
    xml.split(&open)
        .skip(1)
        .map(|rest| {
            quick_xml::escape::unescape(rest.split(&close).next().unwrap())
                .unwrap()
                .into_owned()
        })
        .collect()
}

impl Scene {
    pub fn new(brain: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        let (root, service) = (
            tempfile::Builder::new()
                .prefix("swarm")
                .tempdir_in("/var/tmp")
                .unwrap(),
            Service::start(brain),
        );
        let path = |name: &str| root.path().join(name).display().to_string();
        let env = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", path("home")),
            ("SWARM_HOME", path("state")),
            ("SWARM_TEAM", "t".into()),
            ("SWARM_MODEL", "anthropic/test".into()),
            ("ANTHROPIC_API_KEY", KEY.into()),
            ("ANTHROPIC_BASE_URL", service.url.clone()),
            ("OPENAI_BASE_URL", format!("{}/v1", service.url)),
            ("OLLAMA_HOST", service.url.clone()),
            // Tells this scene's processes from those of the tests beside it.
            ("SCENE", path("")),
        ];
        let env = env
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect();
        let scene = Self {
            work: root.path().join("work"),
            service,
            env,
            root,
            runs: RefCell::new(0),
        };
        fs::create_dir(scene.path("home")).unwrap();
        scene.put("notes.txt", "the word is quince\n");
        scene
    }

    /// Each agent's replies in turn, by the first word of its tag. The last one repeats.
    pub fn scripted<const N: usize>(scripts: [(&'static str, Vec<Reply>); N]) -> Self {
        Self::new(move |call| {
            let role = call.tag.split('-').next().unwrap();
            let (_, replies) = scripts
                .iter()
                .find(|(tag, _)| *tag == role)
                .unwrap_or_else(|| panic!("no script for {:?}", call.tag));
            replies[call.turn.min(replies.len() - 1)].clone()
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn state(&self, name: &str) -> PathBuf {
        Path::new(&self.env["SWARM_HOME"])
            .join("teams/t")
            .join(name)
    }

    /// The path is relative to the workspace.
    pub fn put(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.work.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn get(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.work.join(name)).unwrap()
    }

    pub fn append(&self, name: &str, text: &str) {
        std::io::Write::write_all(
            &mut File::options().append(true).open(self.state(name)).unwrap(),
            text.as_bytes(),
        )
        .unwrap();
    }

    /// Defines a type of agent in the project.
    pub fn define(&self, name: &str, fields: &str) {
        self.put(
            format!(".claude/agents/{name}.md"),
            format!("---\ndescription: Is {name}\n{fields}\n---\nYou are {name}.\n"),
        );
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let mut git = Command::new("git");
        git.args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ])
        .args(args);
        let ran = git
            .current_dir(&self.work)
            .env_clear()
            .envs(&self.env)
            .output()
            .unwrap();
        assert!(ran.status.success(), "{ran:?}");
        String::from_utf8(ran.stdout).unwrap().trim().to_owned()
    }

    /// Makes the workspace a repository if need be, and commits all of it.
    pub fn commit(&self) {
        for args in [
            &["init", "-q", "-b", "main"][..],
            &["add", "-A"],
            &["commit", "-qm", "files"],
        ] {
            self.git(args);
        }
    }

    /// The MCP server among the fixtures, as `notes`. Its resource is the file `note`.
    pub fn mcp_config(&self) -> String {
        self.put(self.path("note"), "quiet");
        let server = json!({"command": "python3", "args": [concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp_server.py"), self.path("note")]});
        json!({"mcpServers": {"notes": server}}).to_string()
    }

    pub fn configure(&self, toml: &str) {
        self.put(self.path("state/config.toml"), toml);
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_swarm"));
        command
            .args(args)
            .current_dir(&self.work)
            .env_clear()
            .envs(&self.env)
            .stdin(Stdio::null())
            .process_group(0);
        command
    }

    pub fn launch(&self, args: &[&str]) -> Running {
        self.launch_command(&mut self.command(args))
    }

    pub fn launch_command(&self, command: &mut Command) -> Running {
        let stem = self.path(&format!("run{}", self.runs.replace_with(|runs| *runs + 1)));
        let file = |extension| File::create(stem.with_extension(extension)).unwrap();
        Running {
            child: command
                .stdout(file("out"))
                .stderr(file("err"))
                .spawn()
                .unwrap(),
            stem,
        }
    }

    #[track_caller]
    pub fn run(&self, args: &[&str], code: i32) -> Ran {
        self.launch(args).finish(code)
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.run(args, 0).out
    }

    /// A team that serves, with an agent `w` at work.
    pub fn with_worker(&self, flags: &[&str]) -> String {
        self.ok(&[&["start", "--detach"], flags].concat());
        self.ok(&["spawn", "--name", "w", "[[w]]"])
    }

    pub fn ps(&self) -> Vec<Value> {
        let listed = self.command(&["ps", "--json"]).output().unwrap();
        serde_json::from_slice(&listed.stdout).unwrap_or_default()
    }

    pub fn row(&self, name: &str) -> Value {
        self.ps()
            .into_iter()
            .find(|row| row["name"] == name)
            .unwrap_or_default()
    }

    pub fn pid(&self, name: &str) -> u32 {
        self.pid_after(name, 0)
    }

    pub fn pid_after(&self, name: &str, old: u32) -> u32 {
        until("a process", || {
            self.row(name)["pid"]
                .as_u64()
                .map(|pid| pid as u32)
                .filter(|pid| *pid != old)
        })
    }

    /// Kills an agent's process and waits for the next.
    pub fn crash(&self, name: &str) {
        let pid = self.pid(name);
        signal(pid, Signal::SIGKILL);
        self.pid_after(name, pid);
    }

    pub fn mailbox(&self, name: &str) -> Vec<Value> {
        self.get(self.state(&format!("mailbox/{name}.jsonl")))
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn calls_reach(&self, count: usize) {
        wait_for("model calls", || self.service.calls().len() >= count);
    }

    /// The live processes that this scene has started, with their command lines.
    pub fn processes(&self) -> Vec<(u32, String)> {
        let own = format!("SCENE={}\0", self.env["SCENE"]);
        let pids = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
        let read = |pid: u32, file| {
            String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default())
                .into_owned()
        };
        pids.filter(|pid| read(*pid, "environ").contains(&own))
            .map(|pid| (pid, read(pid, "cmdline").replace('\0', " ").trim().into()))
            .collect()
    }

    pub fn runs(&self, command: &str) -> bool {
        self.processes().iter().any(|(_, line)| line == command)
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        while let left @ [_, ..] = &self.processes()[..] {
            left.iter()
                .for_each(|(pid, _)| signal_if_alive(*pid, Signal::SIGKILL));
        }
        assert!(
            std::thread::panicking() || self.service.invalid().is_empty(),
            "{:?}",
            self.service.invalid()
        );
    }
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What it has written to standard output and standard error so far.
    pub fn so_far(&self) -> String {
        ["out", "err"]
            .map(|extension| fs::read_to_string(self.stem.with_extension(extension)).unwrap())
            .concat()
    }

    pub fn wait(mut self) -> Ran {
        let code = until("the command to end", || self.child.try_wait().unwrap()).code();
        let text = |extension| {
            fs::read_to_string(self.stem.with_extension(extension))
                .unwrap()
                .trim_end()
                .to_owned()
        };
        Ran {
            code,
            out: text("out"),
            err: text("err"),
        }
    }

    #[track_caller]
    pub fn finish(self, code: i32) -> Ran {
        let ran = self.wait();
        assert_eq!(ran.code, Some(code), "{ran:#?}");
        ran
    }
}

/// Asserts that a text holds each of the parts.
#[track_caller]
pub fn mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
