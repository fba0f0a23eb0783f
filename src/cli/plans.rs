//! What `map`, `run` and `dream` share: having a team up, starting one task in it, and watching that to its end.

use std::sync::Arc;

use anyhow::Result;

use super::args::Hosting;
use super::{Code, approvals, outcome};
use crate::client::{Feed, Hosted, Inherit, LockedTeam, Team, Update, workspace};
use crate::config::{self, Config, Definitions, Settings};
use crate::coordinator::State;
use crate::gateway::Routes;
use crate::protocol::{
    Entry, Isolation, Job, ModelName, Notification, Refusal, Request, Response, SpawnRequest,
    TaskId, TaskKind, text,
};
use crate::store::{self, create_private};
use crate::tools;
use crate::ui;
use crate::workflow::Plan;

/// A team that is up, or is ready to be.
pub struct TargetTeam {
    pub team: Team,
    pub settings: Settings,
    pub definitions: Definitions,
    /// For the agents, where the team is up on another.
    pub model: Option<ModelName>,
    routes: Routes,
    session: Option<LockedTeam>,
    has_own_budget: bool,
}

impl TargetTeam {
    pub fn find(team: &Team, hosting: &Hosting) -> Result<Self> {
        let (workspace, options) = (workspace()?, &hosting.options);
        let (team, has_own_budget) = (
            team.clone(),
            options.max_tokens.is_some() || options.max_cost.is_some(),
        );
        if team.running()?.is_none() {
            let mut session = LockedTeam::open(
                team.clone(),
                workspace.clone(),
                &hosting.choices(),
                Inherit::AsNeeded,
                false,
            )?;
            session.is_attended = approvals::has_terminal();
            let (settings, definitions, routes) = (
                session.settings.clone(),
                session.definitions.clone(),
                Routes::new(session.routes.catalog().clone()),
            );
            return Ok(Self {
                team,
                settings,
                definitions,
                model: None,
                routes,
                session: Some(session),
                has_own_budget,
            });
        }
        let wanted = team.settings_if_like(&workspace, options)?;
        let catalog = Config::load(
            &team.home,
            &workspace,
            config::environment(),
            hosting.trust,
            tools::parse_rule,
        )?
        .catalog;
        let definitions = Definitions::load(
            &workspace,
            std::env::home_dir().as_deref(),
            &catalog,
            tools::parse_rule,
        );
        let model = options
            .model
            .clone()
            .map(|model| model.anchored(&workspace));
        Ok(Self {
            team,
            settings: wanted,
            definitions,
            model,
            routes: Routes::new(catalog),
            session: None,
            has_own_budget,
        })
    }

    /// The full name of the model that an agent would get, if it can be used.
    pub fn check_agent(
        &mut self,
        kind: Option<&str>,
        model: Option<&ModelName>,
        isolation: Option<Isolation>,
    ) -> Result<ModelName, Refusal> {
        let of_type = kind
            .map(|kind| self.definitions.get(kind))
            .transpose()?
            .and_then(|definition| definition.model.as_ref());
        let wanted = model.or(self.model.as_ref()).or(of_type);
        let model = wanted
            .map(|wanted| {
                self.routes
                    .catalog()
                    .full_name(wanted, self.settings.model.as_ref())
            })
            .or(self.settings.model.clone());
        if isolation == Some(Isolation::Remote) {
            self.settings
                .nats
                .as_ref()
                .ok_or_else(|| Refusal::mistake("isolation: remote needs --nats URL"))?;
            self.routes.remote(model.as_ref(), &self.settings)?;
        // A team that is up has keys of its own.
        } else if self.session.is_some() || model.is_none() {
            self.routes.check(&Settings {
                model: model.clone(),
                ..self.settings.clone()
            })?;
        }
        model.ok_or_else(|| Refusal::mistake(config::NO_MODEL))
    }

