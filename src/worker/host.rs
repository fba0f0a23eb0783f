//! The world of an agent in a real worker: its link to the coordinator, and its transcript's file.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use super::link::Link;
use crate::agent::{History, Host};
use crate::os;
use crate::protocol::{
    Answer, Cause, Conversation, Delivery, Frame, Millis, Name, Record, Report, Request, TaskId,
};
use crate::store::{Log, TeamDir, TranscriptReader};
use crate::tools::{Coordinator, Transcript};
use crate::workspace::{Access, surroundings};

/// What the agent loop, or a job, talks and writes through. It is the transcript's only writer.
pub struct WorkerHost {
    link: Rc<Link>,
    transcript: RefCell<Log>,
}

impl WorkerHost {
    pub fn new(link: Rc<Link>, transcript: Log) -> Self {
        Self {
            link,
            transcript: RefCell::new(transcript),
        }
    }
}

impl Coordinator for WorkerHost {
    fn ask(&self, request: Request) -> LocalBoxFuture<'_, Answer> {
        Box::pin(self.link.ask(request))
    }

    fn report(&self, report: Report) {
        self.link.tell(Frame::Report(report));
    }
}

impl Host for WorkerHost {
    fn record(&self, record: &Record) -> Result<(), String> {
        let appended = self.transcript.borrow_mut().append(record);
        appended.map_err(|error| error.to_string())
    }

    fn history_of(&self, team: &TeamDir, agent: &Name) -> Result<History, String> {
        let read = History::read(TranscriptReader::new(team, agent));
        let (history, damage) = read.map_err(|error| error.to_string())?;
        for line in damage {
            self.warn(line.to_string());
        }
        Ok(history)
    }

    fn mail(&self) -> Vec<Delivery> {
        self.link.take_mail()
    }

    fn taken(&self, ids: Vec<String>) {
        self.link.tell(Frame::Taken(ids));
    }

    async fn call_model(&self, position: u64, conversation: Arc<Conversation>) -> Answer {
        self.link.call_model(position, conversation).await
    }

    async fn surroundings(&self, access: &Access, request: TaskId) -> String {
        surroundings::describe(access, request).await
    }

    fn now(&self) -> Millis {
        os::wall_clock()
    }

    fn warn(&self, text: String) {
        self.link.tell(Frame::Warning(text));
    }
}

/// A job has no history to keep in step, so it appends straight to the file.
impl Transcript for WorkerHost {
    fn append(&self, record: Record) -> Result<(), Cause> {
        self.record(&record).map_err(Cause::runtime_error)
    }
}
