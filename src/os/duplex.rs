//! A connection that wakes its process only when there is something to read.
//!
//! tokio's own stream also listens for room to write, which the kernel announces each time the
//! other side reads. That is a needless wake-up for every message.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};

/// The reading half of a connection. The connection closes once both halves are dropped.
pub struct Inlet {
    stream: Arc<AsyncFd<UnixStream>>,
}

/// The writing half of a connection. Flush it after writing, so that it stops listening for room.
pub struct Outlet {
    stream: Arc<AsyncFd<UnixStream>>,
    /// A second descriptor that listens for room, from a write that finds none to the next flush.
    room_watcher: Option<AsyncFd<UnixStream>>,
}

/// Splits a connection into halves that can be used at the same time. It needs a tokio runtime.
pub fn split(stream: UnixStream) -> io::Result<(Inlet, Outlet)> {
    stream.set_nonblocking(true)?;
    let stream = Arc::new(register(stream, Interest::READABLE)?);

    let inlet = Inlet {
        stream: Arc::clone(&stream),
    };
    let outlet = Outlet {
        stream,
        room_watcher: None,
    };
    Ok((inlet, outlet))
}

#[allow(unsafe_code)]
fn register(stream: UnixStream, interest: Interest) -> io::Result<AsyncFd<UnixStream>> {
    // SAFETY: The stream owns its descriptor, and nothing here replaces or closes it.
    let registered = unsafe { AsyncFd::register_with_interest(stream, interest) }?;
    Ok(registered)
}

impl AsyncRead for Inlet {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            let mut readiness = ready!(self.stream.poll_read_ready(context))?;
            let room = buffer.initialize_unfilled();
            let length = match readiness.try_io(|stream| stream.get_ref().read(room)) {
                Ok(read) => read?,
                Err(_would_block) => continue,
            };

            // A short read has taken all that there is, which saves a read that would block.
            if 0 < length && length < room.len() {
                readiness.clear_ready();
            }
            buffer.advance(length);
            return Poll::Ready(Ok(()));
        }
    }
}

impl AsyncWrite for Outlet {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            match self.stream.get_ref().write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => return Poll::Ready(written),
            }

            if let Some(watcher) = &self.room_watcher {
                let mut readiness = ready!(watcher.poll_write_ready(context))?;
                readiness.clear_ready();
            } else {
                let duplicate = self.stream.get_ref().try_clone()?;
                self.room_watcher = Some(register(duplicate, Interest::WRITABLE)?);
            }
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.room_watcher = None;
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.stream.get_ref().shutdown(Shutdown::Write))
    }
}
