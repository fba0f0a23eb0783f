//! What one agent may read and write.
//!
//! The file tools ask about one path at a time, and the sandbox is built from
//! [`Access::zones`]. Both go by the same zones, so a command can write just where `Write` can.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tracing::debug;

use super::credentials;
use super::path::{as_written, real, resolve};
use super::rules::{PathPattern, PathRule, PathUse};
use crate::os::fs::is_process_entry;
use crate::os::sandbox::Zone;
use crate::protocol::{Name, Permission, Policy, Rule};
use crate::store::TeamDir;

/// The parts of a checkout that stay read-only, since whoever can write them can have a command
/// run outside the sandbox.
const GUARDED: [&str; 3] = [".git", ".swarm", ".mcp.json"];

/// The folder that the sandbox replaces with a private one.
const SHARED_TMP: &str = "/tmp";

/// Where an agent works.
#[derive(Clone)]
pub struct CheckoutPaths {
    /// The top of what the agent may write of the repository.
    pub root: PathBuf,
    /// The agent's working folder. That is the root or, in a worktree, the place that the
    /// workspace has in the repository.
    pub folder: PathBuf,
    /// The folder that git must be able to read in order to work in a worktree.
    pub git_dir: Option<PathBuf>,
}

impl CheckoutPaths {
    /// The paths of an agent that works in the user's own checkout.
    pub fn shared(workspace: &Path) -> Self {
        Self {
            root: workspace.to_owned(),
            folder: workspace.to_owned(),
            git_dir: None,
        }
    }
}

/// One agent's rights in one checkout.
///
/// The methods that take a path as a model gave it answer with the real path, whose links are
/// followed, or with a refusal for the model to read. Callers open that real path and no other.
pub struct Access {
    pub paths: CheckoutPaths,
    pub policy: Policy,
    pub team: TeamDir,
    workspace: PathBuf,
    agent: Name,
    path_rules: Vec<PathRule>,
    /// The pattern of each path rule, in the same order. Compiling waits for the first use, so
    /// that a worker starts quickly.
    path_patterns: OnceLock<Vec<PathPattern>>,
    /// The paths that hold credentials, which are looked for at the first use.
    hidden: OnceLock<Vec<PathBuf>>,
}

impl Access {
    /// The rights for running commands. The file tools also need [`Self::with_path_rules`].
    pub fn new(
        team: TeamDir,
        workspace: &Path,
        agent: &Name,
        paths: CheckoutPaths,
        policy: Policy,
    ) -> Self {
        Self {
            paths,
            policy,
            team,
            workspace: workspace.to_owned(),
            agent: agent.clone(),
            path_rules: Vec::new(),
            path_patterns: OnceLock::new(),
            hidden: OnceLock::new(),
        }
    }

    /// The rights for the user's own checks and merges, in the user's checkout.
    ///
    /// These run what agents wrote, so they are sandboxed like the team's commands. They are free
    /// to build, even in a team that may only read.
    pub fn for_user(team: TeamDir, workspace: &Path, mut policy: Policy) -> Self {
        policy.permission = policy.permission.max(Permission::Workspace);
        let paths = CheckoutPaths::shared(workspace);
        Self::new(team, workspace, &Name::user(), paths, policy)
    }

    /// Adds those of the policy's deny rules that are about paths. The caller picks them out,
    /// since only the registry of tools knows which they are.
    pub fn with_path_rules(self, path_rules: Vec<PathRule>) -> Self {
        Self {
            path_rules,
            path_patterns: OnceLock::new(),
            ..self
        }
    }

    /// The same agent's rights in another checkout or under another policy.
    pub fn moved(&self, paths: CheckoutPaths, policy: Policy) -> Self {
        let team = self.team.clone();
        Self::new(team, &self.workspace, &self.agent, paths, policy)
            .with_path_rules(self.path_rules.clone())
    }

    /// The rights for a command that the user gave, about which nobody is asked.
    pub fn unasked(&self) -> Self {
        let mut policy = self.policy.clone();
        if policy.permission == Permission::Ask {
            policy.permission = Permission::Workspace;
        }
        self.moved(self.paths.clone(), policy)
    }

