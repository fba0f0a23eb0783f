//! The team that a command is about, and the way to its coordinator.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::config::Settings;
use crate::coordinator::Snapshot;
use crate::os::lock;
use crate::protocol::{Frame, Name, Order, Refusal, Request, Response, text};
use crate::store::{Home, TeamDir, TeamFile};
use crate::ui;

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
    pub fn choose(given: Option<Name>) -> Result<Self> {
        Self::named(match (given, variable("SWARM_TEAM")) {
            (Some(name), _) => name,
            (None, Some(name)) => {
                name.to_string_lossy().parse().map_err(|error| Refusal::Mistake(format!("SWARM_TEAM: {error}")))?
            }
            (None, None) => Name::nearest(&workspace()?.file_name().unwrap_or_default().to_string_lossy(), "team"),
        })
    }

    pub fn named(name: Name) -> Result<Self> {
        let path = variable("SWARM_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".swarm")));
        let home = Home::new(&path.ok_or_else(|| Refusal::mistake("set HOME or SWARM_HOME"))?)?;
        Ok(Self { dir: home.team(&name), home })
    }

    pub fn name(&self) -> &Name {
        self.dir.name()
    }

    /// A command for the user to copy.
    pub fn command(&self, verb: &str, rest: &str) -> String {
        format!("swarm {verb} --team {} {rest}", self.name()).trim_end().to_owned()
    }

    /// Fails for a team that was never started, or that a newer swarm wrote.
    pub fn file(&self) -> Result<TeamFile<Settings>> {
        TeamFile::read(&self.dir)?.ok_or_else(|| {
            let others = text::list(self.home.teams().unwrap_or_default().iter().map(TeamDir::name));
            let others =
                if others.is_empty() { others } else { format!(", or name one of these with --team: {others}") };
            anyhow!("there is no team {}; start it with `{}`{others}", self.name(), self.command("start", ""))
        })
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.file()?;
        let mut snapshot = Snapshot::read(&self.dir)?;
        snapshot.damage.drain(..).for_each(ui::warn);
        Ok(snapshot)
    }

    /// The pid of its coordinator.
    pub fn running(&self) -> Result<Option<u32>> {
        lock::holder(&self.dir.lock()).with_context(|| format!("cannot read {}", self.dir.lock().display()))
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
        let (deadline, socket) = (Instant::now() + PATIENCE, self.dir.control_socket());
        let frame = Frame::Ask { id: 0, request };
        loop {
            let error = match exchange(&socket, &frame, timeout) {
                Ok(Some(Order::Answer { answer, .. })) => return Ok(Some(answer?)),
                Ok(Some(_)) => return Err(Refusal::unexpected().into()),
                Ok(None) => return Ok(None),
                Err(error) => error,
            };
            // It holds the lock a moment before it listens, and a moment after.
            match self.running()? {
                None => return Ok(None),
                Some(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(5)),
                Some(pid) => {
                    return Err(error)
                        .context(format!("cannot reach the coordinator (pid {pid}) at {}", socket.display()));
                }
            }
        }
    }

    pub fn is_down(&self) -> anyhow::Error {
        anyhow!("team {} is not running; start it with `{}`", self.name(), self.command("start", "--detach"))
    }
}

/// Writes a line to a socket and reads one. An error means that it could not be reached; `None`,
/// that it was, but did not answer.
pub fn exchange<T: DeserializeOwned>(
    socket: &Path,
    line: &impl Serialize,
    timeout: Option<Duration>,
) -> io::Result<Option<T>> {
    let mut stream = UnixStream::connect(socket)?;
    stream.set_read_timeout(timeout)?;
    stream.set_write_timeout(timeout)?;
    let (line, mut answer) = (serde_json::to_string(line)? + "\n", String::new());
    let exchanged = stream.write_all(line.as_bytes()).and_then(|()| BufReader::new(&stream).read_line(&mut answer));
    Ok(exchanged.ok().and_then(|_| serde_json::from_str(&answer).ok()))
}
