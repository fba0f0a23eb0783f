//! `swarm mcp`: the team as an MCP server, so that another agent can hand work to it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::TeamHost;
use crate::client::{self, Team, workspace};
use crate::protocol::{
    Address, ModelName, Name, Refusal, Request, Response, SpawnRequest, Status, TaskOptions,
};
use crate::tools::schema;

/// Clients give up on a call after a minute or so.
const WAIT_SECONDS: u64 = 50;
const TASK: (&str, &str, &str) = ("task_id", "string", "A task id or an agent's name");

#[derive(Deserialize)]
#[serde(tag = "tool", content = "input", rename_all = "snake_case")]
enum Call {
    SpawnAgent {
        prompt: String,
        name: Option<Name>,
        #[serde(rename = "type")]
        kind: Option<String>,
        model: Option<ModelName>,
        #[serde(flatten)]
        options: TaskOptions,
    },
    WaitAgent {
        task_id: Address,
        timeout_seconds: Option<u64>,
    },
    SendMessage {
        to: Address,
        #[serde(alias = "text")]
        message: String,
    },
    ListAgents {},
    StopAgent {
        task_id: Address,
    },
}

struct Server(Arc<TeamHost>);

pub fn serve(team_host: TeamHost) -> Result<()> {
    let team_host = Arc::new(team_host);
    team_host.team_in(workspace()?, Default::default())?;
    team_host.serve(async {
        Ok(Server(team_host.clone())
            .serve(rmcp::transport::stdio())
            .await?
            .waiting()
            .await
            .map(drop)?)
    })
}

fn tools() -> Vec<Tool> {
    let tool = |name: &'static str, description: &'static str, fields: &[(&str, &str, &str)]| {
        let only_reads =
            ToolAnnotations::new().read_only(matches!(name, "wait_agent" | "list_agents"));
        Tool::new(
            name,
            description,
            schema(fields).as_object().cloned().unwrap_or_default(),
        )
        .with_annotations(only_reads)
    };
    let spawn = [
        (
            "prompt",
            "string",
            "The whole brief. The agent sees nothing else",
        ),
        ("name?", "string", "One word to address it by"),
        (
            "type?",
            "string",
            "general-purpose, Explore, Plan, or one of the project's",
        ),
        ("model?", "string", ""),
        (
            "isolation?",
            "string",
            "worktree, for edits on a git branch of its own",
        ),
        (
            "base?",
            "string",
            "The ref or agent that its worktree starts from",
        ),
        (
            "check?",
            "string",
            "A shell command that must pass for it to complete",
        ),
    ];
    vec![
        tool(
            "spawn_agent",
            "Start an agent on this repository. Returns its task id at once.",
            &spawn,
        ),
        tool(
            "wait_agent",
            "Get a task's result, waiting for it if need be.",
            &[TASK, ("timeout_seconds?", "integer", "50 if left out")],
        ),
        tool(
            "send_message",
            "Write to an agent. A finished one goes on from where it stopped.",
            &[("to", "string", ""), ("message", "string", "")],
        ),
        tool(
            "list_agents",
            "List the agents, with their status and cost.",
            &[],
        ),
        tool(
            "stop_agent",
            "Stop a task for good, with everything that it started.",
            &[TASK],
        ),
    ]
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("swarm", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if tools().iter().all(|tool| tool.name != request.name) {
            return Err(ErrorData::invalid_params(
                format!("there is no tool {}", request.name),
                None,
            ));
        }
        let (team_host, call) = (
            self.0.clone(),
            json!({"tool": request.name, "input": request.arguments.unwrap_or_default()}),
        );
        let done = tokio::task::spawn_blocking(move || {
            carry_out(&team_host.team_in(workspace()?, Default::default())?, call)
        })
        .await;
        Ok(match done.map_err(anyhow::Error::from).flatten() {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        }
        .into())
    }
}

fn carry_out(team: &Team, call: Value) -> Result<String> {
    match serde_json::from_value(call)? {
        Call::SpawnAgent {
            model: Some(model), ..
        } if model.is_script() => {
            bail!("only the user can choose a script as a model")
        }
        Call::SpawnAgent {
            prompt,
            name,
            kind,
            model,
            options,
        } => {
            let (task_id, name) = team.spawn(SpawnRequest {
                prompt,
                name,
                kind,
                model,
                options,
                is_relayed: true,
                ..SpawnRequest::default()
            })?;
            Ok(json!({"task_id": task_id, "name": name}).to_string())
        }
        Call::WaitAgent {
            task_id,
            timeout_seconds,
        } => {
            let patience = Duration::from_secs(timeout_seconds.unwrap_or(WAIT_SECONDS).max(1));
            match team
                .ask(Request::Wait(task_id.clone()), Some(patience))?
                .map_or_else(|| team.demand(Request::Output(task_id)), Ok)?
            {
                Response::Ended(ended) if ended.status == Status::Completed => {
                    Ok(ended.to_string())
                }
                Response::Ended(ended) => bail!("{ended}"),
                Response::Unfinished(doing) => Ok(format!("{doing}. Call wait_agent again.")),
                _ => Err(Refusal::unexpected().into()),
            }
        }
        Call::SendMessage { to, message } => {
            // A model can address only this team, and only agents that exist.
            team.snapshot()?
                .state
                .recipients(&to, Some(&Name::user()), &team.dir)?;
            let receipt = client::post(team.clone(), to, message)?;
            Ok([vec![receipt.word().to_owned()], receipt.notes]
                .concat()
                .join("\n"))
        }
        Call::ListAgents {} => Ok(serde_json::to_string(&team.snapshot()?.rows(&team.dir)?)?),
        Call::StopAgent { task_id } => match team.demand(Request::Kill(task_id))? {
            Response::Ended(ended) => Ok(ended.to_string()),
            _ => Err(Refusal::unexpected().into()),
        },
    }
}
