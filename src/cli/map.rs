//! `swarm map`.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::plans::{self, TargetTeam};
use super::{Code, args};
use crate::client::Team;
use crate::coordinator::{State, Task};
use crate::os::git::Git;
use crate::protocol::{Event, Refusal, SpawnRequest, Status, TaskId, check_text, text};
use crate::store::{self, fingerprint};
use crate::ui::{self, Bar, Narrator, figures};
use crate::workflow::{self, Item, Map, Plan};

const MAX_INPUT_BYTES: u64 = 256 << 20;

pub fn map(
    team: &Team,
    args::Map {
        prompt,
        items,
        csv,
        reduce,
        schema,
        json,
        fresh,
        each,
        hosting,
    }: args::Map,
) -> Result<Code> {
    [&prompt]
        .into_iter()
        .chain(&reduce)
        .try_for_each(|prompt| check_text("prompt", prompt))?;
    let items = match csv {
        Some(path) => workflow::from_csv(
            &prompt,
            &plans::read_file(&path, MAX_INPUT_BYTES)?,
            &path.display().to_string(),
        )?,
        None => {
            let braced = prompt
                .split('{')
                .skip(1)
                .filter_map(|rest| Some(rest.split_once('}')?.0));
            let mut names = braced
                .filter(|name| !prompt.contains("{}") && name.chars().all(char::is_alphanumeric));
            names.next().inspect(|name| {
                ui::warn(format!(
                    "{{{name}}} stays as it is; {{}} stands for the item, and names need --csv"
                ))
            });
            workflow::from_words(&prompt, with_stdin(items)?)?
        }
    };
    if items.is_empty() {
        ui::note("There are no items.");
        return Ok(Code::Done);
    }
    let schema = schema.as_deref().map(read_schema).transpose()?;
    let mut target = TargetTeam::find(team, &hosting)?;
    let each = SpawnRequest {
        schema: schema.map(Into::into),
        model: target.model.clone(),
        ..each.into()
    };
    let model = target.check_agent(each.kind.as_deref(), None, each.options.isolation)?;
    let definition = each
        .kind
        .as_ref()
        .and_then(|kind| target.definitions.named(kind))
        .map(|known| (&known.prompt, &known.profile));
    let terms = json!([
        model,
        each.kind,
        definition,
        each.options.isolation,
        each.options.base,
        each.options.check,
        each.schema
    ])
    .to_string();
    let isolation = each
        .options
        .isolation
        .or(definition.and_then(|(_, profile)| profile.options.isolation));
    let committed = isolation
        .filter(|isolation| isolation.has_branch())
        .map(|_| committed(each.options.base.as_deref()))
        .transpose()?;
    let items: Vec<_> = items
        .into_iter()
        .map(|item| (key_of(&item, &terms, committed.as_ref()), item))
        .collect();
    let job = fingerprint(
        json!([items.iter().map(|(key, _)| key).collect::<Vec<_>>(), reduce])
            .to_string()
            .as_bytes(),
    );

    let plan = Plan::Map(
        Map {
            items,
            each: SpawnRequest {
                reuse: !fresh,
                ..each
            },
            reduce,
            model,
        }
        .into(),
    );
    let key = if fresh {
        format!("map-{job}-{}", fastrand::u64(..))
    } else {
        format!("map-{job}")
    };
    let spawn = target.task_for(&plan, &format!("map {prompt}"), key)?;
    let Plan::Map(map) = plan else {
        return Ok(Code::Failed);
    };
    let mut watcher = Watcher {
        map: &map,
        narrator: Narrator::new(team.name()),
        counts: None,
    };
    let (state, ended) =
        target.see_through(spawn, |entry, state, task| watcher.see(entry, state, task))?;
    drop(watcher);
    let ended = match ended {
        Ok(ended) => ended,
        Err(code) => return Ok(code),
    };
    let tasks: Vec<Option<&Task>> = map
        .items
        .iter()
        .map(|(key, _)| task_of(&state, key, &map, ended.task_id))
        .collect();
    for ((_, item), task) in map.items.iter().zip(&tasks) {
        match json {
            true => ui::print_json(&row(item, *task, &map))?,
            false if map.reduce.is_none() => ui::print(&section(item, *task))?,
            false => {}
        }
    }
    if map.reduce.is_some() && !ended.result.is_empty() {
        let combined = &ended.result;
        if json {
            ui::print_json(&json!({"item": null, "status": ended.status, "result": combined}))
        } else {
            ui::print(combined)
        }?;
    }
    let completed = tasks
        .iter()
        .flatten()
        .filter(|task| task.status() == Status::Completed);
    let reused = completed
        .clone()
        .filter(|task| task.spec.parent != Some(ended.task_id))
        .count();
    let (done, total) = (completed.count(), text::count(tasks.len() as u64, "item"));
    ui::note(&format!(
        "{done} of {total} completed, {reused} reused; {}",
        spend(&state, ended.task_id)
    ));
    Ok(plans::code_of(&ended))
}

fn with_stdin(words: Vec<String>) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for word in words {
        if word != "-" {
            all.push(word);
            continue;
        }
        let text = std::io::read_to_string(std::io::stdin().take(MAX_INPUT_BYTES + 1));
        let text = text.map_err(|error| {
            Refusal::Mistake(format!("standard input must be UTF-8 text: {error}"))
        })?;
        if text.len() as u64 > MAX_INPUT_BYTES {
            return Err(Refusal::Mistake(format!(
                "standard input may be at most {} MiB; split the job",
                MAX_INPUT_BYTES >> 20
            ))
            .into());
        }
        all.extend(
            text.trim_start_matches('\u{feff}')
                .split(['\r', '\n'])
                .filter(|line| !line.trim().is_empty())
                .take(workflow::MAX_ITEMS + 1)
                .map(str::to_owned),
        );
    }
    Ok(all)
}

