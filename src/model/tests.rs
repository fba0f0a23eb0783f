//! The dialects against recorded streams, and against the quirks that servers are known for.

use bytes::Bytes;
use proptest::prelude::*;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::*;
use crate::protocol::{Order, Response, ToolResult, Turn};

const LLAMA_ANTHROPIC: &str =
    include_str!("../../tests/fixtures/streams/llama-server-anthropic.sse");
const LLAMA_CHAT: &str = include_str!("../../tests/fixtures/streams/llama-server-openai.sse");
const OLLAMA_ANTHROPIC: &str = include_str!("../../tests/fixtures/streams/ollama-anthropic.sse");
const OLLAMA_NATIVE: &str = include_str!("../../tests/fixtures/streams/ollama-native.ndjson");

fn target(api: Api) -> Target {
    let (name, id, base_url) = ("p/m".into(), "m".into(), "http://127.0.0.1:1".into());
    Target {
        name,
        id,
        api,
        base_url,
        key: None,
        key_variable: None,
        headers: Vec::new(),
        context_window: 8192,
        class: Default::default(),
    }
}

fn conversation(turns: Vec<Turn>) -> Conversation {
    let read = ToolSpec {
        name: "Read".into(),
        description: "Reads".into(),
        schema: json!({"type": "object"}).into(),
    };
    Conversation {
        system: "Be brief".into(),
        tools: vec![read],
        turns,
        edition: 0,
    }
}

fn reply_in_pieces(api: Api, stream: &[u8], piece: usize) -> Result<Reply, ModelError> {
    let chunks = futures_util::stream::iter(
        stream
            .chunks(piece)
            .map(|chunk| Ok(Bytes::copy_from_slice(chunk))),
    );
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let draft = EncodedRequest::new(&target(api), &Name::lead(), &conversation(Vec::new()), None);
    runtime
        .block_on(client::assemble(api, chunks, |_| {}))
        .map(|assembled| draft.settle(&target(api), assembled))
}

fn sse(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("data: {event}\n\n"))
        .collect()
}

fn reply(api: Api, events: &[Value]) -> Result<Reply, ModelError> {
    reply_in_pieces(api, sse(events).as_bytes(), 1 << 20)
}

fn chat_reply(deltas: &[Value], finish: &str) -> Reply {
    let mut events: Vec<_> = deltas
        .iter()
        .map(|delta| json!({"choices": [{"delta": delta}]}))
        .collect();
    events.push(json!({"choices": [{"delta": {}, "finish_reason": finish}]}));
    reply(Api::OpenaiChat, &events).unwrap()
}

fn headlines(reply: &Reply) -> Vec<String> {
    Block::calls_of(&reply.blocks)
        .map(ToolCall::headline)
        .collect()
}

/// The request that follows a reply, once its calls have been answered.
fn next_request(api: Api, reply: Reply) -> Value {
    let answer = |call: &ToolCall| ToolResult {
        id: call.id.clone(),
        content: "ok".into(),
        is_error: false,
    };
    let results = Turn::Results(Block::calls_of(&reply.blocks).map(answer).collect());
    let turns = vec![
        Turn::User("go".into()),
        Turn::Assistant {
            model: reply.model,
            blocks: reply.blocks,
        },
        results,
    ];
    let draft = EncodedRequest::new(&target(api), &Name::lead(), &conversation(turns), None);
    let body = draft.with_cap(&target(api), 128_000);
    assert!(body.len() as u64 <= draft.size());
    serde_json::from_slice(&body).unwrap()
}

fn responses_events() -> Vec<Value> {
    let done = |item| json!({"type": "response.output_item.done", "item": item});
    let usage = json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}, "output_tokens": 5});
    vec![
        done(
            json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}),
        ),
        done(
            json!({"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary",
                    "content": [{"type": "output_text", "text": "见", "annotations": []}]}),
        ),
        done(
            json!({"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "Read", "arguments": "{\"file_path\":\"secret.txt\"}"}),
        ),
        json!({"type": "response.completed", "response": {"usage": usage}}),
    ]
}

fn whole_streams() -> [(Api, String); 5] {
    [
        (Api::Anthropic, LLAMA_ANTHROPIC.into()),
        (Api::Anthropic, OLLAMA_ANTHROPIC.into()),
        (Api::OpenaiChat, LLAMA_CHAT.into()),
        (Api::OpenaiResponses, sse(&responses_events())),
        (Api::Ollama, OLLAMA_NATIVE.into()),
    ]
}

