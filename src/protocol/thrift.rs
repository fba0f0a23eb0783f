//! A conversation crosses a worker's socket once, and after that only its new turns do.

use std::sync::Arc;

use super::{Conversation, Frame, Request};

/// The worker's end: the edition and the length of what the other end has.
#[derive(Clone, Copy, Default)]
pub struct Abridger(u64, usize);

/// The other end.
#[derive(Default)]
pub struct Restorer(Arc<Conversation>);

impl Abridger {
    pub fn frame(&mut self, id: u64, request: Request) -> Frame {
        if let Request::Call {
            position,
            conversation,
        } = &request
        {
            let Self(edition, sent) =
                std::mem::replace(self, Self(conversation.edition, conversation.turns.len()));
            if let Some(turns) = conversation
                .turns
                .get(sent..)
                .filter(|_| edition != 0 && edition == conversation.edition)
            {
                return Frame::Continue {
                    id,
                    position: *position,
                    turns: turns.to_vec(),
                };
            }
        } else if is_a_pause(&request) {
            *self = Self::default();
        }
        Frame::Ask { id, request }
    }
}

impl Restorer {
    pub fn whole(&mut self, frame: Frame) -> Frame {
        match &frame {
            Frame::Ask {
                request: Request::Call { conversation, .. },
                ..
            } => self.0 = conversation.clone(),
            Frame::Ask { request, .. } if is_a_pause(request) => *self = Self::default(),
            _ => {}
        }
        let Frame::Continue {
            id,
            position,
            turns,
        } = frame
        else {
            return frame;
        };
        Arc::make_mut(&mut self.0).turns.extend(turns);
        Frame::Ask {
            id,
            request: Request::Call {
                position,
                conversation: self.0.clone(),
            },
        }
    }
}

/// Both ends let go then, so that an idle teammate costs the coordinator nothing.
fn is_a_pause(request: &Request) -> bool {
    matches!(request, Request::Rest | Request::Fail(_))
}
