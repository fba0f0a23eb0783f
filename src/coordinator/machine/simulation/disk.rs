//! The driver's slow work on files: posts, which may wait for a mailbox's lock, and wrap-ups.

use super::world::{World, one_in};
use crate::agent::PartialWork;
use crate::coordinator::machine::{Input, Purpose};
use crate::protocol::{Message, Millis, Name, TaskId};
use crate::store::ReadMail;

pub struct PendingPost {
    pub to: Vec<Name>,
    pub message: Message,
    pub purpose: Purpose,
    /// The post is not over before this time.
    pub due: Millis,
}

pub struct PendingWrapUp {
    agent: Name,
    task: TaskId,
    /// The wrap-up is not over before this time.
    pub due: Millis,
}

impl World {
    /// Takes on a post, and returns its inputs if it is over at once.
    pub fn begin_post(&mut self, to: Vec<Name>, message: Message, purpose: Purpose) -> Vec<Input> {
        let due = self.random_due_time();
        self.posts.push(PendingPost {
            to,
            message,
            purpose,
            due,
        });

        let index = self.posts.len() - 1;
        if self.is_first_in_line(index) && one_in(3, &mut self.rng) {
            return self.finish_post(index);
        }
        Vec::new()
    }

    /// Whether no earlier post is under way to one of this post's mailboxes.
    pub fn is_first_in_line(&self, index: usize) -> bool {
        let mailboxes = &self.posts[index].to;
        let mut earlier = self.posts[..index].iter().flat_map(|post| &post.to);
        !earlier.any(|mailbox| mailboxes.contains(mailbox))
    }

    pub fn advance_post(&mut self, index: usize) {
        let inputs = if one_in(5, &mut self.rng) {
            // Whoever watches the mailboxes sees the new line before the post is reported over.
            self.store(index)
        } else {
            self.finish_post(index)
        };
        self.feed_all(inputs);
    }

    pub fn begin_wrap_up(&mut self, agent: Name, task: TaskId) {
        let due = self.random_due_time();
        self.wrap_ups.push(PendingWrapUp { agent, task, due });
    }

    pub fn finish_wrap_up(&mut self, index: usize) {
        let PendingWrapUp { agent, task, .. } = self.wrap_ups.swap_remove(index);
        let mut work = PartialWork::of(task);
        for (_, record) in self.remembered_records(&agent) {
            work.add(&record);
        }

        self.feed(Input::WrappedUp {
            task,
            work: Some(work.into_text()),
            changes: Ok(None),
        });
    }

    /// Drops the work of a coordinator that is gone. Its oldest post may have reached the disk.
    pub fn abandon_disk_work(&mut self) {
        if !self.posts.is_empty() && self.rng.bool() {
            self.store(0);
        }
        self.posts.clear();
        self.wrap_ups.clear();
    }

    /// The messages of each mailbox that are not in its agent's transcript.
    pub fn unread_mail(&self) -> Vec<(Name, Vec<Message>)> {
        let mut mail = Vec::new();
        for (owner, messages) in &self.mailboxes {
            let mut unread = messages.clone();
            let read_mail = self.read_mail(owner);
            unread.retain(|message| !read_mail.has(&message.id));
            mail.push((owner.clone(), unread));
        }
        mail
    }

    pub fn has_taken(&self, agent: &Name, id: &str) -> bool {
        self.read_mail(agent).has(id)
    }

    fn read_mail(&self, agent: &Name) -> ReadMail {
        let mut read_mail = ReadMail::default();
        for (_, record) in self.remembered_records(agent) {
            read_mail.add(&record);
        }
        read_mail
    }

    pub fn is_stored(&self, mailbox: &Name, id: &str) -> bool {
        let messages = self.mailboxes.get(mailbox);
        messages.is_some_and(|messages| messages.iter().any(|message| message.id == id))
    }

    /// Ends a post, and returns its `Mail` inputs and its `Posted`.
    fn finish_post(&mut self, index: usize) -> Vec<Input> {
        // An announcement that fails ends the coordinator, which is a fault of its own.
        let may_fail = matches!(self.posts[index].purpose, Purpose::Message { .. });

        let mut inputs = Vec::new();
        let mut error = None;
        if may_fail && self.fault_strikes(20) {
            error = Some("disk full".into());
        } else {
            inputs = self.store(index);
        }

        let purpose = self.posts.remove(index).purpose;
        inputs.push(Input::Posted { purpose, error });
        inputs
    }

    /// Appends a post's message to each mailbox that lacks it, and returns the `Mail` inputs.
    fn store(&mut self, index: usize) -> Vec<Input> {
        let PendingPost { to, message, .. } = &self.posts[index];

        let mut inputs = Vec::new();
        for owner in to {
            if !self.is_stored(owner, &message.id) {
                let mailbox = self.mailboxes.entry(owner.clone()).or_default();
                mailbox.push(message.clone());
                inputs.push(Input::Mail {
                    to: owner.clone(),
                    messages: vec![message.clone()],
                });
            }
        }
        inputs
    }

    /// Most work can end at the next step, but some outlasts a task, a restart or a timeout.
    fn random_due_time(&mut self) -> Millis {
        let delay = match self.rng.u8(..10) {
            0..6 => 0,
            6..9 => self.rng.u64(..500),
            _ => self.rng.u64(..10_000),
        };
        self.now + delay
    }
}
