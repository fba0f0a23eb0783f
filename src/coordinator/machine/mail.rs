//! Routing mail, and waking the agents that it is for.

use std::collections::HashSet;

use super::requests::Served;
use super::{Action, Machine, Purpose, Requester};
use crate::coordinator::state::Phase;
use crate::protocol::{
    Address, Delivery, Event, Message, Name, Order, Payload, Receipt, Refusal, Response, TaskId,
    TaskSpec, check_text, text,
};

const MAX_LABEL_BYTES: usize = 500;

impl Machine {
    /// `sender` is the agent that writes, or `None` for anyone outside the team.
    pub(super) fn post_letter(
        &mut self,
        requester: Requester,
        sender: Option<&Name>,
        to: &Address,
        id: String,
        from: &str,
        text: String,
    ) -> Served {
        check_text("message", &text)?;
        if id.len().max(from.len()) > MAX_LABEL_BYTES {
            return Err(Refusal::Mistake(format!(
                "`id` and `from` hold at most {MAX_LABEL_BYTES} bytes"
            )));
        }
        if id
            .parse::<TaskId>()
            .is_ok_and(|id| self.state.tasks.contains_key(&id))
        {
            return Err(Refusal::mistake(
                "that `id` belongs to a task's notification",
            ));
        }
        if let Address::Bridge(to) = to {
            if !self.state.bridged.contains(&id) {
                self.record(Event::Bridged {
                    id,
                    from: from.to_owned(),
                    to: to.clone(),
                    text,
                });
            }
            return Ok(Some(Response::Sent(Receipt {
                delivered: self.is_active(),
                notes: Vec::new(),
            })));
        }
        let to = self.state.recipients(to, sender, &self.context.team)?;
        let purpose = Purpose::Message {
            requester,
            sender: sender.cloned(),
            to: to.clone(),
        };
        self.act(Action::Post {
            to,
            message: Message::new(id, from, text, self.now.wall),
            purpose,
        });
        Ok(None)
    }

    pub(super) fn posted(&mut self, purpose: Purpose, error: Option<String>) {
        match (purpose, error) {
            (Purpose::Message { requester, .. }, Some(error)) => {
                self.answer(requester, Err(Refusal::Failed(error)))
            }
            (
                Purpose::Message {
                    requester,
                    sender,
                    to,
                },
                None,
            ) => {
                let is_reached = |name: &Name| {
                    name.is_user() || self.is_up(name) && self.why_unread(name).is_none()
                };
                let notes = to.iter().filter_map(|name| {
                    self.why_unread(name)
                        .or_else(|| self.what_follows(name, sender.as_ref()?))
                });
                let receipt = Receipt {
                    delivered: to.iter().all(is_reached),
                    notes: notes.take(10).collect(),
                };
                self.answer(requester, Ok(Response::Sent(receipt)));
            }
            (Purpose::Announcement(task), None) => self.announced(task),
            // The driver stops the team, and the next coordinator announces it.
            (Purpose::Announcement(_), Some(_)) => {}
        }
    }

    fn why_unread(&self, name: &Name) -> Option<String> {
        let has_mail = self
            .live
            .get(name)
            .is_some_and(|live| !live.inbox.is_empty());
        self.state.why_unread(name).or_else(|| {
            let limit = self.settings.max_tasks;
            (has_mail && self.state.unfinished_task(name).is_none() && self.is_out_of_tasks())
                .then(|| format!("{name} was not woken: the team has started all its {limit} tasks (--max-tasks)"))
        })
    }

    fn what_follows(&self, name: &Name, sender: &Name) -> Option<String> {
        let task = self.state.unfinished_task(name)?.spec.id;
        (self.state.result_recipient(task) == *sender)
            .then(|| format!("The result of {name} (task {task}) will come by itself; end your reply to wait for it."))
    }

    pub(super) fn mail_arrived(&mut self, to: &Name, messages: Vec<Message>) {
        for message in messages
            .iter()
            .filter(|message| self.as_result(to, message).is_none())
            .cloned()
            .collect::<Vec<_>>()
        {
            let Message { id, from, text, .. } = message;
            self.record(Event::MailArrived {
                id,
                from,
                to: to.clone(),
                preview: text::preview(&text, 200),
            });
        }
        self.file_mail(to, messages);
        self.settle(to);
    }

