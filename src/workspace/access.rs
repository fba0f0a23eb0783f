//! What one agent may read and write. The file tools and the sandbox go by the same zones.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use globset::{GlobBuilder, GlobMatcher};

use super::path::{as_written, real, resolve};
use crate::os::sandbox::Zone;
use crate::protocol::{Name, Permission, Policy, Rule, Tool};
use crate::store::TeamDir;

/// In the home folder.
const CREDENTIALS: [&str; 17] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".config/gcloud",
    ".config/gh",
    ".local/share/keyrings",
    ".password-store",
    ".netrc",
    ".git-credentials",
    ".pypirc",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
];
/// Whoever can write these can have a command run outside the sandbox.
const GUARDED: [&str; 3] = [".git", ".swarm", ".mcp.json"];

/// Where an agent works.
#[derive(Clone)]
pub struct CheckoutPaths {
    /// All that it may write of the repository.
    pub root: PathBuf,
    /// Its working folder: the root, or in a worktree the place that the workspace has in the repository.
    pub folder: PathBuf,
    /// What git must be able to read for it.
    pub git_dir: Option<PathBuf>,
}

impl CheckoutPaths {
    pub fn shared(workspace: &Path) -> Self {
        Self {
            root: workspace.to_owned(),
            folder: workspace.to_owned(),
            git_dir: None,
        }
    }
}

pub struct Access {
    pub paths: CheckoutPaths,
    pub policy: Policy,
    pub team: TeamDir,
    workspace: PathBuf,
    agent: Name,
    hidden: OnceLock<Vec<PathBuf>>,
    path_rules: OnceLock<Vec<(Rule, GlobMatcher)>>,
}

impl Access {
    pub fn new(
        team: TeamDir,
        workspace: &Path,
        agent: &Name,
        paths: CheckoutPaths,
        policy: Policy,
    ) -> Self {
        let (workspace, agent) = (workspace.to_owned(), agent.clone());
        Self {
            paths,
            policy,
            team,
            workspace,
            agent,
            hidden: OnceLock::new(),
            path_rules: OnceLock::new(),
        }
    }

    /// The same agent, somewhere else or on other terms.
    pub fn moved(&self, paths: CheckoutPaths, policy: Policy) -> Self {
        Self::new(
            self.team.clone(),
            &self.workspace,
            &self.agent,
            paths,
            policy,
        )
    }

    pub fn folder(&self) -> &Path {
        &self.paths.folder
    }

    pub fn tmp(&self) -> PathBuf {
        real(&self.team.tmp(&self.agent))
    }

    pub fn may_use_network(&self) -> bool {
        self.policy.allow_network || self.policy.permission == Permission::Full
    }

    /// The real place of a path that may be read.
    pub fn readable(&self, given: &str) -> Result<PathBuf, String> {
        let mut path = resolve(self.folder(), given);
        // What a command wrote to its private /tmp.
        if let Ok(inner) = path.strip_prefix("/tmp")
            && !path.exists()
            && self.tmp().join(inner).exists()
        {
            path = resolve(&self.tmp(), inner);
        }
        let refusal = self.refusal_to_read(&path).or_else(|| {
            self.policy
                .deny
                .first()
                .and_then(|_| self.rule_against(&as_written(self.folder(), given), false))
        });
        refusal.map_or(Ok(path), |why| {
            Err(format!("{given} may not be read: {why}."))
        })
    }

    pub fn refusal_to_read(&self, real: &Path) -> Option<String> {
        let of_a_process = |rest: &Path| {
            rest.to_string_lossy()
                .starts_with(|c: char| c.is_ascii_digit())
        };
        if real.strip_prefix("/proc").is_ok_and(of_a_process) {
            return Some("the file tools do not look into processes".into());
        }
        if self.policy.permission < Permission::Full
            && self.hidden().iter().any(|hidden| lies_in(real, hidden))
        {
            return Some("it holds credentials, which only --permission-mode full shows".into());
        }
        self.rule_against(real, false)
    }

    /// The real place of a path that may be written.
    pub fn writable(&self, given: &str) -> Result<PathBuf, String> {
        let path = resolve(self.folder(), given);
        let zone = self
            .zones()
            .into_iter()
            .rfind(|(zone, _)| path.starts_with(zone));
        let is_guarded = |inner: &Path| inner.iter().any(|part| part == ".git");
        let by_mode = match (self.policy.permission, zone) {
            (Permission::Full, _) => None,
            (_, Some((zone, Zone::Writable)))
                if !path.strip_prefix(&zone).is_ok_and(is_guarded) =>
            {
                None
            }
            _ => Some(self.advice_on_writing()),
        };
        let by_rule = [&path, &as_written(self.folder(), given)]
            .into_iter()
            .find_map(|path| self.rule_against(path, true));
        by_rule.or(by_mode).map_or(Ok(path), |why| {
            Err(format!("{given} may not be written: {why}."))
        })
    }

    pub fn matches(&self, rule: &Rule, given: &str) -> bool {
        let path = resolve(self.folder(), given);
        self.compile(rule)
            .iter()
            .any(|(_, glob)| path.ancestors().any(|path| glob.is_match(path)))
    }

    /// For a command that the user gave, about which nobody is asked.
    pub fn unasked(&self) -> Self {
        let permission = if self.policy.permission == Permission::Ask {
            Permission::Workspace
        } else {
            self.policy.permission
        };
        self.moved(
            self.paths.clone(),
            Policy {
                permission,
                ..self.policy.clone()
            },
        )
    }

