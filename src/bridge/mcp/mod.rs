//! `swarm mcp`: the team as an MCP server, so that another agent can hand work to it.
//!
//! This module speaks the protocol. `catalog` describes the tools, and `calls` carries them out.

mod calls;
mod catalog;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tracing::debug;

use super::TeamHost;
use crate::client::{self, Team};
use calls::McpCall;

struct Server {
    host: Arc<TeamHost>,
}

/// Serves a client on standard input and output, until it leaves or a signal comes.
pub fn serve(host: TeamHost) -> Result<()> {
    let host = Arc::new(host);
    // If the team cannot start, the user learns it now and not at the first call.
    running_team(&host)?;

    let server = Server {
        host: Arc::clone(&host),
    };
    host.serve(async {
        let connection = server.serve(rmcp::transport::stdio()).await?;
        let reason = connection.waiting().await?;
        debug!(?reason, "the MCP client has left");
        Ok(())
    })
}

/// The team of the current workspace, which is started if it is down.
fn running_team(host: &TeamHost) -> Result<Team> {
    host.running_team(client::workspace()?, BTreeMap::new())
}

impl Server {
    /// Carries out a call on another thread, since the team may take long to start or to answer.
    async fn run(&self, request: CallToolRequestParams) -> Result<String> {
        let host = Arc::clone(&self.host);
        let call = tokio::task::spawn_blocking(move || {
            let team = running_team(&host)?;
            // A client may leave out the arguments of a call that has none.
            let arguments = request.arguments.unwrap_or_default();
            McpCall::parse(&request.name, arguments)?.run(&team)
        });
        call.await?
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("swarm", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(catalog::tools()))
    }

    /// An unknown tool is an error of the protocol. Any other failure is a result for the model.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let name = &request.name;
        debug!(tool = %name, "an MCP client calls a tool");
        if !catalog::tools().iter().any(|tool| tool.name == *name) {
            let message = format!("there is no tool {name}");
            return Err(ErrorData::invalid_params(message, None));
        }

        let result = match self.run(request).await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        };
        Ok(result.into())
    }
}
