//! How prompts, tools and requests are fitted to what a model can handle.
//!
//! All that is done for small models is the value [`SMALL`]. Other code reads the one field that
//! concerns it, and never asks which profile it has.

use serde::{Deserialize, Serialize};

/// Which [`ModelProfile`] a model gets. The catalog decides, and a worker is told with its task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelClass {
    #[default]
    Standard,
    /// A local model of a few billion parameters, which needs fewer choices and a firmer word.
    Small,
}

/// What the runtime does differently for one class of model.
#[derive(Debug)]
pub struct ModelProfile {
    /// Whether prompts and the descriptions of tools are cut down to a few lines.
    pub has_short_prompts: bool,
    /// The tools that the model is not offered.
    pub withheld_tools: &'static [&'static str],
    /// The tools of which the model is shown only the first required field.
    pub simplified_tools: &'static [&'static str],
    /// Whether the model is told that it may ask to run a command outside the sandbox.
    pub knows_of_leaving_sandbox: bool,
    /// Whether the model is told which types of agent it can start.
    pub lists_agent_types: bool,
    /// Whether the system prompt gives the path of the working folder.
    pub names_working_folder: bool,
    /// What is added after each prompt, if the agent has tools.
    pub prompt_suffix: Option<&'static str>,
    /// What the model is told after an empty reply.
    pub empty_reply_reminder: &'static str,
    /// What the model is told after a reply that writes out tool calls and makes none.
    pub written_calls_reminder: &'static str,
    /// Whether a call in a code fence may be one that the model meant to make.
    pub may_fence_calls: bool,
    /// The repeat penalty to ask for, where the API has one. `None` leaves the server's default.
    pub repeat_penalty: Option<u32>,
    /// The temperature to ask for. `None` leaves the server's default.
    pub temperature: Option<f64>,
}

const STANDARD: ModelProfile = ModelProfile {
    has_short_prompts: false,
    withheld_tools: &[],
    simplified_tools: &[],
    knows_of_leaving_sandbox: true,
    lists_agent_types: true,
    names_working_folder: true,
    prompt_suffix: None,
    empty_reply_reminder: "Your reply was empty. \
        Go on with your task, or give your answer if you are done.",
    written_calls_reminder: "Your reply has a tool call written as text, so nothing has run. \
        If you meant to make it, make it as a real tool call. \
        If it is only an example, give your whole answer again with the call in a code fence.",
    may_fence_calls: false,
    repeat_penalty: None,
    temperature: None,
};

const SMALL: ModelProfile = ModelProfile {
    has_short_prompts: true,
    // A small model uses every tool and fills in every field that it is shown, so it is shown few.
    withheld_tools: &[
        "Map",
        "Merge",
        "TeamCreate",
        "TeamDelete",
        "subscribe_pr_activity",
    ],
    simplified_tools: &["Read", "Glob", "Grep", "Agent"],
    knows_of_leaving_sandbox: false,
    lists_agent_types: false,
    // A small model puts the folder before every path, and garbles it.
    names_working_folder: false,
    // A small model makes calls in plain JSON more surely than in its own format.
    prompt_suffix: Some(
        "(To use tools, reply with only the calls, each as \
         {\"name\": ..., \"arguments\": {...}}. No plan, no other text.)",
    ),
    // Ollama drops a call that it cannot parse, and reports a whole reply with nothing in it.
    empty_reply_reminder: "Your reply was empty. \
        If it held tool calls, they were not valid and nothing has run. \
        Make the calls again, or give your answer.",
    written_calls_reminder: "You described tool calls but made none, so nothing has run. \
        Reply with only the calls to make now, and no other text.",
    // A small model often writes out its calls in the middle of a plan, and stops there.
    may_fence_calls: true,
    // Any penalty steers the model away from the names of tools and files, which calls must repeat.
    repeat_penalty: Some(1),
    // At Ollama's default of 0.8, a small model often strays from its task.
    temperature: Some(0.2),
};

impl ModelClass {
    pub fn profile(self) -> &'static ModelProfile {
        match self {
            Self::Standard => &STANDARD,
            Self::Small => &SMALL,
        }
    }
}
