//! `Skill`: gives a model the text of a skill.

use serde::Deserialize;

use crate::protocol::{Invoker, ToolSpec};
use crate::tools::context::unexpected_response;
use crate::tools::{
    Approval, CallContext, Caller, Effect, Field, Files, Input, Output, PatternKind, Replay,
    SkillRequest, Subject, Tool, ToolFuture,
};

pub struct Skill;

#[derive(Deserialize)]
struct Args {
    skill: String,
    #[serde(default)]
    args: String,
}

impl Tool for Skill {
    fn name(&self) -> &str {
        "Skill"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        !listing(caller).is_empty()
    }

    fn description(&self, caller: &Caller) -> String {
        let purpose = if caller.does_work() {
            caller.wording(
                include_str!("skill.md"),
                "Read the instructions for a kind of task.",
            )
        } else {
            "Read a skill: the user's or the project's instructions for one kind of task. Your \
             agents have this tool too. Where a skill fits a task that you hand on, name it in the \
             prompt. Read it yourself only if it bears on how you lead or answer."
        };
        format!("{purpose} Skills:{}", listing(caller))
    }

    /// The stored description is the only record of the skills that the model was told of.
    fn changes_since(&self, offered: &ToolSpec, caller: &Caller) -> Option<String> {
        let skills = listing(caller);
        if offered.description.ends_with(skills) {
            return None;
        }
        Some(format!("The skills are now:{skills}"))
    }

    fn fields(&self) -> Vec<Field> {
        vec![
            Field::string("skill").describe("The skill's name"),
            Field::string("args")
                .optional()
                .describe("Its arguments, if it takes any"),
        ]
    }

    fn pattern_kind(&self) -> Option<PatternKind> {
        Some(PatternKind::Name)
    }

    fn effect(&self, input: &Input) -> Effect {
        let name = input
            .string("skill")
            .unwrap_or_default()
            .trim()
            .trim_start_matches('/');
        Effect {
            // The commands in a skill's text must not run twice.
            replay: Replay::Never,
            // Each of those is judged, and asked about, by itself.
            approval: Approval::NotNeeded,
            reads: Files::None,
            writes: Files::None,
            subjects: vec![Subject::Name(name.to_owned())],
        }
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let Args { skill, args } = input.parse()?;
            let request = SkillRequest {
                name: &skill,
                arguments: args.trim(),
                invoker: Invoker::Model,
                caller: context.caller,
                hooks: context.hooks,
                skills_in_use: &context.skills_in_use,
                key: &context.key,
                max_bytes: context.max_file_bytes,
            };
            let used = request.fulfil(context.for_action()).await?;
            let used = used.ok_or_else(unexpected_response)?;

            let mut output = Output::from(used.text.clone());
            output.skill = Some(used);
            Ok(output)
        })
    }
}

fn listing<'a>(caller: &Caller<'a>) -> &'a str {
    let listings = &caller.setup.conventions.skills;
    if caller.model().has_short_prompts {
        return &listings.short;
    }
    &listings.full
}
