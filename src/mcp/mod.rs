//! The team's MCP servers: started once by the coordinator, shared by all agents, and restarted when they die.

mod connection;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::config::Server;
use crate::os::command::ProcessOwner;
use crate::protocol::{MCP_PREFIX, McpTool, ToolSpec, mcp_name, text};
use crate::store::fingerprint;
use connection::Connection;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// A server that was restarted behind the same address has forgotten its subscriptions.
const REREAD: Duration = Duration::from_secs(30);

/// Where and as whom a server's program runs.
#[derive(Clone)]
pub struct Site {
    pub folder: PathBuf,
    pub owner: ProcessOwner,
    /// Gets what the programs write to standard error.
    pub log: PathBuf,
}

#[derive(Clone, Default)]
struct Standing {
    /// `None` while it is being started.
    connection: Option<Result<Arc<Connection>, String>>,
    /// As last listed, each with the server's own name for it.
    tools: Arc<Vec<(McpTool, String)>>,
}

#[derive(Clone)]
pub struct Hub(Arc<BTreeMap<String, (watch::Receiver<Standing>, Duration)>>);

impl Hub {
    /// The servers run until the set is dropped.
    pub fn start(
        servers: BTreeMap<String, Server>,
        site: &Site,
        warn: impl Fn(String) + Clone + Send + 'static,
    ) -> (Self, JoinSet<()>) {
        let mut keeping = JoinSet::new();
        let standings = servers.into_iter().map(|(name, server)| {
            let ((standing, seen), timeout) =
                (watch::channel(Standing::default()), server.call_timeout);
            keeping.spawn(keep(
                name.clone(),
                server,
                site.clone(),
                standing,
                warn.clone(),
            ));
            (name, (seen, timeout))
        });
        (Self(Arc::new(standings.collect())), keeping)
    }

    /// Waits for the servers that are still starting.
    pub async fn tools(&self) -> Vec<McpTool> {
        let mut tools = Vec::new();
        for (standing, _) in self.0.values() {
            tools.extend(
                settled(standing)
                    .await
                    .tools
                    .iter()
                    .map(|(tool, _)| tool.clone()),
            );
        }
        tools
    }

    pub async fn call(&self, name: &str, input: Value) -> Result<String, String> {
        let own_name = |(server, (standing, _)): (&String, &(watch::Receiver<Standing>, _))| {
            standing
                .borrow()
                .tools
                .iter()
                .find(|(tool, _)| tool.spec.name == name)
                .map(|(_, own)| (server.clone(), own.clone()))
        };
        let (server, own_name) = self
            .0
            .iter()
            .find_map(own_name)
            .ok_or_else(|| format!("no MCP server has {name} now"))?;
        let (connection, timeout) = (self.connection(&server).await?, self.0[&server].1);
        let called = tokio::time::timeout(timeout, connection.call(own_name, input)).await;
        called.map_err(|_| {
            format!(
                "{server} did not answer in {} s, and may have done part of it",
                timeout.as_secs()
            )
        })?
    }

    /// The resource's text and its fingerprint, as soon as that is other than `known`.
    pub async fn changed(
        &self,
        server: &str,
        uri: &str,
        known: Option<&str>,
    ) -> Result<(String, String), String> {
        let connection = self.connection(server).await?;
        let mut updates = match known {
            Some(_) => Some(connection.subscribe(uri).await?),
            None => connection.can_subscribe().map(|()| None)?,
        };
        loop {
            let text = connection.read(uri).await?;
            let now = fingerprint(text.as_bytes());
            let Some(updates) = updates.as_mut().filter(|_| Some(&*now) == known) else {
                return Ok((text, now));
            };
            let mut standing = self.0[server].0.clone();
            let is_over = |standing: &Standing| !matches!(&standing.connection, Some(Ok(now)) if Arc::ptr_eq(now, &connection));
            tokio::select! {
                heard = updates.next() => heard?,
                () = tokio::time::sleep(REREAD) => {}
                _ = standing.wait_for(is_over) => return Err(format!("{server} has gone")),
            }
        }
    }

