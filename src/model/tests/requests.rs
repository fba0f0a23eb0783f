//! What a service is sent, and above all what it gets back of its own replies.

use std::path::Path;

use super::*;
use crate::model::json::items;
use crate::protocol::{Content, Image, ToolCall, ToolResult};

/// The request that follows a reply, once its calls have been answered.
fn request_after(target: &Target, reply: Reply) -> Value {
    let mut results = Vec::new();
    for call in Block::calls_of(&reply.blocks) {
        results.push(ToolResult {
            id: call.id.clone(),
            content: "ok".into(),
            is_error: false,
        });
    }
    let turns = vec![
        Turn::User("go".into()),
        Turn::Assistant {
            model: reply.model,
            blocks: reply.blocks,
        },
        Turn::Results(results),
    ];
    serde_json::from_str(&on_the_wire(target, &conversation(turns), None)).unwrap()
}

/// The first request of an agent whose type asks for the highest effort.
fn first_request(api: Api, id: &str) -> Value {
    let conversation = conversation(vec![Turn::User("go".into())]);
    serde_json::from_str(&on_the_wire(&target(api, id), &conversation, Some("max"))).unwrap()
}

#[test]
fn thinking_goes_back_unchanged_to_the_model_that_wrote_it_and_to_no_other() {
    let start = |index: u64, block: &Value| {
        json!({
            "type": "content_block_start",
            "index": index,
            "content_block": block,
        })
    };
    let signature = json!({"type": "signature_delta", "signature": "sig"});
    let unsigned = json!({"type": "thinking", "thinking": "", "signature": ""});
    let signed = json!({"type": "thinking", "thinking": "", "signature": "sig"});
    let redacted = json!({"type": "redacted_thinking", "data": "x"});
    let call = json!({"type": "tool_use", "id": "t1", "name": "Read", "input": {}});
    let events = [
        start(0, &unsigned),
        json!({"type": "content_block_delta", "index": 0, "delta": signature}),
        start(1, &redacted),
        start(2, &json!({"type": "text", "text": " "})),
        start(3, &call),
        json!({"type": "message_stop"}),
    ];
    let reply = reply(Api::Anthropic, &events).unwrap();

    let to_author = request_after(&target(Api::Anthropic, "m"), reply.clone());
    let to_another = request_after(&target(Api::Anthropic, "other"), reply);

    let all_blocks = json!([signed, redacted, call]);
    assert_eq!(to_author["messages"][1]["content"], all_blocks);
    assert_eq!(to_author.to_string().matches("cache_control").count(), 3);
    assert_eq!(to_another["messages"][1]["content"], json!([call]));
}

#[test]
fn responses_items_are_replayed_as_they_came() {
    let reply = reply(Api::OpenaiResponses, &responses_events()).unwrap();

    let request = request_after(&target(Api::OpenaiResponses, "m"), reply);

    let result = json!({"type": "function_call_output", "call_id": "c1", "output": "ok"});
    assert_eq!(items(&request["input"])[1..4], responses_items());
    assert_eq!(request["input"][4], result);
    assert_eq!(request["store"], false);
    assert_eq!(request["max_output_tokens"], CAP);
}

#[test]
fn chat_reasoning_and_signatures_go_back() {
    let signature = json!({"google": {"thought_signature": "sig"}});
    let deltas = [
        json!({"reasoning_content": "hm", "reasoning_details": [{"type": "reasoning.text"}]}),
        json!({"tool_calls": [{"id": "1", "function": {"name": "Read", "arguments": "{broken"}}]}),
        json!({"tool_calls": [{"extra_content": signature}]}),
    ];
    let reply = chat_reply(&deltas, "tool_calls");

    let request = request_after(&target(Api::OpenaiChat, "m"), reply);

    let expected = json!({
        "role": "assistant",
        "content": "",
        "reasoning_content": "hm",
        "reasoning_details": [{"type": "reasoning.text"}],
        "tool_calls": [{
            "id": "1",
            "type": "function",
            "function": {"name": "Read", "arguments": "{}"},
            "extra_content": signature,
        }],
    });
    assert_eq!(request["messages"][2], expected);
}

#[test]
fn ollama_is_told_its_context_and_not_to_truncate() {
    let mut target = target(Api::Ollama, "m");
    target.context_window = 8192;
    let reply = reply_in_pieces(&target, OLLAMA_NATIVE.as_bytes(), 64).unwrap();

    let request = request_after(&target, reply);

    assert_eq!(request["truncate"], false);
    assert_eq!(request["shift"], false);
    assert_eq!(request["options"]["num_ctx"], 8192);
    assert_eq!(request["messages"][3]["tool_name"], "Read");
}

#[test]
fn an_effort_is_sent_in_the_models_own_words_or_not_at_all() {
    let current = first_request(Api::Anthropic, "claude-opus-5-6");
    let older = first_request(Api::Anthropic, "claude-haiku-4-5");
    let openai = first_request(Api::OpenaiResponses, "gpt-6-sol");
    let older_openai = first_request(Api::OpenaiResponses, "gpt-5.5");

    assert_eq!(current["output_config"], json!({"effort": "max"}));
    assert_eq!(older.get("output_config"), None);
    assert_eq!(openai["reasoning"], json!({"effort": "max"}));
    assert_eq!(older_openai["reasoning"], json!({"effort": "xhigh"}));
}

