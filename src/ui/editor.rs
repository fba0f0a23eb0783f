//! A line that is being typed, with the lines typed before it.

use ratatui::crossterm::event::{Event, KeyCode, KeyModifiers};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;
use unicode_width::UnicodeWidthStr;

use super::figures;
use crate::protocol::text;

#[derive(Default)]
pub struct Editor {
    input: Input,
    history: Vec<String>,
    /// How far back in the history the line is from, and what had been typed before going there.
    recalled: Option<(usize, String)>,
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
        (self.input, self.recalled) = (Input::default(), None);
    }

    /// Returns the line once it is entered. A paste and Alt-Enter add newlines without entering it.
    pub fn take(&mut self, event: &Event) -> Option<String> {
        match event {
            Event::Paste(pasted) => self.insert(&pasted.replace("\r\n", "\n").replace('\r', "\n")),
            Event::Key(key) => match (key.code, key.modifiers) {
                // What was typed before the terminal was raw ends in a line feed.
                (KeyCode::Enter, KeyModifiers::NONE)
                | (KeyCode::Char('j'), KeyModifiers::CONTROL) => {
                    let line = self.input.value().trim().to_owned();
                    self.clear();
                    self.history.extend(
                        (!line.is_empty() && self.history.last() != Some(&line))
                            .then(|| line.clone()),
                    );
                    return Some(line);
                }
                (KeyCode::Enter, _) => self.insert("\n"),
                (KeyCode::Up, _) => self.recall(1),
                (KeyCode::Down, _) => self.recall(-1),
                _ => drop(self.input.handle_event(event)),
            },
            _ => {}
        }
        None
    }

    fn insert(&mut self, more: &str) {
        let (before, after) = self.at_cursor();
        self.input = Input::new([before, more, after].concat())
            .with_cursor(self.input.cursor() + more.chars().count());
    }

    fn recall(&mut self, step: isize) {
        let (back, draft) = self
            .recalled
            .take()
            .unwrap_or_else(|| (0, self.input.value().to_owned()));
        let back = back.saturating_add_signed(step).min(self.history.len());
        self.input = Input::new(
            self.history
                .get(self.history.len() - back)
                .unwrap_or(&draft)
                .clone(),
        );
        self.recalled = (back > 0).then_some((back, draft));
    }

    fn at_cursor(&self) -> (&str, &str) {
        let line = self.input.value();
        line.split_at(
            line.char_indices()
                .nth(self.input.cursor())
                .map_or(line.len(), |(at, _)| at),
        )
    }

    /// The part around the cursor that fits after the prompt, and the cursor's column.
    pub fn view(&self, prompt: &str, columns: usize) -> (String, usize) {
        let shown = |part: &str| text::printable(part).replace('\n', "↵").replace('\t', " ");
        let ((before, after), room) =
            (self.at_cursor(), columns.saturating_sub(prompt.width() + 2));
        let before =
            shown(&before[before.floor_char_boundary(before.len().saturating_sub(room * 4))..]);
        let start = before
            .char_indices()
            .map(|(at, _)| at)
            .find(|at| before[*at..].width() <= room)
            .unwrap_or(before.len());
        let left = format!("{prompt}{}", &before[start..]);
        (
            figures::clipped(&format!("{left}{}", shown(after)), columns),
            left.width(),
        )
    }
}
