//! What templates see of steps and of inputs.

use minijinja::value::Serde;
use minijinja::{Value, context};

use crate::protocol::text;
use crate::workflow::Workflow;
use crate::workflow::stage::Completed;

/// Returns the `inputs` of templates: those that were given, and the defaults of the others.
pub fn of_inputs(workflow: &Workflow, given: &[(String, String)]) -> Value {
    let mut inputs = Vec::new();
    for (name, default) in &workflow.declared_inputs {
        if let Some(default) = default {
            inputs.push((name.clone(), default.clone()));
        }
    }

    // Of two pairs with the same name, the later one counts.
    inputs.extend_from_slice(given);
    Value::from_pairs(inputs)
}

/// Returns the value of a step whose last run had these tasks, in the order of its items.
pub fn of_step(status: &str, tasks: Vec<Completed>) -> Value {
    let last_branch = tasks.last().and_then(|task| task.branch.clone());
    let branch = last_branch.unwrap_or_default();

    let results: Vec<String> = tasks.into_iter().map(|task| task.result).collect();
    let result = results.join("\n");
    let lines: Vec<String> = result
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(str::to_owned)
        .collect();

    let json = match serde_json::from_str::<serde_json::Value>(text::unfenced(&result)) {
        Ok(json) => Value::from(Serde(json)),
        // Most results are not JSON. Only a template that uses this as if it were will fail.
        Err(_) => Value::UNDEFINED,
    };
    context! {status, result, results, lines, json, branch}
}

/// Returns the branch of the step with this name, which is empty if the step has none. It is `None`
/// if the context has no such name.
pub fn branch_of_step(context: &Value, name: &str) -> Option<String> {
    // An unknown name gives an undefined value, and only that fails to have attributes.
    let step = context.get_attr(name).ok()?;
    let branch = step.get_attr("branch").ok()?;
    Some(branch.to_string())
}
