//! The rules of the team's board, and how its items read. Nothing here changes the state.

use super::State;
use crate::protocol::{BoardItem, ItemStatus, Name, Refusal, markup, text};

const MAX_ITEMS: usize = 10_000;
/// The limit on an item's subject and description together.
const MAX_TEXT_BYTES: usize = 20_000;
/// How many characters of its subject an item's line shows.
const SUBJECT_CHARS: usize = 300;

impl State {
    pub fn board(&self) -> Board<'_> {
        Board { items: &self.board }
    }
}

/// A view of the board. A change returns the item as it would be, for the machine to record.
pub struct Board<'a> {
    /// The items, in the order of their ids.
    items: &'a [BoardItem],
}

impl Board<'_> {
    fn find(&self, id: usize) -> Option<&BoardItem> {
        match self.items.binary_search_by_key(&id, |item| item.id) {
            Ok(index) => Some(&self.items[index]),
            Err(_) => None,
        }
    }

    pub fn get(&self, id: usize) -> Result<&BoardItem, Refusal> {
        self.find(id)
            .ok_or_else(|| Refusal::Failed(format!("There is no item {id}; TaskList shows them.")))
    }

    /// The ids of the items that this one waits for and that are not completed.
    pub fn blockers(&self, item: &BoardItem) -> Vec<usize> {
        let is_unfinished = |id: &usize| {
            self.find(*id)
                .is_some_and(|other| other.status != ItemStatus::Completed)
        };
        let ids = item.blocked_by.iter().copied();
        ids.filter(is_unfinished).collect()
    }

    pub fn is_free(&self, item: &BoardItem) -> bool {
        item.status == ItemStatus::Pending && self.blockers(item).is_empty()
    }

    pub fn listing(&self) -> String {
        let lines = self.items.iter().map(|item| self.line(item) + "\n");
        lines.collect()
    }

    pub fn details(&self, item: &BoardItem) -> String {
        format!("{}\n{}", self.line(item), markup::inert(&item.description))
    }

    pub fn line(&self, item: &BoardItem) -> String {
        let mut facts = item.status.to_string();
        if let Some(owner) = &item.owner {
            facts.push_str(&format!(", {owner}"));
        }
        let blockers = self.blockers(item);
        if !blockers.is_empty() {
            facts.push_str(&format!(", blocked by {}", text::list(blockers)));
        }

        let subject = markup::inert(&text::preview(&item.subject, SUBJECT_CHARS));
        format!("Item {} ({facts}): {subject}", item.id)
    }

    /// Makes an item. It can wait only for older items, so there are no cycles.
    pub fn create(
        &self,
        subject: String,
        description: String,
        blocked_by: Vec<usize>,
    ) -> Result<BoardItem, Refusal> {
        if subject.trim().is_empty()
            || subject.len() + description.len() > MAX_TEXT_BYTES
            || self.items.len() >= MAX_ITEMS
        {
            return Err(Refusal::Failed(format!(
                "An item needs a subject and holds {MAX_TEXT_BYTES} bytes; \
                 the board holds {MAX_ITEMS} items."
            )));
        }
        for id in &blocked_by {
            self.get(*id)?;
        }

        Ok(BoardItem {
            id: self.items.last().map_or(1, |last| last.id + 1),
            subject,
            description,
            blocked_by,
            status: ItemStatus::Pending,
            owner: None,
        })
    }

    /// Claims an item that is free, or that the agent has claimed already.
    pub fn claim(&self, agent: &Name, id: usize) -> Result<BoardItem, Refusal> {
        let item = self.get(id)?;
        let is_own = item.status == ItemStatus::InProgress && item.owner.as_ref() == Some(agent);
        if !is_own && !self.is_free(item) {
            let line = self.line(item);
            return Err(Refusal::Failed(format!("It cannot be claimed. {line}")));
        }

        let mut claimed = item.clone();
        claimed.status = ItemStatus::InProgress;
        claimed.owner = Some(agent.clone());
        Ok(claimed)
    }

    /// Claims the oldest item that is free.
    pub fn claim_any(&self, agent: &Name) -> Result<BoardItem, Refusal> {
        match self.items.iter().find(|item| self.is_free(item)) {
            Some(item) => self.claim(agent, item.id),
            None => Err(Refusal::failed("No item is free to be claimed.")),
        }
    }

    /// Sets an item's status. Only the lead may change an item that is another agent's.
    pub fn update(
        &self,
        agent: &Name,
        id: usize,
        status: ItemStatus,
    ) -> Result<BoardItem, Refusal> {
        if status == ItemStatus::InProgress {
            return self.claim(agent, id);
        }

        let item = self.get(id)?;
        let is_anothers = item.owner.as_ref().is_some_and(|owner| owner != agent);
        if is_anothers && !agent.is_lead() {
            let line = self.line(item);
            return Err(Refusal::Failed(format!("It is not yours. {line}")));
        }

        let mut updated = item.clone();
        updated.status = status;
        if status == ItemStatus::Pending {
            updated.owner = None;
        }
        Ok(updated)
    }
}
