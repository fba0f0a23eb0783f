//! Templates and conditions, in minijinja. In a command, a value stays one word of text.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};

use crate::protocol::MAX_TEXT_BYTES;

/// Bounds the work of one template.
const FUEL: u64 = 5_000_000;
/// minijinja recurses once for each operator and each `elif`, and sets no bound of its own.
const MAX_TAG_LENGTH: usize = 2000;
const MAX_STATEMENTS: usize = 1000;
/// Marks where a value goes. No command can hold it.
const MARK: char = '\0';

fn environment<'a>() -> Environment<'a> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_fuel(Some(FUEL));
    environment
}

fn explain(error: Error) -> String {
    if error.kind() == ErrorKind::OutOfFuel {
        return format!(
            "the template takes more than {FUEL} steps; move its loops into a `run` step"
        );
    }
    error.detail().map_or_else(
        || error.kind().to_string(),
        |detail| format!("{}: {detail}", error.kind()),
    )
}

/// The dotted names that a template uses. The error is what is wrong with it.
pub fn names_in(template: &str) -> Result<HashSet<String>, String> {
    if template.matches("{%").count() > MAX_STATEMENTS || has_long_tag(template) {
        return Err(format!(
            "a template may have {MAX_STATEMENTS} statements, and {MAX_TAG_LENGTH} characters of code in one tag; split it"
        ));
    }
    let environment = environment();
    let mut names = environment
        .template_from_str(template)
        .map_err(explain)?
        .undeclared_variables(true);
    names.retain(|name| environment.globals().all(|(global, _)| global != name));
    Ok(names)
}

fn has_long_tag(template: &str) -> bool {
    let mut rest = template;
    while let Some((_, inner)) = rest.split_once('{') {
        let skip_past = |end: &str| inner.split_once(end).map_or("", |(_, after)| after);
        rest = match inner.as_bytes().first() {
            Some(b'#') => skip_past("#}"),
            Some(b'%')
                if inner
                    .trim_start_matches(['%', '-', '+', ' '])
                    .starts_with("raw") =>
            {
                skip_past("endraw")
            }
            Some(b'{' | b'%') => match after_tag(&inner[1..]) {
                Some(after) => after,
                None => return true,
            },
            _ => inner,
        };
    }
    false
}

/// `None` if the tag does not end soon enough. Strings do not count.
fn after_tag(code: &str) -> Option<&str> {
    let (mut chars, mut braces) = (code.chars(), 0);
    for _ in 0..MAX_TAG_LENGTH {
        match chars.next() {
            Some('}' | '%') if braces == 0 && chars.as_str().starts_with('}') => {
                return Some(chars.as_str());
            }
            Some(quote @ ('"' | '\'')) => {
                while let Some(c) = chars.next().filter(|c| *c != quote) {
                    (c == '\\').then(|| chars.next());
                }
            }
            Some(c) => braces += i32::from(c == '{') - i32::from(c == '}'),
            None => return Some(""),
        }
    }
    None
}

/// People write an expression with its braces or without.
pub fn bare(expression: &str) -> &str {
    let inner = expression
        .trim()
        .strip_prefix("{{")
        .and_then(|rest| rest.strip_suffix("}}"));
    inner.unwrap_or(expression)
}

pub fn evaluate(expression: &str, context: &Value) -> Result<Value, String> {
    environment()
        .compile_expression(bare(expression))
        .and_then(|compiled| compiled.eval(context.clone()))
        .map_err(explain)
}

pub fn render(template: &str, context: &Value) -> Result<String, String> {
    environment()
        .render_str(template, context.clone())
        .map_err(explain)
        .and_then(within_limit)
}

fn within_limit(rendered: String) -> Result<String, String> {
    let too_long = || {
        format!(
            "the template gives more than {} MiB; pass so much in a file",
            MAX_TEXT_BYTES >> 20
        )
    };
    Some(rendered)
        .filter(|rendered| rendered.len() <= MAX_TEXT_BYTES)
        .ok_or_else(too_long)
}

