//! A plain chat: each line typed is a request to the team, like those of any other command.

use std::io::BufRead;

use anyhow::Result;

use super::inspect;
use crate::client::{self, Team};
use crate::protocol::Request;
use crate::ui;

const HELP: &str = "TEXT        a prompt for the lead\n@name TEXT  mail for an agent\n/ps         the agents\n/exit       stop the team and leave";

/// Ends when the user leaves.
pub async fn converse(team: Team) {
    let (left, leaving) = tokio::sync::oneshot::channel::<()>();
    std::thread::spawn(move || {
        let lines = std::io::stdin()
            .lock()
            .split(b'\n')
            .map_while(Result::ok)
            .map(|line| String::from_utf8_lossy(&line).trim().to_owned());
        for line in lines.take_while(|line| line != "/exit") {
            obey(&team, &line).unwrap_or_else(|error| ui::note(&format!("swarm: {error:#}")));
        }
        drop(left);
    });
    let _ = leaving.await;
}

fn obey(team: &Team, line: &str) -> Result<()> {
    let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    match first.strip_prefix('@') {
        _ if line.is_empty() => {}
        _ if line == "/ps" => inspect::ps(team, false)?,
        // A path such as /etc/hosts is the start of a prompt.
        _ if line.starts_with('/') && !line[1..].contains(['/', ' ']) => ui::note(HELP),
        Some(to) => client::post(team.clone(), to.parse()?, rest.trim().into())?.notes.iter().for_each(ui::warn),
        None => drop(team.ask(Request::Prompt(line.into()), None)?),
    }
    Ok(())
}
