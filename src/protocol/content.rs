//! What a prompt or a tool's result holds: a list of parts.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The parts of one prompt or one result, in order.
///
/// Content that is one piece of text is written as a plain JSON string, as format 1 wrote it and
/// as `jq` users expect. Any other content is written as an array of parts.
#[derive(Clone, Debug, PartialEq)]
pub struct Content(Vec<Part>);

/// One part of some [`Content`]. Anything large, such as an image, must be held by reference,
/// since content is copied into the transcript and across the worker's socket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
}

impl Content {
    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    /// All of the text, with a blank line between parts.
    pub fn text(&self) -> Cow<'_, str> {
        if let [Part::Text(only)] = self.parts() {
            return Cow::Borrowed(only);
        }
        let texts: Vec<&str> = self
            .0
            .iter()
            .map(|Part::Text(text)| text.as_str())
            .collect();
        Cow::Owned(texts.join("\n\n"))
    }

    /// Puts pieces of content one after another. Neighbouring texts become one part, with a blank
    /// line between them.
    pub fn join(pieces: impl IntoIterator<Item = Self>) -> Self {
        let mut joined: Vec<Part> = Vec::new();
        for part in pieces.into_iter().flat_map(|piece| piece.0) {
            match (joined.last_mut(), part) {
                (Some(Part::Text(before)), Part::Text(text)) => {
                    before.push_str("\n\n");
                    before.push_str(&text);
                }
                (_, part) => joined.push(part),
            }
        }
        Self(joined)
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())
    }
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.parts() {
            [Part::Text(only)] => serializer.serialize_str(only),
            parts => parts.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

/// Reads either form without the extra copy of the text that `#[serde(untagged)]` would make.
struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of parts")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Content, E> {
        Ok(text.into())
    }

    fn visit_string<E: de::Error>(self, text: String) -> Result<Content, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, parts: A) -> Result<Content, A::Error> {
        let parts = Vec::deserialize(de::value::SeqAccessDeserializer::new(parts))?;
        Ok(Content(parts))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn joined_texts_are_stored_as_one_plain_string() {
        let content = Content::join(["one".into(), "two".into()]);

        assert_eq!(json!(content), json!("one\n\ntwo"));
        assert_eq!(Content::deserialize(json!("one\n\ntwo")).unwrap(), content);
    }

    #[test]
    fn several_parts_are_stored_as_a_list() {
        let stored = json!([{"text": "one"}, {"text": "two"}]);

        let content = Content::deserialize(&stored).unwrap();

        assert_eq!(content.parts().len(), 2);
        assert_eq!(json!(content), stored);
    }
}