    /// The user's checkout, wherever the agent works.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// The agent's working folder, from which relative paths start.
    pub fn folder(&self) -> &Path {
        &self.paths.folder
    }

    /// The agent's private folder for temporary files, which its commands see as `/tmp`.
    pub fn tmp(&self) -> PathBuf {
        real(&self.team.tmp(&self.agent))
    }

    /// Whether the agent's commands may reach the network.
    pub fn may_use_network(&self) -> bool {
        self.policy.allow_network || self.policy.permission == Permission::Full
    }

    /// The real place of a path, if it may be read.
    pub fn readable(&self, given: &str) -> Result<PathBuf, String> {
        let path = self.locate(given);
        let refusal = self
            .refusal_to_read(&path)
            .or_else(|| self.refusal_as_written(given, PathUse::Read));
        if let Some(reason) = refusal {
            debug!(path = given, reason, "a path may not be read");
            return Err(format!("{given} may not be read: {reason}."));
        }
        Ok(path)
    }

    /// Why a real path may not be read, if it may not.
    pub fn refusal_to_read(&self, path: &Path) -> Option<String> {
        if is_process_entry(path) {
            return Some("the file tools do not look into processes".into());
        }
        if self.policy.permission < Permission::Full && self.is_hidden(path) {
            return Some("it holds credentials, which only --permission-mode full shows".into());
        }
        self.refusal_by_rule(path, PathUse::Read)
    }

    /// The real place of a path, if it may be written.
    pub fn writable(&self, given: &str) -> Result<PathBuf, String> {
        let path = self
            .in_private_tmp(given)
            .unwrap_or_else(|| resolve(self.folder(), given));
        let refusal = self
            .refusal_by_rule(&path, PathUse::Write)
            .or_else(|| self.refusal_as_written(given, PathUse::Write))
            .or_else(|| self.refusal_by_zone(&path));
        if let Some(reason) = refusal {
            debug!(path = given, reason, "a path may not be written");
            return Err(format!("{given} may not be written: {reason}."));
        }
        Ok(path)
    }

    /// Whether the pattern of a rule about paths matches the real place of a path.
    pub fn matches(&self, rule: &Rule, given: &str) -> bool {
        self.compile(rule).matches(&resolve(self.folder(), given))
    }

    /// Says where the agent can write, and which flag lets it write more.
    pub fn advice_on_writing(&self) -> String {
        let tmp = self.tmp();
        if self.policy.permission == Permission::Readonly {
            return format!(
                "you are read-only, by your type or by the team's --permission-mode, and can \
                 write only in your own /tmp (also found at {})",
                tmp.display()
            );
        }
        format!(
            "you can write only in {}, except for {}, and in your own /tmp (also found at {}); \
             the user can add a place with --allow-write PATH",
            self.paths.root.display(),
            GUARDED.join(", "),
            tmp.display()
        )
    }

    /// The places with rights of their own. Each comes after those above it, so that the last one
    /// to hold a path decides.
    pub fn zones(&self) -> Vec<(PathBuf, Zone)> {
        let mut zones = Vec::new();
        for path in self.needed_in_shared_tmp() {
            zones.push((path, Zone::ReadOnly));
        }
        zones.push((real(self.team.home()), Zone::ReadOnly));

        if self.policy.permission > Permission::Readonly {
            zones.push((self.paths.root.clone(), Zone::Writable));
            zones.push((real(&self.team.cache()), Zone::Writable));
            for path in self.guarded() {
                zones.push((path, Zone::ReadOnly));
            }
            for path in &self.policy.allow_write {
                zones.push((real(path), Zone::Writable));
            }
        }

        zones.push((self.tmp(), Zone::Writable));
        for path in self.hidden() {
            zones.push((path.clone(), Zone::Hidden));
        }

        // The sort is stable, so of two zones at one path the later one above still decides.
        zones.sort_by_key(|(path, _)| path.components().count());
        zones
    }

    /// The real place of a path to read. What the private `/tmp` lacks is read from the machine's.
    fn locate(&self, given: &str) -> PathBuf {
        match self.in_private_tmp(given) {
            Some(private) if private.exists() => private,
            _ => resolve(self.folder(), given),
        }
    }

