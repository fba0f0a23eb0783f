//! Ordinary trouble, none of which may cost a task: outages, spent credit, replies that do not
//! finish, a context that is smaller than was believed, floods of mail, and crashes.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use super::world::{World, one_in};
use crate::config::Settings;
use crate::coordinator::machine::fixtures;
use crate::gateway::Attempt;
use crate::model::{Fault, ModelError};
use crate::protocol::{Block, Millis, Name, Reply, Request, StopReason, ToolCall};

const MAX_OUTAGE: Millis = 90_000;
const OUTAGE_FAULTS: [Fault; 6] = [
    Fault::Unavailable,
    Fault::Unreachable,
    Fault::Cut,
    Fault::Throttled,
    Fault::RateLimited,
    Fault::OutOfCredit,
];
/// An agent's replies go wrong so often in a row at most, which it must survive.
const MAX_BAD_REPLIES: u32 = 2;

/// The state of a service that is often in trouble.
pub struct Trouble {
    /// How many tokens the service takes, which is far fewer than the catalog says.
    context_window: u64,
    reveals_window: bool,
    /// When the latest outage ends, and how it shows.
    outage: (Millis, Fault),
    /// How many of each agent's replies have gone wrong since its last good one.
    bad_replies: BTreeMap<Name, u32>,
}

impl Trouble {
    pub fn new(rng: &mut Rng) -> Self {
        Self {
            context_window: rng.u64(8000..16_000),
            reveals_window: rng.bool(),
            outage: (0, Fault::Unavailable),
            bad_replies: BTreeMap::new(),
        }
    }
}

/// Limits that no task meets, and an outage timeout that some outages outlast.
pub fn roomy_settings(rng: &mut Rng) -> Settings {
    let mut settings = Settings {
        max_turns: 1000,
        max_restarts: 1000,
        max_requests: rng.u32(1..4),
        outage_timeout: MAX_OUTAGE / 2,
        ..fixtures::settings()
    };
    if one_in(3, rng) {
        settings.fallback_model = Some("anthropic/claude-haiku-5-5".into());
    }
    settings
}

impl World {
    /// Has one thing happen that the team did not ask for, and must get over.
    pub fn cause_trouble(&mut self) {
        match self.rng.u8(..8) {
            0 => self.restart(),
            1 => self.random_process().borrow_mut().kill("SIGKILL"),
            2..5 => self.begin_outage(),
            _ => self.flood_with_mail(),
        }
    }

    /// The error with which the service refuses an attempt, if it does.
    pub fn refusal_in_trouble(&self, attempt: &Attempt) -> Option<ModelError> {
        let trouble = self.trouble.as_ref()?;
        let (ends_at, fault) = trouble.outage;
        let spares_fallback =
            ends_at % 2 == 0 && attempt.call.own_route.target.name != *attempt.call.model();
        if self.now < ends_at && !spares_fallback {
            return Some(ModelError::new(fault, "simulated"));
        }

        if attempt.call.conversation.bytes / 4 <= trouble.context_window {
            return None;
        }
        let mut overflow = ModelError::new(Fault::Overflow, "simulated");
        if trouble.reveals_window {
            overflow.sizes.context_window = Some(trouble.context_window);
        }
        Some(overflow)
    }

    /// Makes a reply go wrong now and then.
    pub fn spoil_in_trouble(&mut self, agent: &Name, reply: &mut Reply) {
        let Some(trouble) = &mut self.trouble else {
            return;
        };
        let bad_replies = trouble.bad_replies.entry(agent.clone()).or_default();
        if *bad_replies == MAX_BAD_REPLIES || !one_in(4, &mut self.rng) {
            // Only a call gives an agent its chances anew.
            if Block::calls_of(&reply.blocks).next().is_some() {
                *bad_replies = 0;
            }
            return;
        }
        *bad_replies += 1;

        reply.blocks.truncate(1);
        match self.rng.u8(..4) {
            0 => reply.stop = StopReason::Truncated,
            1 => reply.stop = StopReason::Unknown("network_error".into()),
            2 => reply.blocks.clear(),
            _ => {
                let call = r#"<tool_call>{"name": "SendMessage", "arguments": {}}"#;
                reply.blocks = vec![Block::Text(call.into())];
            }
        }
    }

    fn begin_outage(&mut self) {
        // A service that has never answered is taken to be set up wrongly.
        let model = self.machine.settings.model.as_ref().unwrap();
        if !self.machine.state.models.has_answered(model) {
            return;
        }
        let ends_at = self.now + self.rng.u64(..MAX_OUTAGE);
        let fault = self.rng.choice(OUTAGE_FAULTS).unwrap();
        // Spent credit stops the team at once, and it is started again as quickly.
        let ends_at = if fault == Fault::OutOfCredit {
            self.now + 500
        } else {
            ends_at
        };
        self.trouble.as_mut().unwrap().outage = (ends_at, fault);
    }

    fn flood_with_mail(&mut self) {
        let to = fixtures::name(self.rng.choice(["lead", "mate"]).unwrap());
        for _ in 0..self.rng.usize(1..12) {
            let serial = self.next_serial();
            let filling = "x".repeat(self.rng.usize(..8000));
            self.command(Request::Post {
                id: format!("u{serial}"),
                from: "user".into(),
                to: to.clone().into(),
                text: format!("message {serial} {filling}"),
            });
        }
    }
}

/// A call that ends no task, and sets no budget.
pub fn harmless_tool_call(text: &str, rng: &mut Rng) -> ToolCall {
    let input = json!({"name": "w", "prompt": text, "run_in_background": rng.bool()});
    ToolCall::new("", "Agent", input)
}
