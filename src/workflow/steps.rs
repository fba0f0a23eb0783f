//! Running a workflow's steps, each as soon as what it needs is there.

use futures_util::stream::{self, FuturesUnordered, StreamExt};
use minijinja::value::{Serde, ValueKind};
use minijinja::{Value, context};

use super::file::{Node, Workflow, Written};
use super::{Outcome, Stage, result_of, template};
use crate::protocol::{
    Cause, Job, ModelName, Name, Reason, SpawnRequest, StepFailure, TaskOptions, text,
};
use crate::tools::Coordinator;

const MAX_FAN_OUT: usize = 100_000;
const CHAT_ROUNDS: u32 = 10;
/// How often a command that a crash cut short is run again, beyond its `retries`.
const INTERRUPTIONS: u32 = 5;

#[derive(Clone, PartialEq)]
enum Status {
    Waiting,
    Running,
    Completed,
    /// Its `when` did not hold. What needs it goes on.
    Skipped,
    /// Something that it needs has failed.
    Blocked,
    Failed(Cause),
}

/// Who does the steps that do not say.
pub struct Cast<'a> {
    pub types: &'a [String],
    pub model: Option<&'a ModelName>,
}

/// What one task of a step came to.
struct Done {
    result: String,
    /// Where its worktree's content is: its own branch, or what it started from.
    branch: Option<String>,
}

struct Progress {
    status: Status,
    /// What templates see of it: its last run, also while a loop has it waiting again.
    value: Value,
    /// How often it has been started, and, if it repeats, which round its loop is in.
    runs: u32,
    round: u32,
}

pub async fn run(
    workflow: &Workflow,
    inputs: &[(String, String)],
    scope: &str,
    cast: &Cast<'_>,
    stage: &Stage<'_, impl Coordinator>,
) -> Outcome {
    let defaults = workflow
        .defaults
        .iter()
        .filter_map(|(name, value)| Some((name, value.as_ref()?)));
    let inputs = Value::from_pairs(
        defaults
            .chain(inputs.iter().map(|(name, value)| (name, value)))
            .map(|(name, value)| (name.clone(), value.clone())),
    );
    let fresh = |_| Progress {
        status: Status::Waiting,
        value: value_of("", Vec::new()),
        runs: 0,
        round: 1,
    };
    let mut schedule = Schedule {
        nodes: &workflow.nodes,
        inputs,
        steps: workflow.nodes.iter().map(fresh).collect(),
    };
    let mut running = FuturesUnordered::new();
    loop {
        while let Some(index) = schedule.next_ready() {
            let (node, context) = (&workflow.nodes[index], schedule.context(Some(index)));
            let turn = Turn {
                node,
                stage,
                cast,
                key: format!("{scope}/{}/{}", node.name, schedule.steps[index].runs),
            };
            running.push(async move { (index, turn.run(context).await) });
        }
        let Some((index, results)) = running.next().await else {
            return schedule.outcome(workflow.output.as_ref());
        };
        schedule.finish(index, results, stage.warn);
    }
}

/// Which step is next: decisions only.
struct Schedule<'a> {
    nodes: &'a [Node],
    inputs: Value,
    steps: Vec<Progress>,
}

