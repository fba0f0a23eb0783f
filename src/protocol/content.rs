//! What a prompt or a tool's result holds: a list of parts.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;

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
    Image(Image),
}

/// A picture for the model, in a file that is named by its fingerprint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub path: PathBuf,
    /// Such as `image/png`.
    pub media_type: String,
    /// The size of the file.
    pub bytes: u64,
    /// The file's content. It is empty except while a request is being made.
    #[serde(skip)]
    pub base64: String,
}

impl Image {
    /// How many bytes of text an image counts as. Services scale images down to about this many
    /// tokens at most, and most cost a third of that.
    pub const WEIGHT: usize = 5000;

    /// The largest file that is shown, which is 5 MB in base64.
    pub const MAX_BYTES: usize = 3_750_000;

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

impl Content {
    /// What stands between two texts.
    pub const SEPARATOR: &str = "\n\n";

    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    /// All of the text, with a blank line between parts.
    pub fn text(&self) -> Cow<'_, str> {
        if let [Part::Text(only)] = self.parts() {
            return Cow::Borrowed(only);
        }
        let mut texts = Vec::new();
        for part in &self.0 {
            if let Part::Text(text) = part {
                texts.push(text.as_str());
            }
        }
        Cow::Owned(texts.join(Self::SEPARATOR))
    }

    /// Applies `change` to each text.
    pub fn change_texts(&mut self, change: impl Fn(&str) -> String) {
        for part in &mut self.0 {
            if let Part::Text(text) = part {
                *text = change(text);
            }
        }
    }

    /// Puts `replacement` in place of the first so many bytes of the text.
    pub fn replace_start(&mut self, bytes: usize, replacement: &str) {
        if let Some(Part::Text(first)) = self.0.first_mut() {
            first.replace_range(..first.floor_char_boundary(bytes), replacement);
        }
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.0.iter().filter_map(|part| match part {
            Part::Image(image) => Some(image),
            Part::Text(_) => None,
        })
    }

    pub fn has_images(&self) -> bool {
        self.images().next().is_some()
    }

    /// How many bytes of text the images count as.
    pub fn image_weight(&self) -> usize {
        self.images().count() * Image::WEIGHT
    }

    /// Lets `change` alter each image in turn. The text of an error takes the image's place.
    pub fn change_images(&mut self, change: &mut impl FnMut(&mut Image) -> Result<(), String>) {
        for part in &mut self.0 {
            if let Part::Image(image) = part
                && let Err(note) = change(image)
            {
                *part = Part::Text(note);
            }
        }
    }

    /// Puts pieces of content one after another. Neighbouring texts become one part, with a blank
    /// line between them.
    pub fn join(pieces: impl IntoIterator<Item = Self>) -> Self {
        let mut joined: Vec<Part> = Vec::new();
        for part in pieces.into_iter().flat_map(|piece| piece.0) {
            match (joined.last_mut(), part) {
                (Some(Part::Text(before)), Part::Text(text)) => {
                    before.push_str(Self::SEPARATOR);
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

impl From<Image> for Content {
    fn from(image: Image) -> Self {
        Self(vec![Part::Image(image)])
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
