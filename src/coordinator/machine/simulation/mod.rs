//! The real machine and the real agent loop, in a world of seeded faults.
//!
//! Any process may die between any two of its writes. Frames, posts and wrap-ups are delayed, and
//! inputs are repeated. The model service refuses calls and breaks off. The user takes the team
//! back to earlier moments. Then the faults stop, and the job must finish.
//!
//! A second test has only ordinary [`trouble`], and requires that every task completes.
//!
//! `SIM_SEED=7 cargo test simulation` runs one seed, and `SIM_SEEDS` sets how many are run. A run
//! that fails prints its journal.

mod checks;
mod disk;
mod driver;
mod faults;
mod policies;
mod rewind;
mod service;
mod trouble;
mod worker;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::fixtures;
use crate::protocol::{Event, Record, Status};
use world::World;

const DEFAULT_SEEDS: u64 = 2000;
/// So many seeds are enough to reach each of the outcomes.
const SEEDS_FOR_ALL_OUTCOMES: usize = 500;
/// A task completes, or ends for any reason but giving up and being stuck.
const OUTCOMES: usize = 9;
const FAULTY_STEPS: usize = 480;
const MAX_CALM_STEPS: usize = 20_000;

/// Runs one seed to its end, with all checks.
fn run(mut world: World) -> World {
    for _ in 0..FAULTY_STEPS {
        world.step();
        world.check_always();
    }

    world.end_faults();
    for _ in 0..MAX_CALM_STEPS {
        if world.is_finished() {
            world.check_at_the_end();
            return world;
        }
        world.step();
        world.check_always();
    }
    panic!("the job does not finish: {:#?}", world.machine.state.open);
}

fn seeds() -> Range<u64> {
    if let Some(seed) = number_in_environment("SIM_SEED") {
        return seed..seed + 1;
    }
    0..number_in_environment("SIM_SEEDS").unwrap_or(DEFAULT_SEEDS)
}

fn number_in_environment(variable: &str) -> Option<u64> {
    let value = std::env::var_os(variable)?;
    Some(value.to_str().unwrap().parse().unwrap())
}

#[test]
fn every_guarantee_holds_under_faults() {
    let catalog = fixtures::catalog();

    let mut outcomes = BTreeSet::new();
    let mut errands = BTreeSet::new();
    for seed in seeds() {
        let Ok(world) = catch_unwind(AssertUnwindSafe(|| run(World::new(seed, catalog.clone()))))
        else {
            panic!("failed with SIM_SEED={seed}");
        };
        errands.extend(world.errands_that_outlived_a_death());
        for task in world.machine.state.tasks.values() {
            outcomes.insert(format!("{:?}", task.notification().unwrap().reason));
        }
    }

    // This guards the simulation itself, which must reach every way in which a task can end.
    if seeds().count() >= SEEDS_FOR_ALL_OUTCOMES {
        assert_eq!(outcomes.len(), OUTCOMES, "{outcomes:?}");
        assert!(errands.contains("board"), "{errands:?}");
    }
}

/// Among all other faults, few tasks get as far as an escalation. Here most do.
#[test]
fn deaths_among_tries_and_reviews_leave_one_winner() {
    let catalog = fixtures::catalog();

    let mut errands = BTreeSet::new();
    for seed in seeds().step_by(10) {
        let play = || {
            let mut world = World::in_trouble(seed, catalog.clone());
            world.spawn_with_tries();
            run(world)
        };
        let Ok(world) = catch_unwind(AssertUnwindSafe(play)) else {
            panic!("failed with SIM_SEED={seed}");
        };
        errands.extend(world.errands_that_outlived_a_death());
    }

    if seeds().count() >= SEEDS_FOR_ALL_OUTCOMES {
        assert_eq!(errands, ["attempt", "escalation", "review"].into());
    }
}

#[test]
fn ordinary_trouble_costs_no_task() {
    let catalog = fixtures::catalog();

    let mut met = BTreeSet::new();
    // These runs are longer, so there are fewer of them.
    for seed in seeds().step_by(4) {
        let play = || {
            let world = run(World::in_trouble(seed, catalog.clone()));
            for task in world.machine.state.tasks.values() {
                assert_eq!(
                    task.status(),
                    Status::Completed,
                    "{:?}",
                    task.notification()
                );
            }
            troubles_in(&world)
        };
        match catch_unwind(AssertUnwindSafe(play)) {
            Ok(troubles) => met.extend(troubles),
            Err(_) => panic!("failed with SIM_SEED={seed}"),
        }
    }

    // This guards the simulation itself, which must reach every remedy.
    if seeds().count() >= SEEDS_FOR_ALL_OUTCOMES {
        let all = [
            "compaction",
            "fallback",
            "limits",
            "outage",
            "stop",
            "withdrawal",
        ];
        assert_eq!(met, BTreeSet::from(all));
    }
}

/// The names of the remedies that a run has needed.
fn troubles_in(world: &World) -> BTreeSet<&'static str> {
    let mut met = BTreeSet::new();
    for entry in &world.journal {
        met.extend(match entry.event {
            Event::OutageBegan { .. } => Some("outage"),
            Event::FallbackBegan { .. } => Some("fallback"),
            Event::ServiceLost { .. } => Some("stop"),
            Event::LimitsLearned { .. } => Some("limits"),
            _ => None,
        });
    }
    for transcript in world.transcripts.values() {
        for record in transcript.borrow().iter() {
            met.extend(match record {
                Record::Compacted { .. } => Some("compaction"),
                Record::Withdrawn { .. } => Some("withdrawal"),
                _ => None,
            });
        }
    }
    met
}
