//! Refusing templates that would overflow the stack.
//!
//! minijinja recurses once for each operator and each `elif`, and sets no bound of its own. So the
//! text is measured here before minijinja sees it.

use std::str::Chars;

/// The most characters of code in one tag. A string counts as one.
const MAX_TAG_LENGTH: usize = 2000;
const MAX_STATEMENTS: usize = 1000;

/// Fails for a template with too many statements, or with too much code in one tag.
pub fn check(template: &str) -> Result<(), String> {
    let statements = template.matches("{%").count();
    if statements > MAX_STATEMENTS || has_long_tag(template) {
        return Err(format!(
            "a template may have {MAX_STATEMENTS} statements, and {MAX_TAG_LENGTH} characters of \
             code in one tag; split it"
        ));
    }
    Ok(())
}

fn has_long_tag(template: &str) -> bool {
    let mut rest = template;
    while let Some((_, after_brace)) = rest.split_once('{') {
        rest = after_brace;

        if rest.starts_with('#') {
            rest = skip_past(rest, "#}");
        } else if starts_raw_block(rest) {
            rest = skip_past(rest, "endraw");
        } else if let Some(code) = rest.strip_prefix(['{', '%']) {
            let Some(after_tag) = skip_code(code) else {
                return true;
            };
            rest = after_tag;
        }
    }
    false
}

/// Whether what follows a `{` is `% raw`, after which tags are only text.
fn starts_raw_block(after_brace: &str) -> bool {
    let statement = after_brace.trim_start_matches(['%', '-', '+', ' ']);
    after_brace.starts_with('%') && statement.starts_with("raw")
}

/// Returns what follows `end`, which is nothing if `end` never comes.
fn skip_past<'a>(text: &'a str, end: &str) -> &'a str {
    text.split_once(end).map_or("", |(_, after)| after)
}

/// Returns what follows the code of a tag, or `None` if the tag does not end soon enough.
fn skip_code(code: &str) -> Option<&str> {
    let mut chars = code.chars();
    // The `}}` at the end of `{1: {2: 3}}` closes two maps, and not the tag.
    let mut open_braces = 0;

    for _ in 0..MAX_TAG_LENGTH {
        let Some(c) = chars.next() else {
            // A tag that is never closed is a syntax error, which minijinja reports.
            return Some("");
        };
        let rest = chars.as_str();
        match c {
            '}' | '%' if open_braces == 0 && rest.starts_with('}') => return Some(rest),
            '"' | '\'' => skip_string(&mut chars, c),
            '{' => open_braces += 1,
            '}' => open_braces -= 1,
            _ => {}
        }
    }
    None
}

/// Advances past the closing quote of a string.
fn skip_string(chars: &mut Chars<'_>, quote: char) {
    while let Some(c) = chars.next() {
        if c == quote {
            return;
        }
        if c == '\\' {
            chars.next();
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::workflow::template::names_in;

    fn long_sum() -> String {
        "+1".repeat(10_000)
    }

    #[test]
    fn a_long_expression_is_refused_whatever_comes_before_it() {
        for start in ["{{ 1", "{{ '}}'", "{# {{ it's #} {{ 1", "{{ {1: {2: 3}}"] {
            let template = [start, &long_sum(), " }}"].concat();

            let error = names_in(&template).unwrap_err();
            assert!(error.contains("split it"), "{start}: {error}");
        }
    }

    #[test]
    fn a_long_chain_of_elifs_is_refused() {
        let elifs = "{% elif a %}".repeat(10_000);
        let template = ["{% if a %}", &elifs, "{% endif %}"].concat();

        assert!(names_in(&template).unwrap_err().contains("split it"));
    }

    #[test]
    fn strings_text_and_raw_blocks_are_not_code() {
        let sum = long_sum();

        let in_string_and_text = ["it's {{ a ~ '", &sum, "' }} ", &sum].concat();
        assert_eq!(names_in(&in_string_and_text).unwrap().len(), 1);

        let after_raw_block = ["{% raw %}{{ {% endraw %}", &sum].concat();
        assert!(names_in(&after_raw_block).is_ok());
    }
}
