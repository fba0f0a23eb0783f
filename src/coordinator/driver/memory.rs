//! `--max-memory`. Without root there are no cgroups to lean on, so each worker's tree is weighed in turn.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{Input, Reporter};
use crate::os::tree;
use crate::protocol::{AgentSpec, Job, Name};

const INTERVAL: Duration = Duration::from_millis(100);

/// For each process: its agent, and the agent whose limit it counts against.
#[derive(Clone, Default)]
pub struct MemoryWatch(Arc<Mutex<HashMap<u32, (Name, Name)>>>);

/// The process is watched until this is dropped.
pub struct Watched(MemoryWatch, u32);

impl MemoryWatch {
    pub fn start(limit: Option<u64>, reporter: Reporter) -> std::io::Result<Self> {
        let watch = Self::default();
        let (Some(limit), workers) = (limit, Arc::downgrade(&watch.0)) else {
            return Ok(watch);
        };
        std::thread::Builder::new()
            .name("memory".into())
            .spawn(move || {
                while let Some(workers) = workers
                    .upgrade()
                    .map(|workers| Self(workers).workers().clone())
                {
                    let began = Instant::now();
                    let mut trees: HashMap<&Name, Vec<u32>> = HashMap::new();
                    workers
                        .iter()
                        .for_each(|(pid, (_, payer))| trees.entry(payer).or_default().push(*pid));
                    for (&pid, (agent, _)) in &workers {
                        if let Some(bytes) = trees
                            .get(agent)
                            .and_then(|roots| tree::memory_above(roots, limit))
                        {
                            reporter.input(Input::OverMemory {
                                agent: agent.clone(),
                                pid,
                                bytes,
                            });
                        }
                    }
                    // With very many workers, weighing takes at most a tenth of a core.
                    std::thread::sleep(INTERVAL.max(began.elapsed() * 9));
                }
            })?;
        Ok(watch)
    }

    pub fn watch(&self, agent: &AgentSpec, pid: u32) -> Watched {
        let is_in_background = matches!(
            agent.job.as_deref(),
            Some(Job::Bash {
                only_stdout: false,
                ..
            })
        );
        let payer = agent
            .parent
            .as_ref()
            .filter(|_| is_in_background)
            .unwrap_or(&agent.name);
        self.workers()
            .insert(pid, (agent.name.clone(), payer.clone()));
        Watched(self.clone(), pid)
    }

    fn workers(&self) -> MutexGuard<'_, HashMap<u32, (Name, Name)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.0.workers().remove(&self.1);
    }
}