    /// The real place that a path has for the agent's commands, if that is in their own `/tmp`.
    fn in_private_tmp(&self, given: &str) -> Option<PathBuf> {
        let path = as_written(self.folder(), given);
        let relative = path.strip_prefix(SHARED_TMP).ok()?;
        if self.policy.permission == Permission::Full || path.starts_with(&self.paths.root) {
            return None;
        }

        // The sandbox shows each zone at its own path, also within `/tmp`.
        let holds_path = |zone: &Path| zone.starts_with(SHARED_TMP) && path.starts_with(zone);
        if self.zones().iter().any(|(zone, _)| holds_path(zone)) {
            return None;
        }
        Some(resolve(&self.tmp(), relative))
    }

    /// The folders that commands need and that a private `/tmp` would hide.
    fn needed_in_shared_tmp(&self) -> Vec<PathBuf> {
        let mut needed = vec![self.workspace.clone()];
        if let Some(git_dir) = &self.paths.git_dir {
            needed.push(git_dir.clone());
        }
        if let Some(home) = std::env::home_dir() {
            needed.push(real(&home));
        }
        needed.retain(|path| path.starts_with(SHARED_TMP));
        needed
    }

    /// The paths that stay read-only although the folder around them is writable.
    fn guarded(&self) -> Vec<PathBuf> {
        let mut guarded = Vec::new();
        for folder in [&self.paths.root, &self.paths.folder] {
            guarded.extend(GUARDED.map(|name| resolve(folder, name)));
        }
        guarded.extend_from_slice(&self.policy.guarded);
        guarded
    }

    fn is_hidden(&self, path: &Path) -> bool {
        self.hidden().iter().any(|hidden| lies_in(path, hidden))
    }

    fn hidden(&self) -> &[PathBuf] {
        self.hidden.get_or_init(|| {
            let mut hidden = credentials::in_home();
            hidden.extend(credentials::of_team(&self.team));
            hidden.retain(|path| !self.policy.allow_write.contains(path));
            hidden
        })
    }

    /// Why the permission mode does not let a real path be written, if it does not.
    fn refusal_by_zone(&self, path: &Path) -> Option<String> {
        if self.policy.permission == Permission::Full || self.is_in_writable_zone(path) {
            return None;
        }
        Some(self.advice_on_writing())
    }

    fn is_in_writable_zone(&self, path: &Path) -> bool {
        for (folder, zone) in self.zones().into_iter().rev() {
            if let Ok(relative) = path.strip_prefix(&folder) {
                // A nested repository's `.git` is as dangerous as the checkout's own.
                let is_in_git_dir = relative.iter().any(|part| part == ".git");
                return matches!(zone, Zone::Writable) && !is_in_git_dir;
            }
        }
        false
    }

    /// Judges a path with its links not followed, since a rule may name a link itself.
    fn refusal_as_written(&self, given: &str, path_use: PathUse) -> Option<String> {
        if self.path_rules.is_empty() {
            return None;
        }
        self.refusal_by_rule(&as_written(self.folder(), given), path_use)
    }

    fn refusal_by_rule(&self, path: &Path, path_use: PathUse) -> Option<String> {
        let patterns = self.path_patterns.get_or_init(|| {
            let rules = self.path_rules.iter();
            rules.map(|denied| self.compile(&denied.rule)).collect()
        });
        for (denied, pattern) in self.path_rules.iter().zip(patterns) {
            if denied.forbids(path_use) && pattern.matches(path) {
                return Some(format!("the rule {} forbids it", denied.rule));
            }
        }
        None
    }

    /// A relative pattern holds both in the agent's own checkout and in the user's.
    fn compile(&self, rule: &Rule) -> PathPattern {
        PathPattern::new(rule, &[self.folder(), &self.workspace])
    }
}

/// Whether a path is a folder or lies below it.
fn lies_in(path: &Path, folder: &Path) -> bool {
    // Comparing bytes first is far quicker, which counts where a search asks about every file.
    let path_bytes = path.as_os_str().as_encoded_bytes();
    let folder_bytes = folder.as_os_str().as_encoded_bytes();
    path_bytes.starts_with(folder_bytes) && path.starts_with(folder)
}
