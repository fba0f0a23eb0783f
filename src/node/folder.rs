//! A node's folder, `$SWARM_HOME/node`, which all nodes of one user on one machine share.
//!
//! | entry | holds | lasts |
//! |---|---|---|
//! | `task-PID-TICKET` | a task's checkout and its agent's files | as long as the task |
//! | `team-ID` | a team's mirror and its build caches | until the user deletes it |

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tracing::{debug, info, warn};

use crate::os::tree;
use crate::remote::Id;
use crate::store::{self, Home};

const TASK_PREFIX: &str = "task-";

pub struct NodeFolder {
    /// This has no links in it, so that paths below it can be compared as they are.
    root: PathBuf,
}

impl NodeFolder {
    /// Opens the folder, which is made if it is not there.
    pub fn open(home: &Home) -> Result<Self> {
        let root = home.path().join("node");
        store::create_private(&root)?;
        Ok(Self {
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

    /// Ends the processes, and removes the folders, of tasks whose node has died.
    pub fn remove_abandoned_tasks(&self) -> Result<()> {
        for entry in std::fs::read_dir(&self.root)? {
            let entry = entry?;
            if let Some(node_pid) = node_of_task(&entry.file_name())
                && !tree::is_alive(node_pid)
            {
                info!(node_pid, "removing a task that a dead node has left");
                remove_task(&entry.path());
            }
        }
        Ok(())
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

    #[test]
    fn only_a_tasks_folder_names_its_node() {
        let folder = NodeFolder { root: "/n".into() };
        let node_of = |path: PathBuf| node_of_task(path.file_name().unwrap());

        assert_eq!(node_of(folder.task(Id::random())), Some(std::process::id()));
        assert_eq!(node_of(folder.team(Id::random())), None);
    }
}
