//! `TeamDelete`: dismisses standing teammates.

use serde::Deserialize;

use crate::protocol::{Name, Request, Response};
use crate::tools::context::unexpected_response;
use crate::tools::{CallContext, Caller, Effect, Field, Input, Output, Tool, ToolFuture};

pub struct TeamDelete;

#[derive(Deserialize)]
struct Args {
    #[serde(default, alias = "names")]
    teammates: Vec<Name>,
}

impl Tool for TeamDelete {
    fn name(&self) -> &str {
        "TeamDelete"
    }

    fn is_offered_to(&self, caller: &Caller) -> bool {
        caller.spec.name.is_lead() && caller.has_teammates
    }

    fn description(&self, _caller: &Caller) -> String {
        "Dismiss standing teammates that are no longer needed. Any that is at work is stopped. \
         Their changes stay."
            .into()
    }

    fn fields(&self) -> Vec<Field> {
        let names = Field::string("teammates").list().optional();
        vec![names.describe("Their names. If left out, all")]
    }

    fn effect(&self, _input: &Input) -> Effect {
        Effect::HARMLESS
    }

    fn run<'a>(&'a self, input: &'a Input, context: &'a CallContext) -> ToolFuture<'a> {
        Box::pin(async move {
            let Args { teammates } = input.parse()?;
            let Response::Text(left) = context.ask(Request::DismissTeammates(teammates)).await?
            else {
                return Err(unexpected_response());
            };
            if left.is_empty() {
                return Ok(Output::from("Dismissed. No teammate is left.".to_owned()));
            }
            Ok(Output::from(format!("Dismissed. Those left are: {left}.")))
        })
    }
}