#[test]
fn every_stream_gives_its_call_and_its_tokens() {
    let expected = [
        (1, 270, 0, 21),
        (231, 0, 0, 18),
        (12, 259, 0, 21),
        (10, 60, 30, 5),
        (159, 0, 0, 21),
    ];
    for ((api, stream), (input, cache_read, cache_write, output)) in
        whole_streams().into_iter().zip(expected)
    {
        let reply = reply_in_pieces(api, stream.as_bytes(), 1 << 20).unwrap();
        assert_eq!(headlines(&reply), ["Read secret.txt"]);
        assert_eq!(
            (reply.stop, reply.usage),
            (
                StopReason::Done,
                Usage {
                    input,
                    cache_read,
                    cache_write,
                    output
                }
            )
        );
    }
}

#[test]
fn a_stream_cut_at_any_byte_is_an_error_or_the_whole_answer() {
    for (api, stream) in whole_streams() {
        let whole = reply_in_pieces(api, stream.as_bytes(), 1 << 20).unwrap();
        for cut in 1..stream.len() {
            match reply_in_pieces(api, &stream.as_bytes()[..cut], 1 << 20) {
                Ok(reply) => assert_eq!(reply.blocks, whole.blocks, "{api:?} cut at {cut}"),
                Err(error) => assert_eq!(error.fault, Fault::Cut, "{api:?} cut at {cut}"),
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn how_a_stream_is_split_or_ends_its_lines_changes_nothing(which in 0..5usize, piece in 1..200usize, crlf: bool) {
        let (api, stream) = whole_streams()[which].clone();
        let sent = if crlf { stream.replace('\n', "\r\n") } else { stream.clone() };
        prop_assert_eq!(reply_in_pieces(api, sent.as_bytes(), piece), reply_in_pieces(api, stream.as_bytes(), 1 << 20));
    }
}

#[test]
fn a_call_of_any_depth_can_be_recorded_and_read_back() {
    for depth in 95..135 {
        let arguments = format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
        let call = json!({"tool_calls": [{"id": "c", "function": {"name": "Read", "arguments": arguments}}]});
        let reply = chat_reply(&[call], "tool_calls");
        let answer = Order::Answer {
            id: 0,
            answer: Ok(Response::Reply(reply.into())),
        };
        serde_json::from_str::<Order>(&serde_json::to_string(&answer).unwrap()).unwrap();
    }
}

#[test]
fn thinking_goes_back_unchanged_to_the_model_that_wrote_it_and_to_no_other() {
    let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let mut answer = reply(Api::Anthropic, &[
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "sig"}}),
        start(1, json!({"type": "redacted_thinking", "data": "x"})),
        start(2, json!({"type": "text", "text": " "})),
        start(3, json!({"type": "tool_use", "id": "t1", "name": "Read", "input": {}})),
        json!({"type": "message_stop"}),
    ])
    .unwrap();
    let call = json!({"type": "tool_use", "id": "t1", "name": "Read", "input": {}});
    let request = next_request(Api::Anthropic, answer.clone());
    assert_eq!(
        request["messages"][1]["content"],
        json!([{"type": "thinking", "thinking": "", "signature": "sig"}, {"type": "redacted_thinking", "data": "x"}, call])
    );
    assert_eq!(request.to_string().matches("cache_control").count(), 3);

    answer.model = "p/other".into();
    assert_eq!(
        next_request(Api::Anthropic, answer)["messages"][1]["content"],
        json!([call])
    );
}

#[test]
fn responses_items_are_replayed_as_they_came() {
    let request = next_request(
        Api::OpenaiResponses,
        reply(Api::OpenaiResponses, &responses_events()).unwrap(),
    );
    let sent: Vec<_> = responses_events()[..3]
        .iter()
        .map(|event| event["item"].clone())
        .collect();
    assert_eq!(items(&request["input"])[1..4], sent);
    assert_eq!(
        request["input"][4],
        json!({"type": "function_call_output", "call_id": "c1", "output": "ok"})
    );
    assert_eq!(
        (&request["store"], &request["max_output_tokens"]),
        (&json!(false), &json!(128_000))
    );
}

#[test]
fn chat_calls_are_told_apart_whatever_the_server_leaves_out() {
    let whole =
        |path: &str| json!({"name": "Read", "arguments": json!({"file_path": path}).to_string()});
    let (open, close) = (
        json!({"name": "Read", "arguments": "{\"file_path\":"}),
        |path| json!({"arguments": format!("\"{path}\"}}")}),
    );
    for fragments in [
        json!([{"index": 0, "id": "1", "function": whole("a")}, {"index": 0, "id": "2", "function": whole("b")}]),
        json!([{"id": "", "function": whole("a")}, {"id": "", "function": whole("b")}]),
        json!([{"id": "1", "function": open}, {"function": close("a")}, {"id": "2", "function": whole("b")}]),
        json!([{"index": 0, "id": "1", "function": open}, {"index": 1, "id": "2", "function": open},
               {"index": 0, "id": "1", "function": close("a")}, {"index": 1, "function": close("b")}]),
    ] {
        let deltas: Vec<_> = items(&fragments)
            .iter()
            .map(|fragment| json!({"tool_calls": [fragment]}))
            .collect();
        assert_eq!(
            headlines(&chat_reply(&deltas, "stop")),
            ["Read a", "Read b"],
            "{fragments}"
        );
    }
}

