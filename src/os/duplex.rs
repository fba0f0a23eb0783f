//! A connection that wakes its process only when there is something to read.
//!
//! tokio's own stream also listens for room to write, which the kernel announces each time the other side
//! reads: a needless wake-up for every message.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};

pub struct Inlet(Arc<AsyncFd<UnixStream>>);

pub struct Outlet {
    stream: Arc<AsyncFd<UnixStream>>,
    /// Listens for room, while there is none.
    when_full: Option<AsyncFd<UnixStream>>,
}

pub fn split(stream: UnixStream) -> io::Result<(Inlet, Outlet)> {
    stream.set_nonblocking(true)?;
    let stream = Arc::new(watch(stream, Interest::READABLE)?);
    Ok((
        Inlet(stream.clone()),
        Outlet {
            stream,
            when_full: None,
        },
    ))
}

#[allow(unsafe_code)]
fn watch(stream: UnixStream, interest: Interest) -> io::Result<AsyncFd<UnixStream>> {
    // SAFETY: the stream owns its descriptor, and nothing here replaces or closes it.
    Ok(unsafe { AsyncFd::register_with_interest(stream, interest) }?)
}

impl AsyncRead for Inlet {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            let (mut ready, room) = (
                ready!(self.0.poll_read_ready(context))?,
                buffer.initialize_unfilled(),
            );
            let Ok(read) = ready.try_io(|stream| stream.get_ref().read(room)) else {
                continue;
            };
            let length = read?;
            // A short read has taken all that there is.
            if (1..room.len()).contains(&length) {
                ready.clear_ready();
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
            match &self.when_full {
                Some(watched) => ready!(watched.poll_write_ready(context))?.clear_ready(),
                None => {
                    self.when_full = Some(watch(
                        self.stream.get_ref().try_clone()?,
                        Interest::WRITABLE,
                    )?)
                }
            }
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.when_full = None;
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.stream.get_ref().shutdown(std::net::Shutdown::Write))
    }
}
