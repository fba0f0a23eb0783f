//! A line that is being typed, with the lines typed before it.

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;
use unicode_width::UnicodeWidthStr;

use super::columns;
use crate::protocol::text;

/// How many columns stay free after the cursor, for itself and for an ellipsis.
const COLUMNS_AFTER_CURSOR: usize = 2;
const MAX_BYTES_PER_CHARACTER: usize = 4;

/// A line editor with a history. It does no I/O: its owner feeds it the terminal's events with
/// [`Editor::handle`], and draws its [`Editor::row`].
#[derive(Default)]
pub struct Editor {
    input: Input,
    /// The lines that were entered, from the oldest to the newest.
    history: Vec<String>,
    /// How many lines back in the history the input is from. It is 0 for a new line.
    lines_back: usize,
    /// What had been typed before the user went back in the history.
    draft: String,
}

/// An editor as it is drawn, on one row of a terminal.
#[derive(Debug, Default, PartialEq)]
pub struct EditorRow {
    pub text: String,
    pub cursor_column: usize,
}

impl Editor {
    pub fn with_history(history: Vec<String>) -> Self {
        Self {
            history,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.input.value().is_empty()
    }

    pub fn clear(&mut self) {
        self.input = Input::default();
        self.lines_back = 0;
    }

    /// Edits the line, and returns it once it is entered. A paste and Alt-Enter add newlines
    /// without entering it.
    pub fn handle(&mut self, event: &Event) -> Option<String> {
        match event {
            Event::Paste(pasted) => self.insert(&pasted.replace("\r\n", "\n").replace('\r', "\n")),
            Event::Key(key) if enters_line(key) => return Some(self.enter()),
            Event::Key(key) => match key.code {
                KeyCode::Enter => self.insert("\n"),
                KeyCode::Up => self.recall(self.lines_back + 1),
                KeyCode::Down => self.recall(self.lines_back.saturating_sub(1)),
                _ => {
                    self.input.handle_event(event);
                }
            },
            _ => {}
        }
        None
    }

    /// The prompt, and as much around the cursor as fits after it.
    pub fn row(&self, prompt: &str, columns: usize) -> EditorRow {
        let (before, after) = self.split_at_cursor();
        let room = columns.saturating_sub(prompt.width() + COLUMNS_AFTER_CURSOR);

        let left = format!("{prompt}{}", end_that_fits(before, room));
        let whole = format!("{left}{}", on_one_row(after));
        EditorRow {
            text: columns::clip(&whole, columns),
            cursor_column: left.width(),
        }
    }

    fn enter(&mut self) -> String {
        let line = self.input.value().trim().to_owned();
        self.clear();

        if !line.is_empty() && self.history.last() != Some(&line) {
            self.history.push(line.clone());
        }
        line
    }

    fn insert(&mut self, text: &str) {
        let (before, after) = self.split_at_cursor();
        let cursor = self.input.cursor() + text.chars().count();
        self.input = Input::new(format!("{before}{text}{after}")).with_cursor(cursor);
    }

    /// Shows the line from so many lines back in the history, or the draft for 0.
    fn recall(&mut self, lines_back: usize) {
        if self.lines_back == 0 {
            self.draft = self.input.value().to_owned();
        }
        self.lines_back = lines_back.min(self.history.len());

        let line = match self.lines_back {
            0 => &self.draft,
            lines_back => &self.history[self.history.len() - lines_back],
        };
        self.input = Input::new(line.clone());
    }

    fn split_at_cursor(&self) -> (&str, &str) {
        let line = self.input.value();
        match line.char_indices().nth(self.input.cursor()) {
            Some((offset, _)) => line.split_at(offset),
            None => (line, ""),
        }
    }
}

fn enters_line(key: &KeyEvent) -> bool {
    match key.code {
        KeyCode::Enter => key.modifiers == KeyModifiers::NONE,
        // What was typed before the terminal was raw ends in a line feed, which is Ctrl-J.
        KeyCode::Char('j') => key.modifiers == KeyModifiers::CONTROL,
        _ => false,
    }
}

/// As much of the end of what was typed as fits in `columns`.
fn end_that_fits(typed: &str, columns: usize) -> String {
    // Only the last bytes are measured, so that a long paste does not slow down each key.
    let first_byte = typed
        .len()
        .saturating_sub(columns * MAX_BYTES_PER_CHARACTER);
    let end = on_one_row(&typed[typed.floor_char_boundary(first_byte)..]);

    let mut characters = end.chars();
    while characters.as_str().width() > columns {
        characters.next();
    }
    characters.as_str().to_owned()
}

fn on_one_row(typed: &str) -> String {
    text::printable(typed).replace('\n', "↵").replace('\t', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn press(editor: &mut Editor, code: KeyCode) -> Option<String> {
        editor.handle(&Event::Key(code.into()))
    }

    #[test]
    fn a_paste_is_one_line_and_history_comes_back() {
        let mut editor = Editor::with_history(vec!["earlier".into()]);

        let paste = Event::Paste("找词\r\nand more".into());
        assert_eq!(editor.handle(&paste), None);
        let expected = EditorRow {
            text: "> 找词↵and more".into(),
            cursor_column: 15,
        };
        assert_eq!(editor.row("> ", 40), expected);

        press(&mut editor, KeyCode::Up);
        assert_eq!(editor.row("> ", 40).text, "> earlier");

        press(&mut editor, KeyCode::Down);
        let entered = press(&mut editor, KeyCode::Enter);
        assert_eq!(entered.unwrap(), "找词\nand more");
    }

    #[test]
    fn a_long_line_shows_its_end() {
        let mut editor = Editor::default();

        editor.handle(&Event::Paste("one two three".into()));

        assert_eq!(editor.row("> ", 9).text, "> three");
    }
}
