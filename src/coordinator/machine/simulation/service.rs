//! A model that delegates, writes and stops agents at random, behind a service that sometimes fails.

use fastrand::Rng;
use serde_json::json;

use crate::gateway::Flight;
use crate::model::{Fault, ModelError};
use crate::protocol::{Block, Reply, Stop, ToolCall, Usage};

pub const NAMES: [&str; 5] = ["lead", "mate", "w", "w-2", "w-3"];

pub fn prompt_tokens(flight: &Flight) -> u64 {
    flight.call.draft.size() / 4
}

/// `serial` makes what this reply says unlike anything else.
pub fn reply(flight: &Flight, serial: u64, may_delegate: bool, dice: &mut Rng) -> Reply {
    let calls = if may_delegate { dice.usize(..4) } else { 0 };
    let call = |index: usize| {
        let (name, text) = (
            NAMES[dice.usize(..NAMES.len())],
            format!("{serial}.{index}"),
        );
        let (tool, input) = match dice.u8(..10) {
            0..6 => {
                let budget = dice.bool().then(|| dice.u64(2000..20_000));
                (
                    "Agent",
                    json!({"name": "w", "prompt": text, "run_in_background": dice.bool(), "budget_tokens": budget}),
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
    let output = if dice.u8(..10) == 0 {
        flight.cap
    } else {
        dice.u64(..=flight.cap.min(500))
    };
    let usage = Usage {
        input: prompt_tokens(flight),
        output,
        ..Usage::default()
    };
    Reply {
        model: flight.call.route.target.name.clone(),
        blocks,
        stop: Stop::Done,
        usage,
    }
}

pub fn failure(dice: &mut Rng) -> ModelError {
    let faults = [
        Fault::Throttled,
        Fault::Throttled,
        Fault::Unavailable,
        Fault::Cut,
        Fault::Cut,
        Fault::Unreachable,
        Fault::Fatal,
    ];
    ModelError::new(faults[dice.usize(..faults.len())], "simulated")
}
