//! The layout of `SWARM_HOME`. No other module knows what its files are called.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{IoContext, Result, create_private, fingerprint, if_present};
use crate::os;
use crate::protocol::{Millis, Name};

/// The longest path that a Unix socket's address holds.
const MAX_SOCKET_PATH_BYTES: usize = 107;

const MAILBOX_SUFFIX: &str = ".jsonl";

/// The folder that holds all of a user's teams.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// Processes and sockets are found by this path, so all its spellings are brought to one.
    pub fn new(path: &Path) -> Result<Self> {
        let absolute = std::path::absolute(path).io_context("find", path)?;
        Ok(Self(without_links(absolute)))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn create(&self) -> Result<()> {
        create_private(&self.0)
    }

    /// The user's own settings.
    pub fn config_file(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    /// The record of the projects' files that the user trusts.
    pub fn trust_record(&self) -> PathBuf {
        self.0.join("trusted.json")
    }

    /// The folder of a team, which need not exist.
    pub fn team(&self, name: &Name) -> TeamDir {
        TeamDir::new(name.clone(), self.0.join("teams").join(name.as_str()))
    }

    /// The teams that have ever been started, by name.
    pub fn teams(&self) -> Result<Vec<TeamDir>> {
        let mut teams = Vec::new();
        for name in names_in(&self.0.join("teams"), "")? {
            let team = self.team(&name);
            if team.team_file().exists() {
                teams.push(team);
            }
        }
        Ok(teams)
    }

    /// Moves a team out of the way in one step, and returns its new place.
    pub fn archive(&self, team: &TeamDir, now: Millis) -> Result<PathBuf> {
        let archive = self.0.join("archive");
        create_private(&archive)?;

        let target = archive.join(format!("{}-{now}", team.name));
        fs::rename(&team.root, &target).io_context("move", &team.root)?;
        Ok(target)
    }
}

/// The folder of one team. Its methods give paths, and those that return a `Result` touch the disk.
#[derive(Clone, Debug)]
pub struct TeamDir {
    name: Name,
    root: PathBuf,
}

/// A log that lasts as long as its team.
#[derive(Clone, Copy)]
pub enum SharedLog {
    Coordinator,
    Workers,
    Mcp,
    /// The lines that were typed in the chat.
    Chat,
}

impl TeamDir {
    pub fn new(name: Name, root: PathBuf) -> Self {
        Self { name, root }
    }

    /// Creates the folders that every team has.
    pub fn create(&self) -> Result<()> {
        for folder in ["mailbox", "agents", "sockets", "logs"] {
            create_private(&self.root.join(folder))?;
        }
        Ok(())
    }

    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The `SWARM_HOME` that the team is in.
    pub fn home(&self) -> &Path {
        self.root.ancestors().nth(2).unwrap_or(&self.root)
    }

    pub fn team_file(&self) -> PathBuf {
        self.root.join("team.json")
    }

    /// The file whose lock makes a process the team's coordinator.
    pub fn lock(&self) -> PathBuf {
        self.root.join("lock")
    }

    /// The file whose shared lock keeps a command from stopping the team that it hosts.
    pub fn guests(&self) -> PathBuf {
        self.root.join("guests")
    }

    pub fn journal(&self) -> PathBuf {
        self.root.join("journal.jsonl")
    }

    pub fn state_cache(&self) -> PathBuf {
        self.root.join("state-cache.jsonl")
    }

    /// The folder of the mailboxes.
    pub fn mailboxes(&self) -> PathBuf {
        self.root.join("mailbox")
    }

    pub fn mailbox(&self, owner: &Name) -> PathBuf {
        self.root.join(format!("mailbox/{owner}{MAILBOX_SUFFIX}"))
    }

    /// Everyone who has a mailbox, whether an agent or not.
    pub fn mailbox_owners(&self) -> Result<Vec<Name>> {
        names_in(&self.mailboxes(), MAILBOX_SUFFIX)
    }

    /// Whose mailbox a file among the mailboxes is. An editor's backup, for one, is nobody's.
    pub fn mailbox_owner(file_name: &OsStr) -> Option<Name> {
        name_before(file_name, MAILBOX_SUFFIX)
    }

    pub fn transcript(&self, agent: &Name) -> PathBuf {
        self.root.join(format!("agents/{agent}.jsonl"))
    }

    /// The file that says what kind of agent this is, and who started it.
    pub fn meta(&self, agent: &Name) -> PathBuf {
        self.root.join(format!("agents/{agent}.meta.json"))
    }

    /// What an agent's protected files held when its work began.
    pub fn protected_files(&self, agent: &Name) -> PathBuf {
        self.root.join(format!("agents/{agent}.protected.json"))
    }

    /// The folder with the changes to protected files that have been found.
    pub fn protected_differences(&self) -> PathBuf {
        self.root.join("protected-differences")
    }

    /// A file among the logs, which are for people and are never read back as state.
    pub fn log(&self, file_name: &str) -> PathBuf {
        self.root.join("logs").join(file_name)
    }

    pub fn shared_log(&self, log: SharedLog) -> PathBuf {
        self.log(match log {
            SharedLog::Coordinator => "coordinator.log",
            SharedLog::Workers => "workers.log",
            SharedLog::Mcp => "mcp.log",
            SharedLog::Chat => "chat.jsonl",
        })
    }

    /// The file with the id by which hooks know the team's conversation.
    pub fn session_id(&self) -> PathBuf {
        self.root.join("session-id.json")
    }

    /// The script in which `SessionStart` hooks set variables for later commands.
    pub fn session_variables(&self) -> PathBuf {
        self.root.join("session-variables.sh")
    }

    /// The folder of the agents' worktrees.
    pub fn worktrees(&self) -> PathBuf {
        self.root.join("worktrees")
    }

    /// The folder with a note for each git that may be holding a lock in the user's repository.
    pub fn running_gits(&self) -> PathBuf {
        self.root.join("running-gits")
    }

    /// Every agent for which a worktree is recorded.
    pub fn worktree_owners(&self) -> Result<Vec<Name>> {
        names_in(&self.worktrees(), ".json")
    }

    /// What a worktree has besides its files, such as the repository that its agent's git uses.
    pub fn worktree_state(&self, name: &str) -> PathBuf {
        self.root.join("worktree-state").join(name)
    }

    /// The folder of the overlays, which keep what commands write to copy-on-write folders.
    pub fn overlays(&self) -> PathBuf {
        self.root.join("overlays")
    }

    /// The record of a merge that is being written to the user's checkout.
    pub fn landing(&self) -> PathBuf {
        self.root.join("merges/landing.json")
    }

    /// The folder of the snapshots, by which changes are shown and taken back.
    pub fn undo(&self) -> PathBuf {
        self.root.join("undo")
    }

    /// The record of an undo or a redo that is being made.
    pub fn rewind(&self) -> PathBuf {
        self.undo().join("rewind.json")
    }

    /// An agent's private `$TMPDIR`.
    pub fn tmp(&self, agent: &Name) -> PathBuf {
        self.root.join("tmp").join(agent.as_str())
    }

    /// A short path for a link to [`Self::tmp`], so that a socket in that folder can be named.
    pub fn tmp_link(&self, agent: &Name) -> PathBuf {
        short_stand_in(&self.tmp(agent))
    }

    /// The folder in which package managers keep their downloads.
    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    /// The file that says what a map or a workflow was asked to do.
    pub fn plan(&self, name: &str) -> PathBuf {
        self.root.join(format!("plans/{name}.json"))
    }

    /// The file that says which streams on which NATS server are the team's.
    pub fn remote(&self) -> PathBuf {
        self.root.join("remote.json")
    }

    pub fn images(&self) -> PathBuf {
        self.root.join("images")
    }

    pub fn kept_rules(&self) -> PathBuf {
        self.root().join("allow.txt")
    }

    pub fn memory(&self) -> PathBuf {
        self.root.join("MEMORY.md")
    }

    /// The socket on which an agent's process listens.
    pub fn socket(&self, agent: &Name) -> PathBuf {
        let address = agent.at(&self.name);
        fit_for_socket(self.root.join(format!("sockets/{address}.sock")))
    }

    /// The socket on which the coordinator listens.
    pub fn control_socket(&self) -> PathBuf {
        fit_for_socket(self.root.join("control.sock"))
    }
}

/// Resolves the links in as much of an absolute path as exists.
fn without_links(path: PathBuf) -> PathBuf {
    for ancestor in path.ancestors() {
        if let Ok(real_ancestor) = ancestor.canonicalize()
            && let Ok(rest) = path.strip_prefix(ancestor)
        {
            // Collecting the components drops a slash at the end.
            return real_ancestor.join(rest).components().collect();
        }
    }
    path
}

/// Returns the path, or a short stand-in if it is too long for a socket.
///
/// The stand-in is under `/tmp` itself, since every command must find it, whatever its `TMPDIR`.
fn fit_for_socket(path: PathBuf) -> PathBuf {
    let bytes = path.as_os_str().as_bytes();
    if bytes.len() <= MAX_SOCKET_PATH_BYTES {
        return path;
    }

    short_stand_in(&path).with_extension("sock")
}

/// A short path that is the same whenever `path` is.
fn short_stand_in(path: &Path) -> PathBuf {
    let user = os::user_id();
    let name = fingerprint(path.as_os_str().as_bytes());
    PathBuf::from(format!("/tmp/swarm-{user}/{name}"))
}

/// The names of a folder's entries that end in `suffix`, without it and sorted.
fn names_in(folder: &Path, suffix: &str) -> Result<Vec<Name>> {
    let Some(entries) = if_present(fs::read_dir(folder)).io_context("list", folder)? else {
        return Ok(Vec::new());
    };

    let mut names = Vec::new();
    for entry in entries {
        let file_name = entry.io_context("list", folder)?.file_name();
        if let Some(name) = name_before(&file_name, suffix) {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

/// The name that a file is called after. `None` means that swarm did not name the file.
fn name_before(file_name: &OsStr, suffix: &str) -> Option<Name> {
    let stem = file_name.to_str()?.strip_suffix(suffix)?;
    stem.parse().ok()
}
