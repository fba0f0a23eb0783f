//! Becoming a team's coordinator: choosing the settings, taking the lock, and running.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use tokio::runtime::Runtime;

use super::team::Team;
use crate::config::{self, Catalog, Config, Definitions, Options, Server, Settings};
use crate::coordinator::{self, Finished, Launch, Observer, Snapshot, State, TeamContext, Until};
use crate::gateway::Routes;
use crate::model::Client;
use crate::os::command::ProcessOwner;
use crate::os::output;
use crate::os::{self, lock::Lock, tree};
use crate::protocol::{ModelName, Refusal, Request, Response, TeammateRequest};
use crate::store::{Mailbox, TeamFile};
use crate::tools;
use crate::workspace::resolve;

/// What the user has chosen for a coordinator.
#[derive(Clone, Default)]
pub struct Choices {
    pub options: Options,
    pub check: Option<String>,
    pub trust: bool,
}

/// Which of the settings that the team last started with still hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Inherit {
    Nothing,
    /// Only a new prompt renews a budget; and unfinished work goes on as it was begun.
    AsNeeded,
    Everything,
}

pub struct LockedTeam {
    pub team: Team,
    pub workspace: PathBuf,
    pub settings: Settings,
    /// The settings that the team last started with.
    pub earlier: Option<Settings>,
    /// `team.json` as it was found.
    stored: Option<TeamFile<Settings>>,
    /// No agent starts until a client sends `Request::Activate`.
    pub starts_paused: bool,
    pub state: State,
    pub routes: Routes,
    pub definitions: Definitions,
    pub servers: BTreeMap<String, Server>,
    /// There may be someone to answer a question.
    pub is_attended: bool,
    /// What to ask as soon as it runs, before any agent can.
    pub preface: Vec<Request>,
    runtime: Runtime,
    lock: Lock,
}

/// A team that has stopped, still locked.
pub struct Ended {
    pub team: Team,
    pub workspace: PathBuf,
    pub finished: Finished,
    pub settings: Settings,
    /// For commands that are run afterwards.
    pub owner: ProcessOwner,
    pub runtime: Runtime,
    _lock: Lock,
}

