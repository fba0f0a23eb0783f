//! The layout of `SWARM_HOME`.

use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::{IoContext, Result, fingerprint, if_present};
use crate::protocol::{Millis, Name};

/// What `sun_path` holds.
const MAX_SOCKET_PATH: usize = 107;

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// Processes and sockets are found by this path, so all its spellings must come to one.
    pub fn new(path: &Path) -> Result<Self> {
        let whole = std::path::absolute(path).io_context("find", path)?;
        let real = whole.ancestors().find_map(|existing| {
            Some(
                existing
                    .canonicalize()
                    .ok()?
                    .join(whole.strip_prefix(existing).ok()?)
                    .components()
                    .collect(),
            )
        });
        Ok(Self(real.unwrap_or(whole)))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn create(&self) -> Result<()> {
        create_private(&self.0)
    }

    pub fn team(&self, name: &Name) -> TeamDir {
        TeamDir::new(name.clone(), self.0.join("teams").join(name.as_str()))
    }

    pub fn teams(&self) -> Result<Vec<TeamDir>> {
        let names = names_in(&self.0.join("teams"), "")?;
        Ok(names
            .iter()
            .map(|name| self.team(name))
            .filter(|team| team.team_file().exists())
            .collect())
    }

    /// Moves a team out of the way in one step, and returns where to.
    pub fn archive(&self, team: &TeamDir, now: Millis) -> Result<PathBuf> {
        let archive = self.0.join("archive");
        create_private(&archive)?;
        let target = archive.join(format!("{}-{now}", team.name));
        fs::rename(&team.root, &target).io_context("move", &team.root)?;
        Ok(target)
    }
}

#[derive(Clone, Debug)]
pub struct TeamDir {
    name: Name,
    root: PathBuf,
}

impl TeamDir {
    pub fn new(name: Name, root: PathBuf) -> Self {
        Self { name, root }
    }

    pub fn create(&self) -> Result<()> {
        ["mailbox", "agents", "sockets", "logs"]
            .iter()
            .try_for_each(|folder| create_private(&self.root.join(folder)))
    }

    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn team_file(&self) -> PathBuf {
        self.root.join("team.json")
    }

    pub fn lock(&self) -> PathBuf {
        self.root.join("lock")
    }

    pub fn journal(&self) -> PathBuf {
        self.root.join("journal.jsonl")
    }

    pub fn mailboxes(&self) -> PathBuf {
        self.root.join("mailbox")
    }

    pub fn mailbox(&self, owner: &Name) -> PathBuf {
        self.root.join(format!("mailbox/{owner}.jsonl"))
    }

    /// Everyone who has a mailbox, agent or not.
    pub fn mailbox_owners(&self) -> Result<Vec<Name>> {
        names_in(&self.mailboxes(), ".jsonl")
    }

    pub fn transcript(&self, agent: &Name) -> PathBuf {
        self.root.join(format!("agents/{agent}.jsonl"))
    }

    pub fn meta(&self, agent: &Name) -> PathBuf {
        self.root.join(format!("agents/{agent}.meta.json"))
    }

    pub fn log(&self, file_name: &str) -> PathBuf {
        self.root.join("logs").join(file_name)
    }

    pub fn home(&self) -> &Path {
        self.root.ancestors().nth(2).unwrap_or(&self.root)
    }

    pub fn worktrees(&self) -> PathBuf {
        self.root.join("worktrees")
    }

    /// Everyone whose worktree is recorded beside it.
    pub fn worktree_owners(&self) -> Result<Vec<Name>> {
        names_in(&self.worktrees(), ".json")
    }

    /// An agent's private `$TMPDIR`.
    pub fn tmp(&self, agent: &Name) -> PathBuf {
        self.root.join("tmp").join(agent.as_str())
    }

    /// Where package managers keep their downloads.
    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    pub fn plan(&self, name: &str) -> PathBuf {
        self.root.join(format!("plans/{name}.json"))
    }

    /// Which streams on which NATS server are the team's.
    pub fn remote(&self) -> PathBuf {
        self.root.join("remote.json")
    }

    pub fn memory(&self) -> PathBuf {
        self.root.join("MEMORY.md")
    }

    pub fn socket(&self, agent: &Name) -> PathBuf {
        short_enough(
            self.root
                .join(format!("sockets/{}.sock", agent.at(&self.name))),
        )
    }

    pub fn control_socket(&self) -> PathBuf {
        short_enough(self.root.join("control.sock"))
    }
}

/// The stand-in is under `/tmp` itself: every command must find it, whatever its `TMPDIR`.
fn short_enough(socket: PathBuf) -> PathBuf {
    let bytes = socket.as_os_str().as_bytes();
    if bytes.len() <= MAX_SOCKET_PATH {
        return socket;
    }
    format!(
        "/tmp/swarm-{}/{}.sock",
        nix::unistd::geteuid(),
        fingerprint(bytes)
    )
    .into()
}

pub fn create_private(folder: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .io_context("create", folder)
}

fn names_in(folder: &Path, suffix: &str) -> Result<Vec<Name>> {
    let mut names = Vec::new();
    for entry in if_present(fs::read_dir(folder))
        .io_context("list", folder)?
        .into_iter()
        .flatten()
    {
        let file_name = entry.io_context("list", folder)?.file_name();
        names.extend(
            file_name
                .to_str()
                .and_then(|name| name.strip_suffix(suffix)?.parse::<Name>().ok()),
        );
    }
    names.sort();
    Ok(names)
}
