//! What an agent has for one task: a place to work, tools, and what it is told of them.

use std::sync::Arc;

use super::{Agent, Host, prompts};
use crate::protocol::{
    AgentSpec, Assignment, Cause, Record, Request, Response, Service, WorkerSetup, text,
};
use crate::store::{self, TeamDir};
use crate::tools::{self, Caller, Toolset, rules};
use crate::workspace::{Access, CheckoutPaths, Shell, Worktree};

const INSTRUCTIONS: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_INSTRUCTIONS: usize = 40_000;

pub struct Kit {
    pub assignment: Assignment,
    pub access: Arc<Access>,
    pub tools: Toolset,
}

/// Makes the worktree that an agent or a command works in, if it has one.
pub async fn move_in(
    setup: &WorkerSetup,
    spec: &AgentSpec,
    shell: &Shell,
    host: &impl Host,
) -> Result<Access, Cause> {
    let (team, mut policy) = (
        TeamDir::new(setup.team.clone(), setup.team_dir.clone()),
        setup.policy.clone(),
    );
    policy
        .deny
        .extend(spec.profile.disallowed_tools.iter().cloned());
    let path_rules = rules::path_rules(&policy.deny);
    let access = Access::new(
        team,
        &setup.workspace,
        &spec.name,
        CheckoutPaths::shared(&setup.workspace),
        policy,
    )
    .with_path_rules(path_rules);
    // A node has made the checkout already.
    let Some(owner) = spec.checkout.as_ref().filter(|_| !spec.is_remote()) else {
        return Ok(access);
    };
    let worktree = Worktree::of(&access.team, &setup.workspace, owner);
    match Box::pin(worktree.ensure(
        &spec.profile,
        &setup.worktree_setup,
        (shell, &access),
        |text| host.warn(text),
    ))
    .await
    {
        Ok(paths) => Ok(access.moved(paths, access.policy.clone())),
        Err(error) => Err(Cause::WorktreeNotMade {
            error: format!("{error:#}"),
        }),
    }
}

impl<H: Host> Agent<H> {
    pub(super) async fn equip(&self, assignment: &Assignment) -> Result<Kit, Cause> {
        let access = move_in(&self.setup, &self.spec, &self.shell, &self.host).await?;
        let access = Arc::new(access);
        let caller = Caller {
            spec: &self.spec,
            setup: &self.setup,
            assignment,
            access: &access,
        };
        let mut mcp = Vec::new();
        if caller.does_work()
            && self.setup.has_mcp
            && let Response::McpTools(all) = self.ask(Request::Service(Service::McpTools)).await?
        {
            mcp = all;
        }
        Ok(Kit {
            tools: Toolset::new(&caller, mcp),
            assignment: assignment.clone(),
            access,
        })
    }

    pub(super) fn caller<'a>(&'a self, kit: &'a Kit) -> Caller<'a> {
        Caller {
            spec: &self.spec,
            setup: &self.setup,
            assignment: &kit.assignment,
            access: &kit.access,
        }
    }

    /// The system prompt and the tools stay as they are for as long as they can serve.
    pub(super) fn begin(&self, kit: &Kit, damaged_lines: usize) -> Result<(), Cause> {
        let (mode, history) = (self.setup.mode, self.history.borrow());
        let is_new_task = history.task != Some(kit.assignment.task);
        let mut names = kit.tools.names();
        let lacks_a_tool =
            is_new_task && self.spec.fork.is_none() && names.any(|name| !history.was_offered(name));
        let is_stale = history.set_up_for != Some((mode, damaged_lines)) || lacks_a_tool;
        drop(history);
        if is_stale {
            let prompt = prompts::system(&self.spec, &self.setup, kit, self.background(kit));
            let tools = kit.tools.iter().map(|tool| tool.spec(&self.caller(kit)));
            self.record(Record::System {
                prompt,
                tools: tools.collect(),
                mode,
                damaged_lines,
            })?;
        }
        if is_new_task {
            self.record(Record::Task {
                id: kit.assignment.task,
            })?;
            // The line that began this task was a damaged one.
            if damaged_lines > 0 && self.history.borrow().was_prompted_for(kit.assignment.task) {
                self.record(Record::User {
                    content: prompts::reminder("You were interrupted. Go on with your task.")
                        .into(),
                    mail: Vec::new(),
                })?;
            }
        }
        Ok(())
    }

    /// The project's instructions and the team's memory.
    fn background(&self, kit: &Kit) -> Vec<String> {
        let room = MAX_INSTRUCTIONS.min(kit.assignment.context_window as usize / 2);
        let read = |path: &std::path::Path| {
            let text = store::read_text(path, 4 << 20)
                .inspect_err(|error| self.host.warn(error.to_string()))
                .ok()??;
            let rest = format!("all of it is in {}", path.display());
            Some(text::keep_ends(text.trim(), room, &rest).into_owned())
                .filter(|text| !text.is_empty())
        };
        if self.spec.kind == AgentSpec::DREAM {
            return Vec::new();
        }
        let workspace = &self.setup.workspace;
        let top = workspace
            .ancestors()
            .position(|folder| folder.join(".git").exists())
            .unwrap_or(0);
        let files = workspace
            .ancestors()
            .take(top + 1)
            .flat_map(|folder| INSTRUCTIONS.map(|name| folder.join(name)));
        let mut present =
            files.filter(|path| !self.spec.profile.omit_project_instructions && path.exists());
        // It may be a link that a repository aims at a secret.
        let instructions =
            present.find_map(|path| read(&kit.access.readable(&path.to_string_lossy()).ok()?));
        let instructions =
            instructions.map(|text| format!("The project's instructions:\n\n{text}"));
        let memory = read(&kit.access.team.memory())
            .map(|text| format!("The team's memory of earlier work:\n\n{text}"));
        instructions.into_iter().chain(memory).collect()
    }

    pub(super) fn briefing(&self, kit: &Kit) -> Vec<String> {
        let history = self.history.borrow();
        let mut changes = Vec::new();
        if self.spec.fork.is_none() {
            for offered in &history.conversation.tools {
                changes.extend(tools::describe_changes(offered, &self.caller(kit)));
            }
        }
        prompts::briefing(&self.spec, &kit.assignment, &kit.access, changes)
    }
}
