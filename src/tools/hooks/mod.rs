//! Running hooks.
//!
//! An [`Occurrence`] says what has happened. [`Hooks::fire`] runs the hooks that match it, side by
//! side, and adds up what they answer to one [`Verdict`].
//!
//! A hook is the user's own command, so it runs outside the sandbox, in the tree that its agent
//! sees. It runs in that agent's shell, and so ends with the agent's task.

mod background;
mod occurrence;
mod verdict;

use std::cell::RefCell;
use std::path::Path;

use futures_util::future::join_all;
use serde_json::Value;
use tracing::debug;

pub use occurrence::Occurrence;
pub use verdict::{Decision, Verdict};

use super::action::step;
use super::{ActionContext, Coordinator};
use crate::os::stack::boxed;
use crate::protocol::{AgentSpec, Hook, HookEvent, Name, Permission, Report, Role, Scope};
use crate::workspace::{Access, Exchange, Shell, Worktree};
use background::Background;

/// The hooks of one agent, or those of the team itself.
#[derive(Default)]
pub struct Hooks {
    hooks: RefCell<Vec<Hook>>,
    background: Background,
}

/// Where hooks run, and for whom.
#[derive(Clone, Copy)]
pub struct HookSite<'a> {
    pub shell: &'a Shell,
    pub access: &'a Access,
    /// Hears of the hooks that fail.
    pub coordinator: &'a dyn Coordinator,
    pub session_id: &'a str,
    pub agent: &'a AgentSpec,
}

impl Hooks {
    /// Adds those of the hooks that are not here yet.
    pub fn add(&self, more: impl IntoIterator<Item = Hook>) {
        let mut hooks = self.hooks.borrow_mut();
        for hook in more {
            if !hooks.contains(&hook) {
                hooks.push(hook);
            }
        }
    }

    pub fn has_any_for(&self, event: HookEvent) -> bool {
        self.hooks.borrow().iter().any(|hook| hook.event == event)
    }

    /// Runs the hooks that match, and waits for all but the `async` ones.
    pub async fn fire(&self, occurrence: Occurrence<'_>, site: HookSite<'_>) -> Verdict {
        let due = self.due(&occurrence);
        if due.is_empty() {
            return Verdict::default();
        }
        let input = input_for(occurrence, site);

        let mut awaited = Vec::new();
        for hook in due {
            if hook.is_async {
                self.retire(&hook);
                self.background.add(hook, input.clone());
            } else {
                awaited.push(boxed(|| self.run_and_retire(hook, input.clone(), site)));
            }
        }
        join_all(awaited)
            .await
            .into_iter()
            .fold(Verdict::default(), Verdict::and)
    }

    /// Does `work`, and meanwhile runs the `async` hooks that it sets off.
    pub async fn alongside<T>(&self, work: impl Future<Output = T>, site: HookSite<'_>) -> T {
        self.background.alongside(work, site).await
    }

    /// What `async` hooks have had to tell the model since the last look.
    pub fn take_late_context(&self) -> Vec<String> {
        self.background.take_context()
    }

    /// The hooks that match, with each program once.
    fn due(&self, occurrence: &Occurrence) -> Vec<Hook> {
        let mut due: Vec<Hook> = Vec::new();
        for hook in self.hooks.borrow().iter() {
            if occurrence.sets_off(hook) && !due.iter().any(|other| other.runs_same_as(hook)) {
                due.push(hook.clone());
            }
        }
        due
    }

    async fn run_and_retire(&self, hook: Hook, input: String, site: HookSite<'_>) -> Verdict {
        let verdict = run(hook.clone(), input, site).await;
        // A hook that has held something back must be asked again at the next try.
        if matches!(verdict.decision, None | Some(Decision::Allow)) {
            self.retire(&hook);
        }
        verdict
    }

    /// Drops a hook that is to run only once.
    fn retire(&self, hook: &Hook) {
        if hook.runs_once {
            self.hooks.borrow_mut().retain(|other| other != hook);
        }
    }
}

