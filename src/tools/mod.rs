//! The tools, a file each. A tool's failure is a result for the model to read, never the agent's end.

mod agent;
mod bash;
mod board;
mod capture;
mod edit;
mod files;
mod glob;
mod grep;
mod input;
pub mod mcp;
mod merge;
mod read;
pub mod rules;
mod send_message;
mod subscribe;
mod task_output;
mod task_stop;
mod web_fetch;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

pub use agent::Delegation;
pub use capture::Capture;
pub use input::schema;

use crate::protocol::{
    Answer, ModelProfile, Refusal, Report, Request, Response, Tool, ToolCall, ToolSpec, WorkerSetup,
};
use crate::workspace::{Access, Shell, resolve};

/// About how much of one tool's output a model is shown.
pub const MAX_OUTPUT: usize = 30_000;

/// The coordinator, as an agent's tools reach it.
pub trait Coordinator {
    async fn ask(&self, request: Request) -> Answer;
    /// Puts news of an action in the journal.
    fn report(&self, report: Report);
}

/// What one call may use.
pub struct Context<'a, T> {
    pub team: &'a T,
    pub setup: &'a WorkerSetup,
    pub shell: &'a Shell,
    pub delegation: &'a Delegation,
    pub place: Place,
    /// Names this call for good: made again after a restart, it has the same key.
    pub key: String,
    /// The transcript position just after the reply that made the call.
    pub position: u64,
}

impl<T: Coordinator> Context<'_, T> {
    async fn ask(&self, request: Request) -> Outcome<Response> {
        self.team
            .ask(request)
            .await
            .map_err(|refusal| refusal.to_string())
    }
}

fn unexpected() -> String {
    Refusal::unexpected().to_string()
}

/// Where a call works, and where its output goes.
#[derive(Clone)]
pub struct Place {
    pub access: Arc<Access>,
    /// The file for output that does not fit.
    pub spill: PathBuf,
    /// How many bytes of output the model is shown.
    pub room: usize,
}

pub struct Output {
    pub text: String,
    /// The id of a message in the mailbox that says the same.
    pub mail: Option<String>,
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, mail: None }
    }
}

pub type Outcome<T = String> = Result<T, String>;

impl Tool {
    /// `types` lists the types of agent. A small model fills in every field that it is shown, so it is shown few.
    pub fn spec(self, types: &str, model: &ModelProfile) -> ToolSpec {
        let (description, mut schema) = match self {
            Self::Read => read::spec(),
            Self::Write => write::spec(),
            Self::Edit => edit::spec(),
            Self::Glob => glob::spec(),
            Self::Grep => grep::spec(),
            Self::Bash => bash::spec(),
            Self::KillShell => task_stop::shell_spec(),
            Self::WebFetch => web_fetch::spec(),
            Self::Agent => agent::spec(model.lists_agent_types.then_some(types)),
            Self::SendMessage => send_message::spec(),
            Self::TaskStop => task_stop::spec(),
            Self::TaskOutput => task_output::spec(),
            Self::Merge => merge::spec(),
            Self::SubscribePr => subscribe::spec(),
            Self::TaskCreate | Self::TaskList | Self::TaskClaim | Self::TaskUpdate => {
                board::spec(self)
            }
        };
        if model.simplified_tools.contains(&self.name()) {
            schema = input::first_field_of(&schema);
        }
        ToolSpec {
            name: self.name().into(),
            description,
            schema: schema.into(),
        }
    }

    /// Whether a call that a crash interrupted can be made again: it changes nothing, or the
    /// coordinator knows it by its key.
    pub fn is_repeatable(self, input: &Value) -> bool {
        match self {
            Self::Bash => input["run_in_background"] == true,
            _ => !matches!(self, Self::Write | Self::Edit | Self::Merge),
        }
    }

    /// The file that a call is about, if it must keep its order with other calls about that file.
    pub fn file_of(self, call: &ToolCall, folder: &Path) -> Option<PathBuf> {
        let path = call.input["file_path"]
            .as_str()
            .filter(|_| matches!(self, Self::Read | Self::Write | Self::Edit))?;
        Some(resolve(folder, path))
    }

    pub(crate) async fn run(
        self,
        given: &Value,
        context: Context<'_, impl Coordinator>,
    ) -> Outcome<Output> {
        let given = input::Given::new(self, given);
        // The large ones are boxed, so that a thousand waiting calls do not each carry their state.
        let text = match self {
            Self::Read => match given.parse::<read::Input>()? {
                input if input.is_small(&context.place) => read::run(input, &context.place),
                input => blocking(read::run, input, context.place).await,
            },
            Self::Write => blocking(write::run, given.parse()?, context.place).await,
            Self::Edit => blocking(edit::run, given.parse()?, context.place).await,
            Self::Glob => blocking(glob::run, given.parse()?, context.place).await,
            Self::Grep => blocking(grep::run, given.parse()?, context.place).await,
            Self::Bash => Box::pin(bash::run(given.parse()?, &context)).await,
            Self::WebFetch => Box::pin(web_fetch::run(given.parse()?, context.place)).await,
            Self::Agent => return agent::run(given.parse()?, &context).await,
            Self::SendMessage => send_message::run(given.parse()?, &context).await,
            Self::TaskStop | Self::KillShell => {
                task_stop::run(self, given.parse()?, &context).await
            }
            Self::TaskOutput => task_output::run(given.parse()?, &context).await,
            Self::Merge => Box::pin(merge::run(given.parse()?, &context)).await,
            Self::SubscribePr => subscribe::run(given.parse()?, &context).await,
            Self::TaskCreate | Self::TaskList | Self::TaskClaim | Self::TaskUpdate => {
                board::run(self, &given, &context).await
            }
        };
        text.map(Output::from)
    }
}

/// Off the main thread, so that a slow disk does not silence the worker's heartbeat.
async fn blocking<I: Send + 'static>(
    tool: fn(I, &Place) -> Outcome,
    input: I,
    place: Place,
) -> Outcome {
    tokio::task::spawn_blocking(move || tool(input, &place))
        .await
        .map_err(|error| error.to_string())?
}
