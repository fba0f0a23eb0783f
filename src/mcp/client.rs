//! What swarm tells a server of itself, and how it takes what a server sends of its own accord.

// Roots are to leave the protocol, but the servers that people have ask for them.
#![allow(deprecated)]

use std::path::PathBuf;
use std::sync::Arc;

use reqwest::Url;
use rmcp::model::{
    ClientConfig, Implementation, ListRootsResult, ProtocolVersion,
    ResourceUpdatedNotificationParam, Root,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use tokio::sync::{Notify, broadcast};

use super::updates::Updates;

/// A watcher that falls further behind than this reads its resource to see whether it has changed.
const MAX_QUEUED_UPDATES: usize = 64;

/// Answers one server's requests, and passes its notifications on.
#[derive(Clone)]
pub struct Client {
    roots: Vec<PathBuf>,
    updated_uris: broadcast::Sender<String>,
    tools_changed: Arc<Notify>,
}

impl Client {
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Self {
            roots,
            updated_uris: broadcast::Sender::new(MAX_QUEUED_UPDATES),
            tools_changed: Arc::default(),
        }
    }

    /// Starts to collect a legacy server's updates of one resource.
    pub fn watch(&self, uri: &str) -> Updates {
        Updates::Legacy {
            updated_uris: self.updated_uris.subscribe(),
            uri: uri.to_owned(),
        }
    }

    /// A legacy server's changes to its tools, from the start of the connection.
    pub fn watch_tools(&self) -> Updates {
        Updates::LegacyTools(Arc::clone(&self.tools_changed))
    }
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info.client_info = Implementation::new("swarm", env!("CARGO_PKG_VERSION"));
        info.capabilities.roots = Some(Default::default());
        info
    }

    async fn list_roots(
        &self,
        _context: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        // Only a relative path has no URL, and all of these are absolute.
        let urls = self
            .roots
            .iter()
            .filter_map(|root| Url::from_file_path(root).ok());
        Ok(ListRootsResult::new(urls.map(Root::new).collect()))
    }

    async fn on_resource_updated(
        &self,
        updated: ResourceUpdatedNotificationParam,
        _context: NotificationContext<RoleClient>,
    ) {
        // This fails if nobody watches at the moment. Whoever starts to watch reads first.
        let _ = self.updated_uris.send(updated.uri);
    }

    async fn on_tool_list_changed(&self, _context: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }
}
