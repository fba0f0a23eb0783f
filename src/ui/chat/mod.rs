//! The chat of `swarm start`.
//!
//! Each line that is typed is a request to the team, like those of any other command. This module
//! has the loop and carries out commands. `scene` decides what is shown, and `screen` draws it.

mod command;
pub(super) mod scene;
mod screen;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{iter, mem, thread};

use anyhow::Result;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use tracing::debug;

use super::editor::Editor;
use super::{Flow, figures, listing};
use crate::client::{self, Feed, Team, Update};
use crate::config::Skills;
use crate::coordinator::State;
use crate::os;
use crate::protocol::{Name, Request};
use crate::store::{Log, Reader};
use command::{Command, HELP};
use scene::{ChatLine, Scene};
use screen::Screen;

/// How often the live lines are drawn again, so that their clocks run.
const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
const MAX_LIVE_LINES: usize = 10;
/// How many inputs may follow the first before the next drawing, so that a busy team cannot keep
/// the screen from being drawn.
const MAX_BATCH: usize = 1000;

/// What the loop waits for.
enum Input {
    Terminal(Event),
    Team(Update),
    /// The team has stopped, or the terminal is gone.
    Closed,
}

struct Chat<'a> {
    team: &'a Team,
    skills: &'a Skills,
    scene: Scene,
    editor: Editor,
    /// The lines that were typed, for the editors of later chats.
    history: Log,
    /// The lasting lines that have not been drawn yet.
    new_lines: Vec<ChatLine>,
}

/// Runs a chat until the user leaves or the team stops. `feed` must go on from `state`.
pub fn converse(team: &Team, skills: &Skills, state: State, feed: Feed) -> Result<()> {
    let mut chat = Chat::new(team, skills, state)?;
    let mut screen = Screen::open()?;

    let (sender, inputs) = mpsc::channel();
    let terminal_events = iter::from_fn(read_terminal);
    forward(terminal_events.map(Input::Terminal), sender.clone());
    forward(feed.map(Input::Team), sender);

    let mut flow = Flow::Continue;
    loop {
        let size = Screen::size();
        let max_live_lines = MAX_LIVE_LINES.min(size.rows / 3);
        let scene = &chat.scene;
        let live_lines = scene.live_lines(size.columns, max_live_lines, os::wall_clock());
        let editor_row = chat.editor.row(&scene.prompt(), size.columns);
        screen.draw(&mem::take(&mut chat.new_lines), &live_lines, &editor_row)?;

        // The last lines are drawn before the chat ends.
        if flow == Flow::Leave {
            return Ok(());
        }
        let timeout = if live_lines.is_empty() {
            Duration::MAX
        } else {
            REFRESH_INTERVAL
        };
        flow = chat.handle_batch(&inputs, timeout, size.columns);
    }
}

fn read_terminal() -> Option<Event> {
    match event::read() {
        Ok(event) => Some(event),
        Err(error) => {
            debug!(%error, "the terminal cannot be read; ending the chat");
            None
        }
    }
}

/// Sends all that a blocking source yields, and then [`Input::Closed`], from a thread of its own.
fn forward(source: impl Iterator<Item = Input> + Send + 'static, sender: Sender<Input>) {
    thread::spawn(move || {
        for input in source.chain([Input::Closed]) {
            // A send fails only when the chat is over.
            if sender.send(input).is_err() {
                return;
            }
        }
    });
}

impl<'a> Chat<'a> {
    fn new(team: &'a Team, skills: &'a Skills, state: State) -> Result<Self> {
        let history_path = team.dir.log("chat.jsonl");
        let mut typed_before = Vec::new();
        let damage = Reader::new(history_path.clone()).read(|line| typed_before.push(line))?;
        for line in damage {
            debug!(%line, "a line of the chat's history cannot be recalled");
        }

        Ok(Self {
            team,
            skills,
            scene: Scene::new(team.name(), state),
            editor: Editor::with_history(typed_before),
            history: Log::open(&history_path)?,
            new_lines: Vec::new(),
        })
    }

