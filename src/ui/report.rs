//! `swarm report`: a team's story on one page that needs nothing else.

use std::collections::HashMap;

use anyhow::Result;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::{figures, listing};
use crate::coordinator::{Agent, State, Task};
use crate::protocol::{Entry, Event, Millis, Name, TaskId, text};
use crate::store::{Mailbox, Reader, TeamDir};

/// A time in which nothing was at work is drawn no longer than this.
const LONGEST_LULL: Millis = 500;
const TEXT_SHOWN: usize = 6000;

/// When things happened, on a clock that skips the lulls.
#[derive(Default)]
struct Timeline {
    now: Millis,
    began: Option<Millis>,
    /// When each was made, began and ended.
    tasks: HashMap<TaskId, [Option<Millis>; 3]>,
    of_agent: HashMap<Name, Vec<TaskId>>,
    deaths: HashMap<Name, Vec<(Millis, String)>>,
    troubles: Vec<String>,
}

pub fn html(team: &TeamDir, is_up: bool) -> Result<String> {
    let (mut state, mut timeline, mut last) = (State::default(), Timeline::default(), None);
    Reader::new(team.journal()).read(|entry: Entry| {
        let (gap, was_down) = (
            entry
                .at
                .saturating_sub(last.replace(entry.at).unwrap_or(entry.at)),
            matches!(entry.event, Event::TeamStarted { .. }),
        );
        timeline.now += if state.has_work() && !was_down {
            gap
        } else {
            gap.min(LONGEST_LULL)
        };
        if was_down && state.coordinator.is_some() {
            timeline.troubles.push(format!(
                "{}  the coordinator had died, and a new one takes over",
                listing::time(entry.at)
            ));
        }
        state.apply(&entry);
        timeline.add(&entry, &state);
    })?;
    if !is_up {
        state.interrupt();
    }
    let total = state.total();
    let dearest = state
        .agents
        .values()
        .map(|agent| agent.tally.spent.tokens)
        .max()
        .unwrap_or(0)
        .max(1);
    let agents = state
        .tree()
        .into_iter()
        .map(|node| timeline.agent(node.agent, node.level, &state, dearest));
    let page = json!({
        "team": team.name(),
        "began": timeline.began.map(listing::time),
        "figures": [
            ["agents", state.agents.len()],
            ["at work", figures::span(timeline.now)],
            ["tokens", figures::tokens(total.tokens)],
            ["cost", total.cost.map_or("not known".into(), figures::dollars)],
            ["restarts", state.agents.values().map(|agent| agent.tally.restarts).sum::<u32>()],
        ],
        "census": state.status_counts(),
        "ticks": Vec::from_iter((0..4).map(|quarter| figures::span(timeline.now * quarter / 4))),
        "agents": agents.collect::<Vec<_>>(),
        "troubles": timeline.troubles,
        "messages": messages(team, &state)?,
    });
    // The name's ending turns on escaping.
    Ok(minijinja::Environment::new().render_named_str(
        "report.html",
        include_str!("report.html"),
        Serde(page),
    )?)
}

impl Timeline {
    fn add(&mut self, entry: &Entry, state: &State) {
        self.began.get_or_insert(entry.at);
        let mut mark = |task: TaskId, stage: usize| {
            _ = self.tasks.entry(task).or_default()[stage].get_or_insert(self.now)
        };
        match &entry.event {
            Event::TaskCreated { task, .. } => {
                mark(task.id, 0);
                self.of_agent
                    .entry(task.agent.clone())
                    .or_default()
                    .push(task.id);
            }
            Event::TaskStarted { task } => mark(*task, 1),
            Event::TaskEnded { notification } => mark(notification.task_id, 2),
            Event::WorkerExited {
                agent,
                death: Some(exit),
                ..
            } => {
                self.deaths
                    .entry(agent.clone())
                    .or_default()
                    .push((self.now, exit.to_string()));
                self.troubles.push(listing::entry(entry, state));
            }
            Event::TaskStopping { .. } | Event::Warning { .. } => {
                self.troubles.push(listing::entry(entry, state))
            }
            _ => {}
        }
    }

    fn percent(&self, at: Millis) -> f64 {
        (at * 10_000 / self.now.max(1)) as f64 / 100.0
    }

    fn agent(&self, agent: &Agent, level: usize, state: &State, dearest: u64) -> Value {
        let (name, tally) = (&agent.spec.name, &agent.tally);
        let deaths = self
            .deaths
            .get(name)
            .into_iter()
            .flatten()
            .map(|(at, how)| json!({"at": self.percent(*at), "how": how}));
        json!({
            "name": name,
            "level": level,
            "type": agent.spec.kind,
            "status": state.latest_task(name).map_or("idle".into(), |task| task.status().to_string()),
            "tokens": figures::tokens(tally.spent.tokens),
            "share": tally.spent.tokens * 100 / dearest,
            "cost": tally.cost().map_or("–".into(), figures::dollars),
            "deaths": deaths.collect::<Vec<_>>(),
            "tasks": Vec::from_iter(self.of_agent.get(name).into_iter().flatten().filter_map(|task| state.tasks.get(task)).map(|task| self.task(task))),
        })
    }

    fn task(&self, task: &Task) -> Value {
        let [made, began, ended] = self.tasks.get(&task.spec.id).copied().unwrap_or_default();
        let (made, ended) = (made.unwrap_or(0), ended.unwrap_or(self.now));
        let (began, notification) = (began.unwrap_or(ended), task.notification());
        json!({
            "id": task.spec.id,
            "description": task.spec.description,
            "status": task.status(),
            "made": self.percent(made),
            "began": self.percent(began),
            "waited": self.percent(began.saturating_sub(made)),
            "took": self.percent(ended.saturating_sub(began)),
            "facts": format!("{}, {}, {}", figures::span(ended.saturating_sub(began)), text::count(task.tally.turns.into(), "turn"), figures::spend(task.tally.spent.tokens, task.tally.cost())),
            "cause": notification.filter(|ended| ended.reason.is_some()).map(|ended| shortened(&ended.summary)),
            "branch": notification.and_then(|ended| Some(&ended.changes.as_ref()?.branch)),
            "result": notification.map(|ended| shortened(&ended.result)),
        })
    }
}

/// The letters. Notifications are shown with their tasks.
fn messages(team: &TeamDir, state: &State) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for owner in team.mailbox_owners()? {
        let is_letter = |id: &str| {
            !id.parse::<TaskId>()
                .is_ok_and(|id| state.tasks.contains_key(&id))
        };
        let mail = Mailbox::new(team, &owner).load()?.messages.into_iter();
        all.extend(
            mail.filter(|message| is_letter(&message.id))
                .map(|message| (owner.clone(), message)),
        );
    }
    all.sort_by_key(|(_, message)| message.timestamp.unwrap_or(Millis::MAX));
    let row = |(to, message): (Name, crate::protocol::Message)| json!({"at": message.timestamp.map(listing::time), "from": text::preview(&message.from, 64), "to": to, "text": shortened(&message.text), "read": message.read});
    Ok(all.into_iter().map(row).collect())
}

fn shortened(words: &str) -> String {
    text::printable(&text::keep_ends(
        words,
        TEXT_SHOWN,
        "the team's files have all of it",
    ))
}