/// The JSON that a hook reads.
fn input_for(occurrence: Occurrence, site: HookSite) -> String {
    let team = &site.access.team;
    let mut input = serde_json::json!({
        "session_id": site.session_id,
        "transcript_path": team.transcript(&Name::lead()).to_string_lossy(),
        "cwd": site.access.folder().to_string_lossy(),
        "permission_mode": mode_for_hooks(site.access.policy.permission),
        "hook_event_name": occurrence.event,
    });
    if site.agent.role != Role::Lead {
        let transcript = team.transcript(&site.agent.name);
        input["agent_id"] = site.agent.name.as_str().into();
        input["agent_type"] = site.agent.agent_type.as_str().into();
        input["agent_transcript_path"] = transcript.to_string_lossy().into();
    }
    if let (Value::Object(input), Value::Object(fields)) = (&mut input, occurrence.fields) {
        input.extend(fields);
    }
    // A hook may take its input with the shell's `read`, which needs the line's end.
    format!("{input}\n")
}

/// The nearest of the modes that hooks know.
fn mode_for_hooks(permission: Permission) -> &'static str {
    match permission {
        Permission::Readonly => "plan",
        Permission::Ask => "default",
        Permission::Workspace => "acceptEdits",
        Permission::Full => "bypassPermissions",
    }
}

/// Runs one hook, and tells the user what they should know of it.
async fn run(hook: Hook, input: String, site: HookSite<'_>) -> Verdict {
    let warn = |text| site.coordinator.report(Report::Warning(text));
    if let Some(worktree) = Worktree::used_by(site.access)
        && let Err(error) = worktree.prepare_for_files(site.access)
    {
        warn(format!(
            "a hook may see files that its agent does not: {error:#}"
        ));
    }
    // The owner of a node has set its limits, and has not been asked to trust the hook.
    let access = if site.agent.is_remote() {
        site.access.unasked()
    } else {
        site.access.outside_sandbox()
    };

    debug!(event = %hook.event, source = %hook.source.display(), "running a hook");
    let step = begin_step(&hook, site).await;
    let output = site
        .shell
        .exchange(exchange_for(&hook, input, &access), &access)
        .await;
    if let Some(step) = step {
        step.end().await;
    }
    let verdict = Verdict::of(&hook, &output);
    for warning in &verdict.warnings {
        warn(warning.clone());
    }
    verdict
}

/// Begins the step in which a hook runs, so that an undo can take back what it changes.
///
/// The team's own hooks belong to no prompt, and so have no step. A hook runs even if its step is
/// refused, since it may be a guard.
async fn begin_step<'a>(hook: &Hook, site: HookSite<'a>) -> Option<step::OpenStep<'a>> {
    if hook.event.is_of_team() {
        return None;
    }
    let context = ActionContext {
        coordinator: site.coordinator,
        shell: site.shell,
        access: site.access,
        call: None,
    };
    let what = format!("{} hook: {}", hook.event, hook.command);
    let begun = step::begin(what, Scope::Everything, context).await;
    begun.unwrap_or_else(|error| {
        let warning = format!("what a hook changes cannot be undone: {error:#}");
        site.coordinator.report(Report::Warning(warning));
        None
    })
}

fn exchange_for(hook: &Hook, input: String, access: &Access) -> Exchange {
    let project = access
        .folder()
        .ancestors()
        .nth(hook.levels_up)
        .unwrap_or(access.folder());
    let variable = |name: &str, path: &Path| (name.to_owned(), path.display().to_string());
    let mut variables = vec![variable("CLAUDE_PROJECT_DIR", project)];
    if hook.source.ends_with("SKILL.md")
        && let Some(skill_folder) = hook.source.parent()
    {
        variables.push(variable("CLAUDE_SKILL_DIR", skill_folder));
    }
    if hook.event == HookEvent::SessionStart {
        variables.push(variable(
            "CLAUDE_ENV_FILE",
            &access.team.session_variables(),
        ));
    }

    let words = match &hook.args {
        None => vec!["bash".to_owned(), "-c".to_owned(), hook.command.clone()],
        Some(args) => {
            let words = std::iter::once(&hook.command).chain(args);
            words.map(|word| with_variables(word, &variables)).collect()
        }
    };
    Exchange {
        words,
        folder: project.to_owned(),
        variables,
        input,
        timeout: hook.timeout,
    }
}

/// Fills in each `${NAME}` of the variables, since no shell is there to do it.
fn with_variables(word: &str, variables: &[(String, String)]) -> String {
    let mut word = word.to_owned();
    for (name, value) in variables {
        word = word.replace(&format!("${{{name}}}"), value);
    }
    word
}
