//! What agents get from outside through the coordinator: MCP servers and GitHub.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;
use tracing::debug;

use super::{Notifier, connections};
use crate::config::{Catalog, Server};
use crate::github::GitHub;
use crate::mcp::{Hub, ServerSetup};
use crate::os::command::ProcessOwner;
use crate::os::tree;
use crate::protocol::{MonitorSource, Order, Refusal, Response, Service};
use crate::store::TeamDir;

/// The team's one connection to each outside service, which all its agents share.
pub struct Services {
    clients: Clients,
    /// The tasks that keep the MCP servers running.
    server_tasks: JoinSet<()>,
}

#[derive(Clone)]
struct Clients {
    mcp: Hub,
    github: Arc<GitHub>,
}

impl Services {
    pub fn start(
        servers: BTreeMap<String, Server>,
        team: &TeamDir,
        workspace: &Path,
        catalog: &Catalog,
        notifier: &Notifier,
    ) -> Self {
        let setup = ServerSetup {
            folder: workspace.to_owned(),
            owner: ProcessOwner {
                mark: tree::mark(team.root(), None),
                secrets: catalog.own_secret_variables(),
            },
            log: team.log("mcp.log"),
        };
        let notifier = notifier.clone();
        let (mcp, server_tasks) = Hub::start(servers, &setup, move |text| notifier.warn(text));

        let api_url = catalog.variable("GITHUB_API_URL");
        let token = catalog.variable("GITHUB_TOKEN");
        let github = Arc::new(GitHub::new(api_url, token));

        Self {
            clients: Clients { mcp, github },
            server_tasks,
        }
    }

    /// Answers the request numbered `id` in the background, unless its requester leaves first.
    pub fn serve(&self, service: Service, id: u64, requester: UnboundedSender<Order>) {
        let clients = self.clients.clone();
        tokio::spawn(async move {
            tokio::select! {
                response = clients.respond(service) => {
                    let answer = response.map_err(Refusal::Failed);
                    connections::send(&requester, Order::Answer { id, answer });
                }
                () = requester.closed() => debug!("giving up a service for a worker that is gone"),
            }
        });
    }

    /// Ends the MCP servers, and says whether there were any.
    pub async fn stop(mut self) -> bool {
        let had_servers = !self.server_tasks.is_empty();
        self.server_tasks.shutdown().await;
        had_servers
    }
}

impl Clients {
    async fn respond(&self, service: Service) -> Result<Response, String> {
        match service {
            Service::McpTools => Ok(Response::McpTools(self.mcp.tools().await)),
            Service::McpCall { tool, input } => {
                let output = self.mcp.call(&tool, input).await?;
                Ok(Response::McpOutput(output))
            }
            Service::News { source, cursor } => self.news(source, cursor.as_deref()).await,
        }
    }

    /// Waits until a source has something to say that is newer than `cursor`.
    async fn news(&self, source: MonitorSource, cursor: Option<&str>) -> Result<Response, String> {
        match source {
            MonitorSource::Resource { server, uri } => {
                let (content, cursor) = self.mcp.changed(&server, &uri, cursor).await?;
                let text = format!("{uri} on {server} has changed. It now says:\n\n{content}");
                Ok(Response::News {
                    texts: vec![text],
                    cursor: Some(cursor),
                })
            }
            MonitorSource::PullRequest { repo, number } => {
                let (texts, cursor) = self.github.news(&repo, number, cursor).await?;
                Ok(Response::News { texts, cursor })
            }
        }
    }
}
