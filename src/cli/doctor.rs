//! `swarm doctor`: what works on this machine, and how to mend what does not. It calls no model.

use std::path::Path;

use anyhow::Result;

use super::{Code, runtime};
use crate::client::{Team, choose_model, workspace};
use crate::config::{self, Config, Definitions, Settings};
use crate::gateway::Routes;
use crate::os::git::Git;
use crate::os::sandbox::Landlock;
use crate::protocol::{Name, Policy, text};
use crate::store::TeamDir;
use crate::tools;
use crate::ui;
use crate::workspace::{Access, CheckoutPaths, Shell};

enum Finding {
    Good(String),
    /// Something is missing that a team can run without.
    Lacking(String),
    Bad(String),
}
use Finding::{Bad, Good, Lacking};

pub fn doctor(team: &Team) -> Result<Code> {
    let workspace = workspace()?;
    let findings = runtime()?.block_on(async {
        let mut findings = settings(team, &workspace).await;
        findings.push(("git", git(&workspace).await));
        findings.extend(
            sandbox()
                .await?
                .into_iter()
                .map(|finding| ("sandbox", finding)),
        );
        anyhow::Ok(findings)
    })?;
    for (subject, finding) in &findings {
        let (mark, words) = match finding {
            Good(words) => ("ok", words),
            Lacking(words) => ("note", words),
            Bad(words) => ("FAIL", words),
        };
        ui::print(&format!("{mark:<5} {subject:<9} {words}"))?;
    }
    Ok(
        if findings
            .iter()
            .any(|(_, finding)| matches!(finding, Bad(_)))
        {
            Code::Failed
        } else {
            Code::Done
        },
    )
}

async fn settings(team: &Team, workspace: &Path) -> Vec<(&'static str, Finding)> {
    let writable = team
        .home
        .create()
        .map_err(anyhow::Error::from)
        .and_then(|()| Ok(tempfile::tempfile_in(team.home.path())?));
    let home = team.home.path().display();
    let mut findings = vec![(
        "files",
        writable.map_or_else(
            |error| Bad(format!("{home}: {error}; set SWARM_HOME")),
            |_| Good(format!("teams are kept in {home}")),
        ),
    )];
    let config = match Config::load(
        &team.home,
        workspace,
        config::environment(),
        false,
        tools::parse_rule,
    ) {
        Ok(config) => config,
        Err(mistake) => {
            return findings
                .into_iter()
                .chain([("settings", Bad(mistake.to_string()))])
                .collect();
        }
    };
    findings.extend(config.untrusted.iter().map(|(path, what)| {
        (
            "settings",
            Lacking(format!(
                "{}: {what} will count only after --trust",
                path.display()
            )),
        )
    }));
    let model = choose_model(config.settings.model.as_ref(), &config.catalog, workspace).await;
    let checked = Routes::new(config.catalog.clone()).check(&Settings {
        model: model.clone(),
        ..config.settings.clone()
    });
    findings.push((
        "model",
        checked.map_or_else(
            |why| Bad(why.to_string()),
            |()| {
                Good(format!(
                    "{} is set up; it was not called",
                    model.map(String::from).unwrap_or_default()
                ))
            },
        ),
    ));
    let definitions = Definitions::load(
        workspace,
        std::env::home_dir().as_deref(),
        &config.catalog,
        tools::parse_rule,
    );
    let types = text::count(definitions.all().count() as u64, "type");
    findings.push((
        "agents",
        match definitions.warnings.len() as u64 {
            0 => Good(types),
            count => Lacking(format!(
                "{types}, and {} that `swarm agents` shows",
                text::count(count, "warning")
            )),
        },
    ));
    let servers = config.servers(&config.settings.mcp_config, |warning| {
        findings.push(("mcp", Lacking(warning)))
    });
    findings.extend(match servers {
        Ok(servers) => (!servers.is_empty()).then(|| {
            (
                "mcp",
                Good(format!("{} will be started", text::list(servers.keys()))),
            )
        }),
        Err(mistake) => Some(("mcp", Bad(mistake.to_string()))),
    });
    findings
}

async fn git(workspace: &Path) -> Finding {
    let git = Git::at(workspace);
    match (git.run(&["version"]).await, git.commit_of("HEAD").await) {
        (Ok(version), Some(_)) => Good(version),
        (Ok(_), None) => Lacking(
            "this folder is in no repository with a commit, so there can be no worktrees".into(),
        ),
        (Err(error), _) => Lacking(format!("{error}; worktrees need it")),
    }
}

/// Runs a real command in the sandbox, which must be able to write inside its folder and not beside it.
async fn sandbox() -> Result<Vec<Finding>> {
    let (scratch, shell, landlock) = (
        tempfile::tempdir()?,
        Shell::new(Default::default()),
        Landlock::probe(),
    );
    let (root, name) = (scratch.path().canonicalize()?, Name::user());
    let (inside, team) = (
        root.join("inside"),
        TeamDir::new(name.clone(), root.join("teams/doctor")),
    );
    std::fs::create_dir(&inside)?;
    let access = Access::new(
        team,
        &inside,
        &name,
        CheckoutPaths::shared(&inside),
        Policy::default(),
    );
    let tried = shell.check("touch ../beside; touch made", &access).await;
    shell.end_all().await;
    if let Err(failure) = tried {
        return Ok(vec![Bad(format!(
            "a command {} {}",
            failure.how, failure.output
        ))]);
    }
    let has_namespaces = shell.loopback().await?.is_some();
    let either = |holds: bool, so: &str, otherwise: &str| {
        if holds {
            Good(so.into())
        } else {
            Lacking(otherwise.into())
        }
    };
    Ok(vec![
        match root.join("beside").exists() {
            false => {
                Good("commands cannot write outside the workspace, reach the team's sockets or read its keys".into())
            }
            true => Bad("a command could write outside its folder".into()),
        },
        either(
            landlock.signals || has_namespaces,
            "commands cannot signal other processes",
            "commands can signal your other processes; Linux 6.12 stops that",
        ),
        either(
            landlock.sockets,
            "commands can use Unix sockets of their own",
            "commands can use no Unix socket, not even their own; that takes Landlock ABI 9",
        ),
        either(
            has_namespaces,
            "commands have a private loopback and /tmp, see no credential folders, and find .git, .swarm and .mcp.json read-only",
            "there are no unprivileged user namespaces, so commands can read credential folders and write .git and .swarm, and have no loopback and no /tmp",
        ),
    ])
}
