//! Answering agents' questions: `swarm approve`, `swarm deny`, and a `y` typed while a command runs.

use std::io::IsTerminal;
use std::sync::Once;

use anyhow::Result;

use super::Code;
use crate::client::Team;
use crate::protocol::{Address, Entry, Event, Refusal, Request, Response};
use crate::ui;

pub fn decide(team: &Team, about: Option<Address>, approved: bool) -> Result<Code> {
    team.file()?;
    let Response::Decided(question) = team.demand(Request::Decide { about, approved })? else {
        return Err(Refusal::unexpected().into());
    };
    ui::print(&format!(
        "{} for {}: {}",
        if approved { "approved" } else { "denied" },
        question.agent,
        question.what
    ))?;
    Ok(Code::Done)
}

pub fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Reads the terminal only once there is a question, since a read would stop a job in the background.
pub fn offer(team: &Team, entry: &Entry) -> Option<String> {
    static LISTENING: Once = Once::new();
    let is_in_front = || nix::unistd::tcgetpgrp(std::io::stdin()) == Ok(nix::unistd::getpgrp());
    if !matches!(entry.event, Event::Asked { .. }) || !is_in_front() {
        return None;
    }
    LISTENING.call_once(|| {
        // What was typed before the question is no answer to it.
        let _ = nix::sys::termios::tcflush(std::io::stdin(), nix::sys::termios::FlushArg::TCIFLUSH);
        let team = team.clone();
        std::thread::spawn(move || {
            std::io::stdin()
                .lines()
                .map_while(Result::ok)
                .for_each(|line| answer(&team, &line).unwrap_or_else(ui::warn))
        });
    });
    Some("Or type y or n here, and Enter: that answers the oldest question.".into())
}

fn answer(team: &Team, line: &str) -> Result<()> {
    let word = line.trim().to_lowercase();
    let oldest = team.snapshot()?.state.questions.into_keys().next();
    match oldest.filter(|_| matches!(&*word, "y" | "yes" | "n" | "no")) {
        Some(id) => team
            .demand(Request::Decide {
                about: Some(id.parse()?),
                approved: word.starts_with('y'),
            })
            .map(drop),
        None => Ok(()),
    }
}
