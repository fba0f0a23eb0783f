use serde_json::Value;

use super::{Capture, Context, Coordinator, Outcome, unexpected};
use crate::protocol::{Request, Response, Service};

pub async fn run(tool: String, input: Value, context: &Context<'_, impl Coordinator>) -> Outcome {
    let fitted = |text: String| {
        let mut output = Capture::new(&context.place);
        output.push(text.as_bytes());
        output.finish("(no output)")
    };
    match context
        .ask(Request::Service(Service::McpCall { tool, input }))
        .await
        .map_err(fitted)?
    {
        Response::Text(text) => Ok(fitted(text)),
        _ => Err(unexpected()),
    }
}
