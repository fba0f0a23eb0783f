//! Making text from users and models fit, and stay text.

use std::borrow::Cow;

/// The text on one line, in at most `max` characters.
pub fn preview(text: &str, max: usize) -> String {
    let mut chars = text
        .split_whitespace()
        .flat_map(|word| [' '].into_iter().chain(word.chars()))
        .skip(1);
    let mut line: String = chars.by_ref().take(max).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// At most about `room` bytes of the text, from both ends, saying where `rest` is.
pub fn keep_ends<'a>(text: &'a str, room: usize, rest: &str) -> Cow<'a, str> {
    if text.len() <= room {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(room / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - room / 2)..];
    join_ends(
        head,
        (text.len() - head.len() - tail.len()) as u64,
        tail,
        rest,
    )
    .into()
}

pub fn join_ends(head: &str, left_out: u64, tail: &str, rest: &str) -> String {
    format!("{head}\n[… {left_out} bytes left out; {rest} …]\n{tail}")
}

/// The text as the content of an XML element. Characters that XML cannot hold become U+FFFD.
pub fn xml(text: &str) -> String {
    let forbidden = |c: char| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    // A parser would turn a bare carriage return into a line feed.
    quick_xml::escape::partial_escape(text.replace(forbidden, "\u{fffd}")).replace('\r', "&#13;")
}

/// The text with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace("\r\n", "\n").replace(
        |c: char| (c.is_control() && c != '\n' && c != '\t') || reorders(c),
        "\u{fffd}",
    )
}

/// What is inside a reply's code fence, if it has one and is not JSON as it stands.
pub fn unfenced(reply: &str) -> &str {
    let inside = reply
        .split_once("```")
        .and_then(|(_, rest)| Some(rest.rsplit_once("```")?.0.trim_start_matches("json")));
    inside
        .filter(|_| serde_json::from_str::<serde::de::IgnoredAny>(reply).is_err())
        .unwrap_or(reply)
        .trim()
}

/// `a, b, c and 12 more`: a list that cannot swamp a message.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 40;
    let mut items = items.into_iter();
    let shown = items
        .by_ref()
        .take(SHOWN)
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `1 task`, `2 tasks`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_preview_is_one_short_line() {
        assert_eq!(preview("  one\n two ", 7), "one two");
        assert_eq!(preview("one two three", 7), "one tw…");
    }

    #[test]
    fn both_ends_are_kept_on_character_boundaries() {
        assert_eq!(
            keep_ends("见见见见", 8, "see x"),
            "见\n[… 6 bytes left out; see x …]\n见"
        );
        assert_eq!(keep_ends("short", 8, "see x"), "short");
    }

    #[test]
    fn escape_sequences_are_disarmed() {
        assert_eq!(
            printable("a\x1b[2J\u{9b}\rb\r\n\t"),
            "a\u{fffd}[2J\u{fffd}\u{fffd}b\n\t"
        );
    }
}