#[test]
fn chat_reasoning_and_signatures_go_back() {
    let signature = json!({"google": {"thought_signature": "sig"}});
    let deltas = [
        json!({"reasoning_content": "hm", "reasoning_details": [{"type": "reasoning.text"}]}),
        json!({"tool_calls": [{"id": "1", "function": {"name": "Read", "arguments": "{broken"}}]}),
        json!({"tool_calls": [{"extra_content": signature}]}),
    ];
    assert_eq!(
        next_request(Api::OpenaiChat, chat_reply(&deltas, "tool_calls"))["messages"][2],
        json!({"role": "assistant", "content": "", "reasoning_content": "hm", "reasoning_details": [{"type": "reasoning.text"}],
               "tool_calls": [{"id": "1", "type": "function", "function": {"name": "Read", "arguments": "{}"}, "extra_content": signature}]})
    );
}

#[test]
fn reasoning_that_is_only_in_the_total_counts_as_output() {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 112});
    let last =
        json!({"choices": [{"delta": {"content": "x"}, "finish_reason": "stop"}], "usage": usage});
    assert_eq!(reply(Api::OpenaiChat, &[last]).unwrap().usage.output, 102);
}

#[test]
fn a_truncated_reply_runs_no_tool_and_still_counts() {
    let deltas = [
        json!({"content": "half", "tool_calls": [{"id": "1", "function": {"name": "Read", "arguments": "{}"}}]}),
    ];
    let reply = chat_reply(&deltas, "length");
    assert_eq!(
        (reply.stop, reply.blocks),
        (StopReason::Truncated, vec![Block::Text("half".into())])
    );
    assert!(reply.usage.input > 0 && reply.usage.output > 0);
}

#[test]
fn ollama_is_told_its_context_and_not_to_truncate() {
    let request = next_request(
        Api::Ollama,
        reply_in_pieces(Api::Ollama, OLLAMA_NATIVE.as_bytes(), 64).unwrap(),
    );
    assert_eq!(
        (
            &request["truncate"],
            &request["shift"],
            &request["options"]["num_ctx"]
        ),
        (&json!(false), &json!(false), &json!(8192))
    );
    assert_eq!(request["messages"][3]["tool_name"], "Read");
}

#[test]
fn errors_are_sorted_by_whether_they_can_pass() {
    for (status, body, fault) in [
        (
            429,
            r#"{"error":{"type":"rate_limit_error","message":"slow"}}"#,
            Fault::Throttled,
        ),
        (
            429,
            r#"{"error":{"code":"insufficient_quota","message":"pay"}}"#,
            Fault::Fatal,
        ),
        (
            429,
            r#"{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}"#,
            Fault::Fatal,
        ),
        (
            429,
            r#"{"error":{"message":"Request too large for m on tokens per min"}}"#,
            Fault::Overflow,
        ),
        (529, "overloaded", Fault::Unavailable),
        (502, "<html>Bad gateway</html>", Fault::Unavailable),
        (
            401,
            r#"{"error":{"message":"invalid x-api-key"}}"#,
            Fault::Fatal,
        ),
        (
            400,
            r#"{"error":{"message":"prompt is too long: 9 tokens > 8 maximum"}}"#,
            Fault::Overflow,
        ),
        (
            400,
            r#"[{"error":{"code":400,"message":"The input token count (9) exceeds the maximum"}}]"#,
            Fault::Overflow,
        ),
    ] {
        assert_eq!(
            ModelError::from_response(status, &HeaderMap::new(), body).fault,
            fault,
            "{body}"
        );
    }
    let headers = HeaderMap::from_iter([("retry-after".parse().unwrap(), "1.5".parse().unwrap())]);
    let error = ModelError::from_response(429, &headers, r#"[{"error":{"message":"slow"}}]"#);
    assert_eq!(
        (
            error.message.as_str(),
            error.retry_after.map(|wait| wait.as_millis())
        ),
        ("HTTP 429: slow", Some(1500))
    );

    let failed = json!({"type": "response.failed", "response": {"error": {"code": "server_error", "message": "oops"}}});
    assert_eq!(
        reply(Api::OpenaiResponses, &[failed]),
        Err(ModelError::new(Fault::Cut, "oops"))
    );
}
