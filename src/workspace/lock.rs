//! Taking turns with other processes.

use std::fs::{File, TryLockError};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tracing::warn;

/// The pause between two tries for a lock is random, so that waiters do not keep step.
const LOCK_RETRY_MILLIS: Range<u64> = 2..20;

/// Locks a folder against other processes that do the same, until the result is dropped.
///
/// It polls, so that it waits without a thread, of which a worker has few.
pub async fn lock_folder(folder: &Path) -> Result<File> {
    let file = File::open(folder)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => {
                let pause = Duration::from_millis(fastrand::u64(LOCK_RETRY_MILLIS));
                tokio::time::sleep(pause).await;
            }
            // Some file systems have no locks, and would otherwise have no worktrees either.
            Err(TryLockError::Error(error)) => {
                warn!(folder = %folder.display(), %error, "going on without a lock");
                return Ok(file);
            }
        }
    }
}