/// Values go into shell variables, which bash never reads as code, wherever in the command they stand.
pub fn render_command(template: &str, context: &Value) -> Result<String, String> {
    let (mut environment, values) = (environment(), Arc::new(Mutex::new(Vec::new())));
    let collected = values.clone();
    environment.set_formatter(move |out, _, value| {
        let is_list = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable);
        let words = if is_list {
            value.try_iter()?.map(|word| word.to_string()).collect()
        } else {
            vec![value.to_string()]
        };
        collected
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(words);
        Ok(out.write_char(MARK)?)
    });
    let rendered = environment
        .render_str(template, context.clone())
        .map_err(explain)?;
    let values = values.lock().unwrap_or_else(PoisonError::into_inner);
    if rendered.matches(MARK).count() != values.len() {
        return Err("a command cannot take values through `set` or `filter` blocks".into());
    }
    let (mut preamble, mut command) = (String::new(), String::new());
    for (index, (before, words)) in rendered.split(MARK).zip(values.iter()).enumerate() {
        let quoted = words
            .iter()
            .map(|word| format!("'{}'", word.replace(MARK, "").replace('\'', r"'\''")));
        let _ = write!(
            preamble,
            "_{index}=({}); ",
            quoted.collect::<Vec<_>>().join(" ")
        );
        command += before;
        command += &match quoting_after(&command) {
            Quoting::Bare => format!("\"${{_{index}[@]}}\""),
            Quoting::Double => format!("${{_{index}[*]}}"),
            Quoting::Single => format!("'\"${{_{index}[*]}}\"'"),
            Quoting::Verbatim => {
                return Err(
                    "a value cannot stand in a here-document whose delimiter is quoted".into(),
                );
            }
        };
    }
    within_limit(preamble + &command + rendered.rsplit(MARK).next().unwrap_or_default())
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Bare,
    Double,
    Single,
    Verbatim,
}

/// How bash would read what comes next. A wrong guess can misplace a quote, but cannot run a value.
fn quoting_after(mut script: &str) -> Quoting {
    let (mut open, mut last, mut delimiter) = (Vec::new(), ' ', None);
    while let Some(c) = script.chars().next() {
        script = &script[c.len_utf8()..];
        match (open.last().unwrap_or(&Quoting::Bare), c) {
            (Quoting::Single, '\'') | (Quoting::Double, '"') | (Quoting::Bare, ')') => {
                open.pop();
            }
            (Quoting::Single, _) => {}
            (_, '\\') => script = &script[script.chars().next().map_or(0, char::len_utf8)..],
            (quoting, '(') if *quoting == Quoting::Bare || last == '$' => open.push(Quoting::Bare),
            (Quoting::Bare, '\'') => open.push(Quoting::Single),
            (Quoting::Bare, '"') => open.push(Quoting::Double),
            (Quoting::Bare, '#') if last.is_whitespace() => {
                script = &script[script.find('\n').unwrap_or(script.len())..]
            }
            (Quoting::Bare, '<') if last == '<' && script.starts_with('<') => script = &script[1..],
            (Quoting::Bare, '<') if last == '<' => {
                delimiter = script
                    .trim_start_matches(['-', ' '])
                    .split([' ', '\n', ';', ')'])
                    .next()
            }
            (Quoting::Bare, '\n') if let Some(written) = delimiter.take() => {
                let word = written.trim_matches(['\'', '"', '\\']);
                let mut lines = script
                    .split_inclusive('\n')
                    .scan(0, |end, line| Some((*end += line.len(), *end, line)));
                match lines.find(|(_, _, line)| line.ends_with('\n') && line.trim() == word) {
                    Some((_, end, _)) => script = &script[end..],
                    None => {
                        return if word == written {
                            Quoting::Double
                        } else {
                            Quoting::Verbatim
                        };
                    }
                }
            }
            _ => {}
        }
        last = c;
    }
    open.pop().unwrap_or(Quoting::Bare)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_would_overflow_the_stack_is_refused() {
        let chain = "+1".repeat(10_000);
        let elifs = format!("{{% if a %}}{}{{% endif %}}", "{% elif a %}".repeat(10_000));
        for template in ["{{ 1", "{{ '}}'", "{# {{ it's #} {{ 1", "{{ {1: {2: 3}}"]
            .map(|start| format!("{start}{chain} }}}}"))
            .iter()
            .chain([&elifs])
        {
            assert!(names_in(template).unwrap_err().contains("split it"));
        }
        assert_eq!(
            names_in(&format!("it's {{{{ a ~ '{chain}' }}}} {chain}"))
                .unwrap()
                .len(),
            1
        );
        assert!(names_in(&format!("{{% raw %}}{{{{ {{% endraw %}}{chain}")).is_ok());
        assert!(
            render_command("echo {{ 'x' * 5000000 }}", &Value::UNDEFINED)
                .unwrap_err()
                .contains("4 MiB")
        );
    }

    #[test]
    fn a_value_stays_text_in_any_quotes() {
        let evil = "a  b'; echo \"$(echo ran)\" `echo ran` \\ *";
        let context = minijinja::context! {x => evil, list => vec!["1 2", "3"]};
        let script = "# don't\ncat <<END\nit's {{ x }}\nEND\nprintf '[%s]' {{ x }} \"<{{ x }}>\" '<{{ x }}>' \"$(printf %s {{ x }})\" {{ list }}";
        let command = render_command(script, &context).unwrap();
        let printed = std::process::Command::new("bash")
            .args(["-c", &command])
            .output()
            .unwrap()
            .stdout;
        assert_eq!(
            String::from_utf8(printed).unwrap(),
            format!("it's {evil}\n[{evil}][<{evil}>][<{evil}>][{evil}][1 2][3]")
        );
        assert!(render_command("cat <<'END'\n{{ x }}\nEND", &context).is_err());
    }
}
