//! `swarm map`: reading the items, asking for the map, and showing its progress and results.

mod items;
mod progress;
mod results;

use anyhow::Result;

use super::outcome::AnswerFormat;
use super::run_result::RunResult;
use super::{Code, args, input, plans, stream};
use crate::client::{MapRun, Team, workspace};
use crate::coordinator::{StagedItems, State};
use crate::protocol::{MapRequest, Operation, check_text};
use crate::ui::{self, figures};
use progress::ProgressView;

/// Runs an agent for each item, and prints their results in the items' order.
pub fn map(team: &Team, mut args: args::MapArgs) -> Result<Code> {
    check_text("prompt", &args.prompt)?;
    if let Some(reduce) = &args.reduce {
        check_text("prompt", reduce)?;
    }
    let items = match &args.csv {
        Some(path) => items::items_from_csv(&args.prompt, path, args.skip_lines)?,
        None => items::items_from_words(&args.prompt, args.items)?,
    };
    if items.is_empty() {
        ui::note("There are no items.");
        if args.stream {
            stream::print_result(RunResult::of_no_items(team))?;
        }
        return Ok(Code::Done);
    }
    let schema = input::read_schema(args.schema.as_deref())?;

    // These hold for the map's own agents, so a team that is up need not have them.
    let settings = &mut args.team_flags.options;
    let protect = std::mem::take(&mut settings.protect);
    let options = args
        .each
        .task_options(settings.check_rounds.take(), protect, &workspace()?);

    let target = plans::find_team(team, &args.team_flags, args.stream)?;
    let staged = StagedItems::write(&team.dir, items)?;
    let operation = Operation::Map(Box::new(MapRequest {
        prompt: args.prompt,
        items: staged.reference(),
        agent_type: args.each.agent_type,
        options,
        schema,
        reduce: args.reduce,
        fresh: args.fresh,
        run: target.options(),
        call: None,
    }));
    let Some(run) = plans::start(team, target, operation)? else {
        return Ok(Code::Interrupted);
    };

    let map = MapRun::load(&run)?;
    let mut progress = ProgressView::new(team.name(), &map);
    // The closure owns the bar, which therefore leaves the screen before the results come.
    let end = plans::follow(team, run, args.stream, move |entry, state| {
        progress.show(entry, state)
    })?;

    let format = AnswerFormat::of(args.json, args.stream);
    plans::conclude(end, |ended, state| {
        results::print(team, &map, ended, state, format)?;
        plans::explain_failure(ended);
        Ok(())
    })
}

/// Says what the map has spent so far. Results that it has reused cost nothing.
fn spend(map: &MapRun, state: &State) -> String {
    let spent = state.tasks[&map.task].account.spent;
    figures::spend(spent.tokens, Some(spent.usd))
}
