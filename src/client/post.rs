//! Sending mail: through the coordinator if there is one, and else straight into the file.

use std::os::unix::net::UnixStream;

use anyhow::{Result, bail};

use super::team::{PATIENCE, Team, exchange};
use crate::os;
use crate::protocol::{
    Acknowledgement, Address, Letter, Message, Name, Receipt, Request, Response,
};
use crate::store::Mailbox;

/// Each way that is tried uses the same id, so a message that went two ways is still one message.
pub fn post(team: Team, to: Address, text: String) -> Result<Receipt> {
    let message = Message::new(
        Message::fresh_id(),
        Name::user().as_str(),
        text,
        os::wall_clock(),
    );
    let Message { id, from, text, .. } = message.clone();
    let team = match &to {
        Address::Agent {
            team: Some(other), ..
        } => Team::named(other.clone())?,
        Address::Socket(path) => {
            let letter = Letter {
                id: Some(id.clone()),
                from: from.clone(),
                text: text.clone(),
            };
            match UnixStream::connect(path)
                .ok()
                .and_then(|stream| exchange(stream, &letter, Some(PATIENCE)))
            {
                Some(Acknowledgement::Delivered { .. }) => {
                    return Ok(Receipt {
                        delivered: true,
                        notes: Vec::new(),
                    });
                }
                Some(Acknowledgement::Queued { .. }) => {
                    return Ok(Receipt {
                        delivered: false,
                        notes: Vec::new(),
                    });
                }
                Some(Acknowledgement::Refused { error }) => bail!(error),
                None => team
                    .home
                    .teams()?
                    .into_iter()
                    .find(|dir| path.starts_with(dir.root()))
                    .map_or(team.clone(), |dir| Team { dir, ..team }),
            }
        }
        _ => team,
    };
    team.file()?;
    let request = Request::Post {
        id,
        from,
        to: to.clone(),
        text,
    };
    // It goes into the journal, which only a coordinator writes.
    let is_bridged = matches!(to, Address::Bridge(_));
    match if is_bridged {
        super::LockedTeam::ask_even_if_down(&team, request).map(Some)
    } else {
        team.ask(request, Some(PATIENCE))
    } {
        Ok(Some(Response::Sent(receipt))) => Ok(receipt),
        Err(error) if is_bridged || error.is::<crate::protocol::Refusal>() => Err(error),
        _ => append(&team, &to, &message),
    }
}

fn append(team: &Team, to: &Address, message: &Message) -> Result<Receipt> {
    let state = team.snapshot()?.state;
    let recipients = state.recipients(to, None, &team.dir)?;
    for name in &recipients {
        let mut mailbox = Mailbox::new(&team.dir, name);
        // A coordinator that died before it could answer may have got this far.
        if state.coordinator.is_some() {
            mailbox.refresh()?;
        }
        mailbox.append(message)?;
        mailbox.sync()?;
    }
    Ok(Receipt {
        delivered: false,
        notes: recipients
            .iter()
            .filter_map(|name| state.why_unread(name))
            .collect(),
    })
}
