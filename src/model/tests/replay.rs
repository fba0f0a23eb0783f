//! Histories that a service would refuse, and the reasoning that each one needs back.

use super::*;
use crate::model::json::items;
use crate::protocol::{ToolCall, ToolResult};

/// A conversation in which `author` has replied with these blocks, and has then been told more.
fn after_reply(author: &str, blocks: Vec<Block>) -> Conversation {
    let answer = |call: &ToolCall| ToolResult {
        id: call.id.clone(),
        content: "ok".into(),
        is_error: false,
    };
    let results: Vec<ToolResult> = Block::calls_of(&blocks).map(answer).collect();

    let model = author.to_owned();
    let mut turns = vec![Turn::User("go".into()), Turn::Assistant { model, blocks }];
    if !results.is_empty() {
        turns.push(Turn::Results(results));
    }
    turns.push(Turn::User("more".into()));
    conversation(turns)
}

fn request_to(name: &str, conversation: &Conversation) -> Value {
    serde_json::from_str(&on_the_wire(&target_named(name), conversation, None)).unwrap()
}

/// The blocks of a chat reply that has these deltas and then a call.
fn blocks_with_call(deltas: &[Value], id: &str) -> Vec<Block> {
    let call = json!({
        "id": id,
        "function": {"name": "Read", "arguments": "{}"},
        "extra_content": {"google": {"thought_signature": "sig"}},
    });
    let deltas = [deltas, &[json!({"tool_calls": [call]})]].concat();
    chat_reply(&deltas, "tool_calls").blocks
}

#[test]
fn a_reply_of_only_thinking_is_sent_to_no_service() {
    for name in ["anthropic/m", "openai/m", "moonshot/kimi-k3", "ollama/m"] {
        let thinking = json!({"type": "reasoning", "thinking": "hm", "reasoning_content": "hm"});

        let request = request_to(name, &after_reply(name, vec![Block::Native(thinking)]));

        let sent = request.to_string();
        assert!(
            !sent.contains("assistant") && !sent.contains("hm"),
            "{sent}"
        );
    }
}

#[test]
fn messages_around_an_empty_reply_are_joined_for_a_model_that_needs_roles_to_alternate() {
    let name = "vllm/google/gemma-4";

    let request = request_to(name, &after_reply(name, Vec::new()));

    assert_eq!(request["messages"][1]["content"], "go\n\nmore");
}

#[test]
fn no_turn_ends_in_thinking() {
    let thinking = Block::Native(json!({"type": "thinking", "signature": "sig"}));
    let blocks = vec![Block::Text("so far".into()), thinking];

    let request = request_to("anthropic/m", &after_reply("anthropic/m", blocks));

    assert_eq!(
        request["messages"][1]["content"],
        json!([{"type": "text", "text": "so far"}])
    );
}

#[test]
fn fragments_of_signed_reasoning_are_merged_and_go_back_until_a_compaction() {
    let fragment = |mut fields: Value| {
        fields["type"] = "reasoning.text".into();
        json!({"reasoning": fields["text"], "reasoning_details": [fields]})
    };
    let fragments = [
        fragment(json!({"text": "Let "})),
        fragment(json!({"text": "me.", "signature": ""})),
        fragment(json!({"signature": "sig"})),
    ];
    let name = "openrouter/anthropic/claude-opus-5.6";
    let mut conversation = after_reply(name, blocks_with_call(&fragments, "1"));

    let before = request_to(name, &conversation);
    conversation.void_signatures();
    let after = request_to(name, &conversation);

    let merged = json!([{"text": "Let me.", "type": "reasoning.text", "signature": "sig"}]);
    assert_eq!(before["messages"][2]["reasoning_details"], merged);
    assert_eq!(before["messages"][2].get("reasoning"), None);
    assert_eq!(after["messages"][2].get("reasoning_details"), None);
}

