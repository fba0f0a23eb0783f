//! Each setting, defined once: `--max-turns`, `SWARM_MAX_TURNS` and `max_turns` share one parser.

use std::path::PathBuf;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser};

use super::{Environment, RuleParser, with_rule_parser};
use crate::protocol::{Budgets, Millis, Mode, ModelName, Permission, Refusal, Rule};

const MAX_SPAN: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Debug, Default, PartialEq, Parser)]
#[command(about = None, next_help_heading = "Settings")]
pub struct Options {
    /// PROVIDER/ID, such as anthropic/claude-sonnet-5-6 or ollama/qwen3; or sonnet, opus, haiku
    #[arg(long)]
    pub model: Option<ModelName>,
    /// Who may delegate [default: coordinator]
    #[arg(long, ignore_case = true)]
    pub mode: Option<Mode>,
    /// What agents may do [default: workspace]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    pub permission_mode: Option<Permission>,
    /// Let commands use the network, and offer WebFetch
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pub allow_network: Option<bool>,
    /// Let agents write here too; repeatable
    #[arg(long, value_name = "PATH")]
    pub allow_write: Vec<PathBuf>,
    /// Forbid a tool or some of its calls, such as 'Bash(git push:*)' or 'Read(.env)'; repeatable
    #[arg(long, value_name = "RULE")]
    pub deny: Vec<Rule>,
    /// A JSON file of MCP servers; repeatable
    #[arg(long, value_name = "FILE")]
    pub mcp_config: Vec<PathBuf>,
    /// A NATS server with JetStream, which turns on isolation: remote
    #[arg(long, value_name = "URL")]
    pub nats: Option<String>,
    /// How deep agents may nest; the lead is at 0 [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=64))]
    pub max_depth: Option<u32>,
    /// Model calls in one task [default: 100]
    #[arg(long, value_name = "N", value_parser = positive)]
    pub max_turns: Option<u32>,
    /// Wall time of one task, such as 90s or 20m
    #[arg(long, value_name = "TIME", value_parser = span)]
    pub task_timeout: Option<Millis>,
    /// Tokens for the whole team, such as 500000 or 2M
    #[arg(long, value_name = "N", value_parser = tokens)]
    pub max_tokens: Option<u64>,
    /// Dollars for the whole team
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub max_cost: Option<f64>,
    /// Tasks that agents may start, by spawning or waking each other [default: 500]
    #[arg(long, value_name = "N")]
    pub max_tasks: Option<u32>,
    /// Tasks at work at once; the rest wait [default: 64]
    #[arg(long, value_name = "N", value_parser = positive)]
    pub max_workers: Option<u32>,
    /// Model calls in flight for each provider [default: 32]
    #[arg(long, value_name = "N", value_parser = positive)]
    pub max_requests: Option<u32>,
    /// Memory for one worker with its commands, such as 200M
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub max_memory: Option<u64>,
    /// Restarts of one agent in a minute; 0 turns restarting off [default: 3]
    #[arg(long, value_name = "N")]
    pub max_restarts: Option<u32>,
    /// How long a worker may be silent before it counts as crashed [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = span)]
    pub heartbeat_timeout: Option<Millis>,
}

impl Options {
    /// The settings' names as a config file has them.
    pub fn keys() -> Vec<String> {
        Self::command()
            .get_arguments()
            .filter_map(|arg| Some(arg.get_long()?.replace('-', "_")))
            .collect()
    }

    pub fn is_list(key: &str) -> bool {
        Self::command()
            .get_arguments()
            .any(|arg| arg.get_id() == key && matches!(arg.get_action(), clap::ArgAction::Append))
    }

    /// One setting by its key. The error says only what is wrong with the value.
    pub fn single(key: &str, value: &str, parse_rule: RuleParser) -> Result<Self, String> {
        with_rule_parser(Self::command(), parse_rule)
            .try_get_matches_from([
                String::new(),
                format!("--{}={value}", key.replace('_', "-")),
            ])
            .and_then(|matches| Self::from_arg_matches(&matches))
            .map_err(|error| {
                let allowed = error
                    .get(clap::error::ContextKind::ValidValue)
                    .map(|values| format!("use one of {values}"));
                let cause = std::error::Error::source(&error)
                    .map(ToString::to_string)
                    .or(allowed);
                format!(
                    "{value:?} is not valid: {}",
                    cause.unwrap_or_else(|| error.kind().to_string())
                )
            })
    }

    pub fn from_environment(
        environment: &Environment,
        parse_rule: RuleParser,
    ) -> Result<Vec<Self>, Refusal> {
        let given = Self::keys().into_iter().filter_map(|key| {
            let variable = format!("SWARM_{}", key.to_uppercase());
            let parsed = Self::single(&key, environment.get(&variable)?, parse_rule);
            Some(parsed.map_err(|why| Refusal::Mistake(format!("{variable}: {why}"))))
        });
        given.collect()
    }

    pub fn are_only_budgets(&self) -> bool {
        Self {
            max_tokens: None,
            max_cost: None,
            max_tasks: None,
            ..self.clone()
        } == Self::default()
    }

    pub fn budgets(&self) -> Budgets {
        Budgets {
            max_tokens: self.max_tokens,
            max_cost: self.max_cost,
            max_tasks: self.max_tasks,
        }
    }
}

fn positive(text: &str) -> Result<u32, String> {
    text.parse()
        .ok()
        .filter(|number| *number > 0)
        .ok_or_else(|| "use a whole number from 1 up".into())
}

fn tokens(text: &str) -> Result<u64, String> {
    parse_size::parse_size(text)
        .ok()
        .filter(|n| *n > 0)
        .ok_or_else(|| "use a count such as 500000, 500k or 2M".into())
}

fn dollars(text: &str) -> Result<f64, String> {
    let amount = text.trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|usd| usd.is_finite() && *usd > 0.0)
        .ok_or_else(|| "use an amount above 0, such as 2.50".into())
}

fn size(text: &str) -> Result<u64, String> {
    let bytes = parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .ok();
    bytes
        .filter(|bytes| *bytes >= 1 << 20)
        .ok_or_else(|| "use a size from 1M up, such as 200M or 2G".into())
}

/// A bare number is seconds.
fn span(text: &str) -> Result<Millis, String> {
    let bare = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let span = bare.or_else(|| humantime::parse_duration(text).ok());
    span.filter(|span| (Duration::from_millis(100)..=MAX_SPAN).contains(span))
        .map(|span| span.as_millis() as Millis)
        .ok_or_else(|| "use a time from 100ms to a year, such as 30s, 20m or 2h".into())
}
