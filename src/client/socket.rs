//! A blocking connection to a coordinator or a worker, with one JSON object on each line.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::debug;

use crate::protocol::Refusal;

/// Why a line could not be sent or received.
#[derive(Debug, thiserror::Error)]
pub enum SocketError {
    /// The other process has stopped or died. Only this error says that nobody is there.
    #[error("the connection was closed")]
    Closed,
    /// The other process is there, but is busy or frozen.
    #[error("no answer came in time")]
    TimedOut,
    /// A whole line came that this version of swarm cannot read.
    #[error("{}", Refusal::unexpected())]
    Malformed(#[source] serde_json::Error),
    #[error("cannot use the team's socket")]
    Io(#[source] io::Error),
}

impl From<io::Error> for SocketError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Self::Closed,
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::TimedOut,
            _ => Self::Io(error),
        }
    }
}

/// An open connection. Dropping it cancels the operations that were asked for on it.
pub struct Connection {
    stream: BufReader<UnixStream>,
}

impl Connection {
    pub fn new(stream: UnixStream) -> Self {
        Self {
            stream: BufReader::new(stream),
        }
    }

    /// Sends a line and receives one. `timeout` holds for each read and write from here on.
    pub fn exchange<T: DeserializeOwned>(
        &mut self,
        message: &impl Serialize,
        timeout: Option<Duration>,
    ) -> Result<T, SocketError> {
        let mut line = serde_json::to_vec(message).map_err(io::Error::from)?;
        line.push(b'\n');

        let stream = self.stream.get_mut();
        stream.set_read_timeout(timeout)?;
        stream.set_write_timeout(timeout)?;
        stream.write_all(&line)?;
        self.receive()
    }

    /// Waits for the next line.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T, SocketError> {
        let mut line = Vec::new();
        self.stream.read_until(b'\n', &mut line)?;

        // A process that is killed may leave the start of a line behind.
        if !line.ends_with(b"\n") {
            debug!(torn_bytes = line.len(), "the connection was closed");
            return Err(SocketError::Closed);
        }
        serde_json::from_slice(&line).map_err(SocketError::Malformed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Receives a number from a peer that writes `sent` and then closes the connection.
    fn receive_after(sent: &str) -> Result<u32, SocketError> {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        theirs.write_all(sent.as_bytes()).unwrap();
        drop(theirs);
        Connection::new(ours).receive()
    }

    #[test]
    fn a_line_that_cannot_be_read_is_not_a_peer_that_has_gone() {
        assert!(matches!(receive_after("12\n"), Ok(12)));
        assert!(matches!(receive_after(""), Err(SocketError::Closed)));
        assert!(matches!(receive_after("1"), Err(SocketError::Closed)));

        let garbled = receive_after("twelve\n");
        assert!(matches!(garbled, Err(SocketError::Malformed(_))));
    }

    #[test]
    fn a_silent_peer_has_not_gone() {
        let (ours, _theirs) = UnixStream::pair().unwrap();

        let timeout = Some(Duration::from_millis(1));
        let answer = Connection::new(ours).exchange::<u32>(&"hello", timeout);

        assert!(matches!(answer, Err(SocketError::TimedOut)));
    }
}