impl LockedTeam {
    /// Changes nothing of a team that exists. With `fresh`, its history and workspace do not count.
    pub fn open(
        team: Team,
        workspace: PathBuf,
        run: &Choices,
        inherit: Inherit,
        fresh: bool,
    ) -> Result<Self> {
        let stored = TeamFile::<Settings>::read(&team.dir)?.filter(|_| !fresh);
        if let Some(home) = stored
            .as_ref()
            .map(|stored| &stored.workspace)
            .filter(|home| **home != workspace)
        {
            bail!(Refusal::Mistake(format!(
                "team {} belongs to {}. Start it there; or name another team with --team; or set its history aside with --fresh",
                team.name(),
                home.display()
            )));
        }
        let config = Config::load(
            &team.home,
            &workspace,
            config::environment(),
            run.trust,
            tools::parse_rule,
        )?;
        for (path, what) in &config.untrusted {
            output::warn(format!(
                "{}: ignoring {what}; read the file, then run with --trust",
                path.display()
            ));
        }
        let (configured, catalog) = (config.settings.clone(), config.catalog.clone());
        let lock = team.lock()?;
        let mut state = State::default();
        if !fresh {
            let snapshot = Snapshot::read(&team.dir)?;
            snapshot.damage.iter().for_each(output::warn);
            state = snapshot.state;
        }
        let earlier = stored.as_ref().map(|stored| stored.settings.clone());
        let mut settings = match (earlier.clone(), inherit) {
            (None, _) | (_, Inherit::Nothing) => configured,
            (Some(earlier), Inherit::AsNeeded)
                if !state.has_work()
                    && !mail_awaits_limits(&team, &state, &earlier, &configured) =>
            {
                Settings {
                    max_tokens: earlier.max_tokens.or(configured.max_tokens),
                    max_cost: earlier.max_cost.or(configured.max_cost),
                    max_tasks: if state.tasks_by_agents >= earlier.max_tasks {
                        earlier.max_tasks
                    } else {
                        configured.max_tasks
                    },
                    ..configured
                }
            }
            (Some(earlier), _) => Settings {
                model: earlier.model.or(configured.model),
                ..earlier
            },
        };
        settings.apply(&run.options);
        if let Some(earlier) = &earlier {
            warn_of_lifted_limits(earlier, &settings, &state);
        }
        settings.check = run.check.clone().or(settings.check);
        settings.anchor(|path| resolve(&workspace, path));
        if let Some(missing) = run
            .options
            .allow_write
            .iter()
            .find(|path| !resolve(&workspace, path).exists())
        {
            bail!(Refusal::Mistake(format!(
                "--allow-write: {} does not exist; make it first",
                missing.display()
            )));
        }
        let servers = config.servers(&settings.mcp_config, output::warn)?;
        let definitions = Definitions::load(
            &workspace,
            std::env::home_dir().as_deref(),
            &catalog,
            tools::parse_rule,
        );
        match &definitions.warnings[..] {
            few @ ([] | [_] | [_, _] | [_, _, _]) => few.iter().for_each(output::warn),
            many => output::warn(format!(
                "there are {} warnings about agent files; `swarm agents` shows them",
                many.len()
            )),
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        settings.model =
            runtime.block_on(choose_model(settings.model.as_ref(), &catalog, &workspace));
        let (routes, is_attended, preface) = (Routes::new(catalog), true, Vec::new());
        Ok(Self {
            team,
            workspace,
            settings,
            earlier,
            stored,
            starts_paused: false,
            state,
            routes,
            definitions,
            servers,
            is_attended,
            preface,
            runtime,
            lock,
        })
    }

    /// Asks the team's coordinator; or, if it is down, one that starts no agent.
    pub fn ask_even_if_down(team: &Team, request: Request) -> Result<Response> {
        let workspace = team.file()?.workspace;
        if let Some(response) = team.ask(request.clone(), None)? {
            return Ok(response);
        }
        let mut session = Self::open(
            team.clone(),
            workspace,
            &Choices::default(),
            Inherit::Everything,
            false,
        )?;
        session.servers.clear();
        let ended = session.run(
            Some(request),
            Until::Answered,
            &mut coordinator::Unwatched,
            std::future::pending(),
        )?;
        Ok(ended
            .finished
            .opening
            .unwrap_or_else(|| Err(Refusal::unexpected()))?)
    }

    /// Moves the team's files to the archive, if it has any.
    pub fn set_history_aside(&mut self) -> Result<()> {
        if self.team.dir.team_file().exists() || self.team.dir.journal().exists() {
            tree::sweep(&[tree::mark(self.team.dir.root(), None)]);
            self.runtime.block_on(self.team.retire())?;
            let archive = self.team.home.archive(&self.team.dir, os::wall_clock())?;
            self.lock = self.team.lock()?;
            output::note(&format!(
                "The team's history is now in {}",
                archive.display()
            ));
        }
        Ok(())
    }

    /// The model, and what may be spent on it.
    pub fn terms(&self) -> String {
        let model = match self.settings.model.as_ref() {
            Some(ModelName::Script(file)) => {
                format!("scripted replies from {}, not a real model", file.display())
            }
            Some(model) => format!("model {model}"),
            None => "no model".into(),
        };
        let tokens = self
            .settings
            .max_tokens
            .map(|max| format!(", at most {max} tokens"))
            .unwrap_or_default();
        format!(
            "{model}{tokens}{}",
            self.settings
                .max_cost
                .map(|max| format!(", at most ${max}"))
                .unwrap_or_default()
        )
    }

    /// Has the coordinator add these teammates first. A mistake is found now, before anything is stored.
    pub fn add_teammates(&mut self, teammates: Vec<TeammateRequest>) -> Result<(), Refusal> {
        coordinator::new_teammates(
            &teammates,
            &self.state,
            &self.definitions,
            self.routes.catalog(),
            &self.settings,
        )?;
        self.preface.push(Request::AddTeammates(teammates));
        Ok(())
    }

    pub fn run(
        self,
        opening: Option<Request>,
        until: Until,
        observer: &mut dyn Observer,
        leave: impl Future<Output = ()>,
    ) -> Result<Ended> {
        let Self {
            team,
            workspace,
            settings,
            stored,
            starts_paused,
            mut state,
            routes,
            definitions,
            servers,
            is_attended,
            preface,
            runtime,
            lock,
            ..
        } = self;
        if let Some(stored) = &stored {
            coordinator::migrate(&team.dir, stored, &mut state)?;
        }
        TeamFile::new(workspace.clone(), &settings).write(&team.dir)?;
        let level = std::env::var("SWARM_LOG")
            .ok()
            .and_then(|level| level.parse().ok())
            .unwrap_or(tracing::Level::INFO);
        let _ = tracing_subscriber::fmt()
            .with_max_level(level)
            .with_writer(Mutex::new(log_file(&team)?))
            .log_internal_errors(false)
            .try_init();
        let owner = ProcessOwner {
            mark: tree::mark(team.dir.root(), None),
            secrets: routes.catalog().secret_variables(),
        };
        let has_mcp = !servers.is_empty();
        let context = TeamContext {
            team: team.dir.clone(),
            workspace: workspace.clone(),
            definitions,
            has_mcp,
            is_attended,
        };
        let launch = Launch {
            context,
            servers,
            state,
            settings: settings.clone(),
            routes,
            starts_paused,
            preface,
            opening,
            until,
        };
        let finished = tokio::task::LocalSet::new()
            .block_on(&runtime, coordinator::run(launch, observer, leave))?;
        if let Some(Err(refusal)) = finished.opening {
            return Err(refusal.into());
        }
        Ok(Ended {
            team,
            workspace,
            finished,
            settings,
            owner,
            runtime,
            _lock: lock,
        })
    }
}

fn warn_of_lifted_limits(earlier: &Settings, now: &Settings, state: &State) {
    if state.has_work() && now.permits_more_than(earlier) {
        output::warn("unfinished tasks go on with wider permissions than they began with");
    }
    let dollars = earlier
        .max_cost
        .filter(|_| now.max_cost.is_none())
        .map(|max| format!("--max-cost {max}"));
    let tokens = earlier
        .max_tokens
        .filter(|_| now.max_tokens.is_none())
        .map(|max| format!("--max-tokens {max}"));
    for budget in dollars.into_iter().chain(tokens) {
        output::warn(format!(
            "the earlier {budget} does not hold for this prompt; config.toml can make it last"
        ));
    }
}

/// Mail that was sent to a restricted team must not be acted on by a freer one.
fn mail_awaits_limits(
    team: &Team,
    state: &State,
    earlier: &Settings,
    configured: &Settings,
) -> bool {
    let has_unread = |name| {
        Mailbox::new(&team.dir, name)
            .load()
            .is_ok_and(|mail| mail.messages.iter().any(|message| !message.read))
    };
    configured.permits_more_than(earlier)
        && state
            .agents
            .keys()
            .filter(|name| state.halted(name).is_none())
            .any(has_unread)
}

pub fn log_file(team: &Team) -> Result<File> {
    let path = team.dir.log("coordinator.log");
    File::options()
        .append(true)
        .create(true)
        .open(&path)
        .with_context(|| format!("cannot open {}", path.display()))
}

/// The model asked for; else that of the provider whose key is set; else one that Ollama has.
pub async fn choose_model(
    wanted: Option<&ModelName>,
    catalog: &Catalog,
    workspace: &Path,
) -> Option<ModelName> {
    match wanted
        .map(|wanted| catalog.full_name(wanted, None))
        .or_else(|| catalog.keyed_default())
    {
        Some(name) => Some(name.anchored(workspace)),
        None => Client::default()
            .ollama_model(&catalog.ollama_url())
            .await
            .map(|id| ModelName::qualified("ollama", &id)),
    }
}
