//! Highlighting code in the terminal's own colours, which suit a light theme as well as a dark one.

use std::sync::LazyLock;

use ratatui::style::Color;
use tracing::debug;
use two_face::re_exports::syntect::easy::HighlightLines;
use two_face::re_exports::syntect::highlighting::{self, Theme};
use two_face::re_exports::syntect::parsing::SyntaxSet;
use two_face::theme::EmbeddedThemeName;

use super::{Line, PLAIN, line, span};

/// A longer line is left plain, since some grammars take very long over it.
const MAX_LINE_BYTES: usize = 1000;

// These are unpacked at the first code that is shown, so no other process pays for them.
static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_no_newlines);
static THEME: LazyLock<Theme> = LazyLock::new(|| {
    two_face::theme::extra()
        .get(EmbeddedThemeName::Ansi)
        .clone()
});

/// Highlights the lines of one block of code, in order.
pub struct Highlighter {
    /// This is `None` for a language that is not known.
    state: Option<Box<HighlightLines<'static>>>,
}

impl Highlighter {
    /// `info` is what follows the fence, such as `rust,ignore`.
    pub fn new(info: &str) -> Self {
        let language = info
            .split([' ', ',', ':'])
            .next()
            .filter(|word| !word.is_empty());
        let syntax = language.and_then(|language| SYNTAXES.find_syntax_by_token(language));
        Self {
            state: syntax.map(|syntax| Box::new(HighlightLines::new(syntax, &THEME))),
        }
    }

    pub fn line(&mut self, code: &str) -> Line {
        let state = match &mut self.state {
            Some(state) if code.len() <= MAX_LINE_BYTES => state,
            _ => return line(code, PLAIN),
        };
        match state.highlight_line(code, &SYNTAXES) {
            Ok(pieces) => pieces
                .into_iter()
                .map(|(style, piece)| span(piece, PLAIN.fg(colour(style.foreground))))
                .collect(),
            Err(error) => {
                debug!(%error, "a line of code is left plain");
                line(code, PLAIN)
            }
        }
    }
}

/// The theme marks an index into the terminal's palette by an alpha of 0, and has it in the red.
fn colour(of_theme: highlighting::Color) -> Color {
    match of_theme.a {
        0 => Color::Indexed(of_theme.r),
        _ => Color::Reset,
    }
}
