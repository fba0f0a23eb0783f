//! Translating between the types of the Agent Client Protocol and ours.

use std::collections::BTreeMap;
use std::fmt::Display;

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    ContentBlock, EmbeddedResourceResource, McpServer, StopReason,
};
use tracing::debug;

use crate::config::{Server, Transport};
use crate::protocol::{Cause, Notification, Reason};

/// An error as the editor shows it to the user, with all of its causes.
pub fn error(error: impl Display) -> Error {
    let code = i32::from(Error::internal_error().code);
    Error::new(code, format!("{error:#}"))
}

/// The MCP servers that the editor offers, by name.
pub fn servers(offered: Vec<McpServer>) -> BTreeMap<String, Server> {
    let mut servers = BTreeMap::new();
    for server in offered {
        match server {
            McpServer::Stdio(program) => {
                let mut words = vec![program.command.display().to_string()];
                words.extend(program.args);
                let variables = program.env.into_iter();
                let environment = variables.map(|pair| (pair.name, pair.value)).collect();

                let transport = Transport::Stdio { words, environment };
                servers.insert(program.name, Server::new(transport));
            }
            McpServer::Http(service) => {
                let headers = service.headers.into_iter();
                let transport = Transport::Http {
                    url: service.url,
                    headers: headers.map(|pair| (pair.name, pair.value)).collect(),
                };
                servers.insert(service.name, Server::new(transport));
            }
            _ => debug!("skipping an MCP server whose transport the bridge did not offer"),
        }
    }
    servers
}

/// A prompt's text, links and embedded text files, as one text.
pub fn prompt_text(blocks: Vec<ContentBlock>) -> String {
    let mut parts = Vec::new();
    for block in blocks {
        match block_text(block) {
            Some(text) => parts.push(text),
            None => debug!("skipping a part of a prompt that is not text"),
        }
    }
    parts.join("\n")
}

fn block_text(block: ContentBlock) -> Option<String> {
    match block {
        ContentBlock::Text(text) => Some(text.text),
        ContentBlock::ResourceLink(link) => Some(link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            EmbeddedResourceResource::TextResourceContents(file) => {
                Some(format!("{}:\n{}", file.uri, file.text))
            }
            _ => None,
        },
        _ => None,
    }
}

/// Why the lead's task ended. A failure that the protocol has no word for is an error.
pub fn stop_reason(notification: &Notification) -> Result<StopReason, Error> {
    if let Some(Cause::TurnLimit { .. }) = notification.cause {
        return Ok(StopReason::MaxTurnRequests);
    }
    match notification.reason {
        None => Ok(StopReason::EndTurn),
        Some(Reason::Stopped) => Ok(StopReason::Cancelled),
        Some(Reason::BudgetExceeded) => Ok(StopReason::MaxTokens),
        Some(_) => Err(error(&notification.summary)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Name;

    fn stop_reason_for(cause: Cause) -> Result<StopReason, Error> {
        stop_reason(&Notification {
            reason: Some(cause.reason()),
            summary: cause.to_string(),
            cause: Some(cause),
            ..Notification::lost("a00000000".parse().unwrap())
        })
    }

    #[test]
    fn the_cause_decides_the_stop_reason() {
        let stopped = Cause::StoppedBy { name: Name::user() };
        let cases = [
            (Cause::TurnLimit { limit: 3 }, StopReason::MaxTurnRequests),
            (Cause::TeamCost { limit: 1.0 }, StopReason::MaxTokens),
            (stopped, StopReason::Cancelled),
        ];

        for (cause, expected) in cases {
            assert_eq!(stop_reason_for(cause).unwrap(), expected);
        }
    }

    #[test]
    fn any_other_failure_is_an_error_with_its_summary() {
        let error = stop_reason_for(Cause::EmptyReplies).unwrap_err();

        assert_eq!(error.message, "the model's replies were empty");
    }
}