    async fn connection(&self, server: &str) -> Result<Arc<Connection>, String> {
        let known = || {
            format!(
                "there is no MCP server {server}; the team has: {}",
                text::list(self.0.keys())
            )
        };
        let (standing, _) = self.0.get(server).ok_or_else(known)?;
        settled(standing)
            .await
            .connection
            .unwrap_or_else(|| Err("the team is stopping".into()))
    }
}

async fn settled(standing: &watch::Receiver<Standing>) -> Standing {
    standing
        .clone()
        .wait_for(|standing| standing.connection.is_some())
        .await
        .map(|standing| standing.clone())
        .unwrap_or_default()
}

async fn keep(
    name: String,
    server: Server,
    site: Site,
    standing: watch::Sender<Standing>,
    warn: impl Fn(String),
) {
    let mut backoff = FIRST_BACKOFF;
    loop {
        match Connection::open(&server, &site).await {
            Ok((connection, listed, closed)) => {
                let (began, tools) = (Instant::now(), Arc::new(offered(&name, listed)));
                standing.send_replace(Standing {
                    connection: Some(Ok(Arc::new(connection))),
                    tools,
                });
                closed.await;
                standing.send_modify(|standing| standing.connection = None);
                warn(format!(
                    "the MCP server {name} has gone, and is being started again"
                ));
                backoff = if began.elapsed() > LONGEST_BACKOFF {
                    FIRST_BACKOFF
                } else {
                    backoff.min(Duration::from_secs(5))
                };
            }
            Err(why) => {
                let why = format!("the MCP server {name} cannot be used: {why}");
                if !matches!(standing.borrow().connection, Some(Err(_))) {
                    warn(why.clone());
                }
                standing.send_modify(|standing| standing.connection = Some(Err(why)));
            }
        }
        tokio::time::sleep(backoff).await;
        backoff = (backoff * 2).min(LONGEST_BACKOFF);
    }
}

fn offered(server: &str, listed: Vec<rmcp::model::Tool>) -> Vec<(McpTool, String)> {
    let mut tools: Vec<(McpTool, String)> = Vec::new();
    for tool in listed {
        let written = format!("{MCP_PREFIX}{server}__{}", tool.name);
        let is_taken = |name: &str| tools.iter().any(|(known, _)| known.spec.name == name);
        let name = mcp_name(&written, is_taken);
        let description = text::keep_ends(
            tool.description.as_deref().unwrap_or(&tool.name),
            4000,
            "it was too long",
        )
        .into_owned();
        let read_only = tool
            .annotations
            .and_then(|hints| hints.read_only_hint)
            .unwrap_or(false);
        let spec = ToolSpec {
            name,
            description,
            schema: as_one_object((*tool.input_schema).clone()).into(),
        };
        tools.push((
            McpTool {
                server: server.to_owned(),
                spec,
                read_only,
            },
            tool.name.into_owned(),
        ));
    }
    tools
}

/// Model APIs refuse a whole request over a schema whose root is not a plain object. The server still checks its own.
fn as_one_object(mut schema: Map<String, Value>) -> Value {
    let properties_of = |schema: Option<&Value>| {
        schema
            .and_then(Value::as_object)
            .cloned()
            .unwrap_or_default()
    };
    let mut properties = properties_of(schema.get("properties"));
    for combined in ["anyOf", "oneOf", "allOf"]
        .into_iter()
        .filter_map(|keyword| schema.shift_remove(keyword))
    {
        for (name, property) in combined
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(|part| properties_of(part.get("properties")))
        {
            properties.entry(name).or_insert(property);
        }
    }
    schema.extend([
        ("type".into(), "object".into()),
        ("properties".into(), properties.into()),
    ]);
    schema.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn alternatives_at_the_root_of_a_schema_become_optional_properties() {
        let schema = json!({"anyOf": [{"properties": {"id": {"type": "integer"}}, "required": ["id"]}, {"properties": {"url": {}}}]});
        assert_eq!(
            super::as_one_object(schema.as_object().unwrap().clone()),
            json!({"type": "object", "properties": {"id": {"type": "integer"}, "url": {}}})
        );
    }
}
