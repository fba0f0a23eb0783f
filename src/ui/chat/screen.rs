//! The terminal of a chat.
//!
//! Lasting lines are written once, and scroll away as any program's output does. Only the rows
//! below them are drawn again.

use std::io::{self, Write};
use std::panic;

use ratatui::backend::IntoCrossterm;
use ratatui::crossterm::cursor::{MoveTo, MoveToColumn, MoveUp};
use ratatui::crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::style::{ContentStyle, Print};
use ratatui::crossterm::terminal::{
    self, BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate,
};
use ratatui::crossterm::{execute, queue};
use tracing::debug;

use crate::protocol::text;
use crate::ui::editor::EditorView;
use crate::ui::rich::{self, Line};
use crate::ui::uses_colour;

/// The columns and rows of a terminal that does not tell its own.
const DEFAULT_SIZE: (u16, u16) = (80, 24);
const MIN_COLUMNS: u16 = 20;
const BELL: char = '\u{7}';

/// A terminal in raw mode, until this is dropped or the program panics.
pub struct Screen {
    /// The width of each live row above the cursor, and last that of what is to its left.
    widths_to_cursor: Vec<usize>,
    uses_colour: bool,
}

/// The room that a chat may use.
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

/// One drawing, from the top down. All but the lasting lines are cut to one row each.
#[derive(Default)]
pub struct Frame {
    pub lasting: Vec<Line>,
    pub above: Vec<Line>,
    pub editor: EditorView,
    pub below: Vec<Line>,
    pub rings_bell: bool,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        // A release build aborts on a panic, so no `Drop` would restore the terminal.
        let usual_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            restore_terminal();
            usual_hook(panic);
        }));

        // From here on, a failure drops the screen and so restores the terminal.
        let mut screen = Self {
            widths_to_cursor: Vec::new(),
            uses_colour: uses_colour(),
        };
        screen.resume()?;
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

    /// Erases the live rows, and leaves the terminal to others.
    pub fn suspend(&mut self) -> io::Result<()> {
        let erased = self.draw(&Frame::default());
        restore_terminal();
        erased
    }

    pub fn resume(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnableBracketedPaste)
    }

    pub fn clear(&mut self) -> io::Result<()> {
        self.widths_to_cursor.clear();
        execute!(io::stdout(), Clear(ClearType::All), MoveTo(0, 0))
    }

    /// Replaces the live rows of the last drawing.
    pub fn draw(&mut self, frame: &Frame) -> io::Result<()> {
        let columns = Self::size().columns;
        let editor = &frame.editor;
        let editor_rows = editor.rows.iter().map(|row| rich::line(row, rich::PLAIN));
        let live = frame
            .above
            .iter()
            .cloned()
            .chain(editor_rows)
            .chain(frame.below.clone());
        let live = Vec::from_iter(live.map(|line| rich::clipped(&line, columns)));

        // All is written at once, so that the screen does not flicker.
        let mut output = Vec::new();
        queue!(output, BeginSynchronizedUpdate)?;
        self.erase_live_rows(&mut output, columns + 1)?;
        for (index, line) in frame.lasting.iter().chain(&live).enumerate() {
            self.queue_line(&mut output, line)?;
            if live.is_empty() || index + 1 < frame.lasting.len() + live.len() {
                // In raw mode a line feed does not return to the first column.
                output.write_all(b"\r\n")?;
            }
        }

        let cursor_row = frame.above.len() + editor.cursor_row;
        move_up(&mut output, live.len().saturating_sub(cursor_row + 1))?;
        queue!(
            output,
            MoveToColumn(editor.cursor_column as u16),
            EndSynchronizedUpdate
        )?;
        self.widths_to_cursor = live.iter().take(cursor_row).map(Line::width).collect();
        self.widths_to_cursor.push(editor.cursor_column + 1);
        if frame.rings_bell {
            queue!(output, Print(BELL))?;
        }

        let mut stdout = io::stdout();
        stdout.write_all(&output)?;
        stdout.flush()
    }

    /// A terminal that has been made narrower has wrapped the rows, so they are counted anew.
    fn erase_live_rows(&self, output: &mut Vec<u8>, terminal_columns: usize) -> io::Result<()> {
        let rows_of = |width: &usize| width.div_ceil(terminal_columns).max(1);
        let rows: usize = self.widths_to_cursor.iter().map(rows_of).sum();
        move_up(output, rows.saturating_sub(1))?;
        // From the very first cell, tmux would take this for a clearing of the whole screen, and
        // move the live rows into its history.
        queue!(output, MoveToColumn(0), Clear(ClearType::CurrentLine))?;
        queue!(
            output,
            MoveToColumn(1),
            Clear(ClearType::FromCursorDown),
            MoveToColumn(0)
        )
    }

    fn queue_line(&self, output: &mut Vec<u8>, line: &Line) -> io::Result<()> {
        for span in &line.spans {
            let words = text::printable(&span.content).replace('\n', " ");
            if self.uses_colour {
                let style: ContentStyle = span.style.into_crossterm();
                queue!(output, Print(style.apply(words)))?;
            } else {
                queue!(output, Print(words))?;
            }
        }
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if let Err(error) = self.suspend() {
            debug!(%error, "cannot erase the live lines");
        }
    }
}

/// A terminal takes a move by no row for a move by one.
fn move_up(output: &mut Vec<u8>, rows: usize) -> io::Result<()> {
    if rows > 0 {
        queue!(output, MoveUp(rows as u16))?;
    }
    Ok(())
}

/// Leaves raw mode. This fails where the terminal is gone, and nobody can be told.
fn restore_terminal() {
    if let Err(error) = execute!(io::stdout(), DisableBracketedPaste) {
        debug!(%error, "cannot turn off bracketed paste");
    }
    if let Err(error) = terminal::disable_raw_mode() {
        debug!(%error, "cannot leave raw mode");
    }
}