fn read_schema(path: &Path) -> Result<String, Refusal> {
    let unusable = |why: &dyn std::fmt::Display| {
        Refusal::Mistake(format!(
            "{} is not a JSON Schema that can be used: {why}",
            path.display()
        ))
    };
    let schema: Value = serde_json::from_str(&plans::read_file(path, 1 << 20)?)
        .map_err(|error| unusable(&error))?;
    jsonschema::validator_for(&schema).map_err(|error| unusable(&error))?;
    Ok(schema.to_string())
}

/// Git's id for each file and folder, as agents in worktrees will see it.
fn committed(base: Option<&str>) -> Result<HashMap<PathBuf, String>> {
    let (git, runtime) = (Git::at(".".as_ref()), super::runtime()?);
    // Where there is no such commit, or it is an agent's, the first task says so or knows better.
    let commit = runtime.block_on(git.commit_of(base.unwrap_or("HEAD")));
    let listing = commit
        .map(|commit| runtime.block_on(git.run(&["ls-tree", "-r", "-t", "-z", &commit])))
        .transpose()?
        .unwrap_or_default();
    let entries = listing
        .split('\0')
        .filter_map(|entry| entry.split_once('\t'));
    entries
        .map(|(object, path)| Ok((std::path::absolute(path)?, object.to_owned())))
        .collect()
}

/// Stands for all that a result depends on: the terms, the prompt, and what is in the files that the item names.
fn key_of(item: &Item, terms: &str, committed: Option<&HashMap<PathBuf, String>>) -> String {
    let words = item
        .value
        .as_object()
        .map_or(vec![&item.value], |row| row.values().collect());
    let contents = words
        .into_iter()
        .filter_map(Value::as_str)
        .filter(|word| !word.is_empty())
        .filter_map(|word| match committed {
            Some(objects) => objects.get(&std::path::absolute(word).ok()?).cloned(),
            None => store::fingerprint_of_files(word.as_ref()),
        });
    format!(
        "item-{}",
        fingerprint(
            format!("{terms}\0{}\0{}", item.prompt, contents.collect::<String>()).as_bytes()
        )
    )
}

/// The task that has this run's result for an item.
fn task_of<'a>(state: &'a State, key: &str, map: &Map, run: TaskId) -> Option<&'a Task> {
    let task = state.tasks.get(state.by_call.get(key)?)?;
    (task.spec.parent == Some(run) || map.each.reuse && task.status() == Status::Completed)
        .then_some(task)
}

fn row(item: &Item, task: Option<&Task>, map: &Map) -> Value {
    let Some(ended) = task.and_then(Task::notification) else {
        return json!({"item": item.value, "status": Status::Pending, "result": null});
    };
    let parsed = map
        .each
        .schema
        .as_ref()
        .filter(|_| ended.reason.is_none())
        .and_then(|_| serde_json::from_str(&ended.result).ok());
    let mut row = json!({"item": item.value, "status": ended.status, "result": parsed.unwrap_or_else(|| Value::from(&*ended.result))});
    if ended.reason.is_some() {
        (row["reason"], row["error"]) = (json!(ended.reason), json!(ended.summary));
    }
    ended
        .changes
        .iter()
        .for_each(|changes| row["branch"] = json!(changes.branch));
    row
}

fn section(item: &Item, task: Option<&Task>) -> String {
    let label = text::preview(&item.label(), 200);
    match task.and_then(Task::notification) {
        Some(ended) if ended.reason.is_none() => {
            let branch = ended
                .changes
                .as_ref()
                .map(|changes| format!(" (branch {})", changes.branch));
            format!("## {label}{}\n{}", branch.unwrap_or_default(), ended.result)
        }
        Some(ended) => {
            format!(
                "## {label} ({}: {})\n{}",
                ended.status,
                text::preview(&ended.summary, 300),
                ended.result
            )
        }
        None => format!("## {label} (not begun)"),
    }
}

fn spend(state: &State, run: TaskId) -> String {
    let spent = state
        .tasks
        .get(&run)
        .map(|task| task.account.spent)
        .unwrap_or_default();
    figures::spend(spent.tokens, Some(spent.usd))
}

struct Watcher<'a> {
    map: &'a Map,
    narrator: Narrator,
    /// The bar, the keys of the items that have not ended, and how many have failed.
    counts: Option<(Bar, HashSet<&'a str>, u64)>,
}

impl Watcher<'_> {
    fn see(&mut self, entry: &crate::protocol::Entry, state: &State, run: TaskId) {
        let (map, total) = (self.map, self.map.items.len() as u64);
        let (bar, left, failed) = self.counts.get_or_insert_with(|| {
            let is_left = |key: &&str| {
                task_of(state, key, map, run).is_none_or(|task| task.notification().is_none())
            };
            let left: HashSet<&str> = map
                .items
                .iter()
                .map(|(key, _)| &**key)
                .filter(is_left)
                .collect();
            (Bar::new(total, total - left.len() as u64), left, 0)
        });
        self.narrator
            .trouble(entry, state)
            .iter()
            .for_each(|line| bar.note(line));
        if let Event::TaskEnded { notification } = &entry.event
            && state
                .tasks
                .get(&notification.task_id)
                .and_then(|task| task.spec.call.as_deref())
                .is_some_and(|key| left.remove(key))
        {
            *failed += u64::from(notification.reason.is_some());
            bar.update(total - left.len() as u64, *failed, &spend(state, run));
        }
    }
}
