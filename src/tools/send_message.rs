use serde::Deserialize;
use serde_json::Value;

use super::{Context, Coordinator, Outcome, input, unexpected};
use crate::protocol::{Address, Request, Response};

#[derive(Deserialize)]
pub struct Input {
    to: Address,
    message: String,
}

pub fn spec() -> (String, Value) {
    let fields = [
        ("to", "string", "An agent's name, or * for every teammate"),
        ("message", "string", ""),
    ];
    let description = "Write to an agent that already exists. A busy one reads it at its next step; \
        a finished one goes on from where it stopped.";
    (description.into(), input::schema(&fields))
}

pub async fn run(Input { to, message }: Input, context: &Context<'_, impl Coordinator>) -> Outcome {
    match context
        .ask(Request::Send {
            id: context.key.clone(),
            to,
            text: message,
        })
        .await?
    {
        Response::Sent(receipt) => {
            Ok(
                [vec![format!("Message {}.", receipt.word())], receipt.notes]
                    .concat()
                    .join("\n"),
            )
        }
        _ => Err(unexpected()),
    }
}
