//! A model that delegates, writes and stops agents at random, behind a service that sometimes fails.

use fastrand::Rng;
use serde_json::json;

use crate::gateway::Attempt;
use crate::model::{Fault, ModelError};
use crate::protocol::{Block, Reply, StopReason, ToolCall, Usage};

pub const NAMES: [&str; 5] = ["lead", "mate", "w", "w-2", "w-3"];

pub fn prompt_tokens(flight: &Attempt) -> u64 {
    flight.call.conversation.bytes / 4
}

/// `serial` makes what this reply says unlike anything else.
pub fn reply(flight: &Attempt, serial: u64, may_delegate: bool, rng: &mut Rng) -> Reply {
    let calls = if may_delegate { rng.usize(..4) } else { 0 };
    let call = |index: usize| {
        let (name, text) = (NAMES[rng.usize(..NAMES.len())], format!("{serial}.{index}"));
        let (tool, input) = match rng.u8(..10) {
            0..6 => {
                let budget = rng.bool().then(|| rng.u64(2000..20_000));
                (
                    "Agent",
                    json!({"name": "w", "prompt": text, "run_in_background": rng.bool(), "budget_tokens": budget}),
                )
            }
            6..9 => ("SendMessage", json!({"to": name, "message": text})),
            _ => ("TaskStop", json!({"task_id": name})),
        };
        Block::Call(ToolCall::new("", tool, input))
    };
    let blocks = [Block::Text(format!("reply {serial}"))]
        .into_iter()
        .chain((0..calls).map(call))
        .collect();
    let output = if rng.u8(..10) == 0 {
        flight.cap
    } else {
        rng.u64(..=flight.cap.min(500))
    };
    let usage = Usage {
        input: prompt_tokens(flight),
        output,
        ..Usage::default()
    };
    Reply {
        model: flight.call.route.target.name.to_string(),
        blocks,
        stop: StopReason::Done,
        usage,
    }
}

pub fn failure(rng: &mut Rng) -> ModelError {
    let faults = [
        Fault::Throttled,
        Fault::Throttled,
        Fault::Unavailable,
        Fault::Cut,
        Fault::Cut,
        Fault::Unreachable,
        Fault::Fatal,
    ];
    ModelError::new(faults[rng.usize(..faults.len())], "simulated")
}
