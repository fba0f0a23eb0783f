//! The shared task board. Requests come one at a time, so a claim has exactly one winner.

use super::Machine;
use super::requests::Served;
use crate::protocol::{BoardItem, BoardRequest, Event, ItemStatus, Name, Refusal, Response, text};

const MAX_ITEMS: usize = 10_000;
const MAX_TEXT_BYTES: usize = 20_000;

impl Machine {
    pub(super) fn board(&mut self, agent: &Name, call: String, request: BoardRequest) -> Served {
        let board = Board(&self.state.board);
        let item = match (self.state.board_calls.get(&call), request) {
            (_, BoardRequest::List) => {
                return Ok(Some(Response::Text(
                    board.0.iter().map(|item| board.line(item) + "\n").collect(),
                )));
            }
            (Some(changed), _) => board.get(*changed)?.clone(),
            (
                None,
                BoardRequest::Create {
                    subject,
                    description,
                    blocked_by,
                },
            ) => board.create(subject, description, blocked_by)?,
            (None, BoardRequest::Claim(id)) => board.claim(agent, id)?,
            (None, BoardRequest::Update(id, status)) => board.update(agent, id, status)?,
        };
        let text = format!("{}\n{}", board.line(&item), text::xml(&item.description));
        if !self.state.board_calls.contains_key(&call) {
            self.record(Event::BoardChanged { item, call });
        }
        Ok(Some(Response::Text(text)))
    }
}

struct Board<'a>(&'a [BoardItem]);

impl Board<'_> {
    fn get(&self, id: usize) -> Result<&BoardItem, Refusal> {
        let index = self.0.binary_search_by_key(&id, |item| item.id);
        index
            .map(|index| &self.0[index])
            .map_err(|_| Refusal::Failed(format!("There is no item {id}; TaskList shows them.")))
    }

    fn blockers(&self, item: &BoardItem) -> Vec<usize> {
        item.blocked_by
            .iter()
            .copied()
            .filter(|id| {
                self.get(*id)
                    .is_ok_and(|other| other.status != ItemStatus::Completed)
            })
            .collect()
    }

    fn line(&self, item: &BoardItem) -> String {
        let owner = item
            .owner
            .as_ref()
            .map(|owner| format!(", {owner}"))
            .unwrap_or_default();
        let blockers = Some(self.blockers(item))
            .filter(|ids| !ids.is_empty())
            .map(|ids| format!(", blocked by {}", text::list(ids)));
        format!(
            "Item {} ({}{owner}{}): {}",
            item.id,
            item.status,
            blockers.unwrap_or_default(),
            text::xml(&text::preview(&item.subject, 300))
        )
    }

    /// It can wait only for older items, so there are no cycles.
    fn create(
        &self,
        subject: String,
        description: String,
        blocked_by: Vec<usize>,
    ) -> Result<BoardItem, Refusal> {
        if subject.trim().is_empty()
            || subject.len() + description.len() > MAX_TEXT_BYTES
            || self.0.len() >= MAX_ITEMS
        {
            return Err(Refusal::Failed(format!(
                "An item needs a subject and holds {MAX_TEXT_BYTES} bytes; the board holds {MAX_ITEMS} items."
            )));
        }
        blocked_by
            .iter()
            .try_for_each(|id| self.get(*id).map(drop))?;
        let id = self.0.last().map_or(1, |last| last.id + 1);
        Ok(BoardItem {
            id,
            subject,
            description,
            blocked_by,
            status: ItemStatus::Pending,
            owner: None,
        })
    }

    fn claim(&self, agent: &Name, id: Option<usize>) -> Result<BoardItem, Refusal> {
        let is_free = |item: &&BoardItem| {
            item.status == ItemStatus::Pending && self.blockers(item).is_empty()
        };
        let item = match id.map(|id| self.get(id)).transpose()? {
            Some(item)
                if is_free(&item)
                    || item.status == ItemStatus::InProgress
                        && item.owner.as_ref() == Some(agent) =>
            {
                item
            }
            Some(item) => {
                return Err(Refusal::Failed(format!(
                    "It cannot be claimed. {}",
                    self.line(item)
                )));
            }
            None => self
                .0
                .iter()
                .find(is_free)
                .ok_or_else(|| Refusal::failed("No item is free to be claimed."))?,
        };
        Ok(BoardItem {
            status: ItemStatus::InProgress,
            owner: Some(agent.clone()),
            ..item.clone()
        })
    }

    /// Another's item is only for the lead to change.
    fn update(&self, agent: &Name, id: usize, status: ItemStatus) -> Result<BoardItem, Refusal> {
        let item = self.get(id)?;
        match status {
            ItemStatus::InProgress => self.claim(agent, Some(id)),
            _ if item.owner.as_ref().is_some_and(|owner| owner != agent) && !agent.is_lead() => {
                Err(Refusal::Failed(format!(
                    "It is not yours. {}",
                    self.line(item)
                )))
            }
            ItemStatus::Pending => Ok(BoardItem {
                status,
                owner: None,
                ..item.clone()
            }),
            ItemStatus::Completed => Ok(BoardItem {
                status,
                ..item.clone()
            }),
        }
    }
}
