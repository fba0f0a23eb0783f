//! Sends one attempt of one call and reads its stream. Retrying is the gateway's business.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::{RequestBuilder, Url};
use serde_json::{Value, json};
use sse_stream::SseByteStream;

use super::{
    Assembled, Assembler, EncodedRequest, Fault, ModelError, ReplyProgress, Script, Target,
    anthropic, chat, items, ollama, responses,
};
use crate::os::http;
use crate::protocol::{Api, Block, Reply, text};

const MAX_STREAM_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const SILENCE: Duration = Duration::from_secs(300);
/// A model on this machine may be loading, or working through other calls first.
const LOCAL_SILENCE: Duration = Duration::from_secs(3600);

/// A connection pool for each service, made when first needed.
#[derive(Default)]
pub struct Client {
    pools: Mutex<HashMap<String, reqwest::Client>>,
    /// By path, as each was when first played.
    scripts: Mutex<HashMap<String, Arc<Script>>>,
}

impl Client {
    /// Makes one attempt. `on_progress` is told of the reply as it comes.
    pub async fn call(
        &self,
        target: &Target,
        draft: EncodedRequest,
        cap: u64,
        attempt: u32,
        on_progress: impl Fn(ReplyProgress<'_>),
    ) -> Result<Reply, ModelError> {
        let (body, has_streamed) = (draft.with_cap(target, cap), AtomicBool::new(false));
        let hear = |words: &str| {
            has_streamed.fetch_or(!words.is_empty(), Ordering::Relaxed);
            on_progress(match words {
                "" => ReplyProgress::Began,
                text => ReplyProgress::Text(text),
            });
        };
        let assembled = match target.api {
            Api::Script => {
                self.script(&target.id)?
                    .play(&serde_json::from_slice(&body).unwrap_or_default(), attempt)
                    .await
            }
            // Releases that do not know `truncate` would drop messages; this catches the plain cases.
            Api::Ollama if draft.size() / 5 > target.context_window => Err(ModelError::new(
                Fault::Overflow,
                "the conversation exceeds the context window",
            )),
            _ => self.stream(target, body, &hear).await,
        };
        // Some servers send the text in one piece, outside the events for deltas.
        assembled
            .iter()
            .filter(|_| !has_streamed.load(Ordering::Relaxed))
            .for_each(|whole| hear(&Block::text_of(&whole.blocks)));
        assembled
            .map(|assembled| draft.settle(target, assembled))
            .map_err(|error| {
                let message = target
                    .key
                    .iter()
                    .filter(|key| key.len() > 8)
                    .fold(error.message, |m, key| m.replace(key, "[key]"));
                ModelError {
                    message: format!("{}: {message}", target.name),
                    ..error
                }
            })
    }

    fn script(&self, path: &str) -> Result<Arc<Script>, ModelError> {
        let mut scripts = self.scripts.lock().unwrap_or_else(PoisonError::into_inner);
        if !scripts.contains_key(path) {
            scripts.insert(
                path.to_owned(),
                Script::load(path)
                    .map_err(|why| ModelError::new(Fault::Fatal, why))?
                    .into(),
            );
        }
        Ok(scripts[path].clone())
    }

    async fn stream(
        &self,
        target: &Target,
        body: Vec<u8>,
        hear: impl Fn(&str),
    ) -> Result<Assembled, ModelError> {
        let response = self
            .request(target)?
            .body(body)
            .send()
            .await
            .map_err(|error| {
                let mut error = ModelError::from_transport(&error);
                if error.fault == Fault::Unreachable {
                    error.message += "; check that the service is running, and its address";
                }
                error
            })?;
        if !response.status().is_success() {
            return Err(refusal(target, response).await);
        }
        hear("");
        assemble(
            target.api,
            response
                .bytes_stream()
                .map_err(|error| ModelError::from_transport(&error)),
            hear,
        )
        .await
    }

    fn request(&self, target: &Target) -> Result<RequestBuilder, ModelError> {
        let path = match target.api {
            Api::Anthropic => "/v1/messages",
            Api::OpenaiResponses => "/responses",
            Api::Ollama => "/api/chat",
            Api::OpenaiChat | Api::Script => "/chat/completions",
        };
        let mut request = self.post(&target.base_url, path)?;
        if target.api == Api::Anthropic {
            request = request.header("anthropic-version", anthropic::VERSION);
        }
        request = match (&target.key, target.api) {
            (None, _) => request,
            (Some(key), Api::Anthropic)
                if target.key_variable.as_deref() != Some("ANTHROPIC_AUTH_TOKEN") =>
            {
                request.header("x-api-key", key)
            }
            (Some(key), _) => request.bearer_auth(key),
        };
        Ok(target
            .headers
            .iter()
            .fold(request, |request, (name, value)| {
                request.header(name, value)
            }))
    }

    fn post(&self, base_url: &str, path: &str) -> Result<RequestBuilder, ModelError> {
        Ok(self
            .pool(base_url)?
            .post(format!("{base_url}{path}"))
            .header("content-type", "application/json"))
    }

    fn pool(&self, base_url: &str) -> Result<reqwest::Client, ModelError> {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pool) = pools.get(base_url) {
            return Ok(pool.clone());
        }
        let url = Url::parse(base_url)
            .map_err(|error| ModelError::new(Fault::Fatal, format!("{base_url}: {error}")))?;
        let builder = http::client_for(&url).read_timeout(if http::is_local(&url) {
            LOCAL_SILENCE
        } else {
            SILENCE
        });
        let pool = builder
            .build()
            .map_err(|error| ModelError::from_transport(&error))?;
        pools.insert(base_url.to_owned(), pool.clone());
        Ok(pool)
    }

