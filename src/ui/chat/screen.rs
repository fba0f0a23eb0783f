//! The terminal of a chat.

use std::io::{self, Write};
use std::panic;

use ratatui::crossterm::cursor::{MoveToColumn, MoveUp};
use ratatui::crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::style::{Print, Stylize};
use ratatui::crossterm::terminal::{self, Clear, ClearType};
use ratatui::crossterm::{execute, queue};
use tracing::debug;

use super::scene::ChatLine;
use crate::protocol::text;
use crate::ui::editor::EditorRow;
use crate::ui::uses_colour;

/// The columns and rows of a terminal that does not tell its own.
const DEFAULT_SIZE: (u16, u16) = (80, 24);
const MIN_COLUMNS: u16 = 20;

/// A terminal in raw mode, until this is dropped or the program panics.
///
/// Lasting lines scroll away as usual. Only the rows below them are drawn again.
pub struct Screen {
    /// How many rows of live lines lie above the cursor.
    live_rows: u16,
    uses_colour: bool,
}

/// The room that a chat may use.
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        // A release build aborts on a panic, so no `Drop` would restore the terminal.
        let usual_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            restore_terminal();
            usual_hook(panic);
        }));

        terminal::enable_raw_mode()?;
        // From here on, a failure drops the screen and so restores the terminal.
        let screen = Self {
            live_rows: 0,
            uses_colour: uses_colour(),
        };
        execute!(io::stdout(), EnableBracketedPaste)?;
        Ok(screen)
    }

    pub fn size() -> Size {
        let (columns, rows) = match terminal::size() {
            Ok((0, _)) | Err(_) => DEFAULT_SIZE,
            Ok(size) => size,
        };
        Size {
            // The last column stays free, so that no terminal wraps a row that is full.
            columns: usize::from(columns.max(MIN_COLUMNS)) - 1,
            rows: usize::from(rows),
        }
    }

    /// Replaces the live lines and the editor of the last drawing. Each live line must fit one row.
    pub fn draw(
        &mut self,
        lasting: &[ChatLine],
        live: &[ChatLine],
        editor: &EditorRow,
    ) -> io::Result<()> {
        // All is written at once, so that the screen does not flicker.
        let mut output = Vec::new();
        if self.live_rows > 0 {
            queue!(output, MoveUp(self.live_rows))?;
        }
        queue!(output, MoveToColumn(0), Clear(ClearType::FromCursorDown))?;

        for line in lasting.iter().chain(live) {
            self.queue_line(&mut output, line)?;
        }
        let cursor = MoveToColumn(editor.cursor_column as u16);
        queue!(output, Print(&editor.text), cursor)?;
        self.live_rows = live.len() as u16;

        let mut stdout = io::stdout();
        stdout.write_all(&output)?;
        stdout.flush()
    }

    fn queue_line(&self, output: &mut Vec<u8>, line: &ChatLine) -> io::Result<()> {
        let (ChatLine::Plain(words) | ChatLine::Faint(words) | ChatLine::Strong(words)) = line;
        // In raw mode a line feed does not return to the first column.
        let words = text::printable(words).replace('\n', "\r\n");

        match line {
            ChatLine::Faint(_) if self.uses_colour => queue!(output, Print(words.dim()))?,
            ChatLine::Strong(_) if self.uses_colour => queue!(output, Print(words.bold()))?,
            _ => queue!(output, Print(words))?,
        }
        output.write_all(b"\r\n")
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if let Err(error) = self.draw(&[], &[], &EditorRow::default()) {
            debug!(%error, "cannot erase the live lines");
        }
        restore_terminal();
    }
}

/// Undoes what [`Screen::open`] did. This fails where the terminal is gone, and nobody can be told.
fn restore_terminal() {
    if let Err(error) = execute!(io::stdout(), DisableBracketedPaste) {
        debug!(%error, "cannot turn off bracketed paste");
    }
    if let Err(error) = terminal::disable_raw_mode() {
        debug!(%error, "cannot leave raw mode");
    }
}
