//! `swarm top`. It follows the journal, so it also shows a team that is down, and carries on when that comes back.

pub(super) mod view;

use std::time::Duration;

use anyhow::{Result, bail};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use super::editor::Editor;
use super::listing;
use crate::client::{self, LockedTeam, Team};
use crate::coordinator::State;
use crate::os::{self, process, tree};
use crate::protocol::{Record, Request};
use crate::store::Reader;
use view::{Mode, View};

const REFRESH: Duration = Duration::from_millis(250);
const PAGE: isize = 20;

struct Top<'a> {
    team: &'a Team,
    view: View,
    journal: Reader,
    transcript: Option<Reader>,
}

pub fn run(team: &Team) -> Result<()> {
    let view = View::new(team.name().clone(), State::default(), super::is_plain());
    let mut top = Top {
        team,
        view,
        journal: Reader::new(team.dir.journal()),
        transcript: None,
    };
    // It also restores the terminal after a panic.
    let mut terminal = ratatui::try_init()?;
    process::on_stop_signal(|| {
        ratatui::restore();
        std::process::exit(130);
    })?;
    let outcome = top.show(&mut terminal);
    ratatui::restore();
    outcome
}

impl Top<'_> {
    fn show(&mut self, terminal: &mut DefaultTerminal) -> Result<()> {
        loop {
            self.catch_up()?;
            terminal.draw(|frame| self.view.draw(frame, os::wall_clock(), tree::memory))?;
            let mut patience = REFRESH;
            while event::poll(std::mem::take(&mut patience))? {
                match self.obey(&event::read()?) {
                    Ok(true) => {}
                    Ok(false) => return Ok(()),
                    Err(error) => self.view.notice = Some(format!("{error:#}")),
                }
            }
        }
    }

    fn catch_up(&mut self) -> Result<()> {
        let view = &mut self.view;
        if self
            .team
            .dir
            .journal()
            .metadata()
            .is_ok_and(|about| about.len() < self.journal.offset())
        {
            (view.state, self.journal) = (State::default(), Reader::new(self.team.dir.journal()));
        }
        let damage = self.journal.read(|entry| {
            view.state.apply(&entry);
        })?;
        view.notice = damage
            .first()
            .map(ToString::to_string)
            .or(view.notice.take());
        view.is_up = self.team.running()?.is_some();
        if !view.is_up {
            view.state.interrupt();
        }
        if let (Some(transcript), Mode::Transcript { text, .. }) =
            (&mut self.transcript, &mut view.mode)
        {
            transcript.read(|record: Record| text.extend(listing::record(&record)))?;
        }
        Ok(())
    }

    /// False when the user leaves.
    fn obey(&mut self, event: &Event) -> Result<bool> {
        let Event::Key(key) = event else {
            return Ok(true);
        };
        let (team, agent, view) = (self.team, self.view.selected.clone(), &mut self.view);
        let step = match key.code {
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::PageUp => -PAGE,
            KeyCode::PageDown => PAGE,
            KeyCode::Home | KeyCode::Char('g') => -isize::MAX,
            KeyCode::End | KeyCode::Char('G') => isize::MAX,
            _ => 0,
        };
        view.notice = None;
        match (&mut view.mode, key.code) {
            (_, KeyCode::Char('c')) if key.modifiers == KeyModifiers::CONTROL => return Ok(false),
            (Mode::List, KeyCode::Char('q')) => return Ok(false),
            (_, KeyCode::Esc) | (Mode::Transcript { .. }, KeyCode::Char('q') | KeyCode::Enter) => {
                view.mode = Mode::List
            }
            (Mode::Send(editor), _) => {
                if let Some(line) = editor.take(event) {
                    view.mode = Mode::List;
                    let receipt = client::post(team.clone(), agent.into(), line)?;
                    view.notice = Some(
                        [vec![receipt.word().to_owned()], receipt.notes]
                            .concat()
                            .join("; "),
                    );
                }
            }
            (Mode::Kill, answer) => {
                view.mode = Mode::List;
                (answer == KeyCode::Char('y'))
                    .then(|| LockedTeam::ask_even_if_down(team, Request::Kill(agent.into())))
                    .transpose()?;
            }
            (Mode::Transcript { up, .. }, _) => *up = up.saturating_add_signed(-step),
            (Mode::List, KeyCode::Enter) => {
                (view.mode, self.transcript) = (
                    Mode::Transcript {
                        text: Vec::new(),
                        up: 0,
                    },
                    Some(Reader::new(team.dir.transcript(&agent))),
                );
            }
            (Mode::List, KeyCode::Char('s')) => view.mode = Mode::Send(Editor::default()),
            (Mode::List, KeyCode::Char('x')) => view.mode = Mode::Kill,
            (Mode::List, KeyCode::Char('f')) => view.is_filtered ^= true,
            (Mode::List, KeyCode::Char(letter @ ('a' | 'd'))) => self.decide(letter == 'a')?,
            (Mode::List, _) => {
                let rows = view.rows();
                let moved = rows
                    .get(view.position().saturating_add_signed(step))
                    .or(rows.last());
                view.selected = moved.map_or(agent, |(agent, _)| agent.spec.name.clone());
            }
        }
        Ok(true)
    }

    /// Only the question on the screen is decided. If the selected agent has none, the next one is shown first.
    fn decide(&mut self, approved: bool) -> Result<()> {
        let questions = &self.view.state.questions;
        match (
            questions
                .values()
                .find(|question| question.agent == self.view.selected),
            questions.values().next(),
        ) {
            (Some(shown), _) => drop(self.team.demand(Request::Decide {
                about: Some(shown.id.parse()?),
                approved,
            })?),
            (None, Some(next)) => self.view.selected = next.agent.clone(),
            (None, None) => bail!("No call is waiting for approval."),
        }
        Ok(())
    }
}
