//! A shell command, as the process that starts it sees it. See [`super::keeper`].

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Stdio;
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::net::unix::{OwnedWriteHalf, pipe};
use tokio::process::Child;

pub use super::keeper::Program;
use super::socket::{Lines, write_line};
use super::{process, tree};
use crate::protocol::Exit;

/// What all the commands of one owner have in common.
#[derive(Clone, Default)]
pub struct ProcessOwner {
    /// The value of [`tree::MARK`] that they bear.
    pub mark: OsString,
    /// Environment variables that they must not get.
    pub secrets: BTreeSet<String>,
}

/// Dropping it ends the program and all that it started; [`Kept::end`] also waits for that.
pub struct Kept {
    keeper: Child,
    leash: OwnedWriteHalf,
    reports: Lines<tokio::net::unix::OwnedReadHalf>,
}

impl Kept {
    pub async fn start(
        program: &Program,
        owner: &ProcessOwner,
        stdout: Stdio,
        stderr: Stdio,
    ) -> io::Result<Self> {
        Self::start_in(None, program, owner, stdout, stderr).await
    }

    async fn start_in(
        environment: Option<&[(String, String)]>,
        program: &Program,
        owner: &ProcessOwner,
        stdout: Stdio,
        stderr: Stdio,
    ) -> io::Result<Self> {
        let (link, keepers_link) = std::os::unix::net::UnixStream::pair()?;
        let mut command = process::own_program(&owner.secrets);
        if let Some(variables) = environment {
            command.env_clear();
            for (name, value) in variables {
                if !owner.secrets.contains(name) {
                    command.env(name, value);
                }
            }
        }
        command.arg("keep").env(tree::MARK, &owner.mark);
        command
            .stdin(OwnedFd::from(keepers_link))
            .stdout(stdout)
            .stderr(stderr);
        let keeper = tokio::process::Command::from(command).spawn()?;
        link.set_nonblocking(true)?;
        let (reports, mut leash) = UnixStream::from_std(link)?.into_split();
        write_line(&mut leash, program).await?;
        Ok(Self {
            keeper,
            leash,
            reports: Lines::new(reports),
        })
    }

    /// How the program itself ended. What it left in the background may still run.
    pub async fn exit(&mut self) -> io::Result<Exit> {
        self.reports
            .next()
            .await?
            .ok_or_else(|| io::Error::other("the process that supervised the command was killed"))
    }

    /// Returns once every process is gone; or false, if the keeper did not live to see to that.
    pub async fn end(mut self) -> bool {
        drop(self.leash);
        if let Some(pid) = self.keeper.id() {
            tree::send(pid, nix::sys::signal::Signal::SIGCONT);
        }
        let ended = tokio::time::timeout(Duration::from_secs(5), self.keeper.wait()).await;
        matches!(ended, Ok(Ok(status)) if status.success())
    }
}

/// A kept program whose output is read.
pub struct Running {
    pub kept: Kept,
    output: pipe::Receiver,
}

impl Running {
    /// Without `stderr`, standard error is part of the output, in the order written.
    pub async fn start(
        program: &Program,
        owner: &ProcessOwner,
        environment: Option<&[(String, String)]>,
        stderr: Option<Stdio>,
    ) -> io::Result<Self> {
        let (output, keepers_output) = io::pipe()?;
        let stderr = stderr.map_or_else(|| keepers_output.try_clone().map(Into::into), Ok)?;
        let kept =
            Kept::start_in(environment, program, owner, keepers_output.into(), stderr).await?;
        Ok(Self {
            kept,
            output: pipe::Receiver::from_owned_fd(output.into())?,
        })
    }

    /// Hands over the output until the shell exits. What it left in the background may still run.
    pub async fn finish(&mut self, mut take: impl FnMut(&[u8])) -> io::Result<Exit> {
        let mut open = true;
        loop {
            tokio::select! {
                biased;
                exit = self.kept.exit() => {
                    self.take_buffered(take);
                    return exit;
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
        let _ = self.kept.keeper.wait().await;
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
