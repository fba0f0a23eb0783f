//! Keeping the team's copy of a task's transcript and files current.

use anyhow::Result;
use tracing::{debug, warn};

use super::checkout::Checkout;
use super::session::TicketSession;
use crate::protocol::{Frame, Name, Record, Request};
use crate::remote::{Id, Up};
use crate::store::TranscriptReader;

/// Sends the team what one worker has added to its transcript and changed in its files.
///
/// Records go together with the files that they speak of, so the team's transcript never claims a
/// change that the team does not have.
pub struct Checkpointer<'a> {
    session: &'a TicketSession,
    checkout: Checkout,
    /// This stands after the last record that the team has.
    transcript: TranscriptReader,
    /// Whether the worker has started a tool with side effects. Until then no file can have
    /// changed, and git is not run.
    may_have_written: bool,
}

impl<'a> Checkpointer<'a> {
    /// This must be called before the worker starts, since it takes all that the transcript holds
    /// to have come from the team.
    pub fn new(session: &'a TicketSession, agent: &Name, checkout: Checkout) -> Result<Self> {
        let mut transcript = TranscriptReader::whole(&session.files, agent);
        transcript.read(|_| {})?;

        Ok(Self {
            session,
            checkout,
            transcript,
            may_have_written: false,
        })
    }

    /// Sends all that the worker did before it said `frame`, if there is anything.
    pub async fn send_before(&mut self, frame: &Frame) -> Result<()> {
        let records = self.read_new_records()?;

        let mut has_tool_result = false;
        for record in &records {
            match record {
                Record::ToolStarted { .. } => self.may_have_written = true,
                Record::ToolResult { .. } => has_tool_result = true,
                _ => {}
            }
        }

        let mut bundle = None;
        if ends_task(frame) || (self.may_have_written && has_tool_result) {
            bundle = self.store_changed_files().await?;
        }

        if bundle.is_some() || !records.is_empty() {
            debug!(
                ticket = %self.session.ticket.id,
                records = records.len(),
                has_files = bundle.is_some(),
                "sending a checkpoint"
            );
            self.session.tell_team(Up::Checkpoint { records, bundle });
        }
        Ok(())
    }

    fn read_new_records(&mut self) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let damaged_lines = self.transcript.read(|record| records.push(record))?;
        for damage in damaged_lines {
            warn!(%damage, "a line of the transcript is not sent to the team");
        }
        Ok(records)
    }

    /// Puts a bundle of the changed files in the object store. This is `None` if none has changed.
    async fn store_changed_files(&mut self) -> Result<Option<Id>> {
        let session = self.session;
        let bundle = session.bundle_path();
        let warn_user = |text| session.tell_team(Up::Frame(Frame::Warning(text)));

        let has_changes = self.checkout.checkpoint(&bundle, warn_user).await?;
        if !has_changes {
            return Ok(None);
        }
        Ok(Some(session.post.put_file(&bundle).await?))
    }
}

fn ends_task(frame: &Frame) -> bool {
    let Frame::Ask { request, .. } = frame else {
        return false;
    };
    matches!(request, Request::Complete(_) | Request::Fail(_))
}
