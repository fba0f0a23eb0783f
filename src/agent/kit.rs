//! What an agent has for one task: a place to work, tools, and what it is told of them.

use std::sync::Arc;

use super::{Agent, Host, prompts};
use crate::protocol::{
    AgentSpec, Assignment, Cause, McpTool, Mode, Permission, Record, Request, Response, Role,
    Service, Tool, WorkerSetup, text,
};
use crate::store::{self, TeamDir};
use crate::tools::{Delegation, rules};
use crate::workspace::{Access, CheckoutPaths, Shell, Worktree};

const INSTRUCTIONS: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_INSTRUCTIONS: usize = 40_000;

pub struct Kit {
    pub assignment: Assignment,
    pub access: Arc<Access>,
    pub tools: Vec<Tool>,
    pub mcp: Vec<McpTool>,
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
    let access = Access::new(
        team,
        &setup.workspace,
        &spec.name,
        CheckoutPaths::shared(&setup.workspace),
        policy,
    );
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

/// Before a side effect: the record of its start must outlive the machine that it runs on.
pub async fn make_durable(spec: &AgentSpec, host: &impl Host) {
    if spec.is_remote() {
        let _ = host.ask(Request::Sync).await;
    }
}

impl<H: Host> Agent<H> {
    pub(super) async fn equip(&self, assignment: &Assignment) -> Result<Kit, Cause> {
        let access = move_in(&self.setup, &self.spec, &self.shell, &self.host).await?;
        let (profile, works) = (
            &self.spec.profile,
            self.setup.mode == Mode::Recursive || self.spec.role != Role::Lead,
        );
        let allows = |tool: &str| rules::allows(tool, &access.policy, profile.tools.as_deref());
        let mut tools = Vec::from_iter(Tool::WORK.into_iter().filter(|_| works));
        tools.extend(match (self.setup.mode, self.spec.role) {
            _ if self.spec.is_remote() => &[][..],
            (Mode::Recursive, _) | (_, Role::Lead) => &Tool::CONTROL,
            (_, Role::Teammate) => &[Tool::SendMessage],
            (_, Role::Worker) => &[],
        });
        tools.extend(
            Tool::BOARD
                .into_iter()
                .filter(|_| !assignment.teammates.is_empty()),
        );
        tools.retain(|tool| match tool {
            Tool::Agent if self.delegation().at_max_depth => false,
            _ if assignment
                .model_class
                .profile()
                .withheld_tools
                .contains(&tool.name()) =>
            {
                false
            }
            Tool::WebFetch if !self.setup.policy.allow_network => false,
            _ => allows(tool.name()),
        });
        let mut mcp = Vec::new();
        if works
            && self.setup.has_mcp
            && let Response::McpTools(all) = self.ask(Request::Service(Service::McpTools)).await?
        {
            let picks_among = |server: &str| {
                profile
                    .tools
                    .iter()
                    .flatten()
                    .any(|rule| rule.to_string().starts_with(&format!("mcp__{server}__")))
            };
            let is_for_it = |tool: &McpTool| match &profile.mcp_servers {
                Some(servers) if !servers.contains(&tool.server) => false,
                // Naming a server grants its tools, unless `tools` picks among them.
                Some(_) if !picks_among(&tool.server) => {
                    rules::allows(&tool.spec.name, &access.policy, None)
                }
                _ => allows(&tool.spec.name),
            };
            mcp.extend(
                all.into_iter().filter(is_for_it).filter(|tool| {
                    tool.read_only || access.policy.permission > Permission::Readonly
                }),
            );
        }
        Ok(Kit {
            assignment: assignment.clone(),
            access: access.into(),
            tools,
            mcp,
        })
    }

    /// The system prompt and the tools stay as they are for as long as they can serve.
    pub(super) fn begin(&self, kit: &Kit, damaged_lines: usize) -> Result<(), Cause> {
        let (mode, history) = (self.setup.mode, self.history.borrow());
        let is_new_task = history.task != Some(kit.assignment.task);
        let mut names = kit
            .tools
            .iter()
            .map(|tool| tool.name())
            .chain(kit.mcp.iter().map(|tool| &*tool.spec.name));
        let lacks_a_tool =
            is_new_task && self.spec.fork.is_none() && names.any(|name| !history.was_offered(name));
        let is_stale = history.set_up_for != Some((mode, damaged_lines)) || lacks_a_tool;
        drop(history);
        if is_stale {
            let prompt = prompts::system(&self.spec, &self.setup, kit, self.background(kit));
            let built_in = kit
                .tools
                .iter()
                .map(|tool| tool.spec(&self.setup.types, kit.assignment.model_class.profile()));
            let tools = built_in.chain(kit.mcp.iter().map(|tool| tool.spec.clone()));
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
        let offered = history
            .conversation
            .tools
            .iter()
            .find(|tool| tool.name == "Agent");
        let new_types = offered.filter(|tool| {
            self.spec.fork.is_none()
                && kit.assignment.model_class.profile().lists_agent_types
                && !tool.description.ends_with(&self.setup.types)
        });
        prompts::briefing(
            &self.spec,
            &kit.assignment,
            &kit.access,
            new_types.map(|_| &*self.setup.types),
        )
    }

    pub(super) fn delegation(&self) -> Delegation {
        // An agent that the user started has no ancestors, yet stands below the lead.
        let depth = self.spec.depth.max(self.spec.ancestors.len() as u32);
        Delegation {
            at_max_depth: depth >= self.setup.max_depth,
            is_fork: self.history.borrow().is_fork,
        }
    }
}