    /// Waits up to `timeout` for an input, and handles it and those that are queued behind it.
    fn handle_batch(
        &mut self,
        inputs: &Receiver<Input>,
        timeout: Duration,
        columns: usize,
    ) -> Flow {
        let first = match inputs.recv_timeout(timeout) {
            Ok(first) => first,
            Err(RecvTimeoutError::Timeout) => return Flow::Continue,
            Err(RecvTimeoutError::Disconnected) => return Flow::Leave,
        };

        for input in iter::once(first).chain(inputs.try_iter().take(MAX_BATCH)) {
            match self.handle(input, columns) {
                Ok(Flow::Continue) => {}
                Ok(Flow::Leave) => return Flow::Leave,
                Err(error) => self.show(ChatLine::Strong(format!("swarm: {error:#}"))),
            }
        }
        Flow::Continue
    }

    fn handle(&mut self, input: Input, columns: usize) -> Result<Flow> {
        match input {
            Input::Terminal(event) => self.handle_terminal(&event),
            Input::Team(update) => {
                self.new_lines.extend(self.scene.apply(update, columns));
                Ok(Flow::Continue)
            }
            Input::Closed => Ok(Flow::Leave),
        }
    }

    fn handle_terminal(&mut self, event: &Event) -> Result<Flow> {
        if is_control_key(event, 'c') {
            self.interrupt()?;
        } else if is_control_key(event, 'd') {
            if self.editor.is_empty() {
                return Ok(Flow::Leave);
            }
        } else if let Some(line) = self.editor.handle(event)
            && !line.is_empty()
        {
            return self.enter(&line);
        }
        Ok(Flow::Continue)
    }

    /// Stops the lead's task if there is one, and otherwise clears what has been typed.
    fn interrupt(&mut self) -> Result<()> {
        if let Some(task) = self.scene.state().unfinished_task(&Name::lead()) {
            debug!(task = %task.spec.id, "the user interrupts the lead");
            self.team.ask_running(Request::Kill(task.spec.id.into()))?;
        } else if self.editor.is_empty() {
            self.show(ChatLine::Faint(
                "Nothing to interrupt; /exit leaves.".into(),
            ));
        } else {
            self.editor.clear();
        }
        Ok(())
    }

    /// Echoes, stores and carries out a line that the user has entered.
    fn enter(&mut self, line: &str) -> Result<Flow> {
        self.show(ChatLine::Strong(format!("{}{line}", self.scene.prompt())));
        self.history.append(&line)?;

        match Command::parse(line, self.scene.question(), self.skills) {
            Command::Exit => return Ok(Flow::Leave),
            Command::Help => self.show(ChatLine::Plain(HELP.into())),
            Command::ListAgents => self.list_agents()?,
            Command::ShowCost => self.show(ChatLine::Plain(figures::headline(self.scene.state()))),
            Command::Decide { question, approved } => {
                let about = Some(question.parse()?);
                self.team.ask_running(Request::Decide { about, approved })?;
            }
            Command::Mail { to, text } => self.send_mail(to, text)?,
            Command::Prompt => {
                self.team.ask_running(Request::Prompt(line.into()))?;
            }
        }
        Ok(Flow::Continue)
    }

    fn list_agents(&mut self) -> Result<()> {
        let mut snapshot = self.team.snapshot()?;
        let rows = snapshot.rows(&self.team.dir)?;
        self.show(ChatLine::Plain(listing::agents(&snapshot.state, &rows)));
        Ok(())
    }

    fn send_mail(&mut self, to: &str, text: &str) -> Result<()> {
        let receipt = client::post(self.team.clone(), to.parse()?, text.into())?;
        if !receipt.notes.is_empty() {
            self.show(ChatLine::Plain(receipt.notes.join("\n")));
        }
        Ok(())
    }

    fn show(&mut self, line: ChatLine) {
        self.new_lines.push(line);
    }
}

fn is_control_key(event: &Event, letter: char) -> bool {
    let Event::Key(key) = event else {
        return false;
    };
    key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char(letter)
}
