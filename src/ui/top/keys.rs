//! What each key does in each mode of the dashboard.

use anyhow::{Result, bail};
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tracing::debug;

use super::Dashboard;
use super::view::{Mode, TranscriptPane};
use crate::client::{self, LockedTeam};
use crate::protocol::{Decision, Request};
use crate::store::TranscriptReader;
use crate::ui::Flow;
use crate::ui::editor::Editor;

const PAGE_ROWS: isize = 20;

impl Dashboard<'_> {
    /// Acts on a key. An error is for the user to read, and does not end the dashboard.
    pub(super) fn handle_key(&mut self, key: KeyEvent) -> Result<Flow> {
        if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL {
            return Ok(Flow::Leave);
        }
        if key.code == KeyCode::Esc {
            self.view.mode = Mode::List;
            return Ok(Flow::Continue);
        }

        match &mut self.view.mode {
            Mode::List => return self.handle_list_key(key.code),
            Mode::Transcript(pane) => match key.code {
                KeyCode::Char('q') | KeyCode::Enter => self.view.mode = Mode::List,
                code => pane.scroll_down(rows_down(code)),
            },
            Mode::Send(editor) => {
                if let Some(text) = editor.handle(&Event::Key(key)) {
                    self.view.mode = Mode::List;
                    self.send(text)?;
                }
            }
            Mode::ConfirmKill => {
                self.view.mode = Mode::List;
                if key.code == KeyCode::Char('y') {
                    self.kill()?;
                }
            }
        }
        Ok(Flow::Continue)
    }

    fn handle_list_key(&mut self, code: KeyCode) -> Result<Flow> {
        match code {
            KeyCode::Char('q') => return Ok(Flow::Leave),
            KeyCode::Enter => self.open_transcript(),
            KeyCode::Char('s') => self.view.mode = Mode::Send(Editor::default()),
            KeyCode::Char('x') => self.view.mode = Mode::ConfirmKill,
            KeyCode::Char('f') => self.view.is_filtered = !self.view.is_filtered,
            KeyCode::Char(letter @ ('a' | 'd')) => {
                let approved = letter == 'a';
                self.decide(approved)?;
            }
            _ => self.view.select_down(&self.replay.state, rows_down(code)),
        }
        Ok(Flow::Continue)
    }

    fn open_transcript(&mut self) {
        self.transcript = Some(TranscriptReader::new(&self.team.dir, &self.view.selected));
        self.view.mode = Mode::Transcript(TranscriptPane::default());
    }

    fn send(&mut self, text: String) -> Result<()> {
        let to = self.view.selected.clone().into();
        let receipt = client::post(self.team.clone(), to, text)?;

        let mut parts = vec![receipt.word().to_owned()];
        parts.extend(receipt.notes);
        self.view.notice = Some(parts.join("; "));
        Ok(())
    }

    fn kill(&mut self) -> Result<()> {
        // A team that is down is started for this, and may print its warnings.
        self.is_overwritten = true;
        let agent = self.view.selected.clone();
        debug!(%agent, "the user kills an agent from the dashboard");
        LockedTeam::ask_even_if_down(self.team, Request::Kill(agent.into()))?;
        Ok(())
    }

    /// Answers the question on the screen. If the selected agent has none, this only selects the
    /// agent with the oldest question, so that nothing is decided unseen.
    fn decide(&mut self, approved: bool) -> Result<()> {
        let state = &self.replay.state;
        if let Some(shown) = state.questions_of(&self.view.selected).next() {
            return self.team.decide(&shown.id, Decision::of(approved));
        }

        let Some(oldest) = state.questions.values().next() else {
            bail!("No call is waiting for approval.");
        };
        self.view.selected = oldest.agent.clone();
        Ok(())
    }
}

/// How many rows a key moves down. A move up is negative.
fn rows_down(code: KeyCode) -> isize {
    match code {
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::PageUp => -PAGE_ROWS,
        KeyCode::PageDown => PAGE_ROWS,
        KeyCode::Home | KeyCode::Char('g') => -isize::MAX,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        _ => 0,
    }
}
