//! A text that is being typed, with those that were typed before it.

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui_textarea::{CursorMove, DataCursor, TextArea};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::protocol::text;

/// A line editor with a history. It does no I/O: its owner feeds it the terminal's events with
/// [`Editor::handle`], and draws its [`Editor::view`].
#[derive(Default)]
pub struct Editor {
    area: Box<TextArea<'static>>,
    /// The texts that were entered, from the oldest to the newest.
    history: Vec<String>,
    /// How far back in the history the text is from. It is 0 for a new one.
    steps_back: usize,
    /// What had been typed before the user went back in the history.
    draft: String,
}

/// An editor as it is drawn. No row is wider than the columns that it was made for.
#[derive(Debug, Default, PartialEq)]
pub struct EditorView {
    pub rows: Vec<String>,
    pub cursor_row: usize,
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
        self.area.is_empty()
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn set_text(&mut self, text: &str) {
        *self.area = TextArea::default();
        self.area.insert_str(text);
    }

    pub fn clear(&mut self) {
        self.set_text("");
        self.steps_back = 0;
    }

    /// Adds a text to the history, and says whether it differs from the one before.
    pub fn remember(&mut self, text: &str) -> bool {
        let is_new = self.history.last().is_none_or(|last| last != text);
        if is_new {
            self.history.push(text.to_owned());
        }
        is_new
    }

    /// The part of the cursor's line that is to its left.
    pub fn before_cursor(&self) -> String {
        let DataCursor(row, column) = self.area.cursor();
        self.area.lines()[row].chars().take(column).collect()
    }

    /// Replaces the end of what is before the cursor.
    pub fn replace_before_cursor(&mut self, old: &str, new: &str) {
        for _ in old.chars() {
            self.area.delete_char();
        }
        self.area.insert_str(new);
    }

    /// Edits the text, and returns it once it is entered. A paste never enters it.
    pub fn handle(&mut self, event: &Event) -> Option<String> {
        match event {
            Event::Paste(pasted) => {
                self.area
                    .insert_str(pasted.replace("\r\n", "\n").replace('\r', "\n"));
            }
            Event::Key(key) if is_enter(key) => return self.enter(),
            Event::Key(key) => self.press(*key),
            _ => {}
        }
        None
    }

    /// The prompt and the text, in as many of the rows around the cursor as there is room for.
    pub fn view(&self, prompt: &str, columns: usize, max_rows: usize) -> EditorView {
        let DataCursor(cursor_line, cursor_index) = self.area.cursor();
        let indent = " ".repeat(prompt.width());
        // Only the lines that may be shown are measured, so that a long paste slows down no key.
        let nearby = cursor_line.saturating_sub(max_rows)..cursor_line + max_rows;

        let mut view = EditorView::default();
        for (number, line) in self.area.lines().iter().enumerate() {
            if nearby.contains(&number) {
                let start = if number == 0 { prompt } else { &indent };
                let cursor = (number == cursor_line).then_some(cursor_index);
                view.add_line(start, line, cursor, columns);
            }
        }

        let first_row = (view.cursor_row + 1).saturating_sub(max_rows);
        view.rows.drain(..first_row);
        view.rows.truncate(max_rows);
        view.cursor_row -= first_row;
        view
    }

    /// A backslash before Enter makes a new line, for terminals that keep Alt-Enter to themselves.
    fn enter(&mut self) -> Option<String> {
        if self.before_cursor().ends_with('\\') {
            self.replace_before_cursor("\\", "\n");
            return None;
        }
        let text = self.text().trim().to_owned();
        self.clear();
        Some(text)
    }

    fn press(&mut self, key: KeyEvent) {
        let DataCursor(row, _) = self.area.cursor();
        let is_on_last_line = row + 1 == self.area.lines().len();
        let has_control = key.modifiers == KeyModifiers::CONTROL;

        // These are the keys that the text area has otherwise than a shell does.
        match (key.code, has_control) {
            (KeyCode::Up, false) | (KeyCode::Char('p'), true) if row == 0 => {
                self.recall(self.steps_back + 1);
            }
            (KeyCode::Down, false) | (KeyCode::Char('n'), true) if is_on_last_line => {
                self.recall(self.steps_back.saturating_sub(1));
            }
            (KeyCode::Char('r'), true) => self.search_history(),
            (KeyCode::Char('u'), true) => {
                self.area.delete_line_by_head();
            }
            (KeyCode::Char('w'), true) => self.delete_back_to_blank(),
            // Terminals send Ctrl-_ as Ctrl-7.
            (KeyCode::Char('_' | '7'), true) => {
                self.area.undo();
            }
            _ => {
                self.area.input(key);
                // A selection would not be shown.
                self.area.cancel_selection();
            }
        }
    }

