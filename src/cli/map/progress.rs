//! A map's progress bar, with a line above it for whatever goes wrong.

use std::collections::HashSet;

use super::spend;
use crate::client::MapRun;
use crate::coordinator::{State, Task};
use crate::protocol::{Entry, Event, Name};
use crate::ui::{Bar, Heading, Narrator};

/// Shows how far a map has come. Dropping it takes the bar off the screen.
pub struct ProgressView<'a> {
    map: &'a MapRun,
    narrator: Narrator,
    /// This is made at the first entry, whose state says which items have results already.
    counter: Option<ItemCounter<'a>>,
}

struct ItemCounter<'a> {
    bar: Bar,
    total: u64,
    /// The keys of the items that have not ended.
    remaining: HashSet<&'a str>,
    failed: u64,
}

impl<'a> ProgressView<'a> {
    pub fn new(team: &Name, map: &'a MapRun) -> Self {
        Self {
            map,
            narrator: Narrator::new(team, Heading::Item),
            counter: None,
        }
    }

    /// Shows an entry, which must be part of the state.
    pub fn show(&mut self, entry: &Entry, state: &State) {
        let counter = self
            .counter
            .get_or_insert_with(|| ItemCounter::new(self.map, state));
        for line in self.narrator.trouble(entry, state) {
            counter.bar.note(&line);
        }

        let Event::TaskEnded { notification } = &entry.event else {
            return;
        };
        let task = state.tasks.get(&notification.task_id);
        let Some(key) = task.and_then(|task| task.spec.call.as_deref()) else {
            return;
        };
        let is_item = counter.remaining.remove(key);
        if !is_item {
            return;
        }

        if notification.reason.is_some() {
            counter.failed += 1;
        }
        let ended = counter.total - counter.remaining.len() as u64;
        let spend = spend(self.map, state);
        counter.bar.update(ended, counter.failed, &spend);
    }
}

impl<'a> ItemCounter<'a> {
    fn new(map: &'a MapRun, state: &State) -> Self {
        let mut remaining = HashSet::new();
        for (key, _) in &map.plan.items {
            let ended = map.task_of(key, state).and_then(Task::notification);
            if ended.is_none() {
                remaining.insert(key.as_str());
            }
        }

        let total = map.plan.items.len() as u64;
        Self {
            bar: Bar::new(total, total - remaining.len() as u64),
            total,
            remaining,
            failed: 0,
        }
    }
}
