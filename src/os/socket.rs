//! Unix sockets that only their user can reach, and JSON lines over them.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::parent_id;
use std::path::Path;

use interprocess::local_socket::{GenericFilePath, ListenerOptions, ToFsName};
use interprocess::os::unix::local_socket::ListenerOptionsExt;
use interprocess::os::unix::uds_local_socket::Listener;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::UnboundedReceiver;
use tracing::debug;

use super::fs::create_own_folder;
use crate::protocol::MAX_FRAME_BYTES;

/// The buffer is small, since a coordinator has one for each of a thousand workers.
const READ_BUFFER_BYTES: usize = 4096;
/// Most lines fit this, so the buffer in which one is written need not grow step by step.
const USUAL_LINE_BYTES: usize = 4096;

/// Listens at `path`, in place of whatever was there. The caller must hold the team's lock.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    create_own_folder(path.parent().unwrap_or(path))?;

    let listener = ListenerOptions::new()
        .name(path.to_fs_name::<GenericFilePath>()?)
        .mode(0o600)
        .try_overwrite(true)
        .reclaim_name(false)
        .create_sync_as::<Listener>()?;
    let listener = UnixListener::from(listener);
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// The listener that this process was given as its standard input.
pub fn inherited_listener() -> io::Result<tokio::net::UnixListener> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    tokio::net::UnixListener::from_std(listener)
}

/// Accepts the connection of this process or its parent, and hangs up on any that came before it.
pub async fn accept_from_parent(listener: &tokio::net::UnixListener) -> io::Result<UnixStream> {
    loop {
        let (stream, _) = listener.accept().await?;
        let peer = stream.peer_cred()?.pid().map(|pid| pid as u32);
        if peer == Some(parent_id()) || peer == Some(std::process::id()) {
            return stream.into_std();
        }
        debug!(?peer, "hung up on a process that came before the parent");
    }
}

/// Reads one JSON value from each line of a stream.
///
/// [`Lines::next`] can be cancelled, as in a `select!`, and loses nothing by it.
pub struct Lines<R> {
    reader: BufReader<R>,
    /// The part of a line that has been read. It outlives a read that is cancelled halfway.
    partial_line: Vec<u8>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self {
            reader: BufReader::with_capacity(READ_BUFFER_BYTES, reader),
            partial_line: Vec::new(),
        }
    }

    /// The next value, or `None` at the end of the stream. Blank lines are skipped.
    ///
    /// A line that is not a `T` is an `InvalidData` error, after which reading can go on.
    pub async fn next<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        loop {
            let line = self.read_line().await?;
            if line.is_empty() {
                return Ok(None);
            }
            if line.trim_ascii().is_empty() {
                continue;
            }
            return match serde_json::from_slice(&line) {
                Ok(value) => Ok(Some(value)),
                Err(error) => Err(io::Error::new(io::ErrorKind::InvalidData, error)),
            };
        }
    }

    /// The next line with its newline, so that it is empty only at the end of the stream.
    async fn read_line(&mut self) -> io::Result<Vec<u8>> {
        let room = MAX_FRAME_BYTES - self.partial_line.len();
        let mut limited = (&mut self.reader).take(room as u64);
        limited.read_until(b'\n', &mut self.partial_line).await?;

        let line = std::mem::take(&mut self.partial_line);
        if line.len() == MAX_FRAME_BYTES {
            let message = format!("a line is longer than {} MiB", MAX_FRAME_BYTES >> 20);
            return Err(io::Error::other(message));
        }
        Ok(line)
    }
}

/// Writes one value as a line of JSON.
pub async fn write_line(
    writer: &mut (impl AsyncWrite + Unpin),
    value: &impl Serialize,
) -> io::Result<()> {
    let mut line = Vec::new();
    push_line(&mut line, value)?;
    writer.write_all(&line).await
}

/// Writes all that comes through the channel until it closes, in as few system calls as it can.
pub async fn write_lines<T: Serialize>(
    mut writer: impl AsyncWrite + Unpin,
    mut values: UnboundedReceiver<T>,
) -> io::Result<()> {
    while let Some(first) = values.recv().await {
        let mut lines = Vec::new();
        push_line(&mut lines, first)?;
        while let Ok(waiting) = values.try_recv() {
            push_line(&mut lines, waiting)?;
        }

        writer.write_all(&lines).await?;
        writer.flush().await?;
    }
    Ok(())
}

fn push_line(buffer: &mut Vec<u8>, value: impl Serialize) -> io::Result<()> {
    buffer.reserve(USUAL_LINE_BYTES);
    serde_json::to_writer(&mut *buffer, &value)?;
    buffer.push(b'\n');
    Ok(())
}
