//! Templates and conditions, in minijinja. In a command, a value stays one word of text.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, UndefinedBehavior, Value};

/// Bounds the work of one template.
const FUEL: u64 = 5_000_000;
/// Marks where a value goes. No command can hold it.
const MARK: char = '\0';

fn environment<'a>() -> Environment<'a> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_fuel(Some(FUEL));
    environment
}

fn explain(error: Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), |detail| format!("{}: {detail}", error.kind()))
}

/// The dotted names that a template uses. The error is what is wrong with it.
pub fn names_in(template: &str) -> Result<HashSet<String>, String> {
    let environment = environment();
    let mut names = environment.template_from_str(template).map_err(explain)?.undeclared_variables(true);
    names.retain(|name| environment.globals().all(|(global, _)| global != name));
    Ok(names)
}

/// People write an expression with its braces or without.
pub fn bare(expression: &str) -> &str {
    let inner = expression.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
    inner.unwrap_or(expression)
}

pub fn evaluate(expression: &str, context: &Value) -> Result<Value, String> {
    environment()
        .compile_expression(bare(expression))
        .and_then(|compiled| compiled.eval(context.clone()))
        .map_err(explain)
}

pub fn render(template: &str, context: &Value) -> Result<String, String> {
    environment().render_str(template, context.clone()).map_err(explain)
}

/// Values go into shell variables, which bash never reads as code, wherever in the command they stand.
pub fn render_command(template: &str, context: &Value) -> Result<String, String> {
    let (mut environment, values) = (environment(), Arc::new(Mutex::new(Vec::new())));
    let collected = values.clone();
    environment.set_formatter(move |out, _, value| {
        let is_list = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable);
        let words =
            if is_list { value.try_iter()?.map(|word| word.to_string()).collect() } else { vec![value.to_string()] };
        collected.lock().unwrap_or_else(PoisonError::into_inner).push(words);
        Ok(out.write_char(MARK)?)
    });
    let rendered = environment.render_str(template, context.clone()).map_err(explain)?;
    let values = values.lock().unwrap_or_else(PoisonError::into_inner);
    if rendered.matches(MARK).count() != values.len() {
        return Err("a command cannot take values through `set` or `filter` blocks".into());
    }
    let (mut values, mut preamble, mut command) = (values.iter().enumerate(), String::new(), String::new());
    let (mut quote, mut is_escaped) = (None, false);
    for c in rendered.chars() {
        if let Some((index, words)) = (c == MARK).then(|| values.next()).flatten() {
            let quoted = words.iter().map(|word| format!("'{}'", word.replace(MARK, "").replace('\'', r"'\''")));
            let _ = write!(preamble, "_{index}=({}); ", quoted.collect::<Vec<_>>().join(" "));
            let _ = match quote {
                None => write!(command, "\"${{_{index}[@]}}\""),
                Some('"') => write!(command, "${{_{index}[*]}}"),
                Some(_) => write!(command, "'\"${{_{index}[*]}}\"'"),
            };
        } else {
            command.push(c);
        }
        match c {
            '\'' | '"' if !is_escaped && quote.is_none() => quote = Some(c),
            _ if !is_escaped && quote == Some(c) => quote = None,
            _ => {}
        }
        is_escaped = c == '\\' && !is_escaped && quote != Some('\'');
    }
    Ok(preamble + &command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_text_in_any_quotes() {
        let evil = "a  b'; echo \"$(echo ran)\" `echo ran` \\ *";
        let context = minijinja::context! {x => evil, list => vec!["1 2", "3"]};
        let command = render_command(r#"printf '[%s]' {{ x }} "<{{ x }}>" '<{{ x }}>' {{ list }}"#, &context).unwrap();
        let printed = std::process::Command::new("bash").args(["-c", &command]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap(), format!("[{evil}][<{evil}>][<{evil}>][1 2][3]"));
    }
}