#[test]
fn gemini_gets_its_own_signature_after_a_compaction_and_a_stand_in_for_anothers_call() {
    let signature_of = |author| {
        let mut conversation = after_reply(author, blocks_with_call(&[], "1"));
        conversation.void_signatures();
        let request = request_to("gemini/m", &conversation);
        request["messages"][2]["tool_calls"][0]["extra_content"]["google"]["thought_signature"]
            .clone()
    };

    assert_eq!(signature_of("gemini/m"), "sig");
    assert_eq!(signature_of("groq/m"), "skip_thought_signature_validator");
}

#[test]
fn kimi_gets_reasoning_with_each_call_and_its_own_ids_which_others_get_plain() {
    let kimi = "moonshot/kimi-k3";
    let blocks = blocks_with_call(&[json!({"reasoning_content": "hm"})], "functions.Read:0");
    let mut own = after_reply(kimi, blocks.clone());
    own.void_signatures();

    let to_author = request_to(kimi, &own);
    let from_another = request_to(kimi, &after_reply("groq/m", blocks));
    let to_claude = request_to("anthropic/m", &own);

    assert_eq!(to_author["messages"][2]["reasoning_content"], "hm");
    assert_eq!(to_author["messages"][3]["tool_call_id"], "functions.Read:0");
    assert_eq!(from_another["messages"][2]["reasoning_content"], " ");
    assert_eq!(
        to_claude["messages"][1]["content"][0]["id"],
        "functions_Read_0"
    );
}

#[test]
fn mistral_gets_its_thinking_as_a_part_short_ids_and_no_message_straight_after_a_result() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]});
    let text = json!({"type": "text", "text": "Not yet"});
    let parts = json!([thinking, text]);
    let blocks = blocks_with_call(&[json!({"content": parts})], "toolu_0123456789");

    let name = "mistral/deepseek-v4";
    let request = request_to(name, &after_reply(name, blocks));

    let messages = items(&request["messages"]);
    let roles: Vec<&Value> = messages.iter().map(|message| &message["role"]).collect();
    assert_eq!(
        roles,
        ["system", "user", "assistant", "tool", "assistant", "user"]
    );
    assert_eq!(messages[2]["content"], parts);
    assert_eq!(messages[3]["tool_call_id"].as_str().unwrap().len(), 9);
    assert_eq!(
        messages[3]["tool_call_id"],
        messages[2]["tool_calls"][0]["id"]
    );
    assert_eq!(messages[2].get("reasoning_content"), None);
    assert_eq!(request.get("stream_options"), None);
}

#[test]
fn ollama_and_vllm_get_their_thinking_back_in_the_field_that_it_came_in() {
    let line = json!({"message": {"content": "so", "thinking": "hm"}, "done": true});
    let sent = format!("{line}\n");
    let from_ollama = reply_in_one_piece(&target_named("ollama/m"), sent.as_bytes()).unwrap();
    let from_vllm = blocks_with_call(&[json!({"reasoning": "hm"})], "1");

    let to_ollama = request_to("ollama/m", &after_reply("ollama/m", from_ollama.blocks));
    let to_vllm = request_to("vllm/m", &after_reply("vllm/m", from_vllm));

    assert_eq!(to_ollama["messages"][2]["thinking"], "hm");
    assert_eq!(to_vllm["messages"][2]["reasoning"], "hm");
}

#[test]
fn encrypted_reasoning_that_comes_only_at_the_end_goes_back() {
    let [reasoning, message, _] = responses_items();
    let mut early = reasoning.clone();
    early["encrypted_content"] = Value::Null;
    let events = [
        json!({"type": "response.output_item.done", "item": early}),
        json!({"type": "response.output_item.done", "item": message}),
        json!({"type": "response.completed", "response": {"output": [reasoning, message]}}),
    ];
    let blocks = reply(Api::OpenaiResponses, &events).unwrap().blocks;

    let request = request_to("openai/m", &after_reply("openai/m", blocks));

    assert_eq!(request["input"][1], reasoning);
}
