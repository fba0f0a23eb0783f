//! Keeping a conversation within the model's context: a summary takes the place of its older turns.

use super::history::{Compaction, size_of};
use super::kit::Kit;
use super::{Agent, History, Host, prompts};
use crate::protocol::{
    Assignment, Block, Cause, Conversation, Record, Request, Response, Turn, text,
};

/// Compactions in a row, each to half the size of the last, before an overflow is final.
const MOST_ATTEMPTS: u32 = 4;

impl<H: Host> Agent<H> {
    /// Begins a compaction if one is due, and says whether it did. `overflow` is the service's complaint.
    pub(super) fn make_room(
        &self,
        assignment: &Assignment,
        overflow: Option<String>,
    ) -> Result<bool, Cause> {
        let plan = plan(
            &self.history.borrow(),
            assignment.context_window,
            overflow.is_some(),
        );
        match (plan, overflow) {
            (Some(Compaction { keep, room }), _) => self
                .record(Record::Summarising { keep, room })
                .map(|()| true),
            (None, Some(message)) => Err(Cause::ContextOverflow { error: message }),
            (None, None) => Ok(false),
        }
    }

    /// What must not be lost is restated here, not left to the summary.
    pub(super) async fn compact(&self, kit: &Kit, summary: &str) -> Result<(), Cause> {
        let children = match self.ask(Request::Children).await? {
            Response::Text(children) if !children.is_empty() => {
                format!("\nStill at work for you: {children}.")
            }
            _ => String::new(),
        };
        let history = self.history.borrow();
        let room = history.compaction.map_or(0, |plan| plan.room) / 4;
        let fitted = |words: &str, room| {
            text::keep_ends(words, room, "it is in your transcript").into_owned()
        };
        let mut parts = self.briefing(kit);
        let briefs = history.briefs.iter().map(|brief| {
            parts
                .iter()
                .fold(brief.clone(), |brief, part| brief.replace(part, ""))
        });
        let briefs: Vec<_> = briefs
            .map(|brief| fitted(brief.trim(), room / history.briefs.len()))
            .collect();
        parts.extend(briefs);
        parts.push(prompts::reminder(&format!(
            "Above is what you were asked. Your earlier turns are replaced by these notes:\n{}{children}\nGo on from there.",
            text::xml(&fitted(summary, room))
        )));
        drop(history);
        self.record(Record::Compacted {
            text: parts.join("\n\n"),
        })
    }
}

fn plan(history: &History, context_window: u64, has_overflowed: bool) -> Option<Compaction> {
    let turns = &history.conversation.turns;
    // Where the latest turn is most of the conversation, a summary would only take the place of what the model has yet to see.
    let is_mostly_old = || {
        let latest = turns
            .iter()
            .rposition(|turn| matches!(turn, Turn::Assistant { .. }))
            .unwrap_or(0);
        turns[..latest].iter().map(size_of).sum::<usize>() * 4
            > turns[latest..].iter().map(size_of).sum()
    };
    let is_near_the_limit =
        history.attempts == 0 && history.tokens() > context_window * 3 / 4 && is_mostly_old();
    let has_history = || {
        history.attempts > 0
            || turns
                .iter()
                .any(|turn| matches!(turn, Turn::Assistant { .. }))
    };
    if !(has_overflowed || is_near_the_limit) || history.attempts >= MOST_ATTEMPTS || !has_history()
    {
        return None;
    }
    let (size, believed) = (
        turns.iter().map(size_of).sum::<usize>(),
        context_window as usize * 2,
    );
    let room = match history.compaction {
        Some(too_large) => too_large.room.min(size) / 2,
        // The context is smaller than was believed.
        None if has_overflowed => believed.min(size / 2).max(1000),
        None => believed,
    };
    // A call and its results are never parted, so what is kept starts with a reply.
    let mut kept = 0;
    let recent = turns.iter().rev().enumerate().take_while(|(_, turn)| {
        kept += size_of(turn);
        kept <= room / 2 && kept <= size / 2
    });
    let keep = recent
        .filter(|(_, turn)| matches!(turn, Turn::Assistant { .. }))
        .last()
        .map_or(0, |(index, _)| index + 1);
    Some(Compaction { keep, room })
}

/// The older turns as plain text, so that the model summarises them and does not carry them on.
pub fn request(conversation: &Conversation, Compaction { keep, room }: Compaction) -> Conversation {
    let older = &conversation.turns[..conversation.turns.len().saturating_sub(keep)];
    let entries = older.iter().flat_map(|turn| match turn {
        Turn::User(words) => vec![format!("[told] {words}")],
        Turn::Results(results) => results
            .iter()
            .map(|result| format!("[tool result] {}", result.flagged_text()))
            .collect(),
        Turn::Assistant { blocks, .. } => {
            let calls =
                Block::calls_of(blocks).map(|call| format!("\n{} {}", call.name, call.input));
            vec![format!(
                "[agent] {}{}",
                Block::text_of(blocks),
                calls.collect::<String>()
            )]
        }
    });
    let entries: Vec<String> = entries.collect();
    let share = prompts::fair_share(entries.iter().map(String::len).collect(), room);
    let digest: Vec<_> = entries
        .iter()
        .map(|entry| text::keep_ends(entry, share, "shortened"))
        .collect();
    let digest = text::keep_ends(&digest.join("\n\n"), room + room / 4, "shortened").into_owned();
    let ask = format!(
        "<transcript>\n{digest}\n</transcript>\n\n{}",
        include_str!("prompts/summary.md").trim()
    );
    Conversation {
        system: "You summarize the work of agents.".into(),
        tools: Vec::new(),
        turns: vec![Turn::User(ask.into())],
        edition: 0,
    }
}
