//! Driving a scene's team and watching it, through the commands and files that a user has.

use nix::sys::signal::Signal;
use serde_json::Value;

use super::process::signal;
use super::scene::Scene;
use super::service::{ToolResult, say, use_tools};
use super::text::parse_json_lines;
use super::tool_use::ToolUse;
use super::wait::{poll_until, wait_for};

impl Scene {
    /// Makes a scene whose team is up, with a teammate `w` that has had no task and says "noted".
    #[track_caller]
    pub fn with_idle_teammate() -> Self {
        let scene = Self::new(|_| say("noted"));
        scene.start_detached(&["--agent", "w"]);
        scene
    }

    /// Starts the team in the background, with these further flags of `swarm start`.
    #[track_caller]
    pub fn start_detached(&self, flags: &[&str]) {
        self.run_ok(&[&["start", "--detach"], flags].concat());
    }

    /// Starts the team in the background, and an agent named and tagged `w`. Returns its task id.
    #[track_caller]
    pub fn start_with_worker(&self, flags: &[&str]) -> String {
        self.start_detached(flags);
        self.run_ok(&["spawn", "--name", "w", "[[w]]"])
    }

    /// Has an agent `w` make these tool calls in one reply, and returns their results in order.
    ///
    /// This replaces the model's script, and starts the team with `flags`.
    #[track_caller]
    pub fn run_tools(
        &self,
        flags: &[&str],
        tool_uses: impl IntoIterator<Item = ToolUse>,
    ) -> Vec<ToolResult> {
        let replies = vec![use_tools(tool_uses), say("done")];
        self.service.follow([("w", replies)]);

        let task = self.start_with_worker(flags);
        self.run_ok(&["wait", &task]);
        self.service.last_call().tool_results
    }

    /// Returns the rows of `swarm ps --json`.
    ///
    /// A team that does not exist yet has none, so a test can poll while the team starts.
    pub fn ps(&self) -> Vec<Value> {
        let output = self.command(&["ps", "--json"]).output().unwrap();
        if output.stdout.is_empty() {
            return Vec::new();
        }
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Returns the row of `swarm ps --json` with this name, or `Null` if there is none yet.
    pub fn ps_row(&self, name: &str) -> Value {
        let row = self.ps().into_iter().find(|row| row["name"] == name);
        row.unwrap_or(Value::Null)
    }

    /// Waits until an agent or a shell task has a process, and returns its id.
    #[track_caller]
    pub fn wait_for_pid(&self, name: &str) -> u32 {
        poll_until(&format!("a process for {name}"), || self.current_pid(name))
    }

    /// Waits until a process has replaced `old_pid` as an agent's worker.
    ///
    /// This goes by the journal, since the new process may end before `swarm ps` has shown it.
    #[track_caller]
    pub fn wait_for_restart(&self, name: &str, old_pid: u32) {
        wait_for(&format!("a new process for {name}"), || {
            let is_start =
                |entry: &Value| entry["event"] == "worker_started" && entry["agent"] == name;
            let latest_start = self.journal().into_iter().rfind(is_start);
            latest_start.is_some_and(|start| start["pid"] != old_pid)
        });
    }

    fn current_pid(&self, name: &str) -> Option<u32> {
        let pid = self.ps_row(name)["pid"].as_u64()?;
        Some(pid as u32)
    }

    /// Kills an agent's process, and waits until the coordinator has replaced it.
    #[track_caller]
    pub fn crash(&self, name: &str) {
        let pid = self.wait_for_pid(name);
        signal(pid, Signal::SIGKILL);
        self.wait_for_restart(name, pid);
    }

    /// Waits until the model has received this many calls. It need not have answered them.
    #[track_caller]
    pub fn wait_for_calls(&self, count: usize) {
        wait_for(&format!("{count} model calls"), || {
            self.service.call_count() >= count
        });
    }

    /// Waits until the conversation in some call to the model contains `text`.
    ///
    /// That need not be the latest call, since another agent's may arrive right after it.
    #[track_caller]
    pub fn wait_for_model_input(&self, text: &str) {
        wait_for(&format!("the model to be sent {text:?}"), || {
            let calls = self.service.calls();
            calls.iter().any(|call| call.all_input.contains(text))
        });
    }

    /// Returns the lines of a mailbox, read and unread.
    #[track_caller]
    pub fn mailbox(&self, owner: &str) -> Vec<Value> {
        let path = self.team_path(&format!("mailbox/{owner}.jsonl"));
        parse_json_lines(&self.read_file(path))
    }

    /// Returns the entries of the team's journal, without one that is just being written.
    #[track_caller]
    pub fn journal(&self) -> Vec<Value> {
        let text = self.read_file(self.team_path("journal.jsonl"));
        let (whole_lines, _unfinished) = text.rsplit_once('\n').unwrap_or_default();
        parse_json_lines(whole_lines)
    }

    /// Returns the settings that `team.json` records.
    #[track_caller]
    pub fn stored_settings(&self) -> Value {
        self.read_json(self.team_path("team.json"))["settings"].take()
    }
}