    fn delete_back_to_blank(&mut self) {
        let before = self.before_cursor();
        let kept = before
            .trim_end()
            .trim_end_matches(|it: char| !it.is_whitespace());
        let count = before[kept.len()..].chars().count();
        for _ in 0..count {
            self.area.move_cursor(CursorMove::Back);
        }
        self.area.delete_str(count);
    }

    /// Goes back to the next text in the history that holds what the user had typed.
    fn search_history(&mut self) {
        let wanted = if self.steps_back == 0 {
            self.text()
        } else {
            self.draft.clone()
        };
        let mut earlier = self.history.iter().rev().skip(self.steps_back);
        if let Some(skipped) = earlier.position(|text| text.contains(&wanted)) {
            self.recall(self.steps_back + skipped + 1);
        }
    }

    /// Shows the text from so far back in the history, or the draft for 0.
    fn recall(&mut self, steps_back: usize) {
        if self.steps_back == 0 {
            self.draft = self.text();
        }
        self.steps_back = steps_back.min(self.history.len());

        let text = match self.steps_back {
            0 => self.draft.clone(),
            steps_back => self.history[self.history.len() - steps_back].clone(),
        };
        self.set_text(&text);
    }
}

impl EditorView {
    /// `cursor` is the index of the character that the cursor is on, if it is on this line.
    fn add_line(&mut self, start: &str, line: &str, cursor: Option<usize>, columns: usize) {
        let mut row = start.to_owned();
        let mut used = start.width();
        // The blank is the place for a cursor at the end of the line.
        let shown = text::printable(line).replace('\t', " ") + " ";

        for (index, character) in shown.chars().enumerate() {
            let width = character.width().unwrap_or(0);
            if used + width > columns {
                self.rows
                    .push(std::mem::replace(&mut row, " ".repeat(start.width())));
                used = start.width();
            }
            if cursor == Some(index) {
                self.cursor_row = self.rows.len();
                self.cursor_column = used;
            }
            row.push(character);
            used += width;
        }
        row.pop();
        self.rows.push(row);
    }
}

fn is_enter(key: &KeyEvent) -> bool {
    match key.code {
        KeyCode::Enter => key.modifiers == KeyModifiers::NONE,
        // What was typed before the terminal was raw ends in a line feed, which is Ctrl-J.
        KeyCode::Char('j') => key.modifiers == KeyModifiers::CONTROL,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn press(editor: &mut Editor, code: KeyCode) -> Option<String> {
        editor.handle(&Event::Key(code.into()))
    }

    fn control(editor: &mut Editor, letter: char) {
        editor.handle(&Event::Key(KeyEvent::new(
            KeyCode::Char(letter),
            KeyModifiers::CONTROL,
        )));
    }

    #[test]
    fn a_paste_is_one_text_and_history_comes_back() {
        let mut editor = Editor::with_history(vec!["earlier".into()]);

        assert_eq!(
            editor.handle(&Event::Paste("找词\r\nand more".into())),
            None
        );
        let expected = EditorView {
            rows: vec!["> 找词".into(), "  and more".into()],
            cursor_row: 1,
            cursor_column: 10,
        };
        assert_eq!(editor.view("> ", 40, 5), expected);

        press(&mut editor, KeyCode::Up);
        press(&mut editor, KeyCode::Up);
        assert_eq!(editor.text(), "earlier");

        press(&mut editor, KeyCode::Down);
        assert_eq!(
            press(&mut editor, KeyCode::Enter).unwrap(),
            "找词\nand more"
        );
    }

    #[test]
    fn a_long_line_shows_the_rows_at_the_cursor() {
        let mut editor = Editor::default();

        editor.set_text("one two three");

        assert_eq!(editor.view("> ", 10, 1).rows, ["  three"]);
    }

    #[test]
    fn the_keys_of_a_shell_cut_paste_and_search() {
        let mut editor = Editor::with_history(vec!["fix the parser".into(), "run it".into()]);
        editor.set_text("see src/a.rs ");

        control(&mut editor, 'w');
        assert_eq!(editor.text(), "see ");
        control(&mut editor, 'y');
        assert_eq!(editor.text(), "see src/a.rs ");
        control(&mut editor, 'u');
        assert!(editor.is_empty());

        editor.set_text("pars");
        control(&mut editor, 'r');
        assert_eq!(editor.text(), "fix the parser");
    }
}
