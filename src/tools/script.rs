//! Finding the commands in a shell script, for rules to match.
//!
//! This is no parser of bash. Where it is unsure it finds too many commands rather than too few.

use std::iter::Peekable;
use std::str::Chars;

/// Words that only run the command after them.
const WRAPPERS: [&str; 18] = [
    "!", "{", "if", "then", "else", "elif", "while", "until", "do", "time", "env", "exec",
    "command", "nohup", "sudo", "xargs", "timeout", "nice",
];

/// The simple commands of a script, those in substitutions included, without their quotes and
/// extra blanks.
pub fn commands_in(script: &str) -> Vec<String> {
    split(script, true)
}

fn split(script: &str, has_comments: bool) -> Vec<String> {
    let mut splitter = Splitter {
        chars: script.chars().peekable(),
        previous: ' ',
        open_quote: None,
        has_comments,
        current: String::new(),
        commands: Vec::new(),
    };
    while let Some(c) = splitter.chars.next() {
        splitter.take(c);
        splitter.previous = c;
    }
    splitter.end_command();
    splitter.commands
}

/// A command from its program's own name on: `git push` for `A=1 sudo /usr/bin/git push`.
pub fn without_wrappers(command: &str) -> String {
    let mut words: Vec<&str> = command
        .split(' ')
        .skip_while(|word| precedes_program(word))
        .collect();
    if let Some(program) = words.first_mut()
        && let Some((_folder, name)) = program.rsplit_once('/')
    {
        *program = name;
    }
    words.join(" ")
}

/// Whether a script may do what the starts of its commands do not show.
///
/// It may if it sends output to a file. It also may if it has a here-document or a string of the
/// form `$'…'`, in which a quote could hide the commands after it.
pub fn does_more_than_its_commands(script: &str) -> bool {
    let is_harmless = |target: &str| {
        let mut words = target.trim_start().split([' ', '\n', ';', '|', ')']);
        matches!(words.next(), Some("/dev/null" | "&1" | "&2"))
    };
    let writes_to_file = !script.split('>').skip(1).all(is_harmless);
    writes_to_file || script.contains("<<") || script.contains("$'")
}

/// Whether a word is a wrapper, an assignment, or a wrapper's option or number.
fn precedes_program(word: &str) -> bool {
    WRAPPERS.contains(&word)
        || word.contains('=')
        || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

/// The state of one pass over a script.
struct Splitter<'a> {
    chars: Peekable<Chars<'a>>,
    previous: char,
    open_quote: Option<char>,
    /// In text that has lost its quotes, a `#` may have been within them.
    has_comments: bool,
    /// The text so far of the command that is being read.
    current: String,
    commands: Vec<String>,
}

impl Splitter<'_> {
    fn take(&mut self, c: char) {
        match self.open_quote {
            Some(quote) if c == quote => self.open_quote = None,
            Some('\'') => self.current.push(c),
            Some(_) => self.take_in_double_quotes(c),
            None => self.take_unquoted(c),
        }
    }

    fn take_in_double_quotes(&mut self, c: char) {
        match c {
            '\\' => self.take_escaped(),
            '`' => self.take_rest_without_quotes(),
            '(' if self.previous == '$' => self.take_rest_without_quotes(),
            _ => self.current.push(c),
        }
    }

    fn take_unquoted(&mut self, c: char) {
        let is_beside_redirection =
            matches!(self.previous, '>' | '<') || self.chars.peek() == Some(&'>');
        match c {
            '\\' => self.take_escaped(),
            '\'' | '"' => self.open_quote = Some(c),
            '#' if self.has_comments && self.previous.is_whitespace() => self.skip_comment(),
            '&' if is_beside_redirection => self.current.push(c),
            ';' | '&' | '|' | '\n' | '(' | ')' | '`' => self.end_command(),
            _ => self.current.push(c),
        }
    }

    /// Takes the character after a backslash. An escaped line end only continues the line.
    fn take_escaped(&mut self) {
        if let Some(escaped) = self.chars.next()
            && escaped != '\n'
        {
            self.current.push(escaped);
        }
    }

    fn skip_comment(&mut self) {
        while self.chars.next_if(|c| *c != '\n').is_some() {}
    }

    /// Takes all that follows the start of a substitution inside quotes. Only a parser could say
    /// where the substitution ends, so from there on quotes protect nothing.
    fn take_rest_without_quotes(&mut self) {
        self.end_command();
        let rest = self.chars.by_ref().filter(|c| !matches!(c, '"' | '\''));
        let rest: String = rest.collect();
        self.commands.extend(split(&rest, false));
    }

    fn end_command(&mut self) {
        let words: Vec<&str> = self.current.split_whitespace().collect();
        if !words.is_empty() {
            self.commands.push(words.join(" "));
        }
        self.current.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_split_outside_quotes_only() {
        assert_eq!(
            commands_in("a  'x; y' 2>&1 && b \\\n c # d; e\nf \"$(g 'h')\""),
            ["a x; y 2>&1", "b c", "f $", "g h"]
        );
    }

    #[test]
    fn wrappers_and_folders_are_stripped() {
        let command = "A=1 timeout 60 /usr/bin/git add a/b";
        assert_eq!(without_wrappers(command), "git add a/b");
    }
}
