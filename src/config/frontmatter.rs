//! The fields at the top of an agent file. Many are not valid YAML, and must load all the same.

use serde_json::{Map, Value};

/// In a file that is not valid YAML, only these end a description, which often quotes dialogue.
const KEYS: [&str; 26] = [
    "name",
    "description",
    "whentouse",
    "tools",
    "tool",
    "allowedtools",
    "disallowedtools",
    "model",
    "permissionmode",
    "maxturns",
    "background",
    "isolation",
    "mcpservers",
    "effort",
    "color",
    "check",
    "omitprojectinstructions",
    "hooks",
    "skills",
    "memory",
    "initialprompt",
    "version",
    "category",
    "author",
    "tags",
    "expertiselevel",
];
const PROSE: [&str; 2] = ["description", "whentouse"];

pub struct Document {
    /// Keys are in lower case, without `_` and `-`.
    pub fields: Map<String, Value>,
    pub body: String,
}

/// `None` for a text with no frontmatter.
pub fn parse(text: &str) -> Result<Option<Document>, String> {
    let mut lines = text.lines().skip_while(|line| line.trim().is_empty());
    let Some(opening) = lines.next().filter(|line| line.trim() == "---") else {
        return Ok(None);
    };
    let indent = &opening[..opening.len() - opening.trim_start().len()];
    let lines: Vec<&str> = lines
        .map(|line| line.strip_prefix(indent).unwrap_or(line))
        .collect();
    let end = lines
        .iter()
        .position(|line| line.trim_end() == "---")
        .ok_or("its frontmatter lacks the closing `---` line")?;
    let written = match serde_saphyr::from_str::<Map<String, Value>>(&lines[..end].join("\n")) {
        Ok(fields) => fields.into_iter().collect(),
        Err(_) => field_by_field(&lines[..end]),
    };
    let mut fields = Map::new();
    for (key, value) in written {
        let known = match plain(&key) {
            key if key == "tool" || key == "allowedtools" => "tools".into(),
            key => key,
        };
        if fields
            .insert(known.clone(), value.clone())
            .is_some_and(|earlier| earlier != value)
            && KEYS.contains(&&*known)
        {
            return Err(format!("it gives `{key}` twice; keep one"));
        }
    }
    Ok(Some(Document {
        fields,
        body: lines[end + 1..].join("\n").trim().to_owned(),
    }))
}

fn plain(key: &str) -> String {
    key.trim().replace(['_', '-', '"', '\''], "").to_lowercase()
}

fn field_by_field(lines: &[&str]) -> Vec<(String, Value)> {
    let mut fields: Vec<(&str, String)> = Vec::new();
    for line in lines {
        let in_prose = fields
            .last()
            .is_some_and(|(key, _)| PROSE.contains(&&*plain(key)));
        let is_key = |key: &str| {
            let is_word = key.starts_with(char::is_alphabetic)
                && !key.trim_end().contains(char::is_whitespace);
            // A stray indent before the first key, or after a short value, cannot be nesting.
            let may_be_indented = fields.last().is_none_or(|(_, value)| {
                !in_prose && !value.trim().is_empty() && !value.contains('\n')
            });
            is_word && !in_prose
                || KEYS.contains(&&*plain(key))
                    && (may_be_indented || !key.starts_with(char::is_whitespace))
        };
        match (
            line.split_once([':', '：']).filter(|(key, _)| is_key(key)),
            fields.last_mut(),
        ) {
            (Some((key, value)), _) => fields.push((key.trim(), value.to_owned())),
            (None, Some((_, value))) => *value += &format!("\n{line}"),
            (None, None) => {}
        }
    }
    let value_of = |(key, written): (&str, String)| {
        let parsed = serde_saphyr::from_str::<Map<String, Value>>(&format!("key: {written}")).ok();
        let value = parsed
            .filter(|fields| fields.len() == 1)
            .and_then(|mut fields| fields.remove("key"));
        (
            key.to_owned(),
            value.unwrap_or_else(|| written.trim().into()),
        )
    };
    fields.into_iter().map(value_of).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn fields(text: &str) -> Value {
        parse(text).unwrap().unwrap().fields.into()
    }

    #[test]
    fn dialogue_in_a_description_does_not_swallow_the_tools() {
        let text = "---\ndescription: Sorts. <example>\nuser: \"Tidy\"\n</example>\ntools: Read\nmood: calm\n---\nBody";
        let expected = json!({"description": "Sorts. <example>\nuser: \"Tidy\"\n</example>", "tools": "Read", "mood": "calm"});
        assert_eq!(fields(text), expected);
    }

    #[test]
    fn lists_survive_a_fault_in_another_field() {
        let text =
            "\n  ---\n  description: a: b\n  Allowed-Tools:\n    - Read\n  maxTurns:3\n  ---\n";
        assert_eq!(
            fields(text),
            json!({"description": "a: b", "tools": ["Read"], "maxturns": 3})
        );
    }

    #[test]
    fn what_could_be_read_two_ways_is_refused() {
        assert!(parse("---\ntools: Read\ntools: Bash\n---\n").is_err());
        assert!(parse("---\ntools: Read\nBody").is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_description_hides_the_tools(description in "[a-c:#'\"<>*&{}\\[\\] \n-]{0,40}") {
            let text = format!("---\ndescription: x {description} y\ntools: Read\n---\n");
            prop_assume!(!description.contains("---"));
            prop_assert_eq!(&fields(&text)["tools"], "Read");
        }
    }
}
