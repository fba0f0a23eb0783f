//! Everyone who can be answered: workers, clients, operations and the coordinator's host.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::mpsc::UnboundedSender;
use tracing::{debug, trace, warn};

use crate::coordinator::machine::Requester;
use crate::protocol::{Answer, Order};

/// The host has no channel. Its answers are kept until the coordinator has stopped.
const HOST_CONNECTION: u64 = 0;

/// The requester of [`Launch::opening`](super::Launch::opening).
pub const OPENING: Requester = host_request(0);

/// The requester of each request in [`Launch::preface`](super::Launch::preface).
pub const PREFACE: Requester = host_request(1);

/// The requester of [`Observer::closing_request`](super::Observer::closing_request).
pub const CLOSING: Requester = host_request(2);

const fn host_request(id: u64) -> Requester {
    Requester {
        connection: HOST_CONNECTION,
        id,
    }
}

/// Hands out numbers for connections, on any thread. No number is used twice.
#[derive(Clone, Default)]
pub struct ConnectionIds(Arc<AtomicU64>);

impl ConnectionIds {
    pub fn next(&self) -> u64 {
        let handed_out = self.0.fetch_add(1, Ordering::Relaxed);
        HOST_CONNECTION + 1 + handed_out
    }
}

/// The answers that the host has been given so far.
#[derive(Default)]
pub struct HostAnswers {
    pub opening: Option<Answer>,
    pub closing: Option<Answer>,
}

/// The open connections, each with the channel through which it is sent orders.
#[derive(Default)]
pub struct Connections {
    ids: ConnectionIds,
    orders: HashMap<u64, UnboundedSender<Order>>,
    /// The connections that are sent every entry of the journal, and the lead's words.
    watchers: Vec<UnboundedSender<Order>>,
    host_answers: HostAnswers,
}

impl Connections {
    pub fn ids(&self) -> &ConnectionIds {
        &self.ids
    }

    pub fn add(&mut self, connection: u64, orders: UnboundedSender<Order>) {
        self.orders.insert(connection, orders);
    }

    pub fn remove(&mut self, connection: u64) {
        self.orders.remove(&connection);
    }

    /// The channel of a connection, unless that has closed.
    pub fn orders(&self, connection: u64) -> Option<&UnboundedSender<Order>> {
        self.orders.get(&connection)
    }

    /// Sends an answer. One to a connection that has closed goes nowhere.
    pub fn answer(&mut self, to: Requester, answer: Answer) {
        match to {
            OPENING => self.host_answers.opening = Some(answer),
            CLOSING => self.host_answers.closing = Some(answer),
            Requester::NOBODY => {
                if let Err(refusal) = answer {
                    warn!(%refusal, "something that the team began by itself was refused");
                }
            }
            PREFACE => {
                if let Err(refusal) = answer {
                    debug!(%refusal, "a request of the preface was refused");
                }
            }
            Requester { connection, id } => {
                if let Some(orders) = self.orders(connection) {
                    send(orders, Order::Answer { id, answer });
                }
            }
        }
    }

    pub fn host_answers(&self) -> &HostAnswers {
        &self.host_answers
    }

    /// Makes a connection a watcher, until it closes.
    pub fn watch(&mut self, connection: u64) {
        if let Some(orders) = self.orders.get(&connection) {
            self.watchers.push(orders.clone());
        }
    }

    pub fn has_watchers(&self) -> bool {
        !self.watchers.is_empty()
    }

    /// Sends an order to each watcher, and forgets those that have gone.
    pub fn broadcast(&mut self, make_order: impl Fn() -> Order) {
        self.watchers
            .retain(|watcher| watcher.send(make_order()).is_ok());
    }

    /// Closes every connection, once what has been sent to it is written.
    pub fn close(self) -> HostAnswers {
        self.host_answers
    }
}

/// Sends an order, unless its receiver has gone.
///
/// That loses nothing. A client that has left wants no answer, and the worker that replaces a dead
/// one asks again and is told everything anew.
pub fn send(orders: &UnboundedSender<Order>, order: Order) {
    if orders.send(order).is_err() {
        trace!("an order's receiver has gone");
    }
}
