//! Letters that other programs write to an agent's socket.

use std::io;
use std::rc::Rc;

use tokio::net::{UnixListener, UnixStream};

use super::link::Link;
use crate::os::socket::{Lines, write_line};
use crate::protocol::{Acknowledgement, Letter, Message, Name, Refusal, Request, Response};

pub async fn serve(listener: UnixListener, link: Rc<Link>, own_name: Name) {
    while let Ok((visitor, _)) = listener.accept().await {
        tokio::task::spawn_local(receive(visitor, link.clone(), own_name.clone()));
    }
    // Mail still comes through the coordinator.
    std::future::pending().await
}

async fn receive(mut visitor: UnixStream, link: Rc<Link>, own_name: Name) -> io::Result<()> {
    let (reader, mut writer) = visitor.split();
    let mut letters = Lines::new(reader);
    loop {
        let acknowledgement = match letters.next::<Letter>().await {
            Ok(Some(letter)) => post(letter, &link, &own_name).await,
            Ok(None) => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Acknowledgement::Refused {
                error: format!(r#"{error}; write a line such as {{"from":"me","text":"hello"}}"#),
            },
            Err(error) => {
                return write_line(
                    &mut writer,
                    &Acknowledgement::Refused {
                        error: error.to_string(),
                    },
                )
                .await;
            }
        };
        write_line(&mut writer, &acknowledgement).await?;
    }
}

/// The coordinator keeps the mailbox, so a letter is stored and ordered like any other.
async fn post(Letter { id, from, text }: Letter, link: &Link, own_name: &Name) -> Acknowledgement {
    let id = id.unwrap_or_else(Message::fresh_id);
    match link
        .ask(Request::Post {
            id: id.clone(),
            from,
            to: own_name.clone().into(),
            text,
        })
        .await
    {
        Ok(Response::Sent(receipt)) if receipt.delivered => Acknowledgement::Delivered { id },
        Ok(Response::Sent(_)) => Acknowledgement::Queued { id },
        other => Acknowledgement::Refused {
            error: other.err().unwrap_or_else(Refusal::unexpected).to_string(),
        },
    }
}