#[test]
fn encrypted_reasoning_is_asked_for_unless_the_model_refuses() {
    let current = first_request(Api::OpenaiResponses, "gpt-6-sol");
    let older = first_request(Api::OpenaiResponses, "gpt-4.1");

    assert_eq!(current["include"], json!(["reasoning.encrypted_content"]));
    assert_eq!(older.get("include"), None);
}

#[test]
fn a_chat_cap_has_the_name_that_the_model_knows() {
    let openai = first_request(Api::OpenaiChat, "o3");
    let other = first_request(Api::OpenaiChat, "qwen3");

    assert_eq!(openai["max_completion_tokens"], CAP);
    assert_eq!(other["max_tokens"], CAP);
}

#[test]
fn a_model_that_needs_reasoning_gets_an_empty_one() {
    let reply = chat_reply(&[json!({"content": "hello"})], "stop");

    let request = request_after(&target(Api::OpenaiChat, "deepseek-chat"), reply);

    assert_eq!(request["messages"][2]["reasoning_content"], "");
}

#[test]
fn agents_of_one_type_share_a_cache_key_and_a_breakpoint() {
    let request = |system: &str, prompt: &str| {
        let mut conversation = conversation(vec![Turn::User(prompt.into())]);
        conversation.system = system.into();
        let sent = on_the_wire(&target_named("openai/gpt-6.1-sol"), &conversation, None);
        serde_json::from_str::<Value>(&sent).unwrap()
    };
    let first = request("Review", "a.rs");
    let second = request("Review", "b.rs");
    let other_type = request("Plan", "a.rs");

    assert_eq!(first["prompt_cache_key"], second["prompt_cache_key"]);
    assert_ne!(first["prompt_cache_key"], other_type["prompt_cache_key"]);
    let shared = &first["input"][0]["content"][0];
    assert_eq!(shared["prompt_cache_breakpoint"]["mode"], "explicit");
    assert_eq!(*shared, second["input"][0]["content"][0]);
    assert_eq!(second["input"][0]["content"][1]["text"], "b.rs");
}

#[test]
fn claude_gets_cache_marks_through_openrouter_and_other_models_do_not() {
    let call = json!({"id": "1", "function": {"name": "Read", "arguments": "{}"}});
    let reply = chat_reply(&[json!({"tool_calls": [call]})], "tool_calls");
    let marks = |name| {
        let request = request_after(&target_named(name), reply.clone());
        request.to_string().matches("cache_control").count()
    };

    assert_eq!(marks("openrouter/anthropic/claude-sonnet-5.6"), 3);
    assert_eq!(marks("openrouter/z-ai/glm-5.4"), 0);
}

/// Stores an image in a folder. In base64, it is `cGl4ZWxz`.
fn image_in(folder: &Path) -> Image {
    let path = folder.join(crate::store::fingerprint(b"pixels"));
    std::fs::write(&path, "pixels").unwrap();
    Image {
        path,
        media_type: "image/png".into(),
        bytes: 6,
        base64: String::new(),
    }
}

#[test]
fn a_prompts_image_reaches_every_api_beside_its_text() {
    let folder = tempfile::tempdir().unwrap();
    let prompt = Content::join(["Compare.".into(), image_in(folder.path()).into()]);
    let conversation = conversation(vec![Turn::User("earlier".into()), Turn::User(prompt)]);

    let url = "data:image/png;base64,cGl4ZWxz";
    for (api, place, expected) in [
        (
            Api::Anthropic,
            "/messages/0/content/1/source/data",
            "cGl4ZWxz",
        ),
        (Api::OpenaiChat, "/messages/1/content/1/image_url/url", url),
        (Api::OpenaiResponses, "/input/1/content/1/image_url", url),
        (Api::Ollama, "/messages/2/images/0", "cGl4ZWxz"),
    ] {
        let sent = on_the_wire(&target(api, "m"), &conversation, None);
        let request: Value = serde_json::from_str(&sent).unwrap();
        assert_eq!(request.pointer(place), Some(&json!(expected)), "{request}");
        assert!(
            sent.contains("earlier") && sent.contains("Compare."),
            "{request}"
        );
    }
}

#[test]
fn an_image_reaches_every_api_in_its_own_form() {
    let folder = tempfile::tempdir().unwrap();
    let image = image_in(folder.path());
    let conversation = conversation(vec![
        Turn::User("go".into()),
        Turn::Assistant {
            model: "other".into(),
            blocks: vec![Block::Call(ToolCall::new("c", "Read", json!({})))],
        },
        Turn::Results(vec![ToolResult {
            id: "c".into(),
            content: Content::join(["An image.".into(), image.into()]),
            is_error: false,
        }]),
    ]);

    let url = "data:image/png;base64,cGl4ZWxz";
    for (api, place, expected) in [
        (
            Api::Anthropic,
            "/messages/2/content/0/content/1/source/data",
            "cGl4ZWxz",
        ),
        (Api::OpenaiChat, "/messages/4/content/1/image_url/url", url),
        (Api::OpenaiResponses, "/input/2/output/1/image_url", url),
        (Api::Ollama, "/messages/4/images/0", "cGl4ZWxz"),
    ] {
        let sent = on_the_wire(&target(api, "m"), &conversation, None);
        let request: Value = serde_json::from_str(&sent).unwrap();
        assert_eq!(request.pointer(place), Some(&json!(expected)), "{request}");
    }

    let sent = on_the_wire(
        &target_named("deepseek/deepseek-v4-pro"),
        &conversation,
        None,
    );
    assert!(sent.contains("your model takes no images") && !sent.contains("cGl4ZWxz"));
}
