//! What agents get from outside through the coordinator: MCP servers and GitHub.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;

use super::{Input, Reporter};
use crate::config::{Catalog, Server};
use crate::github::GitHub;
use crate::mcp::{Hub, Site};
use crate::protocol::{MonitorSource, Order, Refusal, Response, Service};

pub struct Services {
    hub: Hub,
    github: Arc<GitHub>,
    servers: JoinSet<()>,
}

impl Services {
    pub fn start(
        servers: BTreeMap<String, Server>,
        site: &Site,
        catalog: &Catalog,
        reporter: Reporter,
    ) -> Self {
        let (hub, servers) = Hub::start(servers, site, move |warning| {
            reporter.input(Input::Warning(warning));
        });
        Self {
            hub,
            servers,
            github: GitHub::new(
                catalog.variable("GITHUB_API_URL"),
                catalog.variable("GITHUB_TOKEN"),
            )
            .into(),
        }
    }

    /// Answers in the background, for as long as the requester is there.
    pub fn serve(&self, service: Service, id: u64, requester: UnboundedSender<Order>) {
        let (hub, github) = (self.hub.clone(), self.github.clone());
        tokio::spawn(async move {
            tokio::select! {
                answer = answer(service, &hub, &github) => drop(requester.send(Order::Answer { id, answer: answer.map_err(Refusal::Failed) })),
                () = requester.closed() => {}
            }
        });
    }

    /// Says whether there were any servers to end.
    pub async fn stop(mut self) -> bool {
        let had_any = !self.servers.is_empty();
        self.servers.shutdown().await;
        had_any
    }
}

async fn answer(service: Service, hub: &Hub, github: &GitHub) -> Result<Response, String> {
    Ok(match service {
        Service::McpTools => Response::McpTools(hub.tools().await),
        Service::McpCall { tool, input } => Response::Text(hub.call(&tool, input).await?),
        Service::News {
            source: MonitorSource::Resource { server, uri },
            cursor,
        } => {
            let (text, cursor) = hub.changed(&server, &uri, cursor.as_deref()).await?;
            Response::News {
                texts: vec![format!(
                    "{uri} on {server} has changed. It now says:\n\n{text}"
                )],
                cursor: Some(cursor),
            }
        }
        Service::News {
            source: MonitorSource::PullRequest { repo, number },
            cursor,
        } => {
            let (texts, cursor) = github.news(&repo, number, cursor.as_deref()).await?;
            Response::News { texts, cursor }
        }
    })
}
