//! The appending end of a log.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;
use tracing::{debug, warn};

use super::is_whole;
use crate::os;
use crate::protocol::MAX_FRAME_BYTES;
use crate::store::{IoContext, Result, if_present};

/// How much is read at a time in the search for the start of the last line.
const SEARCH_BLOCK_BYTES: u64 = 64 << 10;

/// The buffer keeps this much room from one flush to the next. Most lines fit it.
const KEPT_BUFFER_BYTES: usize = 4096;

/// The system has no timed wait for a file's lock, so a writer tries again this often.
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// A log that is open for appending, and that ends with a whole line.
///
/// A log has one writer at a time. The journal and the transcripts have only one anyway, and use
/// [`Log::open`]. Mailboxes have several, which take turns through [`Log::open_exclusive`].
pub struct Log {
    file: File,
    path: PathBuf,
    /// The lines that have been staged since the last flush.
    staged: Vec<u8>,
}

impl Log {
    /// Opens or creates a log, and repairs its last line if a crash has cut that short.
    pub fn open(path: &Path) -> Result<Self> {
        let log = Self::open_as_it_is(path)?;
        log.repair_tail().io_context("repair", path)?;
        Ok(log)
    }

    /// Creates an empty log, unless there is a file at `path`. It takes no lock.
    pub(in crate::store) fn create(path: &Path) -> Result<()> {
        Self::open_as_it_is(path)?;
        Ok(())
    }

    /// Opens like [`Log::open`], and keeps other writers out until the log is dropped.
    ///
    /// It fails if another writer still has the log at `deadline`.
    pub(in crate::store) fn open_exclusive(path: &Path, deadline: Instant) -> Result<Self> {
        let log = Self::open_as_it_is(path)?;
        while !log.try_lock()? {
            if Instant::now() >= deadline {
                let cause = "another process keeps it locked; end that process and try again";
                return Err(io::Error::other(cause)).io_context("lock", path);
            }
            std::thread::sleep(LOCK_RETRY_INTERVAL);
        }

        log.repair_tail().io_context("repair", path)?;
        Ok(log)
    }

    /// Opens like [`Log::open_exclusive`], or returns `None` if that would take a wait or a repair.
    pub(in crate::store) fn try_open_exclusive(path: &Path) -> Result<Option<Self>> {
        let log = Self::open_as_it_is(path)?;
        if log.try_lock()? && !log.has_open_line().io_context("read", path)? {
            return Ok(Some(log));
        }
        Ok(None)
    }

    /// Writes one line.
    pub fn append(&mut self, value: &impl Serialize) -> Result<()> {
        self.stage(value)?;
        self.flush()
    }

    /// Adds a line to the next [`Log::flush`].
    pub fn stage(&mut self, value: &impl Serialize) -> Result<()> {
        let length_before = self.staged.len();
        if let Err(error) = serde_json::to_writer(&mut self.staged, value) {
            self.staged.truncate(length_before);
            return Err(error).io_context("write", &self.path);
        }
        self.staged.push(b'\n');
        Ok(())
    }

    /// Writes the staged lines. They then survive a kill, but not yet a power cut.
    pub fn flush(&mut self) -> Result<()> {
        let written = self.file.write_all(&self.staged);
        self.staged.clear();
        self.staged.shrink_to(KEPT_BUFFER_BYTES);

        // A full disk may have taken part of a line.
        if written.is_err()
            && let Err(error) = self.repair_tail()
        {
            warn!(path = %self.path.display(), %error, "a torn line is left for the next writer");
        }
        written.io_context("write", &self.path)
    }

    /// Returns once all that was flushed is on the disk.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().io_context("sync", &self.path)
    }

    /// Whether the file is still at the path at which it was opened.
    pub fn is_in_place(&self) -> Result<bool> {
        let opened = self.file.metadata().io_context("read", &self.path)?;
        let found = if_present(self.path.metadata()).io_context("read", &self.path)?;
        Ok(found.is_some_and(|found| os::fs::is_same_file(&opened, &found)))
    }

    fn open_as_it_is(path: &Path) -> Result<Self> {
        let file = OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)
            .io_context("open", path)?;
        os::fs::skip_access_times(&file);

        Ok(Self {
            file,
            path: path.to_owned(),
            staged: Vec::new(),
        })
    }

    /// Returns false if another writer has the lock.
    fn try_lock(&self) -> Result<bool> {
        match self.file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error).io_context("lock", &self.path),
        }
    }

    /// Whether the file ends in a line that has no newline.
    fn has_open_line(&self) -> io::Result<bool> {
        let length = self.file.metadata()?.len();
        if length == 0 {
            return Ok(false);
        }

        let mut last_byte = [0];
        self.file.read_exact_at(&mut last_byte, length - 1)?;
        Ok(last_byte != *b"\n")
    }

    /// Completes a last line that lacks only its newline, and removes one that is torn.
    fn repair_tail(&self) -> io::Result<()> {
        if !self.has_open_line()? {
            return Ok(());
        }

        let length = self.file.metadata()?.len();
        let start = self.start_of_last_line(length)?;
        let line_bytes = (length - start).min(MAX_FRAME_BYTES as u64);
        let mut line = vec![0; line_bytes as usize];
        self.file.read_exact_at(&mut line, start)?;

        if is_whole(&line) {
            debug!(path = %self.path.display(), "adding the newline that the last line lacks");
            (&self.file).write_all(b"\n")
        } else {
            debug!(path = %self.path.display(), "removing a torn last line");
            self.file.set_len(start)
        }
    }

    fn start_of_last_line(&self, file_length: u64) -> io::Result<u64> {
        let mut block_end = file_length;
        while block_end > 0 {
            let block_start = block_end.saturating_sub(SEARCH_BLOCK_BYTES);
            let mut block = vec![0; (block_end - block_start) as usize];
            self.file.read_exact_at(&mut block, block_start)?;

            if let Some(newline) = memchr::memrchr(b'\n', &block) {
                return Ok(block_start + newline as u64 + 1);
            }
            block_end = block_start;
        }
        Ok(0)
    }
}
