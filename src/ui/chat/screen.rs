//! The terminal of a chat. What is printed scrolls away as usual; only the rows below it are redrawn.

use std::io::{self, Write};

use ratatui::crossterm::cursor::{MoveToColumn, MoveUp};
use ratatui::crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::style::{Print, Stylize};
use ratatui::crossterm::terminal::{self, Clear, ClearType};
use ratatui::crossterm::{execute, queue};

use super::scene::Line;
use crate::protocol::text;

pub struct Screen {
    /// How many rows that will be redrawn lie above the cursor.
    above: u16,
    is_plain: bool,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            usual(panic);
        }));
        terminal::enable_raw_mode()?;
        let screen = Self {
            above: 0,
            is_plain: crate::ui::is_plain(),
        };
        execute!(io::stdout(), EnableBracketedPaste).map(|()| screen)
    }

    /// The columns that may be used, and the rows.
    pub fn size() -> (usize, usize) {
        let (columns, rows) = terminal::size()
            .ok()
            .filter(|(columns, _)| *columns > 0)
            .unwrap_or((80, 24));
        (usize::from(columns.max(20)) - 1, rows.into())
    }

    pub fn draw(
        &mut self,
        lasting: &[Line],
        live: &[Line],
        (typed, cursor): (String, usize),
    ) -> io::Result<()> {
        let mut out = Vec::new();
        if self.above > 0 {
            queue!(out, MoveUp(self.above))?;
        }
        queue!(out, MoveToColumn(0), Clear(ClearType::FromCursorDown))?;
        for line in lasting.iter().chain(live) {
            let (Line::Plain(words) | Line::Faint(words) | Line::Strong(words)) = line;
            let words = text::printable(words).replace('\n', "\r\n");
            match line {
                Line::Faint(_) if !self.is_plain => queue!(out, Print(words.dim())),
                Line::Strong(_) if !self.is_plain => queue!(out, Print(words.bold())),
                _ => queue!(out, Print(words)),
            }?;
            out.extend(b"\r\n");
        }
        queue!(out, Print(typed), MoveToColumn(cursor as u16))?;
        self.above = live.len() as u16;
        io::stdout()
            .write_all(&out)
            .and_then(|()| io::stdout().flush())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.draw(&[], &[], (String::new(), 0));
        restore();
    }
}

fn restore() {
    let _ = execute!(io::stdout(), DisableBracketedPaste);
    let _ = terminal::disable_raw_mode();
}
