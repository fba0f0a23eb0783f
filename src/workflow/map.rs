//! An agent for each item, and then, in stages, agents that combine the results.

use std::cell::Cell;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{Item, Outcome, Stage, result_of};
use crate::protocol::{Cause, MapProgress, ModelName, Name, SpawnRequest, text};
use crate::store::fingerprint;
use crate::tools::Coordinator;

#[derive(Serialize, Deserialize)]
pub struct Map {
    /// Each with a key that stands for all that its result depends on.
    pub items: Vec<(String, Item)>,
    /// What every item's agent is started with.
    pub each: SpawnRequest,
    pub reduce: Option<String>,
    pub model: ModelName,
}

impl Map {
    pub(super) async fn run(&self, stage: &Stage<'_, impl Coordinator>) -> Outcome {
        let is_broke = Cell::new(false);
        let start = async |(index, (key, item)): (usize, &(String, Item))| {
            let (name, description) = (
                Name::nearest(&format!("item-{}", index + 1), ""),
                item.label(),
            );
            let spawn = SpawnRequest {
                prompt: item.prompt.clone(),
                name: Some(name),
                description: Some(description),
                ..self.each.clone()
            };
            let result = result_of(stage.task(key.clone(), spawn).await);
            is_broke.set(
                is_broke.get()
                    || result
                        .as_ref()
                        .is_err_and(|cause| cause.spent_team_budget().is_some()),
            );
            // Results are held only where they are needed again.
            (
                index,
                result.map(|result| {
                    if self.reduce.is_some() {
                        result
                    } else {
                        String::new()
                    }
                }),
            )
        };
        let items = self
            .items
            .iter()
            .enumerate()
            .take_while(|_| !is_broke.get());
        let mut results: Vec<_> = stream::iter(items)
            .map(start)
            .buffer_unordered(stage.window)
            .collect()
            .await;
        results.sort_by_key(|(index, _)| *index);

        let done = results.iter().filter(|(_, result)| result.is_ok()).count();
        let progress = MapProgress {
            completed: done as u64,
            total: self.items.len() as u64,
        };
        let failures = || {
            results
                .iter()
                .filter_map(|(_, result)| result.as_ref().err())
        };
        let failure = failures()
            .find(|ending| ending.spent_team_budget().is_some())
            .or(failures().next());
        let failure = failure.map(|first| Cause::ItemsFailed {
            cause: Box::new(first.clone()),
            progress,
        });
        let Some(prompt) = self.reduce.as_ref().filter(|_| done > 0 && !is_broke.get()) else {
            return (
                if self.reduce.is_some() {
                    String::new()
                } else {
                    format!("{progress}.")
                },
                failure,
            );
        };
        let section = |(index, result): &(usize, Result<String, Cause>)| {
            (
                self.items[*index].1.label(),
                result
                    .clone()
                    .unwrap_or_else(|_| "(This item failed, and has no result.)".into()),
            )
        };
        match self
            .reduce(prompt, results.iter().map(section).collect(), stage)
            .await
        {
            Ok(combined) => (combined, failure),
            Err(cause) => (
                String::new(),
                Some(Cause::ReduceFailed {
                    cause: Box::new(cause),
                    progress,
                }),
            ),
        }
    }

    async fn reduce(
        &self,
        prompt: &str,
        mut sections: Vec<(String, String)>,
        stage: &Stage<'_, impl Coordinator>,
    ) -> Result<String, Cause> {
        let room = (stage.context_window as usize * 2)
            .min(2 << 20)
            .saturating_sub(prompt.len());
        if room < 2000 {
            return Err(Cause::NoRoomToReduce);
        }
        loop {
            let batches = batches(&sections, room);
            let note = match batches.len() {
                1 => "",
                _ => {
                    "These are only some of the results. Your answer will be combined with others, so keep what that needs.\n\n"
                }
            };
            let combine = async |batch: String| {
                let prompt = format!("{prompt}\n\n{note}{batch}");
                let key = format!(
                    "reduce-{}",
                    fingerprint(format!("{}\0{prompt}", self.model).as_bytes())
                );
                let (name, model, reuse) = (
                    Some(Name::nearest("reduce", "")),
                    self.each.model.clone(),
                    self.each.reuse,
                );
                result_of(
                    stage
                        .task(
                            key,
                            SpawnRequest {
                                prompt,
                                name,
                                model,
                                reuse,
                                ..SpawnRequest::default()
                            },
                        )
                        .await,
                )
            };
            let mut answers: Vec<String> = stream::iter(batches)
                .map(combine)
                .buffered(stage.window)
                .try_collect()
                .await?;
            if answers.len() <= 1 {
                return Ok(answers.pop().unwrap_or_default());
            }
            sections = answers
                .into_iter()
                .enumerate()
                .map(|(index, answer)| (format!("part {}", index + 1), answer))
                .collect();
        }
    }
}

/// Every batch but the last has two sections or more, so each stage has fewer than the one before.
fn batches(sections: &[(String, String)], room: usize) -> Vec<String> {
    let mut batches: Vec<(usize, String)> = Vec::new();
    for (label, result) in sections {
        let (label, result) = (
            text::xml(&text::preview(label, 200)).replace('"', "&quot;"),
            text::xml(result),
        );
        let section = format!(
            "<result for=\"{label}\">\n{}\n</result>\n",
            text::keep_ends(&result, room / 2 - 400, "it was too long")
        );
        match batches.last_mut() {
            Some((count, batch)) if *count < 2 || batch.len() + section.len() <= room => {
                (*count, *batch) = (*count + 1, std::mem::take(batch) + &section)
            }
            _ => batches.push((1, section)),
        }
    }
    batches.into_iter().map(|(_, batch)| batch).collect()
}
