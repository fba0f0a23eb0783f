//! A scratch repository with a team beside it, for the tests of worktrees and merges.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;

use super::{Access, CheckoutPaths, Shell, Worktree};
use crate::os::command::ProcessOwner;
use crate::os::git::Git;
use crate::protocol::{AgentProfile, Name, Policy, WorktreeSetup};
use crate::store::{self, TeamDir};

/// The branch of the agent `a`.
pub const BRANCH: &str = "swarm/t/a";

/// A repository with one commit, in which git ignores `*.out`, and a team named `t`.
pub struct TestRepository {
    pub workspace: PathBuf,
    pub git: Git,
    pub shell: Shell,
    team: TeamDir,
    _folder: TempDir,
}

impl TestRepository {
    pub async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let team = TeamDir::new("t".parse().unwrap(), root.join("teams/t"));
        store::create_private(team.root()).unwrap();

        let workspace = root.join("workspace");
        fs::create_dir(&workspace).unwrap();
        fs::write(workspace.join(".gitignore"), "*.out\n").unwrap();
        let git = Git::at(&workspace).with_identity().await;
        git.run(&["init"]).await.unwrap();
        git.run(&["add", "."]).await.unwrap();
        git.run(&["commit", "--message", "Begin"]).await.unwrap();

        Self {
            workspace,
            git,
            shell: Shell::new(ProcessOwner::default()),
            team,
            _folder: folder,
        }
    }

    /// A repository in which the agent `a` has committed a file named `work` on [`BRANCH`].
    pub async fn with_work_on_a_branch() -> Self {
        let repository = Self::new().await;
        let paths = repository.check_out("a").await;
        fs::write(paths.root.join("work"), "done").unwrap();
        repository.worktree("a").commit("Work").await.unwrap();
        repository
    }

    pub fn worktree(&self, agent: &str) -> Worktree {
        Worktree::of(&self.team, &self.workspace, &agent.parse().unwrap())
    }

    pub fn access(&self, paths: CheckoutPaths) -> Access {
        let team = self.team.clone();
        let policy = Policy::default();
        Access::new(team, &self.workspace, &Name::user(), paths, policy)
    }

    /// Makes an agent's checkout in the ordinary way.
    pub async fn check_out(&self, agent: &str) -> CheckoutPaths {
        let profile = AgentProfile::default();
        let setup = WorktreeSetup::default();
        self.check_out_with(agent, &profile, &setup).await.unwrap()
    }

    pub async fn check_out_with(
        &self,
        agent: &str,
        profile: &AgentProfile,
        setup: &WorktreeSetup,
    ) -> Result<CheckoutPaths> {
        let access = self.access(CheckoutPaths::shared(&self.workspace));
        self.worktree(agent)
            .ensure(profile, setup, &self.shell, &access, |_| {})
            .await
    }

    /// Leaves a ref's file empty, as a power cut can.
    pub fn damage_ref(&self, full_name: &str) {
        let file = self.workspace.join(".git").join(full_name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
}
