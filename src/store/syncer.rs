//! Gets written files onto the disk in groups, on a thread of its own and under no lock.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::os;

/// How long a write may wait for others to be synced with: what a power cut can lose.
const GATHER: Duration = Duration::from_secs(1);

pub struct Syncer {
    written: Sender<PathBuf>,
    /// Dropping it cuts the gathering short.
    patience: Sender<()>,
    thread: JoinHandle<()>,
}

impl Syncer {
    pub fn start() -> std::io::Result<Self> {
        let ((written, paths), (patience, hurry)) = (mpsc::channel(), mpsc::channel());
        let thread = thread::Builder::new()
            .name("syncer".into())
            .spawn(move || sync_in_groups(&paths, &hurry))?;
        Ok(Self {
            written,
            patience,
            thread,
        })
    }

    pub fn mark(&self, path: PathBuf) {
        let _ = self.written.send(path);
    }

    /// Returns once everything marked is on the disk.
    pub fn finish(self) {
        drop((self.written, self.patience));
        let _ = self.thread.join();
    }
}

fn sync_in_groups(paths: &Receiver<PathBuf>, hurry: &Receiver<()>) {
    while let Ok(first) = paths.recv() {
        // It does not wait on `paths`, where each mark would wake it.
        let _ = hurry.recv_timeout(GATHER);
        let group: HashSet<OsString> = [first]
            .into_iter()
            .chain(paths.try_iter())
            .map(PathBuf::into_os_string)
            .collect();
        // A new file is lost without its entry in the folder.
        let folders: HashSet<&Path> = group
            .iter()
            .filter_map(|path| Path::new(path).parent())
            .collect();
        // Written side by side, they share one wait for the disk.
        group
            .iter()
            .flat_map(File::open)
            .for_each(|file| os::start_writing_back(&file));
        for path in group.iter().map(Path::new).chain(folders) {
            if let Err(error) =
                super::if_present(File::open(path).and_then(|file| file.sync_data()))
            {
                tracing::error!(path = %path.display(), %error, "cannot sync");
            }
        }
    }
}
