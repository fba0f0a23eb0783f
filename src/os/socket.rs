//! Private Unix sockets, and JSON lines over them.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use interprocess::local_socket::{GenericFilePath, ListenerOptions, ToFsName};
use interprocess::os::unix::local_socket::ListenerOptionsExt;
use interprocess::os::unix::uds_local_socket::Listener;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::protocol::MAX_FRAME_BYTES;

/// Listens at `path`, in place of whatever was there: the caller holds the team's lock.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    // The folder may be under /tmp, where another user could have made it first.
    if fs::symlink_metadata(folder)?.uid() != nix::unistd::geteuid().as_raw() {
        return Err(io::Error::other(format!(
            "{} belongs to another user",
            folder.display()
        )));
    }
    let options = ListenerOptions::new()
        .name(path.to_fs_name::<GenericFilePath>()?)
        .mode(0o600);
    let listener = UnixListener::from(
        options
            .try_overwrite(true)
            .reclaim_name(false)
            .create_sync_as::<Listener>()?,
    );
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// The listener that this process was given as its standard input.
pub fn inherited_listener() -> io::Result<tokio::net::UnixListener> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);

    tokio::net::UnixListener::from_std(listener)
}

/// The connection of this process or its parent. Anyone who got in before that is hung up on.
pub async fn accept_from_parent(listener: &tokio::net::UnixListener) -> io::Result<UnixStream> {
    loop {
        let (stream, _) = listener.accept().await?;
        let peer = stream.peer_cred()?.pid().map(|pid| pid as u32);
        if peer == Some(std::os::unix::process::parent_id()) || peer == Some(std::process::id()) {
            return stream.into_std();
        }
    }
}

pub struct Lines<R> {
    reader: BufReader<R>,
    /// Outlives a read that is cancelled halfway.
    partial: Vec<u8>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R) -> Self {
        // Small, since a coordinator has one for each of a thousand workers.
        Self {
            reader: BufReader::with_capacity(4096, reader),
            partial: Vec::new(),
        }
    }

    /// The next value, or `None` at the end. A line that is not a `T` is an `InvalidData` error,
    /// after which reading can go on.
    pub async fn next<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        loop {
            let room = (MAX_FRAME_BYTES - self.partial.len()) as u64;
            (&mut self.reader)
                .take(room)
                .read_until(b'\n', &mut self.partial)
                .await?;
            let line = std::mem::take(&mut self.partial);
            if line.len() == MAX_FRAME_BYTES {
                return Err(io::Error::other(format!(
                    "a line is longer than {} MiB",
                    MAX_FRAME_BYTES >> 20
                )));
            }
            if line.is_empty() {
                return Ok(None);
            }
            if !line.trim_ascii().is_empty() {
                return serde_json::from_slice(&line)
                    .map_err(|e| io::Error::new(io::ErrorKind::InvalidData, e))
                    .map(Some);
            }
        }
    }
}

pub async fn write_line(
    writer: &mut (impl AsyncWrite + Unpin),
    value: &impl Serialize,
) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    writer.write_all(&line).await
}

/// Writes all that comes through the channel, in as few system calls as it can.
pub async fn write_lines<T: Serialize>(
    mut writer: impl AsyncWrite + Unpin,
    mut values: UnboundedReceiver<T>,
) -> io::Result<()> {
    while let Some(first) = values.recv().await {
        let mut lines = Vec::new();
        for value in std::iter::once(first).chain(std::iter::from_fn(|| values.try_recv().ok())) {
            serde_json::to_writer(&mut lines, &value)?;
            lines.push(b'\n');
        }
        writer.write_all(&lines).await?;
        writer.flush().await?;
    }
    Ok(())
}
