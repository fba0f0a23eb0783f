//! A git process that answers one line after another, which spares the start of a process for each.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use tokio::process::Command;
use tracing::debug;

use super::{Git, GitError};

/// The process ends when this is dropped. Its methods block.
pub struct Batch {
    child: Child,
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Git {
    /// Starts git with `--batch`, `--stdin-paths` or the like among its arguments.
    pub fn batch(&self, args: &[&str]) -> Result<Batch, GitError> {
        // This git ends with its input, so it can be started in the quicker way that has no hook.
        let mut command = self.complete(Command::new("git"), args).into_std();
        command.process_group(0);
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped());
        command.stderr(Stdio::piped());

        let mut child = command.spawn().map_err(GitError::not_run)?;
        let (Some(questions), Some(answers)) = (child.stdin.take(), child.stdout.take()) else {
            return Err(GitError("git has no pipes".into()));
        };
        Ok(Batch {
            child,
            questions,
            answers: BufReader::new(answers),
        })
    }
}

impl Batch {
    /// Sends a line, and returns the line that git answers.
    pub fn ask(&mut self, question: &str) -> Result<String, GitError> {
        let mut answer = String::new();
        let exchanged = self
            .questions
            .write_all(format!("{question}\n").as_bytes())
            .and_then(|()| self.answers.read_line(&mut answer));
        match exchanged {
            Ok(0) => Err(self.failure(io::ErrorKind::UnexpectedEof.into())),
            Ok(_) => Ok(answer.trim_end().to_owned()),
            Err(error) => Err(self.failure(error)),
        }
    }

    /// Reads the content that follows an answer, and the newline after it.
    pub fn read_content(&mut self, length: usize) -> Result<Vec<u8>, GitError> {
        let mut content = vec![0; length + 1];
        if let Err(error) = self.answers.read_exact(&mut content) {
            return Err(self.failure(error));
        }
        content.truncate(length);
        Ok(content)
    }

    /// Git has ended, and has most likely said why.
    fn failure(&mut self, error: io::Error) -> GitError {
        self.end();
        let mut words = String::new();
        if let Some(mut stderr) = self.child.stderr.take()
            && stderr.read_to_string(&mut words).is_ok()
            && !words.is_empty()
        {
            return GitError(format!("git: {}", words.trim_end()));
        }
        GitError(format!("git has ended: {error}"))
    }

    fn end(&mut self) {
        if let Err(error) = self.child.kill().and_then(|()| self.child.wait()) {
            debug!(%error, "git cannot be ended");
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.end();
    }
}
