//! A coordinator on a thread of this process, for a command that is a client of its own team.

use std::sync::mpsc;
use std::thread::JoinHandle;

use anyhow::{Result, anyhow};
use tokio::sync::oneshot;

use super::LockedTeam;
use crate::coordinator::{Observer, State, Until};
use crate::os::process::StopSignal;
use crate::protocol::{Entry, Event};

/// Dropping it stops the team, and leaves unfinished work resumable.
pub struct Hosted(Option<(oneshot::Sender<()>, Coordinating)>);

type Coordinating = JoinHandle<Result<Option<StopSignal>>>;

struct Doorbell(Option<mpsc::Sender<()>>);

impl Observer for Doorbell {
    /// Later ones reach the command through its feed.
    fn entry(&mut self, entry: &Entry, _: &State) {
        if let (Event::Warning { text }, Some(_)) = (&entry.event, &self.0) {
            crate::os::output::warn(text);
        }
    }

    fn ready(&mut self, _: &State) -> Result<()> {
        let _ = self.0.take().map(|ready| ready.send(()));
        Ok(())
    }
}

impl Hosted {
    /// Returns once the team listens.
    pub fn start(session: LockedTeam) -> Result<Self> {
        let ((leave, left), (ready, is_ready)) = (oneshot::channel(), mpsc::channel());
        let thread = std::thread::Builder::new()
            .name("coordinator".into())
            .stack_size(8 << 20)
            .spawn(move || {
                let ended =
                    session.run(None, Until::Stopped, &mut Doorbell(Some(ready)), async {
                        drop(left.await)
                    })?;
                Ok(ended.finished.signal)
            })?;
        let mut hosted = Self(Some((leave, thread)));
        if is_ready.recv().is_err() {
            hosted.stop()?;
        }
        Ok(hosted)
    }

    /// Returns the signal that had stopped it already, if any.
    pub fn stop(&mut self) -> Result<Option<StopSignal>> {
        let Some((leave, thread)) = self.0.take() else {
            return Ok(None);
        };
        drop(leave);
        thread
            .join()
            .map_err(|_| anyhow!("the coordinator has panicked"))?
    }
}

impl Drop for Hosted {
    fn drop(&mut self) {
        self.stop()
            .err()
            .into_iter()
            .for_each(crate::os::output::warn);
    }
}
