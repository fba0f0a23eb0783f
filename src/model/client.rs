//! Makes one attempt of one call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tracing::debug;

use super::backlog::{Backlogs, Room};
use super::http::{self, Pools};
use super::reply::RawReply;
use super::request::Body;
use super::{EncodedRequest, Fault, ModelError, RateLimits, ReplyProgress, Script, discovery};
use crate::config::Target;
use crate::os::thread::lock;
use crate::protocol::{Block, Reply};

/// A key up to this long is a stand-in such as "none", and hiding it would garble messages.
const STAND_IN_KEY_BYTES: usize = 8;
const KEY_PLACEHOLDER: &str = "[key]";

/// The way to every model. One client serves any number of calls at once.
///
/// Dropping a call's future cancels the call.
#[derive(Default)]
pub struct Client {
    pools: Pools,
    backlogs: Backlogs,
    /// The scripts by their paths, as each was when it was first played.
    scripts: Mutex<HashMap<String, Arc<Script>>>,
}

impl Client {
    /// Waits until few enough requests are on their way to the target for one more to be encoded.
    pub async fn room_for(&self, target: &Target, request_bytes: u64) -> Room {
        self.backlogs
            .room_for(&target.base_url, request_bytes)
            .await
    }

    /// Sends a request to the target that it was encoded for, and reads the reply.
    ///
    /// The reply may have up to `cap` tokens. `attempt` is how often the call was sent before. An
    /// error names the model and never holds its key.
    pub async fn call(
        &self,
        target: &Target,
        request: EncodedRequest,
        cap: u64,
        attempt: u32,
        mut on_progress: impl FnMut(ReplyProgress<'_>),
    ) -> Result<Reply, ModelError> {
        let body = request.body.map_err(|error| for_user(target, error))?;
        let request_bytes = body.max_bytes();
        debug!(model = %target.name, request_bytes, cap, attempt, "sending a model call");

        let has_images = body.has_images();
        let mut has_streamed_text = false;
        let relay = |progress: ReplyProgress<'_>| {
            has_streamed_text |= matches!(progress, ReplyProgress::Text(_));
            on_progress(progress);
        };
        let mut answer = self.exchange(target, body, cap, attempt, relay).await;
        if has_images {
            answer = answer.map_err(ModelError::blaming_images);
        }
        let raw = match answer.map_err(|error| for_user(target, error)) {
            Err(error) if error.fault == Fault::BadToolCall => RawReply::broken_off(error.message),
            other => other?,
        };

        // Some servers send the text in one piece, outside the events for deltas.
        if !has_streamed_text {
            let text = Block::text_of(&raw.blocks);
            if !text.is_empty() {
                on_progress(ReplyProgress::Text(&text));
            }
        }

        let reply = raw.clean_up(target, &request.offered_tools, request_bytes);
        debug!(model = %target.name, stop = ?reply.stop, usage = ?reply.usage, "a model replied");
        Ok(reply)
    }

    /// The ids of up to `max` models that can call tools, the newest first, if an Ollama answers at
    /// this address.
    pub async fn ollama_models(&self, base_url: &str, max: usize) -> Vec<String> {
        match discovery::ollama_models(&self.pools, base_url, max).await {
            Ok(models) => models,
            Err(error) => {
                // Most machines run no Ollama, so that is no error to the caller.
                debug!(fault = ?error.fault, "no Ollama lists its models");
                Vec::new()
            }
        }
    }

    async fn exchange(
        &self,
        target: &Target,
        body: Body,
        cap: u64,
        attempt: u32,
        mut on_progress: impl FnMut(ReplyProgress<'_>),
    ) -> Result<RawReply, ModelError> {
        let request_bytes = body.max_bytes();
        match body {
            Body::Http(body) => {
                body.dialect.check_size(target, request_bytes)?;
                http::exchange(&self.pools, target, body, cap, on_progress).await
            }
            Body::Script(cue) => {
                let raw = self.script(&target.id)?.play(&cue, attempt).await?;
                on_progress(ReplyProgress::Began(RateLimits::default()));
                Ok(raw)
            }
        }
    }

    fn script(&self, path: &str) -> Result<Arc<Script>, ModelError> {
        let mut scripts = lock(&self.scripts);
        if let Some(script) = scripts.get(path) {
            return Ok(script.clone());
        }

        let script = Script::load(path).map_err(|error| ModelError::new(Fault::Fatal, error))?;
        let script = Arc::new(script);
        scripts.insert(path.to_owned(), script.clone());
        Ok(script)
    }
}

/// Names the model in an error, and hides its key, which some services quote.
fn for_user(target: &Target, mut error: ModelError) -> ModelError {
    if let Some(key) = &target.key
        && key.len() > STAND_IN_KEY_BYTES
    {
        error.message = without_key(&error.message, key);
    }
    error.message = format!("{}: {}", target.name, error.message);
    error
}

/// A long message has been cut short by now, perhaps in the middle of the key.
fn without_key(message: &str, key: &str) -> String {
    let message = message.replace(key, KEY_PLACEHOLDER);
    let Some(before_cut) = message.strip_suffix('…') else {
        return message;
    };
    for length in (STAND_IN_KEY_BYTES..key.len()).rev() {
        let start_of_key = &key[..key.floor_char_boundary(length)];
        if let Some(before_key) = before_cut.strip_suffix(start_of_key) {
            return format!("{before_key}{KEY_PLACEHOLDER}…");
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::text;

    #[test]
    fn a_quoted_key_is_hidden_wherever_its_message_is_cut() {
        let key = "sk-0123456789abcdefghij";
        let message = format!("the key {key} is wrong");
        let cut_at = |chars| without_key(&text::preview(&message, chars), key);

        assert_eq!(cut_at(100), "the key [key] is wrong");
        assert_eq!(cut_at(35), "the key [key] is…");
        for chars in 17..=32 {
            assert_eq!(cut_at(chars), "the key [key]…");
        }
        assert_eq!(cut_at(12), "the key sk-…");
    }
}
