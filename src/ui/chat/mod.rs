//! The chat of `swarm start`. Each line typed is a request to the team, like those of any other command.

pub(super) mod scene;
mod screen;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use ratatui::crossterm::event::{self, Event as Input, KeyCode, KeyModifiers};

use super::editor::Editor;
use super::{figures, listing};
use crate::client::{self, Feed, Team, Update};
use crate::coordinator::State;
use crate::os;
use crate::protocol::{Name, Request};
use crate::store::{Log, Reader};
use scene::{Line, Scene};
use screen::Screen;

const HELP: &str = "TEXT        a prompt for the lead; Alt-Enter starts a new line
@name TEXT  mail for an agent
y, n        approve or deny the call that is waiting
/ps, /cost  the agents; what they have spent
Ctrl-C      interrupt the lead and what it has started
/exit       stop the team and leave";
const TICK: Duration = Duration::from_millis(500);
const MOST_LIVE_LINES: usize = 10;

enum Happening {
    Typed(Input),
    Heard(Update),
    /// The team has stopped, or the terminal is gone.
    Over,
}

struct Chat<'a> {
    team: &'a Team,
    scene: Scene,
    editor: Editor,
    history: Log,
    /// Not drawn yet.
    lines: Vec<Line>,
}

/// Ends when the user leaves or the team stops.
pub fn converse(team: &Team, state: State, feed: Feed) -> Result<()> {
    let (path, mut earlier) = (team.dir.log("chat.jsonl"), Vec::new());
    Reader::new(path.clone()).read(|line| earlier.push(line))?;
    let (scene, editor) = (
        Scene::new(team.name(), state),
        Editor::with_history(earlier),
    );
    let mut chat = Chat {
        team,
        scene,
        editor,
        history: Log::open(&path)?,
        lines: Vec::new(),
    };
    let (mut screen, (happened, happenings)) = (Screen::open()?, mpsc::channel());
    let typed = std::iter::from_fn(|| event::read().ok()).map(Happening::Typed);
    for source in [
        Box::new(typed) as Box<dyn Iterator<Item = Happening> + Send>,
        Box::new(feed.map(Happening::Heard)),
    ] {
        let happened = happened.clone();
        std::thread::spawn(move || {
            source
                .chain([Happening::Over])
                .try_for_each(|happening| happened.send(happening).map_err(drop))
        });
    }
    let mut goes_on = true;
    loop {
        let (columns, rows) = Screen::size();
        let live = chat
            .scene
            .live(columns, MOST_LIVE_LINES.min(rows / 3), os::wall_clock());
        screen.draw(
            &std::mem::take(&mut chat.lines),
            &live,
            chat.editor.view(&chat.scene.prompt(), columns),
        )?;
        if !goes_on {
            return Ok(());
        }
        let first =
            match happenings.recv_timeout(if live.is_empty() { Duration::MAX } else { TICK }) {
                Err(RecvTimeoutError::Timeout) => continue,
                first => first?,
            };
        goes_on = [first]
            .into_iter()
            .chain(happenings.try_iter().take(1000))
            .all(|happening| chat.take(happening, columns));
    }
}

impl Chat<'_> {
    /// False when the chat is over.
    fn take(&mut self, happening: Happening, columns: usize) -> bool {
        let outcome = match happening {
            Happening::Over => Ok(false),
            Happening::Heard(news) => {
                self.lines.extend(self.scene.hear(news, columns));
                Ok(true)
            }
            Happening::Typed(Input::Key(key))
                if key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char('c') =>
            {
                self.interrupt().map(|()| true)
            }
            Happening::Typed(Input::Key(key))
                if key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char('d') =>
            {
                Ok(!self.editor.is_empty())
            }
            Happening::Typed(input) => self
                .editor
                .take(&input)
                .filter(|line| !line.is_empty())
                .map_or(Ok(true), |line| self.obey(&line)),
        };
        outcome.unwrap_or_else(|error| {
            self.lines.push(Line::Strong(format!("swarm: {error:#}")));
            true
        })
    }

    fn interrupt(&mut self) -> Result<()> {
        match self.scene.state.unfinished_task(&Name::lead()) {
            Some(task) => drop(self.team.demand(Request::Kill(task.spec.id.into()))?),
            None if self.editor.is_empty() => self
                .lines
                .push(Line::Faint("Nothing to interrupt; /exit leaves.".into())),
            None => self.editor.clear(),
        }
        Ok(())
    }

    fn obey(&mut self, line: &str) -> Result<bool> {
        self.lines
            .push(Line::Strong(format!("{}{line}", self.scene.prompt())));
        self.history.append(&line)?;
        let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let (team, question) = (self.team, self.scene.state.questions.keys().next());
        let said = match (&*line.to_lowercase(), question, first.strip_prefix('@')) {
            ("/exit" | "/quit", ..) => return Ok(false),
            ("/ps", ..) => {
                let mut snapshot = team.snapshot()?;
                snapshot
                    .rows(&team.dir)
                    .map(|rows| Some(listing::agents(&snapshot.state, &rows)))?
            }
            ("/cost", ..) => Some(figures::headline(&self.scene.state)),
            (word @ ("y" | "yes" | "n" | "no"), Some(id), _) => team
                .demand(Request::Decide {
                    about: Some(id.parse()?),
                    approved: word.starts_with('y'),
                })
                .map(|_| None)?,
            // A path such as /etc/hosts is the start of a prompt.
            _ if line.starts_with('/') && !line[1..].contains(['/', ' ']) => Some(HELP.into()),
            (.., Some(to)) => Some(
                client::post(team.clone(), to.parse()?, rest.trim().into())?
                    .notes
                    .join("\n"),
            ),
            _ => team.demand(Request::Prompt(line.into())).map(|_| None)?,
        };
        self.lines
            .extend(said.filter(|said| !said.is_empty()).map(Line::Plain));
        Ok(true)
    }
}
