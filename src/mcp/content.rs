//! The content of a tool's result or of a resource, as a model can take it.

use serde::Serialize;
use serde_json::{Value, json};

use crate::protocol::{Image, MAX_TEXT_BYTES, McpOutput, text};

/// The rest of a message's room is left for what is put around the content.
const MAX_CONTENT_BYTES: usize = MAX_TEXT_BYTES / 2;

/// How many images of one result are passed on.
const MAX_IMAGES: usize = 8;
const MAX_IMAGE_BASE64_BYTES: usize = Image::MAX_BYTES / 3 * 4;

/// Sorts a tool's result into its images and its text.
pub fn to_output(blocks: &[impl Serialize]) -> Result<McpOutput, String> {
    let mut images = Vec::new();
    let mut others = Vec::new();
    for block in blocks {
        let block = to_json(block)?;
        if block["type"] != "image" {
            others.push(block);
            continue;
        }
        match block["data"].as_str() {
            Some(data) if data.len() > MAX_IMAGE_BASE64_BYTES => {
                others.push(json!({"text": "[An image is too large to be shown.]"}));
            }
            Some(data) if images.len() < MAX_IMAGES => images.push(data.to_owned()),
            _ => others.push(block),
        }
    }
    let text = to_text(&others)?;
    Ok(McpOutput { text, images })
}

/// Joins the text of all blocks. A block without text, such as an image, is only named.
///
/// The blocks are read as JSON, in which results and resources have the same fields.
pub fn to_text(blocks: &[impl Serialize]) -> Result<String, String> {
    let mut texts = Vec::new();
    for block in blocks {
        texts.push(block_to_text(&to_json(block)?));
    }

    let joined = texts.join("\n");
    Ok(text::keep_ends(&joined, MAX_CONTENT_BYTES, "it was too long").into_owned())
}

fn to_json(block: &impl Serialize) -> Result<Value, String> {
    serde_json::to_value(block).map_err(|error| format!("cannot read the server's answer: {error}"))
}

fn block_to_text(block: &Value) -> String {
    if let Some(text) = first_string([&block["text"], &block["resource"]["text"]]) {
        return text.to_owned();
    }

    let label = first_string([&block["uri"], &block["mimeType"], &block["type"]]);
    format!("[not text: {}]", label.unwrap_or_default())
}

fn first_string<const N: usize>(values: [&Value; N]) -> Option<&str> {
    values.into_iter().find_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_kept_and_other_content_is_named() {
        let blocks = [
            json!({"type": "text", "text": "one"}),
            json!({"type": "resource", "resource": {"text": "two"}}),
            json!({"type": "image", "mimeType": "image/png"}),
        ];

        assert_eq!(to_text(&blocks).unwrap(), "one\ntwo\n[not text: image/png]");
    }
}
