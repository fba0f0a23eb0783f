//! Whether the team's model is set up and, with `--live`, whether it works.

use std::path::Path;
use std::time::Instant;

use super::Finding::{self, Bad, Good};
use crate::cli::args::DoctorArgs;
use crate::client::choose_model;
use crate::config::{Config, Route, Settings};
use crate::gateway::Routes;
use crate::model::{Client, Fault};
use crate::protocol::{Millis, Reply};
use crate::ui::figures;

pub async fn examine(config: &Config, workspace: &Path, args: &DoctorArgs) -> Finding {
    let catalog = &config.catalog;
    let mut settings: Settings = config.settings.clone();
    let wanted = args.model.as_ref().or(settings.model.as_ref());
    settings.model = choose_model(wanted, catalog, workspace).await;
    settings.resolve_fallback(catalog, workspace);

    let mut routes = Routes::new(catalog.clone());
    let checked = routes.check(&settings);
    let route = match checked.and_then(|()| routes.local(None, &settings)) {
        Ok(route) => route,
        Err(why) => return Bad(why.to_string()),
    };
    if args.live {
        return try_out(&route).await;
    }
    Good(format!(
        "{} is set up; it was not called (--live calls it)",
        route.target.name
    ))
}

async fn try_out(route: &Route) -> Finding {
    let began = Instant::now();
    let mut replies = Vec::new();
    let outcome = Client::default().try_out(route, &mut replies).await;

    let time = figures::span(began.elapsed().as_millis() as Millis);
    let took = format!("{time}, {}", cost(route, &replies));
    match outcome {
        Ok(()) => Good(format!(
            "{} called a tool and answered ({took})",
            route.target.name
        )),
        Err(error) => Bad(format!("{}{error} ({took})", in_plain_words(error.fault))),
    }
}

fn cost(route: &Route, replies: &[Reply]) -> String {
    let tokens = figures::tokens(replies.iter().map(|reply| reply.usage.total()).sum());
    let cost_of = |reply: &Reply| {
        let by_price = route.price.map(|price| price.of(reply.usage).usd);
        reply.billed_usd.or(by_price)
    };
    let dollars: Option<f64> = replies.iter().map(cost_of).sum();
    match dollars {
        // A sum of nothing is a negative zero.
        Some(dollars) => format!("{tokens} tokens, {}", figures::dollars(dollars.abs())),
        None => format!("{tokens} tokens, at a price that is not known"),
    }
}

/// What goes before the service's own words.
fn in_plain_words(fault: Fault) -> &'static str {
    match fault {
        Fault::Throttled | Fault::RateLimited => "a rate limit is reached, so try again soon: ",
        Fault::Unavailable | Fault::Cut => "the service is in trouble, so try again later: ",
        Fault::OutOfCredit => "the account's credit or quota is spent: ",
        Fault::Overflow | Fault::CapTooLarge => "even a tiny request is too large: ",
        // These errors say the cause and the mend by themselves.
        Fault::Unreachable | Fault::BadToolCall | Fault::BadImage | Fault::Fatal => "",
    }
}
