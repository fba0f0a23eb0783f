//! Working out which quotes are open at the end of a piece of bash.
//!
//! This is a guess and not a parser. That is safe: a wrong guess can misplace a quote around a
//! variable, but cannot make bash run the variable's value.

/// How bash reads the text at some place in a script.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quoting {
    /// The text is outside all quotes.
    Bare,
    /// The text is in double quotes or in a here-document, where variables expand.
    Double,
    /// The text is in single quotes.
    Single,
    /// The text is in a here-document whose delimiter is quoted, where nothing can expand.
    Verbatim,
}

/// Returns how bash would read what is appended to `script`.
pub fn at_end_of(script: &str) -> Quoting {
    let mut scanner = Scanner {
        rest: script,
        open: Vec::new(),
        previous: ' ',
        heredoc_delimiter: None,
    };

    while let Some(c) = scanner.next_char() {
        match scanner.quoting() {
            Quoting::Bare => scanner.scan_bare(c),
            Quoting::Double => scanner.scan_double_quoted(c),
            Quoting::Single if c == '\'' => scanner.close(),
            Quoting::Single | Quoting::Verbatim => {}
        }
        scanner.previous = c;
    }
    scanner.quoting()
}

struct Scanner<'a> {
    rest: &'a str,
    /// The quotes and parentheses that are open, the innermost last. Within parentheses the text
    /// is bare again.
    open: Vec<Quoting>,
    previous: char,
    /// The delimiter, as it is written, of a here-document that begins on the next line.
    heredoc_delimiter: Option<&'a str>,
}

impl Scanner<'_> {
    fn quoting(&self) -> Quoting {
        self.open.last().copied().unwrap_or(Quoting::Bare)
    }

    fn scan_bare(&mut self, c: char) {
        match c {
            '\\' => self.skip_char(),
            '\'' => self.open.push(Quoting::Single),
            '"' => self.open.push(Quoting::Double),
            '(' => self.open.push(Quoting::Bare),
            ')' => self.close(),
            '#' if self.previous.is_whitespace() => self.skip_comment(),
            '<' if self.previous == '<' => self.note_heredoc(),
            '\n' => self.skip_heredoc(),
            _ => {}
        }
    }

    fn scan_double_quoted(&mut self, c: char) {
        match c {
            '\\' => self.skip_char(),
            '"' => self.close(),
            '(' if self.previous == '$' => self.open.push(Quoting::Bare),
            _ => {}
        }
    }

    /// Takes note of the delimiter that follows a `<<`.
    fn note_heredoc(&mut self) {
        // A third `<` makes it a here-string, which is an ordinary word.
        if self.rest.starts_with('<') {
            self.skip_char();
            return;
        }
        let from_delimiter = self.rest.trim_start_matches(['-', ' ']);
        self.heredoc_delimiter = from_delimiter.split([' ', '\n', ';', ')']).next();
    }

    /// Skips the here-document that begins here, if one does. It stays open if the script ends
    /// within it.
    fn skip_heredoc(&mut self) {
        let Some(as_written) = self.heredoc_delimiter.take() else {
            return;
        };
        let delimiter = as_written.trim_matches(['\'', '"', '\\']);

        while let Some((line, after_line)) = self.rest.split_once('\n') {
            self.rest = after_line;
            if line.trim() == delimiter {
                return;
            }
        }

        self.rest = "";
        if delimiter == as_written {
            self.open.push(Quoting::Double);
        } else {
            self.open.push(Quoting::Verbatim);
        }
    }

    /// Skips to the end of the line. The newline stays, since a here-document may begin after it.
    fn skip_comment(&mut self) {
        let end_of_line = self.rest.find('\n').unwrap_or(self.rest.len());
        self.rest = &self.rest[end_of_line..];
    }

    fn close(&mut self) {
        self.open.pop();
    }

    fn skip_char(&mut self) {
        self.next_char();
    }

    fn next_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let c = chars.next()?;
        self.rest = chars.as_str();
        Some(c)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_open_quote_counts() {
        let scripts = [
            ("echo 'a' \\\" ", Quoting::Bare),
            ("echo \"it's ", Quoting::Double),
            ("echo \"$(cat '", Quoting::Single),
            ("# it's\necho ", Quoting::Bare),
            ("cat <<<a\necho ", Quoting::Bare),
            ("cat <<END\nit's ", Quoting::Double),
            ("cat <<-'END'\n", Quoting::Verbatim),
            ("cat <<END\nit's\nEND\necho ", Quoting::Bare),
        ];
        for (script, quoting) in scripts {
            assert_eq!(at_end_of(script), quoting, "{script:?}");
        }
    }
}
