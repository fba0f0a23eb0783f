//! One connection to one server, over stdio or HTTP, in either generation of the protocol.

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use anyhow::{Result, anyhow};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ProtocolVersion, ReadResourceRequestParams,
    ResourceUpdatedNotificationParam, SubscribeRequestParams, SubscriptionFilter, Tool,
};
use rmcp::service::{
    ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService, Subscription,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, Peer, RoleClient};
use serde_json::Value;
use tokio::sync::{Mutex, broadcast};

use super::Site;
use crate::config::{Server, Transport};
use crate::os::command::{Kept, Program};
use crate::os::http;
use crate::protocol::{MAX_TEXT_BYTES, text};

pub struct Connection {
    peer: Peer<RoleClient>,
    is_modern: bool,
    updates: broadcast::Sender<String>,
    subscribed: Mutex<HashSet<String>>,
}

pub enum Updates {
    Legacy(broadcast::Receiver<String>, String),
    Modern(Box<Subscription>),
}

struct Listener(broadcast::Sender<String>);

impl ClientHandler for Listener {
    async fn on_resource_updated(
        &self,
        updated: ResourceUpdatedNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let _ = self.0.send(updated.uri);
    }
}

impl Connection {
    /// Also returns the server's tools, and a future that holds the server and ends when it has gone.
    pub async fn open(
        server: &Server,
        site: &Site,
    ) -> Result<(Self, Vec<Tool>, impl Future<Output = ()> + use<>), String> {
        let updates = broadcast::Sender::new(64);
        let opening = async {
            // The handshake goes first, since an older server may meet a probe with silence.
            let modern = ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::LATEST],
            };
            let (is_modern, (service, program)) =
                match connect(server, site, &updates, ClientLifecycleMode::Initialize).await {
                    Ok(connected) => (false, connected),
                    Err(error) => (
                        true,
                        connect(server, site, &updates, modern)
                            .await
                            .map_err(|_| error)?,
                    ),
                };
            let has_tools = service
                .peer_info()
                .is_none_or(|info| info.capabilities.tools.is_some());
            let tools = if has_tools {
                service.list_all_tools().await?
            } else {
                Vec::new()
            };
            anyhow::Ok((is_modern, service, program, tools))
        };
        let silence = format!(
            "it did not answer in {} s (its startup_timeout_sec)",
            server.startup_timeout.as_secs()
        );
        let opened = tokio::time::timeout(server.startup_timeout, opening)
            .await
            .map_err(|_| silence)?;
        let (is_modern, service, program, tools) =
            opened.map_err(|error| text::preview(&error.to_string(), 400))?;
        let connection = Self {
            peer: service.peer().clone(),
            is_modern,
            updates,
            subscribed: Mutex::default(),
        };
        Ok((connection, tools, async move {
            let exited = async {
                match program {
                    Some(mut program) => drop(program.exit().await),
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                _ = service.waiting() => {}
                () = exited => {}
            }
        }))
    }

    pub async fn call(&self, tool: String, input: Value) -> Result<String, String> {
        let Value::Object(arguments) = input else {
            return Err("Bad input: it is not a JSON object.".into());
        };
        let called = self
            .peer
            .call_tool_once(CallToolRequestParams::new(tool).with_arguments(arguments))
            .await;
        let called =
            called.map_err(|error| format!("The call failed, and may have partly run: {error}"))?;
        let CallToolResponse::Complete(result) = called else {
            return Err(
                "The server wants a further exchange, such as a question to the user, which swarm does not support."
                    .into(),
            );
        };
        let said = Some(text_of(&result.content)).filter(|said| !said.is_empty());
        let said = said
            .or(result.structured_content.map(|content| content.to_string()))
            .unwrap_or_default();
        if result.is_error == Some(true) {
            Err(said)
        } else {
            Ok(said)
        }
    }

    pub async fn read(&self, uri: &str) -> Result<String, String> {
        let read = self
            .peer
            .read_resource(ReadResourceRequestParams::new(uri))
            .await;
        Ok(text_of(
            &read
                .map_err(|error| format!("cannot read {uri}: {error}"))?
                .contents,
        ))
    }

    pub fn can_subscribe(&self) -> Result<(), String> {
        let can = self
            .peer
            .peer_info()
            .and_then(|info| info.capabilities.resources.as_ref()?.subscribe);
        can.filter(|can| *can)
            .map(drop)
            .ok_or_else(|| "the server does not report updates of its resources".into())
    }

    pub async fn subscribe(&self, uri: &str) -> Result<Updates, String> {
        let failed = |error| format!("cannot subscribe to {uri}: {error}");
        if self.is_modern {
            let filter = SubscriptionFilter::builder()
                .resource_subscriptions([uri])
                .build();
            return Ok(Updates::Modern(
                self.peer.listen(filter).await.map_err(failed)?.into(),
            ));
        }
        let (updates, mut subscribed) = (self.updates.subscribe(), self.subscribed.lock().await);
        if !subscribed.contains(uri) {
            // It is all that a server of the older generation knows.
            #[allow(deprecated)]
            self.peer
                .subscribe(SubscribeRequestParams::new(uri))
                .await
                .map_err(failed)?;
            subscribed.insert(uri.to_owned());
        }
        Ok(Updates::Legacy(updates, uri.to_owned()))
    }
}