impl Schedule<'_> {
    fn next_ready(&mut self) -> Option<usize> {
        loop {
            let is_over = |index: usize| {
                !matches!(self.steps[index].status, Status::Waiting | Status::Running)
            };
            let is_ready = |index: &usize| {
                self.steps[*index].status == Status::Waiting && self.awaited_by(*index).all(is_over)
            };
            let index = (0..self.nodes.len()).find(is_ready)?;
            let is_blocked = self
                .awaited_by(index)
                .any(|need| matches!(self.steps[need].status, Status::Failed(_) | Status::Blocked));
            let step = &mut self.steps[index];
            if !is_blocked {
                (step.status, step.runs) = (Status::Running, step.runs + 1);
                return Some(index);
            }
            (step.status, step.value) = (Status::Blocked, value_of("skipped", Vec::new()));
        }
    }

    fn awaited_by(&self, index: usize) -> impl Iterator<Item = usize> {
        self.nodes[index].awaits.iter().copied()
    }

    fn loops(&self) -> impl Iterator<Item = (usize, &std::collections::BTreeSet<usize>)> {
        self.nodes
            .iter()
            .enumerate()
            .filter_map(|(end, node)| Some((end, &node.cycle.as_ref()?.1)))
    }

    fn finish(
        &mut self,
        index: usize,
        results: Result<Option<Vec<Done>>, Cause>,
        warn: &dyn Fn(String),
    ) {
        (self.steps[index].status, self.steps[index].value) = match results {
            Ok(Some(results)) => (Status::Completed, value_of("completed", results)),
            Ok(None) => (Status::Skipped, value_of("skipped", Vec::new())),
            Err(ending) => (Status::Failed(ending), value_of("failed", Vec::new())),
        };
        let Node {
            name, step, cycle, ..
        } = &self.nodes[index];
        let (Some(repeat), Some((_, body)), Status::Completed) =
            (&step.repeat, cycle, &self.steps[index].status)
        else {
            return;
        };
        let round = self.steps[index].round;
        match template::evaluate(&repeat.condition.value, &self.context(Some(index))) {
            Ok(holds) if !holds.is_true() => {}
            Ok(_) if round == repeat.max_rounds => warn(format!(
                "{name} has had its {round} rounds, and its `while` still holds"
            )),
            Ok(_) => {
                body.iter().for_each(|inner| {
                    (self.steps[*inner].status, self.steps[*inner].round) = (Status::Waiting, 1)
                });
                self.steps[index].round = round + 1;
            }
            Err(why) => self.steps[index].status = Status::Failed(faulty(&repeat.condition, why)),
        }
    }

    fn context(&self, of: Option<usize>) -> Value {
        let context = self
            .loops()
            .filter(|(_, body)| of.is_some_and(|index| body.contains(&index)));
        let round = context
            .min_by_key(|(_, body)| body.len())
            .map_or(1, |(end, _)| self.steps[end].round);
        let steps = self
            .nodes
            .iter()
            .zip(&self.steps)
            .map(|(node, step)| (node.name.clone(), step.value.clone()));
        Value::from_pairs(steps.chain([
            ("inputs".into(), self.inputs.clone()),
            ("round".into(), round.into()),
        ]))
    }

    /// With no `output`, the result of the file's last step.
    fn outcome(&self, output: Option<&Written>) -> Outcome {
        let failed = self
            .nodes
            .iter()
            .zip(&self.steps)
            .filter_map(|(node, step)| match &step.status {
                Status::Failed(ending) => Some(StepFailure {
                    step: node.name.clone(),
                    cause: ending.clone(),
                }),
                _ => None,
            });
        let failures: Vec<StepFailure> = failed.collect();
        let failure = (!failures.is_empty()).then_some(Cause::StepsFailed { failures });
        let last = self
            .steps
            .last()
            .and_then(|step| step.value.get_attr("result").ok())
            .unwrap_or_default();
        match output.map_or(Ok(last.to_string()), |output| {
            filled(output, &self.context(None), template::render)
        }) {
            Ok(output) => (output, failure),
            Err(fault) => (String::new(), failure.or(Some(fault))),
        }
    }
}

fn value_of(status: &str, done: Vec<Done>) -> Value {
    let branch = done
        .last()
        .and_then(|done| done.branch.clone())
        .unwrap_or_default();
    let results: Vec<String> = done.into_iter().map(|done| done.result).collect();
    let result = results.join("\n");
    let lines: Vec<String> = result
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(str::to_owned)
        .collect();
    let json = serde_json::from_str::<serde_json::Value>(text::unfenced(&result))
        .map_or(Value::UNDEFINED, |json| Serde(json).into());
    context! {status, result, results, lines, json, branch}
}

fn faulty(at: &Written, why: String) -> Cause {
    Cause::WorkflowMistake {
        line: at.referenced.line(),
        error: why,
    }
}

fn filled(
    text: &Written,
    context: &Value,
    render: fn(&str, &Value) -> Result<String, String>,
) -> Result<String, Cause> {
    render(&text.value, context).map_err(|why| faulty(text, why))
}

