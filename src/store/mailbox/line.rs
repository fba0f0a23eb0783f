//! One line of a mailbox, as the runtime or a person wrote it.

use serde::Deserialize;
use serde::de::Error;
use serde_json::Value;
use serde_json::value::RawValue;

use super::MailRewind;
use crate::protocol::MAX_TEXT_BYTES;

/// A message in a file. A person need write only `from` and `text`.
#[derive(Deserialize)]
pub struct WrittenMessage {
    pub id: Option<Value>,
    #[serde(alias = "From", alias = "FROM")]
    pub from: String,
    #[serde(alias = "Text", alias = "TEXT")]
    pub text: String,
    pub timestamp: Option<Value>,
    pub read: Option<bool>,
    /// With this, the line is no message but the record of an undo or a redo.
    pub rewind: Option<Box<MailRewind>>,
}

impl WrittenMessage {
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        let message: Self = serde_json::from_slice(json)?;

        // The runtime's own lines have a timestamp, and escaping may take a result past the limit.
        if message.text.len() > MAX_TEXT_BYTES && message.timestamp.is_none() {
            let limit = MAX_TEXT_BYTES >> 20;
            return Err(Error::custom(format!(
                "a message holds at most {limit} MiB"
            )));
        }
        Ok(message)
    }

    /// The id that the line gives, as text. A person may have written a number.
    pub fn given_id(&self) -> Option<String> {
        match self.id.as_ref()? {
            Value::String(id) => Some(id.clone()),
            other => Some(other.to_string()),
        }
    }
}

/// Where in a line the `false` of its `read` field is, if it has one.
pub fn offset_of_unread_flag(line: &[u8]) -> Option<usize> {
    #[derive(Deserialize)]
    struct Flag<'a> {
        #[serde(borrow)]
        read: &'a RawValue,
    }

    // A byte-order mark may stand before the object.
    let object = &line[memchr::memchr(b'{', line)?..];
    // A line that was written by hand may well have no such field.
    let flag: Flag<'_> = serde_json::from_slice(object).ok()?;

    let value = flag.read.get();
    if value != "false" {
        return None;
    }
    // The raw value is a slice of the line, so their addresses give its offset.
    Some(value.as_ptr().addr() - line.as_ptr().addr())
}