    /// The task for a plan. `title` says which job it is, whatever its details; `key`, the details.
    pub fn task_for(&self, plan: &Plan, title: &str, key: String) -> Result<Request> {
        let json = serde_json::to_vec(plan)?;
        let (name, prompt) = (store::fingerprint(&json), text::preview(title, 60));
        let path = self.team.dir.plan(&name);
        create_private(path.parent().unwrap_or(&path))?;
        store::replace(&path, &json)?;
        Ok(Request::Spawn(
            SpawnRequest {
                prompt,
                job: Some(Job::Workflow(name)),
                call: Some((key, 0)),
                ..SpawnRequest::default()
            }
            .into(),
        ))
    }

    /// Starts the task, or finds it under way, and shows `watch` all that happens until it has ended.
    /// The error is the exit status, if the team stopped first.
    pub fn see_through(
        self,
        request: Request,
        mut watch: impl FnMut(&Entry, &State, TaskId),
    ) -> Result<(State, Result<Arc<Notification>, Code>)> {
        let spawn = match &request {
            Request::Spawn(spawn) => (**spawn).clone(),
            _ => SpawnRequest::default(),
        };
        let (team, title) = (&self.team, spawn.prompt.clone());
        let is_same_job = |task: &&crate::coordinator::Task| {
            task.spec.id.is(TaskKind::LocalWorkflow) && task.spec.description == title
        };
        let mut hosted = None;
        if let Some(mut session) = self.session {
            ui::note(&format!("Team {}: {}", team.name(), session.terms()));
            let key = spawn.call.as_ref().map(|(key, _)| key);
            let interrupted = session
                .state
                .work()
                .map(|task| &session.state.tasks[task])
                .filter(is_same_job);
            let outdated: Vec<TaskId> = interrupted
                .filter(|task| task.spec.call.as_ref() != key)
                .map(|task| task.spec.id)
                .collect();
            let is_new_job = !session
                .state
                .tasks
                .values()
                .skip(session.state.tasks_before_renewal)
                .any(|task| is_same_job(&task));
            session
                .preface
                .extend(outdated.into_iter().map(|task| Request::Kill(task.into())));
            session
                .preface
                .extend((is_new_job && self.has_own_budget).then_some(Request::RenewBudget));
            hosted = Some(Hosted::start(session)?);
        }
        let (mut state, mut feed) = Feed::open(team)?;
        let Response::Started { task, .. } = team.demand(request)? else {
            return Err(Refusal::unexpected().into());
        };
        if hosted.is_none() {
            ui::note(&format!(
                "It runs in team {} as task {task}, until it ends or you run `{}`.",
                team.name(),
                team.command("kill", task.as_str())
            ));
        }
        let ended = |state: &State| {
            state
                .tasks
                .get(&task)
                .and_then(|task| task.notification().cloned())
                .filter(|_| !state.open.contains(&task))
        };
        while ended(&state).is_none()
            && let Some(news) = feed.next()
        {
            if let Update::Entry(entry) = news {
                state.apply(&entry);
                watch(&entry, &state, task);
                approvals::offer(team, &entry)
                    .iter()
                    .for_each(|hint| ui::note(hint));
            }
        }
        drop(feed);
        let signal = hosted.as_mut().map(Hosted::stop).transpose()?.flatten();
        let outcome = ended(&state).ok_or_else(|| {
            ui::note(&format!(
                "Team {} has stopped. Nothing is lost: the same command goes on from here.",
                team.name()
            ));
            if signal.is_some() {
                Code::Interrupted
            } else {
                Code::Failed
            }
        });
        Ok((state, outcome))
    }
}

pub fn read_file(path: &std::path::Path, max_bytes: u64) -> Result<String, Refusal> {
    let text = store::read_text(path, max_bytes).map_err(Refusal::mistake)?;
    text.ok_or_else(|| Refusal::Mistake(format!("there is no file {}", path.display())))
}

/// Explains a task that did not complete.
pub fn code_of(ended: &Notification) -> Code {
    if ended.reason.is_some() {
        let mend = outcome::spent_budget(ended).map_or("Run again".into(), |flag| {
            format!("With a higher total for {flag}")
        });
        ui::note(&format!(
            "swarm: {}\n{mend}, the same command does only what is left.",
            ended.summary
        ));
    }
    Code::of(ended)
}