impl Updates {
    /// Returns when the resource may have changed.
    pub async fn next(&mut self) -> Result<(), String> {
        match self {
            Self::Legacy(updates, uri) => {
                while updates
                    .recv()
                    .await
                    .is_ok_and(|updated| !updated.starts_with(&**uri))
                {}
                Ok(())
            }
            Self::Modern(listening) => listening
                .next()
                .await
                .ok()
                .flatten()
                .map(drop)
                .ok_or_else(|| "the subscription ended".into()),
        }
    }
}

async fn connect(
    server: &Server,
    site: &Site,
    updates: &broadcast::Sender<String>,
    lifecycle: ClientLifecycleMode,
) -> Result<(RunningService<RoleClient, Listener>, Option<Kept>)> {
    let listener = Listener(updates.clone());
    match &server.transport {
        Transport::Stdio { words, environment } => {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_nonblocking(true)?;
            let log = File::options().append(true).create(true).open(&site.log)?;
            let (words, environment, folder) =
                (words.clone(), environment.clone(), site.folder.clone());
            let program = Program {
                words,
                environment,
                folder,
                sandbox: None,
                converses: true,
            };
            let mut kept = Kept::start(
                &program,
                &site.owner,
                OwnedFd::from(theirs).into(),
                log.into(),
            )
            .await?;
            let served = listener
                .serve_with_lifecycle(
                    tokio::net::UnixStream::from_std(ours)?.into_split(),
                    lifecycle,
                )
                .await;
            match served {
                Ok(service) => Ok((service, Some(kept))),
                Err(error) => {
                    match tokio::time::timeout(std::time::Duration::from_millis(100), kept.exit())
                        .await
                    {
                        Ok(Ok(exit)) => Err(anyhow!("it {exit}; see {}", site.log.display())),
                        _ => Err(error.into()),
                    }
                }
            }
        }
        Transport::Http { url, headers } => {
            let headers = headers
                .iter()
                .map(|(name, value)| Ok((name.parse()?, value.parse()?)))
                .collect::<Result<_>>()?;
            let config =
                StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
            let transport = StreamableHttpClientTransport::with_client(
                http::client_for(&url.parse()?)
                    .redirect(http::within_origin())
                    .build()?,
                config,
            );
            Ok((
                listener.serve_with_lifecycle(transport, lifecycle).await?,
                None,
            ))
        }
    }
}

/// Tool results and resources both have their words under `text`.
fn text_of(blocks: &[impl serde::Serialize]) -> String {
    let words = blocks
        .iter()
        .filter_map(|block| serde_json::to_value(block).ok())
        .map(|block| {
            let text = [&block["text"], &block["resource"]["text"]]
                .into_iter()
                .find_map(Value::as_str);
            let what = [&block["uri"], &block["mimeType"], &block["type"]]
                .into_iter()
                .find_map(Value::as_str);
            text.map_or_else(
                || format!("[not text: {}]", what.unwrap_or_default()),
                str::to_owned,
            )
        });
    text::keep_ends(
        &words.collect::<Vec<_>>().join("\n"),
        MAX_TEXT_BYTES / 2,
        "it was too long",
    )
    .into_owned()
}
