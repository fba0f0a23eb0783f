use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::capture::Capture;
use super::{Context, Outcome, input};
use crate::os::command::{Job, Running};
use crate::os::tree;
use crate::protocol::{Exit, Millis};

const DEFAULT_TIMEOUT: Millis = 120_000;
const MAX_TIMEOUT: Millis = 3_600_000;

#[derive(Deserialize)]
pub struct Input {
    command: String,
    timeout: Option<Millis>,
}

pub fn spec() -> (String, Value) {
    let fields = [("command", "string", ""), ("timeout?", "integer", "In milliseconds; 120000 if left out")];
    let description = "Run a bash command and return its output. Each call starts afresh in the working folder, \
        with no input. What it leaves running ends with your task.";
    (description.into(), input::schema(&fields))
}

/// What a task's commands have left running, such as a server started with `&`.
pub struct Shell {
    /// The mark that all this agent's processes bear.
    mark: OsString,
    lingering: RefCell<JoinSet<bool>>,
    ending: watch::Sender<()>,
    lost_a_keeper: Cell<bool>,
}

impl Shell {
    pub fn new(mark: OsString) -> Self {
        Self { mark, lingering: RefCell::default(), ending: watch::Sender::new(()), lost_a_keeper: Cell::new(false) }
    }

    fn keep(&self, mut command: Running) {
        let (mut lingering, mut ending) = (self.lingering.borrow_mut(), self.ending.subscribe());
        while let Some(ended) = lingering.try_join_next() {
            self.note(ended.unwrap_or(false));
        }
        lingering.spawn(async move {
            tokio::select! {
                () = command.linger() => {}
                _ = ending.changed() => {}
            }
            command.end().await
        });
    }

    fn note(&self, ended_cleanly: bool) {
        self.lost_a_keeper.set(self.lost_a_keeper.get() || !ended_cleanly);
    }

    /// Returns once no process of any command is left.
    pub async fn end_all(&self) {
        self.ending.send_replace(());
        self.lingering.take().join_all().await.into_iter().for_each(|clean| self.note(clean));
        if self.lost_a_keeper.take() {
            tree::sweep(std::slice::from_ref(&self.mark));
        }
    }
}

pub async fn run<T>(input: Input, context: &Context<'_, T>) -> Outcome {
    let job = Job { script: input.command, folder: context.place.workspace.clone() };
    let mut command = Running::start(&job, &Default::default())
        .await
        .map_err(|error| format!("Cannot start the command: {error}"))?;
    let limit = input.timeout.filter(|ms| *ms > 0).unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT);
    let mut output = Capture::new(&context.place);
    let ended = tokio::time::timeout(Duration::from_millis(limit), command.finish(|bytes| output.push(bytes))).await;
    if ended.is_ok() {
        context.shell.keep(command);
    } else {
        command.take_buffered(|bytes| output.push(bytes));
        context.shell.note(command.end().await);
    }
    let output = output.finish("(no output)");
    match ended {
        Ok(Ok(Exit::Code(0))) => Ok(output),
        Ok(Ok(exit)) => Err(format!("{output}\n[The command {exit}.]")),
        Ok(Err(error)) => Err(format!("{output}\n[The command was interrupted and may have partly run: {error}.]")),
        Err(_) => Err(format!("{output}\n[The command timed out after {limit} ms and was ended.]")),
    }
}
