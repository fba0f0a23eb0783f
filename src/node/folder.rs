//! A node's folder, `$SWARM_HOME/node`, which all nodes of one user on one machine share.
//!
//! | entry | holds | lasts |
//! |---|---|---|
//! | `task-PID-TICKET` | a task's checkout and its agent's files | as long as the task |
//! | `team-ID` | a team's mirror and its build caches | until the user deletes it |
//! | `nodes` | the locks by which the nodes show that they live | for good |

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tracing::{debug, info, warn};

use crate::os::presence::Presence;
use crate::os::tree;
use crate::remote::Id;
use crate::store::{self, Home};

const TASK_PREFIX: &str = "task-";

pub struct NodeFolder {
    /// This has no links in it, so that paths below it can be compared as they are.
    root: PathBuf,
    presence: Presence,
}

impl NodeFolder {
    /// Opens the folder, which is made if it is not there.
    pub fn open(home: &Home) -> Result<Self> {
        let root = home.path().join("node");
        store::create_private(&root)?;
        let nodes = root.join("nodes");
        Ok(Self {
            presence: Presence::announce(&nodes)
                .with_context(|| format!("cannot lock {}", nodes.display()))?,
            root: root.canonicalize()?,
        })
    }

    /// Names the folder of a task. The name has this process's id, by which another node can tell
    /// when the task has been abandoned.
    pub fn task(&self, ticket: Id) -> PathBuf {
        let pid = std::process::id();
        self.root.join(format!("{TASK_PREFIX}{pid}-{ticket}"))
    }

    /// Names the folder that the tasks of one team share.
    pub fn team(&self, team: Id) -> PathBuf {
        self.root.join(format!("team-{team}"))
    }

    /// Ends the processes, and removes the folders, of tasks whose node has died. Call it before
    /// this node has a task.
    pub fn remove_abandoned_tasks(&self) -> Result<()> {
        for entry in std::fs::read_dir(&self.root)? {
            let entry = entry?;
            if let Some(node_pid) = node_of_task(&entry.file_name())
                && !self.has_other_node(node_pid)?
            {
                info!(node_pid, "removing a task that a dead node has left");
                remove_task(&entry.path());
            }
        }
        Ok(())
    }

    fn has_other_node(&self, pid: u32) -> Result<bool> {
        // A node of the first release does not show its presence.
        let is_in_sight = pid != std::process::id() && tree::is_alive(pid);
        Ok(is_in_sight || self.presence.has_other(pid)?)
    }
}

/// Ends all processes of a task, and removes its folder. This blocks until they are gone.
pub fn remove_task(task_folder: &Path) {
    tree::sweep(&[tree::mark(task_folder, None)]);

    let path = task_folder.display();
    match store::remove_tree(task_folder) {
        Ok(()) => debug!(%path, "removed a task's folder"),
        // The session ended before the folder was made.
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        // Only disk space is lost, and a later node tries again.
        Err(error) => warn!(%path, %error, "cannot remove a task's folder"),
    }
}

/// Returns the process id in the name of a task's folder, or `None` for any other name.
fn node_of_task(name: &OsStr) -> Option<u32> {
    let pid_and_ticket = name.to_str()?.strip_prefix(TASK_PREFIX)?;
    let (pid, _ticket) = pid_and_ticket.split_once('-')?;
    pid.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open_in(home: &Path) -> NodeFolder {
        NodeFolder::open(&Home::new(home).unwrap()).unwrap()
    }

    /// Both nodes have the same pid, as those in two containers may.
    #[test]
    fn a_task_is_removed_only_once_its_node_has_gone() {
        let home = tempfile::tempdir().unwrap();
        let [first, second] = [open_in(home.path()), open_in(home.path())];
        let task = first.task(Id::random());
        std::fs::create_dir(&task).unwrap();

        second.remove_abandoned_tasks().unwrap();
        assert!(task.exists());

        drop(first);
        // A child that another test is starting shares the lock until it executes its program.
        while second.has_other_node(std::process::id()).unwrap() {
            std::thread::yield_now();
        }
        second.remove_abandoned_tasks().unwrap();
        assert!(!task.exists());
    }

    #[test]
    fn only_a_tasks_folder_names_its_node() {
        let home = tempfile::tempdir().unwrap();
        let folder = open_in(home.path());
        let node_of = |path: PathBuf| node_of_task(path.file_name().unwrap());

        assert_eq!(node_of(folder.task(Id::random())), Some(std::process::id()));
        assert_eq!(node_of(folder.team(Id::random())), None);
    }
}
