//! The [`TaskOptions`] as fields of a tool.

use std::sync::Arc;

use serde_json::Value;

use super::{Field, Input, Subject};
use crate::protocol::{InvalidOption, OptionField, OptionSyntax, TaskOptions, parse_schema};

/// A field for each option that a model can give.
pub fn fields() -> impl Iterator<Item = Field> {
    TaskOptions::FIELDS.iter().filter_map(|option| {
        let mut field = Field::new(option.name, option.json_type);
        if option.is_list {
            field = field.list();
        }
        Some(field.optional().describe(option.for_models?))
    })
}

pub fn schema_field() -> Field {
    let field = Field::string("schema").optional();
    field.describe("The text of a JSON Schema that a result must fit")
}

/// The schema that a call gives, be it as text or as an object.
pub fn schema(input: &Input) -> Result<Option<Arc<str>>, String> {
    let written = match input.parse_field("schema")? {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::String(text)) if text.trim().is_empty() => return Ok(None),
        Some(Value::String(text)) => text,
        Some(object) => object.to_string(),
    };
    let schema = parse_schema(&written, "schema").map_err(|refusal| refusal.to_string())?;
    Ok(Some(schema))
}

/// The commands among the options of a call, which the rules must judge.
pub fn commands(input: &Input) -> Vec<Subject> {
    let mut subjects = Vec::new();
    for option in TaskOptions::FIELDS {
        if option.syntax == OptionSyntax::Command
            && let Some(command) = input.non_blank(option.name)
        {
            subjects.push(Subject::Check(command.to_owned()));
        }
    }
    subjects
}

/// The options that a call gives.
pub fn read(input: &Input) -> Result<TaskOptions, String> {
    let mut options = TaskOptions::default();
    for option in TaskOptions::FIELDS {
        if let Some(written) = written_option(option, input)? {
            option
                .set(&mut options, &written)
                .map_err(explain_invalid)?;
        }
    }
    Ok(options)
}

/// An option's value as it would stand after its flag, unless the model meant to leave it out.
fn written_option(option: &OptionField, input: &Input) -> Result<Option<String>, String> {
    if option.for_models.is_none() {
        return Ok(None);
    }
    if option.syntax != OptionSyntax::Word {
        let written: Option<String> = input.parse_field(option.name)?;
        return Ok(written.filter(|text| !text.trim().is_empty()));
    }
    // Models write these for a field that they have no use for.
    let is_left_out = |word: &String| matches!(word.trim(), "" | "none" | "false" | "0" | "[]");
    Ok(input.as_text(option.name).filter(|word| !is_left_out(word)))
}

fn explain_invalid(invalid: InvalidOption) -> String {
    match invalid.name {
        // A model is not tempted with the other kinds, which are for the user to choose.
        "isolation" => format!(
            "There is no isolation {:?}. Use worktree, or leave it out.",
            invalid.written
        ),
        _ => invalid.to_string(),
    }
}
