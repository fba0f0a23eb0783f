//! Small models often write a tool call as text. Where that is the whole reply, it is taken as the call.

use serde_json::Value;

use crate::protocol::ToolCall;

/// Empty unless the text holds nothing but calls to offered tools.
pub fn parse(reply: &str, offered: &[String]) -> Vec<ToolCall> {
    all_calls(reply, offered).unwrap_or_default()
}

fn all_calls(mut rest: &str, offered: &[String]) -> Option<Vec<ToolCall>> {
    const WRAPPING: [&str; 7] = [
        "<tool_call>",
        "</tool_call>",
        "<tools>",
        "</tools>",
        "```json",
        "```",
        ",",
    ];
    let mut calls = Vec::new();
    loop {
        rest = rest.trim_start();
        if rest.is_empty() {
            return Some(calls);
        }
        if let Some(inner) = WRAPPING.iter().find_map(|mark| rest.strip_prefix(mark)) {
            rest = inner;
            continue;
        }
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let written = values.next()?.ok()?;
        for value in written
            .as_array()
            .map_or(std::slice::from_ref(&written), Vec::as_slice)
        {
            let name = value["name"]
                .as_str()
                .filter(|name| offered.iter().any(|tool| tool == name))?;
            let input = ["arguments", "parameters", "input"]
                .iter()
                .find_map(|key| value.get(key))?;
            let input = input
                .as_str()
                .map_or_else(|| input.clone(), super::parse_arguments);
            calls.push(ToolCall::new("", name, input));
        }
        rest = &rest[values.byte_offset()..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headlines(reply: &str) -> Vec<String> {
        parse(reply, &["Read".into()])
            .iter()
            .map(ToolCall::headline)
            .collect()
    }

    #[test]
    fn a_reply_that_is_only_calls_is_taken() {
        let call = r#"{"name": "Read", "arguments": {"file_path": "a"}}"#;
        assert_eq!(headlines(call), ["Read a"]);
        assert_eq!(headlines(&format!("```json\n{call}\n```")), ["Read a"]);
        assert_eq!(
            headlines(&format!("<tool_call>{call}</tool_call>\n[{call}]")),
            ["Read a", "Read a"]
        );
    }

    #[test]
    fn anything_else_stays_text() {
        let call = r#"{"name": "Read", "arguments": {}}"#;
        for reply in [
            &format!("Try {call}"),
            &format!("{call} is how"),
            &call.replace("Read", "Bash"),
            r#"{"name": "Read"}"#,
        ] {
            assert!(headlines(reply).is_empty(), "{reply}");
        }
    }
}
