//! The fields of a frontmatter, and the many ways in which people write a word, a flag or a list.

use serde_json::{Map, Value};

/// The keys whose values are prose, which often quotes dialogue such as `user: "Tidy up"`.
pub const PROSE_KEYS: [&str; 2] = ["description", "whentouse"];

/// What separates the items of a list, besides white space. The brackets are those of a YAML list
/// that did not parse.
const LIST_SEPARATORS: &str = ",;，、[]";
const QUOTES: [char; 3] = ['"', '\'', '`'];

/// The fields of a frontmatter, by their keys in the form that [`normalize_key`] gives.
#[derive(Debug, Default)]
pub struct Fields(pub Map<String, Value>);

/// A key in lower case and without `_`, `-` and quotes, so that `max-turns` is `maxTurns`.
pub fn normalize_key(key: &str) -> String {
    key.trim().replace(['_', '-', '"', '\''], "").to_lowercase()
}

impl Fields {
    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// A field's value. A key with nothing after it counts as absent.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    /// A field as text, even if YAML took it for a number or a list. Empty text counts as absent.
    pub fn text(&self, key: &str) -> Option<String> {
        let text = as_text(self.get(key)?);
        match text.trim() {
            "" => None,
            trimmed => Some(trimmed.to_owned()),
        }
    }

    /// All that is said of what the file is for.
    pub fn description(&self) -> String {
        let parts = Vec::from_iter(PROSE_KEYS.iter().filter_map(|key| self.text(key)));
        // Generated files keep a description on one line by writing its newlines as `\n`.
        parts.join(" ").replace("\\n", "\n")
    }

    /// A field that is false unless it is given.
    pub fn flag(&self, key: &str) -> Result<bool, String> {
        self.flag_or(key, false)
    }

    /// A field that is true or false, and `default` unless it is given.
    pub fn flag_or(&self, key: &str, default: bool) -> Result<bool, String> {
        let Some(word) = self.text(&normalize_key(key)) else {
            return Ok(default);
        };
        match word.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(format!("`{key}` must be true or false")),
        }
    }

    /// A field as a list: from `a, b`, from a YAML list, or from switches such as `{a: true}`.
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        let mut words = Vec::new();
        match self.get(key)? {
            Value::Array(items) => {
                for item in items {
                    words.extend(split_list(&as_text(item)));
                }
            }
            Value::Object(switches) => {
                for (name, switch) in switches {
                    if *switch != Value::Bool(false) {
                        words.push(name.clone());
                    }
                }
            }
            other => words.extend(split_list(&as_text(other))),
        }
        Some(words)
    }
}

/// The items of a list. Any other value stands for a list of one.
pub fn items_of(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        other => std::slice::from_ref(other),
    }
}

/// A number, with or without quotes around it.
pub fn number_in(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Splits a list at commas and blanks, except inside parentheses.
pub fn split_list(list: &str) -> Vec<String> {
    let mut depth = 0;
    let is_separator = |character: char| {
        match character {
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
        depth <= 0 && (character.is_whitespace() || LIST_SEPARATORS.contains(character))
    };

    let mut words: Vec<String> = Vec::new();
    for piece in list.split(is_separator) {
        let word = piece.trim_matches(QUOTES);
        let is_bullet = word == "-";
        if word.is_empty() || is_bullet {
            continue;
        }

        match words.last_mut() {
            // `Bash (git:*)` must not become all of Bash.
            Some(tool) if word.starts_with('(') => tool.push_str(word),
            _ => words.push(word.to_owned()),
        }
    }
    words
}