/// One run of one step.
struct Turn<'a, T> {
    node: &'a Node,
    stage: &'a Stage<'a, T>,
    key: String,
    cast: &'a Cast<'a>,
}

impl<T: Coordinator> Turn<'_, T> {
    /// `None` if its `when` does not hold. With `for_each`, that is asked of each item.
    async fn run(&self, context: Value) -> Result<Option<Vec<Done>>, Cause> {
        let Some(list) = &self.node.step.for_each else {
            return Ok(self
                .once(&self.key, context)
                .await?
                .map(|result| vec![result]));
        };
        let fault = |why: String| Cause::WorkflowMistake {
            line: list.referenced.line(),
            error: why,
        };
        let items = list
            .value
            .as_str()
            .map_or(Ok(Serde(&list.value).into()), |list| {
                template::evaluate(list, &context)
            })
            .map_err(fault)?;
        let items = items
            .try_iter()
            .ok()
            .filter(|_| matches!(items.kind(), ValueKind::Seq | ValueKind::Iterable));
        let items: Vec<Value> = items
            .ok_or_else(|| fault("`for_each` needs a list, such as STEP.lines".into()))?
            .take(MAX_FAN_OUT + 1)
            .collect();
        if items.len() > MAX_FAN_OUT {
            return Err(fault(format!(
                "`for_each` takes at most {MAX_FAN_OUT} items"
            )));
        }
        let each = async |(index, item): (usize, Value)| {
            (
                index,
                self.once(
                    &format!("{}/{index}", self.key),
                    context! {item, ..context.clone()},
                )
                .await,
            )
        };
        let mut results: Vec<_> = stream::iter(items.into_iter().enumerate())
            .map(each)
            .buffer_unordered(self.stage.window)
            .collect()
            .await;
        results.sort_by_key(|(index, _)| *index);
        results
            .into_iter()
            .filter_map(|(_, result)| result.transpose())
            .collect::<Result<_, _>>()
            .map(Some)
    }

    async fn once(&self, key: &str, context: Value) -> Result<Option<Done>, Cause> {
        let step = &self.node.step;
        if let Some(when) = &step.when
            && !template::evaluate(&when.value, &context)
                .map_err(|why| faulty(when, why))?
                .is_true()
        {
            return Ok(None);
        }
        let fill = |text: &Option<Written>, render| {
            text.as_ref()
                .map(|text| filled(text, &context, render))
                .transpose()
        };
        let (prompt, command) = (
            fill(&step.prompt, template::render)?,
            fill(&step.run, template::render_command)?,
        );
        let branch_of = |base: String| {
            context
                .get_attr(&base)
                .and_then(|step| step.get_attr("branch"))
                .map_or(base, |branch| branch.to_string())
        };
        let spawn = SpawnRequest {
            prompt: prompt
                .or(step.run.as_ref().map(|run| run.value.clone()))
                .unwrap_or_default(),
            job: command.map(|command| Job::Bash {
                command,
                timeout_ms: None,
                only_stdout: true,
                loopback: None,
            }),
            name: Some(Name::nearest(&self.node.name, "step")).map(|name| {
                if name.is_reserved() {
                    name.numbered(1)
                } else {
                    name
                }
            }),
            kind: step.agent.as_ref().map(|agent| agent.value.clone()),
            model: step
                .model
                .as_ref()
                .map(|model| model.value.as_str().into())
                .or(self.cast.model.cloned()),
            options: TaskOptions {
                isolation: step.isolation,
                base: fill(&step.base, template::render)?
                    .map(branch_of)
                    .filter(|base| !base.is_empty()),
                check: fill(&step.check, template::render_command)?,
            },
            reuse: true,
            ..SpawnRequest::default()
        };
        match &step.chat {
            Some(speakers) => self.chat(key, speakers, spawn).await.map(Some),
            None => self.with_retries(key, spawn).await.map(Some),
        }
    }

    async fn with_retries(&self, key: &str, spawn: SpawnRequest) -> Result<Done, Cause> {
        let (mut failures, mut interruptions) = (0, 0);
        loop {
            let ended = self
                .stage
                .task(
                    key.to_owned(),
                    SpawnRequest {
                        attempt: failures + interruptions,
                        ..spawn.clone()
                    },
                )
                .await;
            let branch = ended
                .as_ref()
                .ok()
                .and_then(|ended| Some(ended.changes.as_ref()?.branch.clone()))
                .or(spawn.options.base.clone());
            match result_of(ended) {
                Err(ending)
                    if ending.reason() == Reason::Crashed
                        && spawn.job.is_some()
                        && interruptions < INTERRUPTIONS =>
                {
                    (self.stage.warn)(format!(
                        "the command of step {} was interrupted, and is run again",
                        self.node.name
                    ));
                    interruptions += 1;
                }
                Err(ending)
                    if failures < self.node.step.retries.into()
                        && !ending.spent_team_budget().is_some() =>
                {
                    failures += 1
                }
                result => return result.map(|result| Done { result, branch }),
            }
        }
    }

    /// Each message comes from a new agent, which is shown those before it.
    async fn chat(
        &self,
        key: &str,
        speakers: &[String],
        topic: SpawnRequest,
    ) -> Result<Done, Cause> {
        let (step, mut said, mut last) = (
            &self.node.step,
            String::new(),
            Done {
                result: String::new(),
                branch: topic.options.base.clone(),
            },
        );
        let ending = step
            .until
            .as_ref()
            .map(|word| format!(" When the matter is settled, and only then, say {word}."))
            .unwrap_or_default();
        let turns = speakers
            .iter()
            .cycle()
            .take(speakers.len() * step.max_rounds.unwrap_or(CHAT_ROUNDS) as usize);
        for (index, speaker) in turns.enumerate() {
            let so_far =
                text::keep_ends(&said, self.stage.context_window as usize, "older messages");
            let (others, goal) = (speakers.join(", "), &topic.prompt);
            let prompt = format!(
                "{goal}\n\n{so_far}You are {speaker}, in a conversation between {others}. Reply with your next message.{ending}"
            );
            let name = Some(Name::nearest(speaker, "speaker")).filter(|name| !name.is_reserved());
            let kind = topic.kind.clone().or_else(|| {
                self.cast
                    .types
                    .iter()
                    .find(|kind| kind.eq_ignore_ascii_case(speaker))
                    .cloned()
            });
            last = self
                .with_retries(
                    &format!("{key}/{index}"),
                    SpawnRequest {
                        prompt,
                        name,
                        kind,
                        options: TaskOptions {
                            base: last.branch,
                            ..topic.options.clone()
                        },
                        ..topic.clone()
                    },
                )
                .await?;
            if step
                .until
                .as_ref()
                .is_some_and(|word| says(&last.result, word))
            {
                return Ok(last);
            }
            said += &format!(
                "<message from=\"{}\">\n{}\n</message>\n\n",
                text::xml(speaker),
                text::xml(&last.result)
            );
        }
        step.until.iter().for_each(|word| {
            (self.stage.warn)(format!(
                "{} has had all its rounds, and nobody said {word}",
                self.node.name
            ))
        });
        Ok(last)
    }
}

/// As a word of its own, and not denied.
fn says(message: &str, word: &str) -> bool {
    message.match_indices(word).any(|(at, _)| {
        let (before, after) = (&message[..at], &message[at + word.len()..]);
        let words = before
            .trim_end_matches(['*', '"', '`'])
            .split_whitespace()
            .rev()
            .map(str::to_lowercase);
        let is_denied = words
            .into_iter()
            .find(|word| word != "yet")
            .is_some_and(|last| last == "not" || last.ends_with("n't"));
        // Other scripts may put no blanks between words.
        let joins = |c: char| c.is_ascii_alphanumeric() || c == '_';
        !(is_denied
            || before.ends_with(joins) && word.starts_with(joins)
            || after.starts_with(joins) && word.ends_with(joins))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_chat_ends_only_on_the_word_itself() {
        let messages = [
            "Agreed, **DONE**.",
            "NOT DONE yet",
            "We aren't yet DONE",
            "NOT_DONE",
            "Not DONE before; now DONE",
        ];
        assert_eq!(
            messages.map(|message| super::says(message, "DONE")),
            [true, false, false, false, true]
        );
        assert!(super::says("我们已经完成了", "完成") && super::says("agreed<done/>", "<done/>"));
    }
}
