//! `/clear` and `/compact`, with which the user tends a lead's conversation between its tasks.
//!
//! Each is a task of its own, in which the model is asked for no answer. Mail that is left over
//! from an interruption is dealt with here too, since it would set the model going.

use super::{Host, TaskRun, prompts};
use crate::protocol::{Cause, Delivery, Payload, Record, Upkeep};
use crate::tools::hooks::Occurrence;

/// How much of each interrupted task's result is kept through a compaction.
const RESULT_BYTES: usize = 2000;

impl<H: Host> TaskRun<'_, H> {
    /// `id` is that of the prompt which asks for this.
    pub(super) async fn keep_up(
        &self,
        upkeep: Upkeep,
        arguments: &str,
        id: String,
    ) -> Result<(), Cause> {
        let leftovers = self.leftover_results();
        let mut mail = Vec::from_iter(leftovers.iter().map(|result| result.id.clone()));

        if upkeep == Upkeep::Clear {
            mail.push(id);
            return self.clear(mail).await;
        }
        if !leftovers.is_empty() {
            let results = leftovers
                .iter()
                .map(|result| prompts::news(result, RESULT_BYTES));
            self.note(&Vec::from_iter(results).join("\n"), mail)?;
        }
        self.compact_on_request(arguments)?;
        self.record(Record::Dropped { mail: vec![id] })
    }

    async fn clear(&self, mail: Vec<String>) -> Result<(), Cause> {
        self.record(Record::Cleared { mail })?;
        self.instructions.take();
        self.record_system_prompt()?;

        let context = self.fire(Occurrence::session_start("clear")).await.context;
        if context.is_empty() {
            return Ok(());
        }
        self.note(&prompts::from_hooks(&context), Vec::new())
    }

    fn note(&self, words: &str, mail: Vec<String>) -> Result<(), Cause> {
        let content = prompts::reminder(words).into();
        self.record(Record::Noted { content, mail })
    }

    fn leftover_results(&self) -> Vec<Delivery> {
        let history = self.history();
        let is_left_over = |mail: &&Delivery| {
            matches!(mail.payload, Payload::Result(_)) && !history.has_taken(&mail.id)
        };
        self.agent
            .inbox
            .borrow()
            .iter()
            .filter(is_left_over)
            .cloned()
            .collect()
    }
}
