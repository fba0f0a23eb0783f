//! What a model is told just before a call, apart from its mail.
//!
//! Each of these is worked out anew from the transcript, and told only if the conversation lacks
//! it. So a restart loses none and repeats none.

use super::{Host, TaskRun, prompts};
use crate::protocol::{Cause, MCP_PREFIX, Role, markup};
use crate::tools::TEAM_CREATE;
use crate::tools::hooks::Occurrence;

impl<H: Host> TaskRun<'_, H> {
    pub(super) async fn add_context(&self) -> Result<(), Cause> {
        if !self.history().has_replied {
            self.ask_hooks_about_start().await;
            self.preload_skills().await?;
        }

        let tools = self.tools();
        let calls = self.history().latest_calls();
        if calls
            .iter()
            .any(|call| tools.resolve(call).name.starts_with(MCP_PREFIX))
        {
            self.follow_servers().await?;
        }
        if calls.iter().any(|call| TEAM_CREATE.answers_to(&call.name))
            && tools.find(TEAM_CREATE.name()).is_some()
        {
            self.join_teammates().await?;
        }
        self.tell_instructions_for(&calls)?;

        let mut from_hooks = self.hook_context.take();
        from_hooks.extend(self.agent.hooks.take_late_context());
        if from_hooks.is_empty() {
            return Ok(());
        }
        self.tell(Vec::new(), &prompts::from_hooks(&from_hooks))
    }

    async fn ask_hooks_about_start(&self) {
        let spec = &self.agent.spec;
        if spec.role != Role::Lead {
            let verdict = self.fire(Occurrence::subagent_start(spec)).await;
            self.add_unless_told(verdict.context);
        }
    }

    /// Keeps for the model's next call what hooks say at each start, unless it knows that already.
    pub(super) fn add_unless_told(&self, mut context: Vec<String>) {
        context.retain(|words| !self.history().has_been_told(&markup::inert(words)));
        self.hook_context.borrow_mut().extend(context);
    }
}
