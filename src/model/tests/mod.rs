//! The dialects against recorded streams, and against the quirks that servers are known for.

mod errors;
mod replay;
mod requests;
mod sizes;
mod streams;

use bytes::Bytes;
use serde_json::{Value, json};

use super::request::Body;
use super::{EncodedRequest, ModelError, dialect, stream};
use crate::config::{Catalog, Environment, Target};
use crate::protocol::{Api, Block, Conversation, ModelName, Name, Reply, ToolSpec, Turn};

const OLLAMA_NATIVE: &str = include_str!("../../../tests/fixtures/streams/ollama-native.ndjson");
/// The output cap of every request here.
const CAP: u64 = 128_000;

/// A model of the built-in provider that speaks an API. Nothing is ever sent to it.
fn target(api: Api, id: &str) -> Target {
    let provider = match api {
        Api::Anthropic => "anthropic",
        Api::OpenaiResponses => "openai",
        Api::OpenaiChat => "vllm",
        Api::Ollama => "ollama",
        Api::Script => "script",
    };
    target_named(&format!("{provider}/{id}"))
}

fn target_named(name: &str) -> Target {
    let catalog = Catalog::new(Environment::new()).unwrap();
    catalog.route(&ModelName::from(name)).unwrap().target
}

fn conversation(turns: Vec<Turn>) -> Conversation {
    let read = ToolSpec {
        name: "Read".into(),
        description: "Reads".into(),
        schema: json!({"type": "object"}).into(),
    };
    Conversation {
        system: "Be brief".into(),
        tools: [read].into(),
        turns,
        ..Conversation::default()
    }
}

fn encode(target: &Target, conversation: &Conversation, effort: Option<&str>) -> Body {
    let request = EncodedRequest::new(target, &Name::lead(), conversation, effort);
    request.body.unwrap()
}

/// The body of a request, as the service would get it.
fn on_the_wire(target: &Target, conversation: &Conversation, effort: Option<&str>) -> String {
    let body = encode(target, conversation, effort);
    let max_bytes = body.max_bytes();
    let Body::Http(body) = body else {
        panic!("a script is sent no request");
    };

    let sent = body.with_cap(target, CAP);
    assert!(sent.len() as u64 <= max_bytes);
    String::from_utf8(sent.into()).unwrap()
}

/// Reads a stream that arrives in pieces of this many bytes.
fn reply_in_pieces(target: &Target, sent: &[u8], piece: usize) -> Result<Reply, ModelError> {
    let chunks = sent.chunks(piece).map(Bytes::copy_from_slice).map(Ok);
    let chunks = futures_util::stream::iter(chunks);
    let dialect = dialect::of(target.api).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();

    let raw = runtime.block_on(stream::assemble(dialect, chunks, |_| {}))?;

    let request_bytes = encode(target, &conversation(Vec::new()), None).max_bytes();
    Ok(raw.clean_up(target, &["Read".into()], request_bytes))
}

fn reply_in_one_piece(target: &Target, sent: &[u8]) -> Result<Reply, ModelError> {
    reply_in_pieces(target, sent, usize::MAX)
}

fn server_sent(events: &[Value]) -> String {
    let framed = events.iter().map(|event| format!("data: {event}\n\n"));
    framed.collect()
}

fn reply(api: Api, events: &[Value]) -> Result<Reply, ModelError> {
    reply_in_one_piece(&target(api, "m"), server_sent(events).as_bytes())
}

fn chat_reply(deltas: &[Value], finish_reason: &str) -> Reply {
    let mut events = Vec::new();
    for delta in deltas {
        events.push(json!({"choices": [{"delta": delta}]}));
    }
    events.push(json!({"choices": [{"delta": {}, "finish_reason": finish_reason}]}));
    reply(Api::OpenaiChat, &events).unwrap()
}

fn headlines(reply: &Reply) -> Vec<String> {
    let calls = Block::calls_of(&reply.blocks);
    calls.map(|call| call.headline()).collect()
}

/// The output of a reply in the Responses API: reasoning, a message and a call.
fn responses_items() -> [Value; 3] {
    [
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}),
        json!({
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "phase": "commentary",
            "content": [{"type": "output_text", "text": "见", "annotations": []}],
        }),
        json!({
            "type": "function_call",
            "id": "fc_1",
            "call_id": "c1",
            "name": "Read",
            "arguments": r#"{"file_path":"secret.txt"}"#,
        }),
    ]
}

fn responses_events() -> Vec<Value> {
    let usage = json!({
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
        "output_tokens": 5,
    });

    let mut events = Vec::new();
    for item in responses_items() {
        events.push(json!({"type": "response.output_item.done", "item": item}));
    }
    events.push(json!({"type": "response.completed", "response": {"usage": usage}}));
    events
}