    /// The newest model of a running Ollama that can call tools.
    pub async fn ollama_model(&self, base_url: &str) -> Option<String> {
        let fetch = async |request: RequestBuilder| -> Option<Value> {
            let body = request
                .timeout(Duration::from_secs(2))
                .send()
                .await
                .ok()?
                .bytes()
                .await
                .ok()?;
            serde_json::from_slice(&body).ok()
        };
        let installed = fetch(
            self.pool(base_url)
                .ok()?
                .get(format!("{base_url}/api/tags")),
        )
        .await?;
        for name in items(&installed["models"])
            .iter()
            .filter_map(|model| model["name"].as_str())
        {
            let about = fetch(
                self.post(base_url, "/api/show")
                    .ok()?
                    .body(json!({"model": name}).to_string()),
            )
            .await;
            let abilities = about
                .as_ref()
                .and_then(|about| about["capabilities"].as_array());
            if abilities.is_none_or(|abilities| abilities.contains(&"tools".into())) {
                return Some(name.to_owned());
            }
        }
        None
    }
}

async fn refusal(target: &Target, mut response: reqwest::Response) -> ModelError {
    let body = http::body_up_to(&mut response, MAX_ERROR_BYTES)
        .await
        .unwrap_or_default();
    let status = response.status().as_u16();
    let mut error =
        ModelError::from_response(status, response.headers(), &String::from_utf8_lossy(&body));
    error.message += &match (status, &target.key_variable) {
        (401, Some(variable)) => format!(" (check {variable})"),
        (404, _) if target.api == Api::Ollama => format!(" (try `ollama pull {}`)", target.id),
        (404, _) => " (check the model's name and the base URL)".into(),
        _ => String::new(),
    };
    error
}

pub(super) async fn assemble(
    api: Api,
    chunks: impl Stream<Item = Result<Bytes, ModelError>>,
    hear: impl Fn(&str),
) -> Result<Assembled, ModelError> {
    let mut assembler: Box<dyn Assembler> = match api {
        Api::Anthropic => Box::<anthropic::Stream>::default(),
        Api::OpenaiResponses => Box::<responses::Stream>::default(),
        Api::Ollama => Box::<ollama::Stream>::default(),
        Api::OpenaiChat | Api::Script => Box::<chat::Stream>::default(),
    };
    let mut received = 0;
    let chunks = chunks.map(move |chunk| {
        received += chunk.as_ref().map_or(0, Bytes::len);
        let too_long = || {
            ModelError::new(
                Fault::Fatal,
                format!("the answer is longer than {} MiB", MAX_STREAM_BYTES >> 20),
            )
        };
        if received > MAX_STREAM_BYTES {
            Err(too_long())
        } else {
            chunk
        }
    });
    let mut payloads = pin!(if api == Api::Ollama {
        lines(chunks).left_stream()
    } else {
        events(chunks).right_stream()
    });
    let mut broke = ModelError::new(Fault::Cut, "the stream ended before the answer did");
    while let Some(payload) = payloads.next().await {
        let payload = match payload {
            Ok(payload) => payload,
            Err(error) => {
                broke = error;
                break;
            }
        };
        let event = match payload.trim() {
            "" => continue,
            done @ "[DONE]" => done.into(),
            json => serde_json::from_str(json).map_err(|_| {
                ModelError::new(
                    Fault::Cut,
                    format!(
                        "the stream holds something that is not JSON: {}",
                        text::preview(json, 80)
                    ),
                )
            })?,
        };
        Some(assembler.words_in(&event))
            .filter(|words| !words.is_empty())
            .into_iter()
            .for_each(&hear);
        if assembler.feed(&event)? {
            // Only a connection that was read to its end is used again.
            let _ = tokio::time::timeout(Duration::from_millis(100), payloads.count()).await;
            break;
        }
    }
    assembler.finish().ok_or(broke)
}

fn events(
    chunks: impl Stream<Item = Result<Bytes, ModelError>>,
) -> impl Stream<Item = Result<String, ModelError>> {
    SseByteStream::new(chunks).map(|event| match event {
        Ok(event) => Ok(event.data.unwrap_or_default()),
        Err(error) => {
            let cause = std::error::Error::source(&error)
                .and_then(|cause| cause.downcast_ref::<ModelError>());
            Err(cause
                .cloned()
                .unwrap_or_else(|| ModelError::new(Fault::Cut, error.to_string())))
        }
    })
}

fn lines(
    chunks: impl Stream<Item = Result<Bytes, ModelError>>,
) -> impl Stream<Item = Result<String, ModelError>> {
    let mut pending = Vec::new();
    let split = move |chunk: Bytes| {
        let newline = memchr::memrchr(b'\n', &chunk).map(|at| pending.len() + at + 1);
        pending.extend(chunk);
        let whole: Vec<u8> = pending.drain(..newline.unwrap_or(0)).collect();
        stream::iter(
            String::from_utf8_lossy(&whole)
                .lines()
                .map(|line| Ok(line.to_owned()))
                .collect::<Vec<_>>(),
        )
    };
    chunks.map_ok(split).try_flatten()
}
