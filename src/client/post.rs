//! Sending the user's mail: through the coordinator if there is one, and else into the file.

use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Result, bail};
use tracing::debug;

use super::LockedTeam;
use super::socket::{Connection, SocketError};
use super::team::{ANSWER_TIMEOUT, Team};
use crate::os;
use crate::protocol::{
    Acknowledgement, Address, Letter, Message, Name, Receipt, Refusal, Request, Response,
};
use crate::store::Mailbox;

/// Sends a message from the user. `team` is the one that a bare name belongs to.
///
/// Each way that is tried uses the same id, so a message that went two ways is still one message.
pub fn post(team: Team, to: Address, text: String) -> Result<Receipt> {
    let from = Name::user();
    let message = Message::new(Message::fresh_id(), from.as_str(), text, os::wall_clock());

    if let Address::Socket(path) = &to {
        match hand_to_worker(path, &message) {
            Ok(acknowledgement) => return receipt_for(acknowledgement),
            Err(error) => debug!(?error, "the agent's own socket did not take the message"),
        }
    }

    let team = team_of(&to, team)?;
    team.file()?;
    let request = Request::Post {
        id: message.id.clone(),
        from: message.from.clone(),
        to: to.clone(),
        text: message.text.clone(),
    };

    // A message to a bridge goes into the journal, which only a coordinator writes.
    if matches!(to, Address::Bridge(_)) {
        return match LockedTeam::ask_even_if_down(&team, request)? {
            Response::Sent(receipt) => Ok(receipt),
            _ => Err(Refusal::unexpected().into()),
        };
    }

    match team.ask(request, Some(ANSWER_TIMEOUT)) {
        Ok(Some(Response::Sent(receipt))) => return Ok(receipt),
        Err(error) if error.is::<Refusal>() => return Err(error),
        // The mailbox is the record, so it serves as well where the socket is frozen or broken.
        Err(error) => debug!("cannot reach the coordinator: {error:#}"),
        Ok(_) => debug!("no coordinator took the message"),
    }
    append_to_mailboxes(&team, &to, &message)
}

fn hand_to_worker(socket: &Path, message: &Message) -> Result<Acknowledgement, SocketError> {
    let letter = Letter {
        id: Some(message.id.clone()),
        from: message.from.clone(),
        text: message.text.clone(),
    };
    let mut connection = Connection::new(UnixStream::connect(socket)?);
    connection.exchange(&letter, Some(ANSWER_TIMEOUT))
}

fn receipt_for(acknowledgement: Acknowledgement) -> Result<Receipt> {
    let delivered = match acknowledgement {
        Acknowledgement::Delivered { .. } => true,
        Acknowledgement::Queued { .. } => false,
        Acknowledgement::Refused { error } => bail!(error),
    };
    Ok(Receipt {
        delivered,
        notes: Vec::new(),
    })
}

/// Returns the team that an address names or lies in, or else `default`.
fn team_of(address: &Address, default: Team) -> Result<Team> {
    match address {
        Address::Agent {
            team: Some(name), ..
        } => Team::named(name.clone()),
        Address::Socket(path) => {
            let mut teams = default.home.teams()?.into_iter();
            match teams.find(|dir| path.starts_with(dir.root())) {
                Some(dir) => Ok(Team { dir, ..default }),
                None => Ok(default),
            }
        }
        _ => Ok(default),
    }
}

fn append_to_mailboxes(team: &Team, to: &Address, message: &Message) -> Result<Receipt> {
    let state = team.snapshot()?.state;

    let mut notes = Vec::new();
    for recipient in state.recipients(to, None, &team.dir)? {
        let mut mailbox = Mailbox::new(&team.dir, &recipient);
        // A coordinator that died before it could answer may have appended the message already.
        if state.coordinator.is_some() {
            mailbox.refresh()?;
        }
        mailbox.append(message)?;
        mailbox.sync()?;

        if let Some(note) = state.why_unread(&recipient) {
            notes.push(note);
        }
    }
    Ok(Receipt {
        delivered: false,
        notes,
    })
}
