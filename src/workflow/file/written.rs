//! Text from a workflow file that knows its line, so that a mistake in it can be placed even when
//! it shows only as the workflow runs.

use std::fmt::Display;

use minijinja::Value;
use serde::Deserialize;
use serde_saphyr::Spanned;

use crate::protocol::Cause;
use crate::workflow::template;

/// A name, a template or an expression, as the file has it.
#[derive(Deserialize)]
#[serde(from = "Spanned<String>")]
pub struct Written {
    pub value: String,
    pub line: u64,
}

impl From<Spanned<String>> for Written {
    fn from(spanned: Spanned<String>) -> Self {
        Self {
            line: spanned.referenced.line(),
            value: spanned.value,
        }
    }
}

impl Written {
    /// Fills it in as a template of text.
    pub fn fill(&self, context: &Value) -> Result<String, Cause> {
        template::render(&self.value, context).map_err(|error| self.mistake(error))
    }

    /// Fills it in as a template of a shell command.
    pub fn fill_command(&self, context: &Value) -> Result<String, Cause> {
        template::render_command(&self.value, context).map_err(|error| self.mistake(error))
    }

    /// Evaluates it as a condition.
    pub fn holds(&self, context: &Value) -> Result<bool, Cause> {
        let value = template::evaluate(&self.value, context);
        Ok(value.map_err(|error| self.mistake(error))?.is_true())
    }

    /// Makes the cause of a failure that is due to this text.
    pub fn mistake(&self, error: impl Display) -> Cause {
        Cause::WorkflowMistake {
            line: self.line,
            error: error.to_string(),
        }
    }
}