    pub fn advice_on_writing(&self) -> String {
        let (root, tmp) = (self.paths.root.display(), self.tmp());
        if self.policy.permission == Permission::Readonly {
            return format!(
                "you are read-only, and can write only in {} (--permission-mode workspace lifts this)",
                tmp.display()
            );
        }
        format!(
            "you can write only in {root}, except for {}, and in {} (--allow-write PATH adds a place)",
            GUARDED.join(", "),
            tmp.display()
        )
    }

    /// Each after those above it, so that the last one to hold a path decides.
    pub fn zones(&self) -> Vec<(PathBuf, Zone)> {
        let CheckoutPaths {
            root,
            folder,
            git_dir,
        } = &self.paths;
        let home = std::env::home_dir().map(|home| real(&home));
        // These are named only so that a private /tmp does not hide them.
        let needed = [Some(self.workspace.clone()), git_dir.clone(), home]
            .into_iter()
            .flatten();
        let mut zones: Vec<_> = needed
            .filter(|path| path.starts_with("/tmp"))
            .map(|path| (path, Zone::ReadOnly))
            .collect();
        zones.push((real(self.team.home()), Zone::ReadOnly));
        if self.policy.permission > Permission::Readonly {
            let guarded = [root, folder]
                .into_iter()
                .flat_map(|place| GUARDED.map(|name| resolve(place, name)));
            zones.extend(
                [root.clone(), real(&self.team.cache())].map(|path| (path, Zone::Writable)),
            );
            zones.extend(
                guarded
                    .chain(self.policy.guarded.iter().cloned())
                    .map(|path| (path, Zone::ReadOnly)),
            );
            zones.extend(
                self.policy
                    .allow_write
                    .iter()
                    .map(|path| (real(path), Zone::Writable)),
            );
        }
        zones.push((self.tmp(), Zone::Writable));
        zones.extend(
            self.hidden()
                .iter()
                .map(|path| (path.clone(), Zone::Hidden)),
        );
        zones.sort_by_key(|(path, _)| path.components().count());
        zones
    }

    fn hidden(&self) -> &[PathBuf] {
        self.hidden.get_or_init(|| {
            let home = std::env::home_dir().map(|home| real(&home));
            // One look at the folder spares a look at each name.
            let present = home
                .iter()
                .flat_map(std::fs::read_dir)
                .flatten()
                .flatten()
                .map(|entry| entry.file_name());
            let present: Vec<_> = present
                .filter(|name| name.as_encoded_bytes().starts_with(b"."))
                .collect();
            let may_be_a_link =
                |name: &str| present.iter().any(|top| Path::new(name).starts_with(top));
            let paths = home.iter().flat_map(|home| {
                CREDENTIALS.map(|name| {
                    if may_be_a_link(name) {
                        resolve(home, name)
                    } else {
                        home.join(name)
                    }
                })
            });
            // They may hold the address of a NATS server, with its password.
            let team = TeamDir::new(self.team.name().clone(), real(self.team.root()));
            let own = [
                team.team_file(),
                team.remote(),
                resolve(team.home(), "config.toml"),
            ];
            paths
                .chain(own)
                .filter(|path| !self.policy.allow_write.contains(path))
                .collect()
        })
    }

    /// What may not be read may not be written either.
    fn rule_against(&self, path: &Path, writing: bool) -> Option<String> {
        let rules = self.path_rules.get_or_init(|| {
            self.policy
                .deny
                .iter()
                .flat_map(|rule| self.compile(rule))
                .collect()
        });
        let binds = |rule: &Rule| writing || !(rule.is_about("Write") || rule.is_about("Edit"));
        let (rule, _) = rules
            .iter()
            .find(|(rule, glob)| binds(rule) && path.ancestors().any(|path| glob.is_match(path)))?;
        Some(format!("the rule {rule} forbids it"))
    }

    /// As in `.gitignore`: a pattern with no `/` holds at any depth, and one for a folder holds for all in it.
    fn compile(&self, rule: &Rule) -> Vec<(Rule, GlobMatcher)> {
        let is_about_files = [Tool::Read, Tool::Write, Tool::Edit, Tool::Glob, Tool::Grep]
            .iter()
            .any(|tool| rule.is_about(tool.name()));
        let Some(pattern) = rule.pattern.as_deref().filter(|_| is_about_files) else {
            return Vec::new();
        };
        let pattern = pattern.trim_end_matches('/');
        let anywhere = (!pattern.contains('/')).then(|| format!("**/{pattern}"));
        let under = |folder: &Path| {
            let folder = PathBuf::from(globset::escape(&folder.to_string_lossy()));
            [as_written(&folder, pattern), resolve(&folder, pattern)]
                .map(|path| path.to_string_lossy().into_owned())
        };
        let compiled = anywhere
            .into_iter()
            .chain(under(self.folder()))
            .chain(under(&self.workspace))
            .filter_map(|written| {
                let build =
                    |glob: &str| GlobBuilder::new(glob).literal_separator(true).build().ok();
                build(&written).or_else(|| build(&globset::escape(&written)))
            });
        compiled
            .map(|glob| (rule.clone(), glob.compile_matcher()))
            .collect()
    }
}

/// Comparing bytes first is far quicker, which counts where a search asks about every file.
fn lies_in(path: &Path, folder: &Path) -> bool {
    path.as_os_str()
        .as_encoded_bytes()
        .starts_with(folder.as_os_str().as_encoded_bytes())
        && path.starts_with(folder)
}
