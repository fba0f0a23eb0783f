//! Reads a streamed answer: bytes become payloads, payloads events, and events a reply.

use std::error::Error;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::Value;
use sse_stream::SseByteStream;
use tracing::debug;

use super::dialect::{Dialect, END_MARKER, Framing, StreamState};
use super::reply::RawReply;
use super::{Fault, ModelError, ReplyProgress};
use crate::protocol::text;

const MAX_STREAM_MIB: usize = 128;
/// How long a service gets to close its stream after the last event.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);
/// How much of a payload that is not JSON is quoted in the error.
const QUOTED_CHARS: usize = 80;

/// Builds the reply from the body of a response, and passes on its text as that arrives.
///
/// A stream that breaks off is an error, unless it has already said that the reply is whole.
pub async fn assemble(
    dialect: &dyn Dialect,
    chunks: impl Stream<Item = Result<Bytes, ModelError>>,
    mut on_progress: impl FnMut(ReplyProgress<'_>),
) -> Result<RawReply, ModelError> {
    let chunks = limit_size(chunks);
    let mut payloads = pin!(match dialect.framing() {
        Framing::ServerSentEvents => event_payloads(chunks).left_stream(),
        Framing::Lines => line_payloads(chunks).right_stream(),
    });

    let mut assembler = dialect.assembler();
    while let Some(payload) = payloads.next().await {
        let payload = match payload {
            Ok(payload) => payload,
            Err(error) => return assembler.finish().ok_or(error),
        };
        let Some(event) = parse_event(&payload)? else {
            continue;
        };

        let text = assembler.text_in(&event);
        if !text.is_empty() {
            on_progress(ReplyProgress::Text(text));
        }
        match assembler.feed(&event) {
            Ok(StreamState::Open) => {}
            Ok(StreamState::Ended) => {
                drain(payloads).await;
                break;
            }
            Err(error) if assembler.has_output() => return Err(error),
            Err(error) => return Err(error.before_any_output()),
        }
    }

    let reply = assembler.finish();
    reply.ok_or_else(|| ModelError::new(Fault::Cut, "the stream ended before the answer did"))
}

/// Returns `None` for an empty payload, which services send to keep the connection open.
fn parse_event(payload: &str) -> Result<Option<Value>, ModelError> {
    let payload = payload.trim();
    if payload.is_empty() {
        return Ok(None);
    }
    if payload == END_MARKER {
        return Ok(Some(END_MARKER.into()));
    }

    serde_json::from_str(payload).map(Some).map_err(|_| {
        let quoted = text::preview(payload, QUOTED_CHARS);
        let message = format!("the stream holds something that is not JSON: {quoted}");
        ModelError::new(Fault::Cut, message)
    })
}

/// Reads what is left of a stream, because only a connection that was read to its end is reused.
async fn drain(rest: impl Stream) {
    let drained = tokio::time::timeout(DRAIN_TIMEOUT, rest.count()).await;
    if drained.is_err() {
        debug!("the stream stayed open after the reply, so its connection is closed");
    }
}

fn limit_size(
    chunks: impl Stream<Item = Result<Bytes, ModelError>>,
) -> impl Stream<Item = Result<Bytes, ModelError>> {
    let mut received_bytes = 0;
    chunks.map(move |chunk| {
        received_bytes += chunk.as_ref().map_or(0, Bytes::len);
        if received_bytes > MAX_STREAM_MIB << 20 {
            let message = format!("the answer is longer than {MAX_STREAM_MIB} MiB");
            return Err(ModelError::new(Fault::Fatal, message));
        }
        chunk
    })
}

/// The data of each server-sent event. An event without data has an empty payload.
fn event_payloads(
    chunks: impl Stream<Item = Result<Bytes, ModelError>>,
) -> impl Stream<Item = Result<String, ModelError>> {
    SseByteStream::new(chunks)
        .map_ok(|event| event.data.unwrap_or_default())
        .map_err(unwrap_cause)
}

/// Takes our own error back out of the event parser's, if that is what stopped the parser.
fn unwrap_cause(error: sse_stream::Error) -> ModelError {
    let cause = error.source().and_then(|cause| cause.downcast_ref());
    match cause {
        Some(own) => ModelError::clone(own),
        None => ModelError::new(Fault::Cut, error.to_string()),
    }
}

/// Each line that has its line break. What follows the last one was cut off.
fn line_payloads(
    chunks: impl Stream<Item = Result<Bytes, ModelError>>,
) -> impl Stream<Item = Result<String, ModelError>> {
    let mut buffer = LineBuffer::default();
    let batches = chunks.map_ok(move |chunk| stream::iter(buffer.push(&chunk)).map(Ok));
    batches.try_flatten()
}

/// Holds the start of a line until its end arrives.
#[derive(Default)]
struct LineBuffer {
    pending: Vec<u8>,
}

impl LineBuffer {
    /// Adds a chunk, and returns the lines that it completes.
    fn push(&mut self, chunk: &[u8]) -> Vec<String> {
        let Some(last_break) = memchr::memrchr(b'\n', chunk) else {
            self.pending.extend_from_slice(chunk);
            return Vec::new();
        };

        let (ended, rest) = chunk.split_at(last_break + 1);
        let mut whole_lines = std::mem::replace(&mut self.pending, rest.to_vec());
        whole_lines.extend_from_slice(ended);

        let text = String::from_utf8_lossy(&whole_lines);
        text.lines().map(str::to_owned).collect()
    }
}
