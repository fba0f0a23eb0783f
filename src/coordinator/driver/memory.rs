//! `--max-memory`. Without root there are no cgroups to lean on, so each worker's tree is weighed in turn.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{Input, Reporter};
use crate::os::tree;
use crate::protocol::Name;

const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct MemoryWatch(Arc<Mutex<HashMap<u32, Name>>>);

/// The process is watched until this is dropped.
pub struct Watched(MemoryWatch, u32);

impl MemoryWatch {
    pub fn start(limit: Option<u64>, reporter: Reporter) -> std::io::Result<Self> {
        let watch = Self::default();
        let (Some(limit), workers) = (limit, Arc::downgrade(&watch.0)) else { return Ok(watch) };
        std::thread::Builder::new().name("memory".into()).spawn(move || {
            while let Some(workers) = workers.upgrade().map(|workers| Self(workers).workers().clone()) {
                let began = Instant::now();
                for (pid, agent) in workers {
                    if let Some(bytes) = tree::memory_above(pid, limit) {
                        reporter.input(Input::OverMemory { agent, pid, bytes });
                    }
                }
                // With very many workers, weighing takes at most a tenth of a core.
                std::thread::sleep(INTERVAL.max(began.elapsed() * 9));
            }
        })?;
        Ok(watch)
    }

    pub fn watch(&self, agent: &Name, pid: u32) -> Watched {
        self.workers().insert(pid, agent.clone());
        Watched(self.clone(), pid)
    }

    fn workers(&self) -> MutexGuard<'_, HashMap<u32, Name>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.0.workers().remove(&self.1);
    }
}
