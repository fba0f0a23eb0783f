//! A workflow's templates and conditions, which are written in minijinja.
//!
//! [`names_in`] checks a template when the file is read. [`render`], [`render_command`] and
//! [`evaluate`] are called as the steps run, on templates that have passed that check. An error is
//! a sentence for the file's author, to which the caller adds the line.

mod command;
mod complexity;

use std::collections::BTreeSet;

use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};

use crate::protocol::MAX_TEXT_BYTES;
pub use command::render_command;

/// The most instructions that minijinja may execute for one template.
const FUEL: u64 = 5_000_000;

/// Checks a template, and returns the dotted names that it uses, such as `review.result`.
pub fn names_in(template: &str) -> Result<BTreeSet<String>, String> {
    complexity::check(template)?;

    let environment = environment();
    let compiled = environment.template_from_str(template).map_err(explain)?;

    let with_attributes = true;
    let mut names = BTreeSet::from_iter(compiled.undeclared_variables(with_attributes));
    // Built-in functions such as `range` are not the workflow's to provide.
    for (builtin, _) in environment.globals() {
        names.remove(builtin);
    }
    Ok(names)
}

/// Returns a template that holds only this expression, so that it can be checked like any other.
pub fn from_expression(expression: &str) -> String {
    format!("{{{{ {} }}}}", without_braces(expression))
}

/// Computes the value of an expression, such as a condition.
pub fn evaluate(expression: &str, context: &Value) -> Result<Value, String> {
    let environment = environment();
    let compiled = environment
        .compile_expression(without_braces(expression))
        .map_err(explain)?;
    compiled.eval(context.clone()).map_err(explain)
}

/// Fills in a template whose result is text, such as a prompt.
pub fn render(template: &str, context: &Value) -> Result<String, String> {
    let rendered = environment()
        .render_str(template, context.clone())
        .map_err(explain)?;
    check_size(&rendered)?;
    Ok(rendered)
}

/// People write an expression with its braces or without.
fn without_braces(expression: &str) -> &str {
    expression
        .trim()
        .strip_prefix("{{")
        .and_then(|rest| rest.strip_suffix("}}"))
        .unwrap_or(expression)
}

fn environment<'a>() -> Environment<'a> {
    let mut environment = Environment::new();
    // An undefined value may be tested in a condition, but printing it is an error.
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_fuel(Some(FUEL));
    environment
}

fn check_size(rendered: &str) -> Result<(), String> {
    if rendered.len() > MAX_TEXT_BYTES {
        let limit = MAX_TEXT_BYTES >> 20;
        return Err(format!(
            "the template gives more than {limit} MiB; pass so much in a file"
        ));
    }
    Ok(())
}

/// Words an error without minijinja's own line number, which counts within the template.
fn explain(error: Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => {
            format!("the template takes more than {FUEL} steps; move its loops into a `run` step")
        }
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    }
}
