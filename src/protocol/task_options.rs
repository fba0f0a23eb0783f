//! The options of one task, each declared once.
//!
//! An entry in the list below becomes a flag of `spawn` and `map`, a field of the `Agent` tool and
//! of the MCP server's `spawn_agent`, a key of workflow steps and agent files, and part of the key
//! under which a map's results are reused.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::{Isolation, text};

/// Defines [`TaskOptions`] and what must list all of its fields. A doc comment is the flag's help.
macro_rules! task_options {
    ($(
        $(#[$attribute:meta])*
        $name:ident: $type:ty {
            syntax: $syntax:ident,
            in_agent_files: $in_agent_files:literal,
            for_models: $for_models:literal,
        }
    )*) => {
        /// How a task is run and judged, whoever asks for it. `None` leaves the default.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
        #[command(about = None, long_about = None)]
        #[group(skip)]
        pub struct TaskOptions {
            $(
                $(#[$attribute])*
                #[serde(default, skip_serializing_if = "Option::is_none")]
                pub $name: Option<$type>,
            )*
        }

        impl TaskOptions {
            /// Every option, in the order in which users and models are shown them.
            pub const FIELDS: &[OptionField] = &[$(
                OptionField {
                    name: stringify!($name),
                    json_type: <$type as OptionValue>::JSON_TYPE,
                    syntax: OptionSyntax::$syntax,
                    in_agent_files: $in_agent_files,
                    for_models: $for_models,
                    store: |options, written| {
                        options.$name = Some(OptionValue::parse(written)?);
                        Ok(())
                    },
                },
            )*];

            /// Takes from `fallback` each option that is not set here.
            pub fn or(self, fallback: Self) -> Self {
                Self {
                    $($name: self.$name.or(fallback.$name),)*
                }
            }
        }
    };
}

task_options! {
    /// Where it runs
    #[arg(long, ignore_case = true)]
    isolation: Isolation {
        syntax: Word,
        in_agent_files: true,
        for_models: "worktree, to edit on a git branch of its own, or to look at another's with base",
    }

    /// The git ref or the agent that its worktree starts from [default: HEAD]
    #[arg(long, value_name = "REF|AGENT")]
    base: String {
        syntax: Text,
        in_agent_files: false,
        for_models: "The ref or agent that its worktree starts from",
    }

    /// A command that must pass for its work to count as done
    #[arg(long, value_name = "CMD")]
    check: String {
        syntax: Command,
        in_agent_files: true,
        for_models: "A shell command, such as the tests, that must pass after its edits. Not with resume",
    }
}

/// One option, for code that reads or offers all of them without knowing any.
pub struct OptionField {
    pub name: &'static str,
    /// The option's type in a JSON Schema.
    pub json_type: &'static str,
    pub syntax: OptionSyntax,
    /// Whether a type of agent can set the option for all of its agents.
    pub in_agent_files: bool,
    /// What a model is told of the option.
    pub for_models: &'static str,
    /// Parses a value into the options. The error lists what is valid.
    store: fn(&mut TaskOptions, &str) -> Result<(), String>,
}

/// What an option's value is written in, which decides how a workflow fills in its templates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionSyntax {
    /// A fixed word, which holds no template.
    Word,
    Text,
    /// A shell command, in which whatever a template inserts must be quoted.
    Command,
}

/// A value that an option cannot have.
#[derive(Debug, PartialEq)]
pub struct InvalidOption {
    pub name: &'static str,
    pub written: String,
    /// The values that the option can have.
    pub expected: String,
}

impl OptionField {
    /// Sets this option from its value as a person or a model wrote it.
    pub fn set(&self, options: &mut TaskOptions, written: &str) -> Result<(), InvalidOption> {
        (self.store)(options, written).map_err(|expected| InvalidOption {
            name: self.name,
            written: written.to_owned(),
            expected,
        })
    }
}

impl fmt::Display for InvalidOption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            written,
            expected,
        } = self;
        write!(f, "{name} cannot be {written:?}; use {expected}")
    }
}

/// A type that an option can have.
trait OptionValue: Sized {
    const JSON_TYPE: &'static str;

    /// The error completes "use …".
    fn parse(written: &str) -> Result<Self, String>;
}

impl OptionValue for String {
    const JSON_TYPE: &'static str = "string";

    fn parse(written: &str) -> Result<Self, String> {
        Ok(written.to_owned())
    }
}

impl OptionValue for Isolation {
    const JSON_TYPE: &'static str = "string";

    fn parse(written: &str) -> Result<Self, String> {
        let ignore_case = true;
        Self::from_str(written, ignore_case)
            .map_err(|_| format!("one of {}", text::list(Self::value_variants())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(name: &str, written: &str) -> Result<TaskOptions, InvalidOption> {
        let field = TaskOptions::FIELDS.iter().find(|field| field.name == name);
        let mut options = TaskOptions::default();
        field.unwrap().set(&mut options, written)?;
        Ok(options)
    }

    #[test]
    fn an_option_is_set_by_its_name() {
        let options = set("isolation", "In-Process").unwrap();

        assert_eq!(options.isolation, Some(Isolation::InProcess));
    }

    #[test]
    fn a_wrong_value_is_answered_with_the_right_ones() {
        assert_eq!(
            set("isolation", "yes").unwrap_err().to_string(),
            "isolation cannot be \"yes\"; use one of worktree, in_process, remote"
        );
    }
}
