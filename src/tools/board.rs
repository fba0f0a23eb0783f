use serde::Deserialize;
use serde_json::Value;

use super::input::{self, Given};
use super::{Capture, Context, Coordinator, Outcome, unexpected};
use crate::protocol::{BoardRequest, ItemStatus, Request, Response, Tool};

/// Models write `3`, `"3"` and `"#3"`.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Id(usize);

impl TryFrom<Value> for Id {
    type Error = &'static str;

    fn try_from(written: Value) -> Result<Self, Self::Error> {
        written
            .to_string()
            .trim_matches(['"', '#'])
            .parse()
            .map(Self)
            .map_err(|_| "an id is a number, as TaskList shows it")
    }
}

#[derive(Deserialize)]
struct Create {
    subject: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    blocked_by: Vec<Id>,
}

#[derive(Deserialize)]
struct Claim {
    id: Option<Id>,
}

#[derive(Deserialize)]
struct Update {
    id: Id,
    status: ItemStatus,
}

pub fn spec(tool: Tool) -> (String, Value) {
    let (description, fields): (_, &[_]) = match tool {
        Tool::TaskCreate => (
            "Put an item on the team's board. Then tell a teammate that it is there.",
            &[
                ("subject", "string", ""),
                ("description?", "string", ""),
                ("blocked_by?", "integer[]", "Items to be completed first"),
            ],
        ),
        Tool::TaskClaim => (
            "Take an item from the board for yourself.",
            &[("id?", "integer", "If left out, the first that is free")],
        ),
        Tool::TaskUpdate => (
            "Set an item's status.",
            &[
                ("id", "integer", ""),
                (
                    "status",
                    "string",
                    "completed, in_progress, or pending to give it back",
                ),
            ],
        ),
        _ => ("Show the team's board.", &[]),
    };
    (description.into(), input::schema(fields))
}

pub async fn run(
    tool: Tool,
    given: &Given<'_>,
    context: &Context<'_, impl Coordinator>,
) -> Outcome {
    let request = match tool {
        Tool::TaskCreate => given.parse().map(
            |Create {
                 subject,
                 description,
                 blocked_by,
             }| BoardRequest::Create {
                subject,
                description,
                blocked_by: blocked_by.into_iter().map(|id| id.0).collect(),
            },
        )?,
        Tool::TaskClaim => BoardRequest::Claim(given.parse::<Claim>()?.id.map(|id| id.0)),
        Tool::TaskUpdate => given
            .parse()
            .map(|Update { id, status }| BoardRequest::Update(id.0, status))?,
        _ => BoardRequest::List,
    };
    let Response::Text(text) = context
        .ask(Request::Board {
            call: context.key.clone(),
            request,
        })
        .await?
    else {
        return Err(unexpected());
    };
    let mut output = Capture::new(&context.place);
    output.push(text.as_bytes());
    Ok(output.finish("The board is empty."))
}
