//! The guarantees, as the simulation checks them.

use std::collections::HashSet;

use super::world::World;
use crate::protocol::{Event, Record, Status};

impl World {
    pub fn check_always(&self) {
        let (state, settings) = (&self.machine.state, &self.machine.settings);
        assert!(
            self.flights.len() <= settings.max_requests as usize,
            "too many calls in flight"
        );
        let holds_slot = |agent| {
            state
                .latest_task(agent)
                .is_some_and(|task| self.machine.slots.holds(task.spec.id))
        };
        let at_work = state
            .agents
            .keys()
            .filter(|agent| !agent.is_lead() && holds_slot(agent))
            .count();
        assert!(
            at_work <= settings.max_workers as usize,
            "too many tasks at work"
        );
        assert!(
            self.flights
                .iter()
                .all(|(flight, _)| holds_slot(&flight.call.agent)),
            "a call without a slot"
        );
        assert!(
            state.account.spent.tokens <= settings.max_tokens.unwrap_or(u64::MAX),
            "the ledger is past --max-tokens"
        );
        assert!(
            state.account.spent.usd <= settings.max_cost.unwrap_or(f64::MAX) + 1e-9,
            "the ledger is past --max-cost"
        );
        assert!(state.tasks_by_agents <= settings.max_tasks);
        for agent in self.workers.keys() {
            let has_task = state.unfinished_task(agent).is_some();
            assert!(
                has_task || state.agents[agent].spec.is_resident(),
                "{agent}'s process has outlived its task"
            );
        }
    }

    pub fn check_at_the_end(&self) {
        let state = &self.machine.state;
        assert!(
            self.replay() == *state,
            "the journal does not add up to the state"
        );
        assert_eq!(
            (self.machine.slots.working(), state.account.reserved.tokens),
            (0, 0),
            "a slot or a reservation has leaked"
        );
        self.check_tasks();
        self.check_mail();
    }

    fn check_tasks(&self) {
        let (state, settings) = (&self.machine.state, &self.machine.settings);
        let billed: u64 = self.billed.iter().map(|(_, tokens)| tokens).sum();
        assert!(
            billed <= state.account.spent.tokens,
            "the service billed more than the ledger has"
        );
        let mut prompts = HashSet::new();
        for entry in &self.journal {
            if let Event::TaskCreated {
                task,
                prompt: Some(prompt),
            } = &entry.event
            {
                assert!(
                    task.call.is_none() || prompts.insert(prompt.text()),
                    "one Agent call started two tasks"
                );
            }
        }
        for (id, task) in &state.tasks {
            let is_end = |event: &Event| matches!(event, Event::TaskEnded { notification } if notification.task_id == *id);
            assert_eq!(
                self.journal
                    .iter()
                    .filter(|entry| is_end(&entry.event))
                    .count(),
                1,
                "{id} ends once"
            );
            let copies = self.mailboxes.iter().flat_map(|(owner, mail)| {
                mail.iter()
                    .filter(|m| m.id == id.as_str())
                    .map(move |_| owner)
            });
            assert_eq!(
                copies.collect::<Vec<_>>(),
                [&state.result_recipient(*id)],
                "{id} is announced once, to its requester"
            );

            let below = self
                .billed
                .iter()
                .filter(|(payer, _)| state.lineage(*payer).any(|above| above.spec.id == *id));
            assert!(
                below.map(|(_, tokens)| tokens).sum::<u64>()
                    <= task.spec.budget_tokens.unwrap_or(u64::MAX),
                "{id} is past its budget"
            );
            assert!(
                task.tally.turns <= settings.max_turns
                    && state.agents[&task.spec.agent].spec.depth <= settings.max_depth
            );
        }
    }

    fn check_mail(&self) {
        let state = &self.machine.state;
        for (owner, id) in &self.acknowledged {
            assert!(
                self.mailboxes[owner]
                    .iter()
                    .any(|message| message.id == *id),
                "{id} was acknowledged but is not stored"
            );
        }
        for (agent, transcript) in &self.transcripts {
            let transcript = transcript.borrow();
            let taken: Vec<_> = transcript.iter().flat_map(Record::mail).collect();
            assert_eq!(
                taken.len(),
                taken.iter().collect::<HashSet<_>>().len(),
                "{agent} was shown a message twice"
            );
            if state
                .latest_task(agent)
                .is_some_and(|task| task.status() == Status::Completed)
            {
                let last = transcript
                    .iter()
                    .rfind(|record| !matches!(record, Record::Task { .. } | Record::System { .. }));
                assert!(
                    matches!(last, None | Some(Record::Assistant(_))),
                    "{agent} completed with something unanswered"
                );
            }
        }
        let mut texts = HashSet::new();
        for (owner, message) in self
            .mailboxes
            .iter()
            .flat_map(|(owner, mail)| mail.iter().map(move |message| (owner, message)))
        {
            assert!(
                texts.insert(&message.text),
                "{} was sent twice",
                message.text
            );
            let may_wait = !state.agents.contains_key(owner)
                || state.halted(owner).is_some()
                || (message.from != "user" && self.machine.is_out_of_tasks());
            assert!(
                may_wait || self.has_taken(owner, &message.id),
                "{owner} never got {}",
                message.id
            );
        }
    }
}
