//! Reading what the program printed or sent, and asserting on it.

use serde_json::Value;

use super::service::ToolResult;

/// Asserts that `text` contains each of the parts, in any order.
#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Asserts that `text` contains none of the parts.
#[track_caller]
pub fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} is in:\n{text}");
    }
}

/// Asserts that a tool call succeeded, with each of the parts in its output.
#[track_caller]
pub fn assert_tool_output(result: &ToolResult, parts: &[&str]) {
    match result {
        Ok(output) => assert_contains(output, parts),
        Err(error) => panic!("the tool call failed:\n{error}"),
    }
}

/// Asserts that a tool call failed, with each of the parts in its error.
#[track_caller]
pub fn assert_tool_error(result: &ToolResult, parts: &[&str]) {
    match result {
        Ok(output) => panic!("the tool call succeeded:\n{output}"),
        Err(error) => assert_contains(error, parts),
    }
}

/// Counts how often `part` occurs in `text`.
pub fn occurrences(text: &str, part: &str) -> usize {
    text.matches(part).count()
}

/// Returns the unescaped content of every `<name>` element, such as each notification's `result`.
pub fn elements(xml: &str, name: &str) -> Vec<String> {
    let start_tag = format!("<{name}>");
    let end_tag = format!("</{name}>");

    let mut contents = Vec::new();
    for after_start in xml.split(&start_tag).skip(1) {
        let escaped = after_start.split(&end_tag).next().unwrap();
        contents.push(unescape(escaped));
    }
    contents
}

fn unescape(mut escaped: &str) -> String {
    let mut content = String::new();
    while let Some((before, rest)) = escaped.split_once("<![CDATA[") {
        let (literal, after) = rest.split_once("]]>").unwrap();
        content += &quick_xml::escape::unescape(before).unwrap();
        content += literal;
        escaped = after;
    }
    content + &quick_xml::escape::unescape(escaped).unwrap()
}

/// Parses a text that must be one JSON value.
#[track_caller]
pub fn parse_json(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(value) => value,
        Err(error) => panic!("not JSON ({error}):\n{text}"),
    }
}

/// Parses a text that must have one JSON value on each line.
pub fn parse_json_lines(text: &str) -> Vec<Value> {
    text.lines().map(parse_json).collect()
}

/// An image of one red pixel, in base64.
pub const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
