//! A running team's state, kept current from its control socket.

use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};

use super::Team;
use crate::coordinator::{Replay, State};
use crate::protocol::{Entry, Frame, Order, Request, Response};

pub enum Update {
    Entry(Box<Entry>),
    /// More of the reply that the lead is being given.
    Text(String),
}

/// Ends when the team stops.
pub struct Feed(Lines<BufReader<UnixStream>>);

impl Feed {
    /// The state now, and all that follows it.
    pub fn open(team: &Team) -> Result<(State, Self)> {
        let mut stream = team.connect()?.ok_or_else(|| team.is_down())?;
        stream.write_all(
            (serde_json::to_string(&Frame::Ask {
                id: 0,
                request: Request::Watch,
            })? + "\n")
                .as_bytes(),
        )?;
        let mut feed = Self(BufReader::new(stream).lines());
        let Some(Order::Answer { answer, .. }) = feed.order() else {
            return Err(team.is_down());
        };
        let Response::Watching { seq } = answer.context("cannot watch the team")? else {
            return Err(team.is_down());
        };
        let state = Replay::state_at(&team.dir, seq)?;
        Ok((state, feed))
    }

    fn order(&mut self) -> Option<Order> {
        serde_json::from_str(&self.0.next()?.ok()?).ok()
    }
}

impl Iterator for Feed {
    type Item = Update;

    fn next(&mut self) -> Option<Update> {
        match self.order()? {
            Order::Entry(entry) => Some(Update::Entry(entry)),
            Order::Text(text) => Some(Update::Text(text)),
            _ => None,
        }
    }
}
