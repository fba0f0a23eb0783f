//! What a coordinator checks now and then, since nothing would tell it.

use std::time::Duration;

use anyhow::{Result, bail};
use tracing::{debug, warn};

use super::{Driver, cannot_go_on};
use crate::os::fs::bytes_on_disk;
use crate::store::{SharedLog, bounded};

pub const LOOK_INTERVAL: Duration = Duration::from_secs(2);

impl Driver<'_> {
    /// Mends what can be mended. An error means that the team cannot go on.
    pub(super) fn look_around(&mut self) -> Result<()> {
        if !self.journal.is_in_place()? {
            bail!(
                "{} was deleted, moved or replaced while the team ran, so the team has stopped; \
                 to go on, put it back and run `swarm resume`",
                self.team.journal().display()
            );
        }
        if self.needs_workspace && !self.workspace.is_dir() {
            let workspace = self.workspace.display();
            return Err(cannot_go_on(format!("the workspace, {workspace}, is gone")));
        }

        self.control_socket.keep_listening();
        self.cache_keeper.keep_up(self.machine.state().seq);
        let folder = self.team.root();
        if let Err(error) = self
            .machine
            .stow_shelved(|json| bytes_on_disk(json, folder))
        {
            debug!(%error, "ended tasks stay in memory, since they cannot be written");
        }
        for log in [SharedLog::Coordinator, SharedLog::Workers] {
            if let Err(error) = bounded::trim(&self.team.shared_log(log)) {
                warn!(%error, "a log goes on growing");
            }
        }
        Ok(())
    }
}
