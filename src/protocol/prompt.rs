//! What the user says to a lead.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Content, Name, markup};

/// A prompt of the user's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prompt {
    /// The lead that it is for. A team has more than one only for an editor's sessions.
    pub lead: Name,
    /// What the user has typed.
    pub text: String,
    /// The files, images and outputs that go with it, each made by [`attachment`].
    pub attachments: Vec<Content>,
    /// A JSON Schema that the answer must fit.
    pub schema: Option<Arc<str>>,
}

impl Prompt {
    /// The prompt as the journal keeps it, and as the model reads it.
    pub fn into_content(self) -> Content {
        Content::join([self.text.into()].into_iter().chain(self.attachments))
    }
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        Self {
            lead: Name::lead(),
            text: text.to_owned(),
            attachments: Vec::new(),
            schema: None,
        }
    }
}

/// Text that goes with a prompt. `heading` says what it is.
pub fn attachment(heading: &str, body: &str) -> Content {
    let words = markup::inert(format!("{heading}\n{body}").trim_end());
    markup::reminder(&words).into()
}

/// The commands that are about a conversation itself, and that no model is asked to carry out.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Upkeep {
    Clear,
    Compact,
}

impl Upkeep {
    pub const ALL: [Self; 2] = [Self::Clear, Self::Compact];

    /// The command that a prompt is, if it is one, and what follows its name.
    pub fn of(prompt: &str) -> Option<(Self, &str)> {
        let (name, arguments) = super::split_command(prompt)?;
        // Any other name is a skill's or a mistake, which is for others to find out.
        Some((name.parse().ok()?, arguments))
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Clear => "start the conversation anew",
            Self::Compact => "replace the conversation with a summary",
        }
    }
}
