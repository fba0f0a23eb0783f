//! The size in a conversation's handle is all that the ledger knows of a request, and it reserves
//! by that. So no dialect may make a request that is larger.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::{option, sample};
use serde_json::Map;

use super::*;
use crate::protocol::{HeldConversation, ToolCall, ToolResult};

const HTTP_APIS: [Api; 4] = [
    Api::Anthropic,
    Api::OpenaiChat,
    Api::OpenaiResponses,
    Api::Ollama,
];
/// Short text, in which the overhead of a dialect shows most, with all that JSON must escape.
const TEXT: &str = "[a \"\\\\\n\u{1}见]{0,12}";
/// Tools have names of up to 64 characters, but a model may call any name that it makes up.
const TOOL_NAME: &str = "[a-z]{1,64}|a{300}";
/// Ids with each quirk, and ids of up to 128 bytes, such as an ARN.
const MODEL_ID: &str = "(gpt-4|gpt-6|o3|deepseek|haiku-4|kimi|gemini|anthropic/claude|m)(-a{111})?";

/// One step of a conversation, before it is known which model it is sent to.
#[derive(Clone, Debug)]
enum Step {
    Prompt(String),
    Reply {
        is_own: bool,
        blocks: Vec<Block>,
        result: String,
        is_error: bool,
    },
}

fn any_call() -> impl Strategy<Value = ToolCall> {
    let input = prop_oneof![
        Just(json!({})),
        (TEXT, vec(TEXT, 0..4)).prop_map(|(key, texts)| json!({key: texts})),
        TEXT.prop_map(Value::from),
    ];
    let signature = option::of(TEXT);
    ("[a-z]{1,40}", TOOL_NAME, input, signature).prop_map(|(id, name, input, signature)| {
        let mut native = Map::new();
        if let Some(signature) = signature {
            native.insert("extra_content".into(), signature.into());
        }
        ToolCall {
            id,
            name,
            input,
            native,
        }
    })
}

fn any_block() -> impl Strategy<Value = Block> {
    let native = prop_oneof![
        TEXT.prop_map(|text| json!({"type": "thinking", "thinking": text})),
        TEXT.prop_map(|text| json!({"type": "reasoning", "encrypted_content": text})),
        TEXT.prop_map(|text| json!({"reasoning_content": text})),
        Just(json!({"type": "message", "role": "assistant"})),
    ];
    prop_oneof![
        TEXT.prop_map(Block::Text),
        any_call().prop_map(Block::Call),
        native.prop_map(Block::Native),
    ]
}

fn any_step() -> impl Strategy<Value = Step> {
    // A reply of many calls and nothing else has no other blocks to make up for their overhead.
    let only_calls = vec(any_call().prop_map(Block::Call), 0..24);
    let blocks = prop_oneof![vec(any_block(), 0..5), only_calls];
    let reply = (any::<bool>(), blocks, TEXT, any::<bool>());
    prop_oneof![
        TEXT.prop_map(Step::Prompt),
        Just(Step::Prompt("a".repeat(2000))),
        reply.prop_map(|(is_own, blocks, result, is_error)| Step::Reply {
            is_own,
            blocks,
            result,
            is_error,
        }),
    ]
}

fn any_tool() -> impl Strategy<Value = ToolSpec> {
    (TOOL_NAME, TEXT).prop_map(|(name, description)| ToolSpec {
        name,
        schema: json!({"description": description}).into(),
        description,
    })
}

fn turns_of(step: Step, target: &Target) -> Vec<Turn> {
    match step {
        Step::Prompt(text) => vec![Turn::User(text.into())],
        Step::Reply {
            is_own,
            blocks,
            result,
            is_error,
        } => {
            let answer = |call: &ToolCall| ToolResult {
                id: call.id.clone(),
                content: result.as_str().into(),
                is_error,
            };
            let results: Vec<ToolResult> = Block::calls_of(&blocks).map(answer).collect();
            let model = if is_own {
                target.name.to_string()
            } else {
                String::new()
            };

            let mut turns = vec![Turn::Assistant { model, blocks }];
            if !results.is_empty() {
                turns.push(Turn::Results(results));
            }
            turns
        }
    }
}

fn hold(system: &str, tools: &[ToolSpec], steps: &[Step], target: &Target) -> HeldConversation {
    let turns = steps.iter().flat_map(|step| turns_of(step.clone(), target));
    let conversation = Conversation {
        system: system.into(),
        tools: tools.into(),
        turns: turns.collect(),
        ..Conversation::default()
    };
    HeldConversation::new(0, Arc::new(conversation))
}

#[test]
fn the_handle_bounds_a_request_that_is_nearly_all_overhead() {
    let longest_id = "a".repeat(128);
    let prompt = Step::Prompt(String::new());

    for api in HTTP_APIS {
        let target = target(api, &longest_id);
        let held = hold("", &[], std::slice::from_ref(&prompt), &target);

        let sent = on_the_wire(&target, held.conversation(), Some("medium"));

        assert!(sent.len() as u64 <= held.handle().bytes, "{sent}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_handle_bounds_the_request_in_every_dialect(
        id in MODEL_ID,
        system in TEXT,
        tools in vec(any_tool(), 0..4),
        steps in vec(any_step(), 0..6),
        effort in option::of(sample::select(&["medium", "max"][..])),
    ) {
        for api in HTTP_APIS {
            let target = target(api, &id);
            let held = hold(&system, &tools, &steps, &target);

            let sent = on_the_wire(&target, held.conversation(), effort).len() as u64;

            let bound = held.handle().bytes;
            prop_assert!(sent <= bound, "{api:?} sends {sent} bytes of {bound}");
        }
    }

    #[test]
    fn the_handle_bounds_what_a_script_is_charged_for(steps in vec(any_step(), 0..6)) {
        let target = target(Api::Script, "replies.yaml");
        let held = hold("Be brief", &[], &steps, &target);

        let charged = encode(&target, held.conversation(), None).max_bytes();

        prop_assert!(charged <= held.handle().bytes);
    }
}
