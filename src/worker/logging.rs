//! The log of a worker process.
//!
//! The standard error of all a team's workers is its `logs/workers.log`. The file is open for
//! appending and each event is one write, so the lines of different workers do not mix.

use std::fmt;

use anyhow::Result;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::protocol::Name;

/// The variable that holds the level of the log, such as `debug`.
const LEVEL_VARIABLE: &str = "SWARM_LOG";

/// Sends this process's events to its standard error, if the user has asked for a log.
///
/// Otherwise no subscriber is made, since a thousand workers would each pay for its memory.
pub fn start(agent: &Name) -> Result<()> {
    let Some(written_level) = std::env::var_os(LEVEL_VARIABLE) else {
        return Ok(());
    };
    // A word that is no level means what it means to the coordinator.
    let level = written_level
        .to_string_lossy()
        .parse()
        .unwrap_or(Level::INFO);

    let format = LineFormat {
        agent: agent.clone(),
    };
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .event_format(format)
        .finish();
    tracing::subscriber::set_global_default(subscriber)?;
    Ok(())
}

/// The format of the coordinator's log, with the agent's name after the level.
///
/// A span would not do, since it does not follow a file tool to its thread.
struct LineFormat {
    agent: Name,
}

impl<S, N> FormatEvent<S, N> for LineFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let level = event.metadata().level();
        let module = event.metadata().target();
        let mut fields = String::new();
        context.format_fields(Writer::new(&mut fields), event)?;
        // An error may quote a command's output, whose further lines would lack the agent's name.
        let fields = fields.replace('\n', "\\n");

        SystemTime.format_time(&mut line)?;
        writeln!(line, " {level:>5} {} {module}: {fields}", self.agent)
    }
}
