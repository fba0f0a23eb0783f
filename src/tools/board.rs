//! What the tools of the team's board share.

use serde::Deserialize;
use serde_json::Value;

use super::context::unexpected_response;
use super::{CallContext, Output};
use crate::protocol::{BoardRequest, Request, Response};

/// The number of an item on the board, which models write as `3`, `"3"` or `"#3"`.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct ItemId(pub usize);

impl TryFrom<Value> for ItemId {
    type Error = &'static str;

    fn try_from(written: Value) -> Result<Self, Self::Error> {
        match written.to_string().trim_matches(['"', '#']).parse() {
            Ok(number) => Ok(Self(number)),
            Err(_) => Err("an id is a number, as TaskList shows it"),
        }
    }
}

/// Sends a request to the board, and gives back what the coordinator says of it.
pub async fn ask(request: BoardRequest, context: &CallContext<'_>) -> Result<Output, String> {
    let call = context.key.clone();
    match context.ask(Request::Board { call, request }).await? {
        Response::Text(text) => Ok(context.fit(&text, "The board is empty.").into()),
        _ => Err(unexpected_response()),
    }
}
