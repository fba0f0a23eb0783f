//! What the catalog knows of one model, for the gateway and for the client.

use super::Quirk;
use crate::config::Price;
use crate::protocol::{Api, ModelClass, ModelLimits, ModelName};

/// A model as the gateway sees it: where its calls go, how large they may be, and their cost.
#[derive(Clone)]
pub struct Route {
    pub target: Target,
    /// The output cap when neither a budget nor the context is in the way.
    pub max_output: u64,
    /// This is `None` if the price is not known. A free model has a price of zero.
    pub price: Option<Price>,
    pub(super) needs_key: bool,
}

/// A model as the client sees it: all that goes into a request besides the conversation.
///
/// It has no `Debug`, so that the key cannot reach a log.
#[derive(Clone)]
pub struct Target {
    pub name: ModelName,
    /// What the service calls the model. For a script, this is the path of its file.
    pub id: String,
    pub api: Api,
    /// The address of the service, with no slash at its end.
    pub base_url: String,
    pub key: Option<String>,
    /// Where the key comes from, to tell the user when the service refuses it.
    pub key_variable: Option<String>,
    pub key_header: KeyHeader,
    /// The names and values of further headers that the user has asked for.
    pub headers: Vec<(String, String)>,
    /// Whether a company runs the service, and makes tool calls of what its model writes. A server
    /// of the user's own may hand them over as text.
    pub is_hosted: bool,
    pub context_window: u64,
    pub class: ModelClass,
    pub(super) quirks: Vec<Quirk>,
}

/// How a service wants to be sent its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyHeader {
    /// The key goes in `Authorization`, after the word `Bearer`.
    Bearer,
    /// The key is the whole value of the header of this name.
    Named(&'static str),
}

impl Route {
    pub fn limits(&self) -> ModelLimits {
        ModelLimits {
            context_window: self.target.context_window,
            max_output: self.max_output,
        }
    }

    /// The variable that must be set before this machine can call the model, if there is one.
    pub fn missing_key(&self) -> Option<&str> {
        if self.needs_key && self.target.key.is_none() {
            return self.target.key_variable.as_deref();
        }
        None
    }
}

impl Target {
    /// Whether the model is known to take no images. Any other is sent them, and may refuse.
    pub fn takes_only_text(&self) -> bool {
        super::listed::takes_only_text(&self.name.to_string())
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }
}
