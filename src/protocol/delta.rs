//! How a conversation gets from a worker to whoever makes its model calls.
//!
//! A conversation crosses the socket whole once, and after that only its new turns do. The worker
//! has a [`DeltaEncoder`]. The other end, the coordinator's driver or a node, has the only other
//! copy in a [`HeldConversation`], and passes on a [`ConversationHandle`] in its place.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Conversation, ToolSpec, Turn};

/// A shared prefix shorter than this saves too little to be worth waiting for.
const LONG_PREFIX_BYTES: u64 = 6144;

/// What the other end lacks of a conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConversationDelta {
    Whole(Arc<Conversation>),
    NewTurns(Vec<Turn>),
}

/// All that the machine and the gateway know of a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConversationHandle {
    /// The length of the agent's transcript. With the agent's name, it identifies the call.
    pub position: u64,
    /// An upper bound on the size of the request, in any dialect.
    pub bytes: u64,
    /// Stands for a long system prompt and tool list that other agents may share. Only a
    /// conversation's first call has one.
    pub shared_prefix: Option<u64>,
}

/// The worker's end, which remembers what the other end has.
#[derive(Default)]
pub struct DeltaEncoder {
    edition: u64,
    turns_sent: usize,
}

/// The other end: one agent's conversation, as of its latest model call.
#[derive(Clone)]
pub struct HeldConversation {
    conversation: Arc<Conversation>,
    handle: ConversationHandle,
}

/// The system prompt and the tools of the conversation that came last. Agents that start together
/// are mostly of one type, and then need only one copy of both.
#[derive(Default)]
pub struct LatestPrefix {
    system: Arc<str>,
    tools: Arc<[ToolSpec]>,
}

impl LatestPrefix {
    /// Has a conversation share what it has in common with the one before.
    pub fn share_with(&mut self, conversation: &mut Conversation) {
        if self.system == conversation.system {
            conversation.system = Arc::clone(&self.system);
        }
        if self.tools == conversation.tools {
            conversation.tools = Arc::clone(&self.tools);
        }
        self.system = Arc::clone(&conversation.system);
        self.tools = Arc::clone(&conversation.tools);
    }
}

impl DeltaEncoder {
    pub fn encode(&mut self, conversation: Arc<Conversation>) -> ConversationDelta {
        let is_continued = conversation.edition != 0 && conversation.edition == self.edition;
        let new_turns = conversation.turns.get(self.turns_sent..);
        self.edition = conversation.edition;
        self.turns_sent = conversation.turns.len();

        match new_turns {
            Some(turns) if is_continued => ConversationDelta::NewTurns(turns.to_vec()),
            _ => ConversationDelta::Whole(conversation),
        }
    }

    /// Forgets what was sent, because the other end lets go of it. See `Request::is_pause`.
    pub fn reset(&mut self) {
        *self = Self::default();
    }
}

impl HeldConversation {
    pub fn new(position: u64, conversation: Arc<Conversation>) -> Self {
        let prefix_bytes = conversation.prefix_bytes();
        let turn_bytes: u64 = conversation.turns.iter().map(Turn::request_bytes).sum();

        let mut shared_prefix = None;
        if conversation.turns.len() == 1 && prefix_bytes >= LONG_PREFIX_BYTES {
            shared_prefix = Some(prefix_hash(&conversation));
        }

        let handle = ConversationHandle {
            position,
            bytes: prefix_bytes + turn_bytes,
            shared_prefix,
        };
        Self {
            conversation,
            handle,
        }
    }

    /// Applies a delta to what is held. `None` means that there is nothing to add its turns to.
    pub fn updated(held: Option<Self>, position: u64, delta: ConversationDelta) -> Option<Self> {
        let turns = match delta {
            ConversationDelta::Whole(conversation) => {
                return Some(Self::new(position, conversation));
            }
            ConversationDelta::NewTurns(turns) => turns,
        };

        let mut held = held?;
        held.handle.position = position;
        held.handle.bytes += turns.iter().map(Turn::request_bytes).sum::<u64>();
        held.handle.shared_prefix = None;
        Arc::make_mut(&mut held.conversation).turns.extend(turns);
        Some(held)
    }

    pub fn handle(&self) -> ConversationHandle {
        self.handle
    }

    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    /// The turns, for a holder that keeps some of them elsewhere. The handle stays as it is.
    pub fn turns_mut(&mut self) -> &mut [Turn] {
        &mut Arc::make_mut(&mut self.conversation).turns
    }
}

fn prefix_hash(conversation: &Conversation) -> u64 {
    let tool_names: Vec<&String> = conversation.tools.iter().map(|tool| &tool.name).collect();
    BuildHasherDefault::<DefaultHasher>::default().hash_one((&conversation.system, tool_names))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conversation(edition: u64, prompts: &[&str]) -> Arc<Conversation> {
        let turns = prompts.iter().map(|text| Turn::User((*text).into()));
        Arc::new(Conversation {
            turns: turns.collect(),
            edition,
            ..Conversation::default()
        })
    }

    #[test]
    fn only_new_turns_are_sent_and_they_add_up_to_the_whole() {
        let mut encoder = DeltaEncoder::default();
        let first = encoder.encode(conversation(1, &["a"]));
        let second = encoder.encode(conversation(1, &["a", "b"]));
        assert!(matches!(&second, ConversationDelta::NewTurns(turns) if turns.len() == 1));

        let held = HeldConversation::updated(None, 1, first);
        let held = HeldConversation::updated(held, 2, second).unwrap();

        let whole = HeldConversation::new(2, conversation(1, &["a", "b"]));
        assert_eq!(held.conversation(), whole.conversation());
        assert_eq!(held.handle(), whole.handle());
    }

    #[test]
    fn only_an_equal_system_prompt_is_shared() {
        let mut latest = LatestPrefix::default();
        let [first, second, third] = ["a", "b", "b"].map(|system| {
            let mut conversation = Conversation {
                system: system.into(),
                ..Conversation::default()
            };
            latest.share_with(&mut conversation);
            conversation.system
        });

        assert_eq!([&*first, &*second, &*third], ["a", "b", "b"]);
        assert!(Arc::ptr_eq(&second, &third));
    }

    #[test]
    fn a_conversation_that_was_rewritten_is_sent_whole() {
        let mut encoder = DeltaEncoder::default();
        encoder.encode(conversation(1, &["a"]));

        let delta = encoder.encode(conversation(2, &["summary", "b"]));

        assert!(matches!(delta, ConversationDelta::Whole(_)));
    }
}
