//! A shell command, as the process that starts it sees it. See [`super::keeper`].

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::net::unix::{OwnedWriteHalf, pipe};
use tokio::process::Child;

pub use super::keeper::Job;
use super::socket::{Lines, write_line};
use super::{process, tree};
use crate::protocol::Exit;

/// Dropping it ends the command and all that it started; [`Running::end`] also waits for that.
pub struct Running {
    keeper: Child,
    leash: OwnedWriteHalf,
    reports: Lines<tokio::net::unix::OwnedReadHalf>,
    /// Standard output and standard error, in the order written.
    output: pipe::Receiver,
}

impl Running {
    /// `secrets` names environment variables that the command must not get.
    pub async fn start(job: &Job, secrets: &BTreeSet<String>) -> io::Result<Self> {
        let (link, keepers_link) = std::os::unix::net::UnixStream::pair()?;
        let (output, keepers_output) = io::pipe()?;
        let mut command = process::own_program(secrets);
        command
            .arg("keep")
            .stdin(OwnedFd::from(keepers_link))
            .stderr(keepers_output.try_clone()?)
            .stdout(keepers_output);
        let keeper = tokio::process::Command::from(command).spawn()?;
        link.set_nonblocking(true)?;
        let (reports, mut leash) = UnixStream::from_std(link)?.into_split();
        write_line(&mut leash, job).await?;
        Ok(Self { keeper, leash, reports: Lines::new(reports), output: pipe::Receiver::from_owned_fd(output.into())? })
    }

    /// Hands over the output until the shell exits. What it left in the background may still run.
    pub async fn finish(&mut self, mut take: impl FnMut(&[u8])) -> io::Result<Exit> {
        let mut open = true;
        loop {
            tokio::select! {
                biased;
                exit = self.reports.next() => {
                    self.take_buffered(take);
                    return exit?.ok_or_else(|| io::Error::other("the process that supervised the command was killed"));
                }
                more = read_some(&self.output, &mut take), if open => open = more?,
            }
        }
    }

    /// Hands over what is in the pipe now, without waiting for writers that may never close it.
    pub fn take_buffered(&self, mut take: impl FnMut(&[u8])) {
        let mut buffer = [0; 8192];
        for _ in 0..128 {
            // Not `try_read`, which goes by a readiness that the runtime may not have heard of yet.
            match nix::unistd::read(self.output.as_fd(), &mut buffer) {
                Ok(length @ 1..) => take(&buffer[..length]),
                _ => return,
            }
        }
    }

    /// Discards the output of what is still running, so that it never blocks, until all has ended.
    pub async fn linger(&mut self) {
        while read_some(&self.output, &mut |_| {}).await.unwrap_or(false) {}
        let _ = self.keeper.wait().await;
    }

    /// Returns once every process of the command is gone; or false, if its keeper did not live to see to that.
    pub async fn end(mut self) -> bool {
        drop(self.leash);
        if let Some(pid) = self.keeper.id() {
            tree::send(pid, nix::sys::signal::Signal::SIGCONT);
        }
        let ended = tokio::time::timeout(Duration::from_secs(5), self.keeper.wait()).await;
        matches!(ended, Ok(Ok(status)) if status.success())
    }
}

/// False at the end of the output.
async fn read_some(output: &pipe::Receiver, take: &mut impl FnMut(&[u8])) -> io::Result<bool> {
    // A command that never stops writing must not starve heartbeats and timeouts.
    tokio::task::coop::consume_budget().await;
    output.readable().await?;
    let mut buffer = [0; 16384];
    match output.try_read(&mut buffer) {
        Ok(length) => {
            take(&buffer[..length]);
            Ok(length > 0)
        }
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(true),
        Err(error) => Err(error),
    }
}
