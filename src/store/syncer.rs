//! Gets written files onto the disk in groups, on a thread of its own and under no lock.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How long a write may wait for others to be synced with: what a power cut can lose.
const GATHER: Duration = Duration::from_secs(1);

pub struct Syncer {
    written: Sender<PathBuf>,
    thread: JoinHandle<()>,
}

impl Syncer {
    pub fn start() -> std::io::Result<Self> {
        let (written, paths) = mpsc::channel();
        let thread = thread::Builder::new().name("syncer".into()).spawn(move || sync_in_groups(&paths))?;
        Ok(Self { written, thread })
    }

    pub fn mark(&self, path: PathBuf) {
        let _ = self.written.send(path);
    }

    /// Returns once everything marked is on the disk.
    pub fn finish(self) {
        drop(self.written);
        let _ = self.thread.join();
    }
}

fn sync_in_groups(paths: &Receiver<PathBuf>) {
    while let Ok(first) = paths.recv() {
        let deadline = Instant::now() + GATHER;
        let mut group = HashSet::from([first]);
        while let Some(path) = deadline.checked_duration_since(Instant::now()).and_then(|t| paths.recv_timeout(t).ok())
        {
            group.insert(path);
        }
        // A new file is lost without its entry in the folder.
        let folders: HashSet<&Path> = group.iter().filter_map(|path| path.parent()).collect();
        for path in group.iter().map(PathBuf::as_path).chain(folders) {
            if let Err(error) = super::if_present(File::open(path).and_then(|file| file.sync_data())) {
                tracing::error!(path = %path.display(), %error, "cannot sync");
            }
        }
    }
}
