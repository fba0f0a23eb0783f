//! Hearing that a resource or the list of tools has changed, in either generation of the protocol.

use std::sync::Arc;

use rmcp::service::Subscription;
use tokio::sync::{Notify, broadcast};
use tracing::debug;

/// The updates of one resource, or of the list of tools.
pub enum Updates {
    /// A legacy server reports on all subscribed resources together.
    Legacy {
        updated_uris: broadcast::Receiver<String>,
        uri: String,
    },
    /// A legacy server says that its tools have changed without being asked to.
    LegacyTools(Arc<Notify>),
    /// A modern server has a stream for each subscription.
    Modern(Box<Subscription>),
}

impl Updates {
    /// Returns when what is watched may have changed.
    pub async fn next(&mut self) -> Result<(), String> {
        match self {
            Self::Legacy { updated_uris, uri } => {
                next_legacy(updated_uris, uri).await;
                Ok(())
            }
            Self::LegacyTools(changed) => {
                changed.notified().await;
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
