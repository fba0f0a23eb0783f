//! All that the repository and the user have set up for agents, and what becomes of each thing.

use std::path::{Path, PathBuf};

use super::Diagnosis;
use super::Finding::{Bad, Good, Lacking};
use crate::client::{Team, doubtful_rules};
use crate::config::{Config, Finding, InstructionReader, Outcome, Topic, UntrustedFile};
use crate::protocol::text;
use crate::tools::rules::path_rules;
use crate::workspace::Access;

pub fn examine(config: &Config, team: &Team, diagnosis: &mut Diagnosis) {
    let subfolders = config.subfolders();
    let mut findings = config.findings.clone();
    findings.extend(config.unused_elsewhere(&subfolders));
    let more_untrusted = read_instructions(config, team, &subfolders, &mut findings);
    // No server is started.
    let servers = config.servers(&config.settings.mcp_config, |finding| {
        findings.push(finding)
    });

    findings.sort_by_key(|finding| finding.topic);
    for finding in findings {
        let grade = if finding.outcome == Outcome::Loaded {
            Good
        } else {
            Lacking
        };
        diagnosis.add(finding.topic.into(), grade(finding.to_string()));
    }
    if let Err(mistake) = servers {
        diagnosis.add("mcp", Bad(mistake.to_string()));
    }
    for doubt in doubtful_rules(&config.settings) {
        diagnosis.add("settings", Lacking(doubt));
    }
    examine_agent_files(config, diagnosis);
    for file in config.untrusted.iter().chain(&more_untrusted) {
        diagnosis.add("trust", Lacking(file.to_string()));
    }
}

/// Reads the instructions as an agent would, and returns the subfolders' files that need trust.
fn read_instructions(
    config: &Config,
    team: &Team,
    subfolders: &[PathBuf],
    findings: &mut Vec<Finding>,
) -> Vec<UntrustedFile> {
    let workspace = &config.locations.workspace;
    let policy = config.settings.policy(None, None);
    let rules = path_rules(&policy.deny);
    let access = Access::for_user(team.dir.clone(), workspace, policy).with_path_rules(rules);
    let gate = |path: &Path| access.readable(&path.to_string_lossy());

    let mut reader = InstructionReader::new(&config.conventions.instructions, workspace);
    let at_start = reader.read_at_start(&gate);
    let on_demand = reader.read_all_that_waits(subfolders, &gate);
    for (files, when) in [
        (at_start, "from the start"),
        (on_demand, "with the files that it is about"),
    ] {
        for file in files {
            let words = format!("{} bytes, given {when}", file.text.len());
            findings.push(Finding::new(
                Topic::Context,
                Outcome::Loaded,
                &file.path,
                words,
            ));
        }
    }
    findings.append(&mut reader.findings);

    let mut untrusted = reader.take_untrusted();
    untrusted.retain(|file| config.untrusted.iter().all(|known| known.path != file.path));
    untrusted
}

fn examine_agent_files(config: &Config, diagnosis: &mut Diagnosis) {
    let definitions = &config.definitions;
    diagnosis.add(
        "agents",
        Good(text::count(definitions.all().count() as u64, "type")),
    );
    for definition in definitions.all() {
        if let Some(file) = &definition.source {
            diagnosis.add(
                "agents",
                Good(format!("{}: the type {}", file.display(), definition.name)),
            );
        }
    }
    for warning in &definitions.warnings {
        diagnosis.add("agents", Lacking(warning.clone()));
    }
}