    /// A message counts as a notification only if the journal says that this mailbox is owed it.
    fn as_result(&self, to: &Name, message: &Message) -> Option<Payload> {
        let id = message
            .id
            .parse::<TaskId>()
            .ok()
            .filter(|id| self.state.result_recipient(*id) == *to)?;
        self.state
            .tasks
            .get(&id)?
            .notification()
            .cloned()
            .map(Payload::Result)
    }

    pub(super) fn file_mail(&mut self, to: &Name, messages: Vec<Message>) {
        if to.is_user() {
            return;
        }
        // A workflow has its steps' results by asking.
        if self
            .state
            .agents
            .get(to)
            .is_some_and(|agent| agent.spec.job.is_some())
        {
            return self.act(Action::MarkRead {
                agent: to.clone(),
                ids: messages.into_iter().map(|message| message.id).collect(),
            });
        }
        let deliveries = messages.into_iter().map(|message| Delivery {
            payload: self.as_result(to, &message).unwrap_or(Payload::Letter {
                from: message.from,
                text: message.text,
            }),
            id: message.id,
        });
        self.deliver(to, deliveries.collect());
    }

    pub(super) fn deliver_latest_prompt(&mut self, to: &Name) {
        self.deliver(
            to,
            Vec::from_iter(self.state.agents[to].prompts.last().cloned()),
        );
    }

    fn deliver(&mut self, to: &Name, deliveries: Vec<Delivery>) {
        self.live(to).inbox.extend(deliveries.iter().cloned());
        self.push_mail(to, deliveries);
    }

    /// An order for each delivery, so that no frame outgrows its limit however much mail has piled up.
    pub(super) fn push_mail(&mut self, to: &Name, deliveries: Vec<Delivery>) {
        deliveries
            .into_iter()
            .for_each(|delivery| self.tell(to, Order::Mail(delivery)));
    }

    pub(super) fn taken(&mut self, agent: &Name, ids: Vec<String>) {
        let taken: HashSet<&String> = ids.iter().collect();
        self.live(agent)
            .inbox
            .retain(|delivery| !taken.contains(&delivery.id));
        self.act(Action::MarkRead {
            agent: agent.clone(),
            ids,
        });
    }

    /// Gives an idle agent with mail a task. Its result goes to the lead or its parent if one of them
    /// wrote and is still at work, and otherwise to the user, so that notices cannot ping-pong.
    pub(super) fn wake(&mut self, name: &Name) {
        if !self.is_active()
            || self.state.unfinished_task(name).is_some()
            || self.state.halted(name).is_some()
        {
            return;
        }
        let Some(live) = self
            .live
            .get(name)
            .filter(|_| self.state.agents[name].spec.takes_mail())
        else {
            return;
        };
        let letters = live
            .inbox
            .iter()
            .filter_map(|delivery| match &delivery.payload {
                Payload::Letter { from, text } => Some((
                    self.state
                        .agents
                        .get(from.as_str())
                        .map(|agent| &agent.spec.name),
                    text,
                )),
                Payload::Result(notification) => Some((None, &notification.summary)),
                Payload::Prompt(_) | Payload::Notice(_) => None,
            });
        let letters: Vec<(Option<&Name>, &String)> = letters.collect();
        let by_agent = letters.iter().all(|(sender, _)| sender.is_some());
        let Some((_, about)) = letters
            .first()
            .filter(|_| !(by_agent && self.is_out_of_tasks()))
        else {
            return;
        };
        let own_parent = self.state.agents[name].spec.parent.as_ref();
        let mut superiors = letters
            .iter()
            .filter_map(|(sender, _)| *sender)
            .filter(|sender| sender.is_lead() || Some(*sender) == own_parent);
        let parent = superiors.find_map(|sender| {
            let task = self
                .state
                .unfinished_task(sender)
                .filter(|task| matches!(task.phase, Phase::Pending | Phase::Running))?;
            self.live
                .get(sender)
                .is_none_or(|live| live.run.result.is_none())
                .then_some(task.spec.id)
        });
        let spec = TaskSpec {
            parent,
            by_agent,
            ..self.next_task_of(name, &text::preview(about, 60))
        };
        self.create_task(spec, None);
    }
}
