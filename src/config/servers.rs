//! The MCP servers that a file such as `.mcp.json` names.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use super::Environment;
use crate::protocol::Refusal;

/// It has no `Debug`, since it may hold keys.
#[derive(Clone)]
pub struct Server {
    pub transport: Transport,
    pub startup_timeout: Duration,
    pub call_timeout: Duration,
}

#[derive(Clone)]
pub enum Transport {
    Stdio {
        words: Vec<String>,
        environment: Vec<(String, String)>,
    },
    Http {
        url: String,
        headers: Vec<(String, String)>,
    },
}

#[derive(Deserialize)]
struct File {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, Written>,
}

#[derive(Deserialize)]
struct Written {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    disabled: bool,
    startup_timeout_sec: Option<u32>,
    tool_timeout_sec: Option<u32>,
}

/// The error is a warning: the file is often shared with other people and tools, so the rest of it still counts.
type Usable = Result<Server, String>;

pub fn parse(
    json: &str,
    path: &Path,
    environment: &Environment,
) -> Result<Vec<(String, Usable)>, Refusal> {
    let file: File = serde_json::from_str(json)
        .map_err(|error| Refusal::Mistake(format!("{}: {error}", path.display())))?;
    let enabled = file
        .servers
        .into_iter()
        .filter(|(_, written)| !written.disabled);
    let server = |(name, written): (String, Written)| {
        let about = |why| format!("{}: the server {name} {why}", path.display());
        if written.command.is_some() == written.url.is_some() {
            return Err(Refusal::Mistake(about(
                "needs either a `command` or a `url`".into(),
            )));
        }
        let server = written
            .into_server(environment)
            .map_err(|why| about(format!("is left out: it {why}")));
        Ok((name, server))
    };
    enabled.map(server).collect()
}

impl Server {
    pub fn new(transport: Transport) -> Self {
        Self {
            transport,
            startup_timeout: Duration::from_secs(15),
            call_timeout: Duration::from_secs(600),
        }
    }
}

impl Written {
    fn into_server(self, environment: &Environment) -> Result<Server, String> {
        let expand = |text: &String| expand(text, environment);
        let pairs = |pairs: &BTreeMap<String, String>| -> Result<Vec<_>, String> {
            pairs
                .iter()
                .map(|(key, value)| Ok((key.clone(), expand(value)?)))
                .collect()
        };
        let transport = match &self.url {
            _ if self.kind.as_deref() == Some("sse") => {
                return Err(
                    "uses the old `sse` transport; give its streamable HTTP address, with \"type\": \"http\"".into()
                );
            }
            None => Transport::Stdio {
                words: self
                    .command
                    .iter()
                    .chain(&self.args)
                    .map(expand)
                    .collect::<Result<_, _>>()?,
                environment: pairs(&self.env)?,
            },
            Some(url) => Transport::Http {
                url: expand(url)?,
                headers: pairs(&self.headers)?,
            },
        };
        let (usual, seconds) = (Server::new(transport), |given: u32| {
            Duration::from_secs(given.into())
        });
        let startup_timeout = self
            .startup_timeout_sec
            .map_or(usual.startup_timeout, seconds);
        Ok(Server {
            startup_timeout,
            call_timeout: self.tool_timeout_sec.map_or(usual.call_timeout, seconds),
            ..usual
        })
    }
}

/// `${NAME}` and `${NAME:-default}`.
fn expand(text: &str, environment: &Environment) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, (inner, after))) = rest
        .split_once("${")
        .and_then(|(before, open)| Some((before, open.split_once('}')?)))
    {
        let (name, default) = inner
            .split_once(":-")
            .map_or((inner, None), |(name, default)| (name, Some(default)));
        let value = environment.get(name).map(String::as_str).or(default);
        expanded.extend([
            before,
            value.ok_or_else(|| {
                format!("needs the variable {name}; set it, or write ${{{name}:-}}")
            })?,
        ]);
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_expanded_once() {
        let environment = [("A".into(), "${B}".into())].into();
        assert_eq!(
            expand("x${A}y${B:-z}$C${", &environment).unwrap(),
            "x${B}yz$C${"
        );
        assert!(
            expand("${B}", &environment)
                .unwrap_err()
                .contains("needs the variable B")
        );
    }
}
