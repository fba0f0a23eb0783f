//! Hearing that a resource has changed, in either generation of the protocol.

use rmcp::model::ResourceUpdatedNotificationParam;
use rmcp::service::{NotificationContext, Subscription};
use rmcp::{ClientHandler, RoleClient};
use tokio::sync::broadcast;
use tracing::debug;

/// A watcher that falls further behind than this reads its resource to see whether it has changed.
const MAX_QUEUED_UPDATES: usize = 64;

/// Passes a legacy server's notifications on to all who watch one of its resources.
#[derive(Clone)]
pub struct UpdateListener {
    updated_uris: broadcast::Sender<String>,
}

impl UpdateListener {
    pub fn new() -> Self {
        Self {
            updated_uris: broadcast::Sender::new(MAX_QUEUED_UPDATES),
        }
    }

    /// Starts to collect the updates of one resource.
    pub fn watch(&self, uri: &str) -> Updates {
        Updates::Legacy {
            updated_uris: self.updated_uris.subscribe(),
            uri: uri.to_owned(),
        }
    }
}

impl ClientHandler for UpdateListener {
    async fn on_resource_updated(
        &self,
        updated: ResourceUpdatedNotificationParam,
        _context: NotificationContext<RoleClient>,
    ) {
        // This fails if nobody watches at the moment. Whoever starts to watch reads first.
        let _ = self.updated_uris.send(updated.uri);
    }
}

/// The updates of one resource.
pub enum Updates {
    /// A legacy server reports on all subscribed resources together.
    Legacy {
        updated_uris: broadcast::Receiver<String>,
        uri: String,
    },
    /// A modern server has a stream for each subscription.
    Modern(Box<Subscription>),
}

impl Updates {
    /// Returns when the resource may have changed.
    pub async fn next(&mut self) -> Result<(), String> {
        match self {
            Self::Legacy { updated_uris, uri } => {
                next_legacy(updated_uris, uri).await;
                Ok(())
            }
            Self::Modern(subscription) => next_modern(subscription).await,
        }
    }
}

async fn next_legacy(updated_uris: &mut broadcast::Receiver<String>, uri: &str) {
    loop {
        match updated_uris.recv().await {
            // An update may name a part of the resource that was subscribed to.
            Ok(updated) if updated.starts_with(uri) => return,
            Ok(_) => {}
            Err(error) => {
                debug!(%error, "updates were missed, so any resource may have changed");
                return;
            }
        }
    }
}

async fn next_modern(subscription: &mut Subscription) -> Result<(), String> {
    match subscription.next().await {
        Ok(Some(_)) => return Ok(()),
        Ok(None) => debug!("the server ended a subscription"),
        Err(error) => debug!(%error, "a subscription failed"),
    }
    Err("the subscription ended".into())
}
