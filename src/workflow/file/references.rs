//! Checking the names that a workflow's templates use: steps and their values, and inputs.

use indexmap::IndexMap;

use super::{FIRST_LINE, StepSpec, Workflow, Written};
use crate::protocol::{Refusal, text};
use crate::workflow::template;

/// The values that templates can ask of a step.
const STEP_VALUES: [&str; 6] = ["result", "results", "lines", "json", "status", "branch"];
/// The names that templates see beside those of steps.
const RESERVED_NAMES: [&str; 3] = ["inputs", "item", "round"];

/// A template of the file, or an expression that has been made one.
struct TemplateUse {
    text: String,
    line: u64,
    /// Whether it belongs to a step with `for_each`.
    has_item: bool,
}

/// The inputs that a workflow's templates use.
#[derive(Default)]
pub(super) struct UsedInputs {
    /// Each input that is named, with the first line that names it.
    named: IndexMap<String, u64>,
    /// Whether a template takes `inputs` as a whole, so that it may use any.
    takes_all: bool,
}

impl Workflow {
    /// Checks the inputs of one run. Every one that is given must be used or declared, and every
    /// one that is used must be given or have a default.
    pub fn check_inputs(&self, given: &[(String, String)]) -> Result<(), Refusal> {
        let used = self.check_references()?;

        for (name, _) in given {
            let is_known = used.named.contains_key(name) || self.declared_inputs.contains_key(name);
            if !is_known && !used.takes_all {
                let known = text::list(used.named.keys());
                let message = format!("there is no input {name}; it uses: {known}");
                return Err(self.mistake(FIRST_LINE, message));
            }
        }

        for (name, &line) in &used.named {
            let is_given = given.iter().any(|(given_name, _)| given_name == name);
            let has_default = matches!(self.declared_inputs.get(name), Some(Some(_)));
            if !is_given && !has_default {
                let message = format!("this needs an input; add --input {name}=VALUE");
                return Err(self.mistake(line, message));
            }
        }
        Ok(())
    }

    /// Checks the syntax of every template, and every name in it. Returns the inputs among those.
    pub(super) fn check_references(&self) -> Result<UsedInputs, Refusal> {
        let mut inputs = UsedInputs::default();
        for template in self.templates() {
            let names = template::names_in(&template.text)
                .map_err(|error| self.mistake(template.line, error))?;
            for dotted_name in names {
                self.check_reference(&dotted_name, &template, &mut inputs)?;
            }
        }
        Ok(inputs)
    }

    fn check_reference(
        &self,
        dotted_name: &str,
        template: &TemplateUse,
        inputs: &mut UsedInputs,
    ) -> Result<(), Refusal> {
        let line = template.line;
        let mut parts = dotted_name.split('.');
        let root = parts.next().unwrap_or_default();
        let attribute = parts.next();

        match (root, attribute) {
            ("inputs", None) => inputs.takes_all = true,
            ("inputs", Some(name)) => {
                inputs.named.entry(name.to_owned()).or_insert(line);
            }
            ("item", _) if !template.has_item => {
                return Err(self.mistake(line, "`item` is only for a step with `for_each`"));
            }
            ("item" | "round", _) => {}
            (step, value) => {
                self.find_step(step, line)?;
                if !value.is_some_and(|value| STEP_VALUES.contains(&value)) {
                    let values = STEP_VALUES.join(", ");
                    let message = format!("`{dotted_name}` is no value; a step has {values}");
                    return Err(self.mistake(line, message));
                }
            }
        }
        Ok(())
    }

    fn templates(&self) -> Vec<TemplateUse> {
        let mut templates = Vec::new();
        for node in &self.nodes {
            templates.extend(templates_of(&node.step));
        }
        if let Some(output) = &self.output {
            templates.push(TemplateUse {
                text: output.value.clone(),
                line: output.line,
                has_item: false,
            });
        }
        templates
    }
}

fn templates_of(step: &StepSpec) -> Vec<TemplateUse> {
    let mut templates = Vec::new();
    let mut add = |text: String, line: u64| {
        templates.push(TemplateUse {
            text,
            line,
            has_item: step.for_each.is_some(),
        });
    };

    if let Some(Written { value, line }) = step.prompt.as_ref().or(step.run.as_ref()) {
        add(value.clone(), *line);
    }
    for option in step.options.templates() {
        add(option.value.clone(), option.line);
    }

    if let Some(when) = &step.when {
        add(template::from_expression(&when.value), when.line);
    }
    if let Some(repeat) = &step.repeat {
        let condition = &repeat.condition;
        add(template::from_expression(&condition.value), condition.line);
    }
    if let Some(list) = &step.for_each
        && let Some(expression) = list.value.as_str()
    {
        let line = list.referenced.line();
        add(template::from_expression(expression), line);
    }
    templates
}

/// Checks that a step's name is one word, and hides none of the other names that templates see.
pub(super) fn check_step_name(name: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let is_word = !name.is_empty() && name.chars().all(is_allowed);

    if !is_word || RESERVED_NAMES.contains(&name) {
        let rule =
            "a step's name is made of letters, digits and `_`, and is not inputs, item or round";
        return Err(rule.into());
    }
    Ok(())
}
