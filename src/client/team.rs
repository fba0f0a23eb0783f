//! The team that a command is about, and the way to its coordinator.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::config::{Options, Settings};
use crate::coordinator::Snapshot;
use crate::os::lock;
use crate::os::output;
use crate::protocol::{Frame, Name, Order, Refusal, Request, Response, SpawnRequest, TaskId, text};
use crate::store::{Home, TeamDir, TeamFile};
use crate::workspace::{Worktree, resolve};

/// How long a coordinator may take to listen, or to answer what needs no waiting.
pub const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Team {
    pub home: Home,
    pub dir: TeamDir,
}

pub fn workspace() -> Result<PathBuf> {
    std::env::current_dir().context("cannot find the current folder")
}

fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

impl Team {
    pub fn choose(
        given: Option<Name>,
        workspace: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<Self> {
        Self::named(match (given, variable("SWARM_TEAM")) {
            (Some(name), _) => name,
            (None, Some(name)) => name
                .to_string_lossy()
                .parse()
                .map_err(|error| Refusal::Mistake(format!("SWARM_TEAM: {error}")))?,
            (None, None) => Name::nearest(
                &workspace()?
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy(),
                "team",
            ),
        })
    }

    pub fn named(name: Name) -> Result<Self> {
        let path = variable("SWARM_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".swarm")));
        let home = Home::new(&path.ok_or_else(|| Refusal::mistake("set HOME or SWARM_HOME"))?)?;
        Ok(Self {
            dir: home.team(&name),
            home,
        })
    }

    pub fn name(&self) -> &Name {
        self.dir.name()
    }

    /// A command for the user to copy.
    pub fn command(&self, verb: &str, rest: &str) -> String {
        format!("swarm {verb} --team {} {rest}", self.name())
            .trim_end()
            .to_owned()
    }

    /// Fails for a team that was never started, or that a newer swarm wrote.
    pub fn file(&self) -> Result<TeamFile<Settings>> {
        TeamFile::read(&self.dir)?.ok_or_else(|| {
            let others = text::list(
                self.home
                    .teams()
                    .unwrap_or_default()
                    .iter()
                    .map(TeamDir::name),
            );
            let others = if others.is_empty() {
                others
            } else {
                format!(", or name one of these with --team: {others}")
            };
            anyhow!(
                "there is no team {}; start it with `{}`{others}",
                self.name(),
                self.command("start", "")
            )
        })
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.file()?;
        let mut snapshot = Snapshot::read(&self.dir)?;
        snapshot.damage.drain(..).for_each(output::warn);
        Ok(snapshot)
    }

    /// The pid of its coordinator.
    pub fn running(&self) -> Result<Option<u32>> {
        lock::holder(&self.dir.lock())
            .with_context(|| format!("cannot read {}", self.dir.lock().display()))
    }

    pub fn lock(&self) -> Result<lock::Lock> {
        self.dir.create()?;
        lock::acquire(&self.dir.lock()).with_context(|| format!("cannot lock {}", self.dir.lock().display()))?.map_err(
            |pid| {
                let (ps, stop) = (self.command("ps", ""), self.command("stop", ""));
                anyhow!(
                    "team {} is already running (pid {pid}); see it with `{ps}`, or stop it with `{stop}`",
                    self.name()
                )
            },
        )
    }

    /// `None` if the team is down, or goes down before it answers.
    pub fn ask(&self, request: Request, timeout: Option<Duration>) -> Result<Option<Response>> {
        match self
            .connect()?
            .and_then(|stream| exchange(stream, &Frame::Ask { id: 0, request }, timeout))
        {
            Some(Order::Answer { answer, .. }) => Ok(Some(answer?)),
            Some(_) => Err(Refusal::unexpected().into()),
            None => Ok(None),
        }
    }

    /// For what only a running team can answer.
    pub fn demand(&self, request: Request) -> Result<Response> {
        self.ask(request, None)?.ok_or_else(|| self.is_down())
    }

    /// Starts a task, and returns it and its agent.
    pub fn spawn(&self, spawn: SpawnRequest) -> Result<(TaskId, Name)> {
        match self.demand(Request::Spawn(spawn.into()))? {
            Response::Started { task, agent, .. } => Ok((task, agent)),
            _ => Err(Refusal::unexpected().into()),
        }
    }

    pub(super) fn connect(&self) -> Result<Option<UnixStream>> {
        let (deadline, socket) = (Instant::now() + PATIENCE, self.dir.control_socket());
        loop {
            let error = match UnixStream::connect(&socket) {
                Ok(stream) => return Ok(Some(stream)),
                Err(error) => error,
            };
            // It holds the lock a moment before it listens, and a moment after.
            match self.running()? {
                None => return Ok(None),
                Some(_) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(5))
                }
                Some(pid) => {
                    return Err(error).context(format!(
                        "cannot reach the coordinator (pid {pid}) at {}",
                        socket.display()
                    ));
                }
            }
        }
    }

    /// Before its files go: commits what its worktrees hold, and removes them, the branches that are merged and its streams.
    pub async fn retire(&self) -> Result<()> {
        if let Err(error) = crate::remote::remove_streams(&self.dir).await {
            output::warn(format!(
                "the team's streams are left on the NATS server: {error:#}"
            ));
        }
        for owner in self.dir.worktree_owners()? {
            let workspace = self.file()?.workspace;
            let retired = Worktree::of(&self.dir, &workspace, &owner).retire().await;
            let advice = || {
                format!(
                    "nothing was removed; save what you need from {}, then delete that folder",
                    self.dir.worktrees().display()
                )
            };
            retired.with_context(advice)?.iter().for_each(|branch| {
                output::note(&format!("Kept the branch {branch}, which is not merged."))
            });
        }
        Ok(())
    }

    /// The settings of a team that is up, if they are what the options ask for: a limit is never dropped in silence.
    pub fn settings_if_like(&self, workspace: &Path, options: &Options) -> Result<Settings> {
        let (file, name) = (self.file()?, self.name());
        let mut wanted = file.settings.clone();
        wanted.apply(&Options {
            model: None,
            ..options.clone()
        });
        wanted.anchor(|path| resolve(workspace, path));
        let mistake = match () {
            () if file.workspace != workspace => {
                format!(
                    "team {name} belongs to {}; name another with --team",
                    file.workspace.display()
                )
            }
            () if wanted != file.settings => {
                format!(
                    "team {name} is up with other settings; stop it, or name another with --team"
                )
            }
            () => return Ok(wanted),
        };
        Err(Refusal::Mistake(mistake).into())
    }

    pub fn is_down(&self) -> anyhow::Error {
        anyhow!(
            "team {} is not running; start it with `{}`",
            self.name(),
            self.command("start", "--detach")
        )
    }
}

/// Writes a line to a socket and reads one; `None` if none comes.
pub fn exchange<T: DeserializeOwned>(
    mut stream: UnixStream,
    line: &impl Serialize,
    timeout: Option<Duration>,
) -> Option<T> {
    stream
        .set_read_timeout(timeout)
        .and_then(|()| stream.set_write_timeout(timeout))
        .ok()?;
    let (line, mut answer) = (serde_json::to_string(line).ok()? + "\n", String::new());
    stream
        .write_all(line.as_bytes())
        .and_then(|()| BufReader::new(&stream).read_line(&mut answer))
        .ok()?;
    serde_json::from_str(&answer).ok()
}
