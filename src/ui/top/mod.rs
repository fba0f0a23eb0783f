//! `swarm top`, the dashboard.
//!
//! It follows the journal, so it also shows a team that is down, and carries on when that comes
//! back. This module has the loop and reads the files. `keys` acts on the keyboard, and `view`
//! draws.

mod keys;
mod table;
pub(super) mod view;

use std::time::{Duration, Instant};

use anyhow::Result;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use tracing::debug;

use super::{Flow, listing};
use crate::client::Team;
use crate::coordinator::Replay;
use crate::os::{self, process};
use crate::store::TranscriptReader;
use view::{Mode, View};

const REFRESH_INTERVAL: Duration = Duration::from_millis(250);
/// While nothing happens, only the figures for memory change.
const IDLE_DRAW_INTERVAL: Duration = Duration::from_secs(3);
/// The exit code after a signal, which is the one that shells give for Ctrl-C.
const EXIT_INTERRUPTED: i32 = 130;

struct Dashboard<'a> {
    team: &'a Team,
    replay: Replay,
    view: View,
    /// The transcript that was opened last. It is read while the view shows it.
    transcript: Option<TranscriptReader>,
    /// When the screen is next drawn, if nothing happens before then.
    draw_at: Instant,
    /// Whether something else may have written over the screen since it was last drawn.
    is_overwritten: bool,
}

/// Shows the dashboard until the user leaves.
pub fn run(team: &Team) -> Result<()> {
    let (replay, damage) = Replay::up_to_now(&team.dir)?;
    let mut dashboard = Dashboard {
        team,
        replay,
        view: View::new(team.name().clone(), super::uses_colour()),
        transcript: None,
        draw_at: Instant::now(),
        is_overwritten: false,
    };
    dashboard.view.notice = damage.first().map(ToString::to_string);

    // This also sees to it that the terminal is restored after a panic.
    let mut terminal = ratatui::try_init()?;
    let outcome = dashboard.show(&mut terminal);
    ratatui::restore();
    outcome
}

impl Dashboard<'_> {
    /// The caller restores the terminal however this ends, unless a signal ends the process.
    fn show(&mut self, terminal: &mut DefaultTerminal) -> Result<()> {
        process::on_stop_signal(|| {
            ratatui::restore();
            std::process::exit(EXIT_INTERRUPTED);
        })?;
        os::terminal::interrupt_when_gone()?;

        loop {
            let before = (self.replay.offset(), self.view.is_up);
            self.read_journal()?;
            self.read_transcript()?;

            let has_changed = before != (self.replay.offset(), self.view.is_up);
            if has_changed || self.is_moving() || Instant::now() >= self.draw_at {
                self.draw(terminal)?;
            }
            if self.handle_keys()? == Flow::Leave {
                return Ok(());
            }
        }
    }

    /// Whether the screen has a clock that runs, or a transcript that may grow.
    fn is_moving(&self) -> bool {
        let is_at_work = self.view.is_up && !self.replay.state.open.is_empty();
        is_at_work || matches!(self.view.mode, Mode::Transcript(_))
    }

    fn draw(&mut self, terminal: &mut DefaultTerminal) -> Result<()> {
        // Drawing changes only the cells that differ from the last frame.
        if std::mem::take(&mut self.is_overwritten) {
            terminal.clear()?;
        }
        terminal.draw(|frame| {
            let state = &self.replay.state;
            self.view
                .draw(frame, state, os::wall_clock(), os::memory::of_tree);
        })?;
        self.draw_at = Instant::now() + IDLE_DRAW_INTERVAL;
        Ok(())
    }

    fn read_journal(&mut self) -> Result<()> {
        self.replay.rewind_if_replaced()?;
        let damage = self.replay.catch_up(|_, _| {})?;
        if let Some(first) = damage.first() {
            self.view.notice = Some(first.to_string());
        }

        self.view.is_up = self.team.coordinator_pid()?.is_some();
        if !self.view.is_up {
            self.replay.state.interrupt();
        }
        Ok(())
    }

    fn read_transcript(&mut self) -> Result<()> {
        if let Mode::Transcript(pane) = &mut self.view.mode
            && let Some(transcript) = &mut self.transcript
        {
            let damage = transcript.read(|record| {
                if let Some(section) = listing::record(&record) {
                    pane.sections.push(section);
                }
            })?;
            for line in damage {
                debug!(%line, "the dashboard leaves out a line of a transcript");
            }
        }
        Ok(())
    }

    /// Waits for a key until the next refresh, and handles it and all that are queued behind it.
    fn handle_keys(&mut self) -> Result<Flow> {
        let mut timeout = REFRESH_INTERVAL;
        while event::poll(timeout)? {
            timeout = Duration::ZERO;
            self.draw_at = Instant::now();
            let Event::Key(key) = event::read()? else {
                continue;
            };

            self.view.notice = None;
            match self.handle_key(key) {
                Ok(Flow::Continue) => {}
                Ok(Flow::Leave) => return Ok(Flow::Leave),
                Err(error) => self.view.notice = Some(format!("{error:#}")),
            }
        }
        Ok(Flow::Continue)
    }
}
