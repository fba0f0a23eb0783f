//! The control socket, over which commands reach a running team.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc::{self, unbounded_channel};
use tokio::task::AbortHandle;

use super::{Input, Notice, Reporter, Requester};
use crate::os::duplex;
use crate::os::socket::{self, Lines};
use crate::protocol::Frame;

pub struct Clients {
    path: PathBuf,
    door: Door,
    accepting: Option<AbortHandle>,
    /// Closes when the last answer has been written.
    all_written: mpsc::Receiver<()>,
}

#[derive(Clone)]
struct Door {
    reporter: Reporter,
    connections: Arc<AtomicU64>,
    _writing: mpsc::Sender<()>,
}

impl Clients {
    pub fn listen(path: PathBuf, reporter: Reporter) -> Result<Self> {
        let (_writing, all_written) = mpsc::channel(1);
        let door = Door {
            reporter,
            connections: Arc::new(AtomicU64::new(1)),
            _writing,
        };
        let mut clients = Self {
            path,
            door,
            accepting: None,
            all_written,
        };
        clients.bind()?;
        Ok(clients)
    }

    fn bind(&mut self) -> Result<()> {
        let listener = socket::listen(&self.path).and_then(UnixListener::from_std);
        let listener =
            listener.with_context(|| format!("cannot listen at {}", self.path.display()))?;
        let accepting =
            tokio::task::spawn_local(accept(listener, self.door.clone())).abort_handle();
        self.accepting
            .replace(accepting)
            .iter()
            .for_each(AbortHandle::abort);
        Ok(())
    }

    /// Puts the socket back if someone has deleted it, unless the whole team has gone with it.
    pub fn keep_listening(&mut self) {
        if !self.path.exists()
            && self.path.parent().is_some_and(|folder| folder.exists())
            && let Err(error) = self.bind()
        {
            tracing::error!("{error:#}");
        }
    }

    /// The source of connection ids, for connections that are made on other threads.
    pub fn connection_ids(&self) -> Arc<AtomicU64> {
        self.door.connections.clone()
    }

    pub fn next_connection(&self) -> u64 {
        self.door.connections.fetch_add(1, Ordering::Relaxed)
    }

    /// Stops listening, and gives the answers on their way a moment to leave.
    pub async fn close(self) {
        let Self {
            path,
            door,
            accepting,
            mut all_written,
        } = self;
        let _ = std::fs::remove_file(path);
        accepting.iter().for_each(AbortHandle::abort);
        drop(door);
        let _ = tokio::time::timeout(Duration::from_secs(1), all_written.recv()).await;
    }
}

async fn accept(listener: UnixListener, door: Door) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::task::spawn_local(serve(stream, door.clone()))),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a command");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve(stream: UnixStream, door: Door) {
    let Ok((reader, writer)) = stream.into_std().and_then(duplex::split) else {
        return;
    };
    let (connection, (orders, outgoing)) = (
        door.connections.fetch_add(1, Ordering::Relaxed),
        unbounded_channel(),
    );
    door.reporter
        .report(Notice::Connected { connection, orders });

    let listen = async {
        let mut frames = Lines::new(reader);
        while let Ok(Some(Frame::Ask { id, request })) = frames.next().await {
            door.reporter.input(Input::Command {
                requester: Requester { connection, id },
                request,
            });
        }
    };
    tokio::select! {
        () = listen => {}
        _ = socket::write_lines(writer, outgoing) => {}
    }
    door.reporter.report(Notice::Closed { connection });
}
