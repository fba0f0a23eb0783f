//! The user's undos and redos, to any moment of the journal.

use std::collections::BTreeMap;

use super::world::{World, one_in};
use crate::coordinator::Moment;
use crate::coordinator::machine::fixtures;
use crate::protocol::{Entry, Event, Name, Record, Rewind, RewindKind};
use crate::store::{Jump, Timeline};

impl World {
    /// Kills the team, takes it back to a moment after its prompt, and starts it again.
    pub fn rewind(&mut self) {
        self.abandon_disk_work();
        let mut rng = self.rng.fork();
        let remembered = self.remembered_entries();
        let is_prompt = |entry: &&Entry| matches!(entry.event, Event::TaskCreated { .. });
        let after_prompt = remembered.iter().skip_while(|entry| !is_prompt(entry));
        let moments: Vec<&&Entry> = after_prompt
            .skip(1)
            .filter(|entry| Jump::of(entry).is_none())
            .collect();
        let Some(first_forgotten) = rng.choice(moments) else {
            return self.restart();
        };
        let to_seq = first_forgotten.seq - 1;
        let mut moment = Moment::after(to_seq, first_forgotten.at);
        for entry in remembered {
            moment.add(entry);
        }

        let mailboxes = self.mailboxes.clone();
        let acknowledged = self.acknowledged.clone();
        let state = fixtures::replay(&self.journal);
        let positions = self.forget(&moment);
        let undo_seq = self.record_rewind(RewindKind::Undo, to_seq, positions.clone());

        if one_in(4, &mut self.rng) {
            self.mailboxes = mailboxes;
            self.acknowledged = acknowledged;
            self.redo(undo_seq, positions);
            let redone = fixtures::replay(&self.journal);
            assert!(
                redone.agents.keys().eq(state.agents.keys()),
                "a redo has lost an agent"
            );
            assert_eq!(redone.open, state.open, "a redo has changed the tasks");
        }
        self.paid.clear();
        self.restart();
    }

    /// The entries of the journal that no undo has taken back.
    pub fn remembered_entries(&self) -> Vec<&Entry> {
        let timeline = fixtures::timeline(&self.journal);
        let entries = self.journal.iter();
        entries
            .filter(|entry| !timeline.has_forgotten(entry.seq))
            .collect()
    }

    /// The records that an agent remembers, each after its position.
    pub fn remembered_records(&self, agent: &Name) -> Vec<(u64, Record)> {
        let Some(transcript) = self.transcripts.get(agent) else {
            return Vec::new();
        };
        remembered(&transcript.borrow())
    }

    /// Returns the new lengths of the transcripts.
    fn forget(&mut self, moment: &Moment) -> BTreeMap<Name, u64> {
        let mut owners: Vec<Name> = self.mailboxes.keys().cloned().collect();
        owners.retain(|owner| !self.transcripts.contains_key(owner));
        owners.extend(self.transcripts.keys().cloned());

        let mut positions = BTreeMap::new();
        for owner in owners {
            let records = self.remembered_records(&owner);
            let cut = moment.cut(&owner, &records);

            let messages = self.mailboxes.entry(owner.clone()).or_default();
            let forgotten = moment.mail(&owner, messages, &records, &cut).forgets;
            messages.retain(|message| !forgotten.contains(&message.id));
            self.acknowledged
                .retain(|(to, id)| *to != owner || !forgotten.contains(id));

            if records.last().is_some_and(|(last, _)| *last >= cut.from) {
                let mut transcript = self.transcripts[&owner].borrow_mut();
                transcript.push(Record::Rewound { from: cut.from });
                positions.insert(owner, transcript.len() as u64);
            }
        }
        positions
    }

    fn redo(&mut self, undo_seq: u64, mut positions: BTreeMap<Name, u64>) {
        for (agent, length) in &mut positions {
            let from = *length - 1;
            self.transcripts[agent]
                .borrow_mut()
                .push(Record::Rewound { from });
            *length += 1;
        }
        self.record_rewind(RewindKind::Redo, undo_seq - 1, positions);
    }

    fn record_rewind(
        &mut self,
        kind: RewindKind,
        to_seq: u64,
        positions: BTreeMap<Name, u64>,
    ) -> u64 {
        let seq = self.journal.len() as u64 + 1;
        let rewind = Box::new(Rewind {
            kind,
            to_seq,
            point: 0,
            list: String::new(),
            record: String::new(),
            outlasting: Vec::new(),
            positions,
        });
        self.journal.push(Entry {
            at: self.now,
            seq,
            event: Event::Rewound { rewind },
        });
        seq
    }
}

/// The records of a transcript that no undo has taken back, each after its position.
pub fn remembered(transcript: &[Record]) -> Vec<(u64, Record)> {
    let mut jumps = Vec::new();
    let mut records = Vec::new();
    for (at, record) in (0..).zip(transcript) {
        match record {
            Record::Rewound { from } => jumps.push(Jump { from: *from, at }),
            _ => records.push((at, record.clone())),
        }
    }
    let timeline = Timeline::new(&jumps);
    records.retain(|(position, _)| !timeline.has_forgotten(*position));
    records
}
