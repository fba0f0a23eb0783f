//! Templates of shell commands, in which a value is always text and never code.
//!
//! A value is not pasted into the command. It is assigned to a bash array in a preamble, and the
//! command refers to that array, whose content bash does not read as code wherever it stands.
//! `wc -l {{ files.lines }}` becomes:
//!
//! ```text
//! _0=('a.rs' 'b c.rs'); wc -l "${_0[@]}"
//! ```

use std::fmt::Write;
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::quoting::{self, Quoting};
use super::{check_size, environment, explain};

/// Marks where a value goes. No command can hold this character.
const PLACEHOLDER: char = '\0';

/// A rendered template whose values have been kept out of its text.
struct Skeleton {
    /// The command, with a [`PLACEHOLDER`] for each value.
    text: String,
    /// The words of each value, in the order of the placeholders.
    values: Vec<Vec<String>>,
}

/// Fills in a template whose result is run by bash.
pub fn render_command(template: &str, context: &Value) -> Result<String, String> {
    let Skeleton { text, values } = render_skeleton(template, context).map_err(explain)?;
    // Such a block captures a placeholder, which then turns up as part of another value.
    if text.matches(PLACEHOLDER).count() != values.len() {
        return Err("a command cannot take values through `set` or `filter` blocks".into());
    }

    let mut preamble = String::new();
    let mut command = String::new();
    for (index, literal) in text.split(PLACEHOLDER).enumerate() {
        command += literal;

        // A value follows each literal but the last.
        if let Some(words) = values.get(index) {
            let variable = format!("_{index}");
            preamble += &assignment(&variable, words);
            command += &reference(&variable, quoting::at_end_of(&command))?;
        }
    }

    let script = preamble + &command;
    check_size(&script)?;
    Ok(script)
}

fn render_skeleton(template: &str, context: &Value) -> Result<Skeleton, Error> {
    // minijinja wants a formatter that is `Send`, `Sync` and `'static`.
    let values = Arc::new(Mutex::new(Vec::new()));
    let formatters_values = Arc::clone(&values);

    let mut environment = environment();
    environment.set_formatter(move |output, _state, value| {
        let words = words_of(value)?;
        formatters_values
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(words);
        Ok(output.write_char(PLACEHOLDER)?)
    });
    let text = environment.render_str(template, context.clone())?;

    let mut values = values.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(Skeleton {
        text,
        values: std::mem::take(&mut values),
    })
}

/// A list is a word for each element, and any other value is one word.
fn words_of(value: &Value) -> Result<Vec<String>, Error> {
    if matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) {
        let words = value.try_iter()?.map(|element| element.to_string());
        return Ok(words.collect());
    }
    Ok(vec![value.to_string()])
}

/// Returns the bash statement that puts `words` in an array.
fn assignment(variable: &str, words: &[String]) -> String {
    let quoted: Vec<String> = words.iter().map(|word| single_quoted(word)).collect();
    format!("{variable}=({}); ", quoted.join(" "))
}

fn single_quoted(word: &str) -> String {
    let escaped = word.replace(PLACEHOLDER, "").replace('\'', r"'\''");
    format!("'{escaped}'")
}

/// Returns the bash code that expands to an array's words, at a place with this quoting.
fn reference(variable: &str, quoting: Quoting) -> Result<String, String> {
    match quoting {
        Quoting::Bare => Ok(format!(r#""${{{variable}[@]}}""#)),
        Quoting::Double => Ok(format!("${{{variable}[*]}}")),
        // Nothing expands within single quotes, so they are closed around the reference.
        Quoting::Single => Ok(format!(r#"'"${{{variable}[*]}}"'"#)),
        Quoting::Verbatim => {
            Err("a value cannot stand in a here-document whose delimiter is quoted".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use minijinja::context;

    use super::*;

    fn output_of(command: &str) -> String {
        let output = Command::new("bash").args(["-c", command]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn a_value_stays_text_in_any_quotes() {
        let x = "a  b'; echo \"$(echo ran)\" `echo ran` \\ *";
        let context = context! {x, list => vec!["1 2", "3"]};
        let template = r#"# don't
cat <<END
it's {{ x }}
END
printf '[%s]' {{ x }} "<{{ x }}>" '<{{ x }}>' "$(printf %s {{ x }})" {{ list }}"#;

        let command = render_command(template, &context).unwrap();

        assert_eq!(
            output_of(&command),
            format!("it's {x}\n[{x}][<{x}>][<{x}>][{x}][1 2][3]")
        );
    }

    #[test]
    fn a_value_cannot_stand_where_nothing_expands() {
        let template = "cat <<'END'\n{{ x }}\nEND";

        assert!(render_command(template, &context! {x => "a"}).is_err());
    }

    #[test]
    fn values_count_towards_the_size_of_a_command() {
        let error = render_command("echo {{ 'x' * 5000000 }}", &Value::UNDEFINED).unwrap_err();

        assert!(error.contains("4 MiB"));
    }
}
