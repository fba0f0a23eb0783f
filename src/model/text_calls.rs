//! Tool calls that a model wrote as text, as small models often do.

use serde_json::Value;

use super::json::parse_arguments;
use crate::protocol::ToolCall;

/// What models put around and between such calls. A mark comes before any that it starts with.
const WRAPPING_MARKS: [&str; 7] = [
    "<tool_call>",
    "</tool_call>",
    "<tools>",
    "</tools>",
    "```json",
    "```",
    ",",
];
/// The names that models give to a call's input.
const INPUT_KEYS: [&str; 3] = ["arguments", "parameters", "input"];

/// Reads a reply that is one or more calls to offered tools, and nothing else.
pub fn parse(reply: &str, offered_tools: &[String]) -> Option<Vec<ToolCall>> {
    let mut calls = Vec::new();
    let mut rest = skip_wrapping(reply);
    while !rest.is_empty() {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let written = match values.next() {
            Some(Ok(Value::Array(several))) => several,
            Some(Ok(single)) => vec![single],
            // Text that is not JSON makes the reply an ordinary answer.
            Some(Err(_)) | None => return None,
        };
        for value in &written {
            calls.push(call_from(value, offered_tools)?);
        }
        rest = skip_wrapping(&rest[values.byte_offset()..]);
    }

    if calls.is_empty() { None } else { Some(calls) }
}

fn skip_wrapping(text: &str) -> &str {
    let mut rest = text.trim_start();
    while let Some(mark) = WRAPPING_MARKS.iter().find(|mark| rest.starts_with(**mark)) {
        rest = rest[mark.len()..].trim_start();
    }
    rest
}

fn call_from(written: &Value, offered_tools: &[String]) -> Option<ToolCall> {
    let name = written["name"].as_str()?;
    if !offered_tools.iter().any(|tool| tool == name) {
        return None;
    }

    let input = match INPUT_KEYS.iter().find_map(|key| written.get(key))? {
        Value::String(json) => parse_arguments(json),
        other => other.clone(),
    };
    // The agent gives an id to each call that has none.
    Some(ToolCall::new("", name, input))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headlines(reply: &str) -> Option<Vec<String>> {
        let calls = parse(reply, &["Read".into()])?;
        Some(calls.iter().map(ToolCall::headline).collect())
    }

    #[test]
    fn a_reply_that_is_only_calls_is_taken() {
        let call = r#"{"name": "Read", "arguments": {"file_path": "a"}}"#;
        let fenced = format!("```json\n{call}\n```");
        let tagged_and_listed = format!("<tool_call>{call}</tool_call>\n[{call}]");

        assert_eq!(headlines(call).unwrap(), ["Read a"]);
        assert_eq!(headlines(&fenced).unwrap(), ["Read a"]);
        assert_eq!(headlines(&tagged_and_listed).unwrap(), ["Read a", "Read a"]);
    }

    #[test]
    fn anything_else_stays_text() {
        let call = r#"{"name": "Read", "arguments": {}}"#;

        for reply in [
            &format!("Try {call}"),
            &format!("{call} is how"),
            &call.replace("Read", "Bash"),
            r#"{"name": "Read"}"#,
            "```json\n[]\n```",
        ] {
            assert_eq!(headlines(reply), None, "{reply}");
        }
    }
}
