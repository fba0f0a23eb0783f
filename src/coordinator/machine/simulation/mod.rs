//! The real machine and the real agent loop, in a world of seeded faults.
//!
//! Any process may die between any two of its writes; messages are delayed and inputs repeated; the
//! model service refuses and breaks off. Then the faults stop, and the job must finish.
//! `SIM_SEED=7 cargo test simulation` runs one seed, and `SIM_SEEDS` sets how many are run.

mod checks;
mod service;
mod worker;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::config::Catalog;
use world::World;

const FAULTY_STEPS: usize = 400;
const MOST_CALM_STEPS: usize = 20_000;

fn run(seed: u64, catalog: &Catalog) -> World {
    let mut world = World::new(seed, catalog.clone());
    for _ in 0..FAULTY_STEPS {
        world.step();
        world.check_always();
    }
    world.calm_down();
    for _ in 0..MOST_CALM_STEPS {
        if world.is_finished() {
            world.check_at_the_end();
            return world;
        }
        world.step();
        world.check_always();
    }
    panic!("the job does not finish: {:#?}", world.machine.state.open);
}

#[test]
fn every_guarantee_holds_under_faults() {
    let number = |name| {
        std::env::var(name)
            .ok()
            .map(|number| number.parse::<u64>().unwrap())
    };
    let seeds = number("SIM_SEED").map_or(0..number("SIM_SEEDS").unwrap_or(2000), |seed| {
        seed..seed + 1
    });
    let catalog = Catalog::new([("ANTHROPIC_API_KEY".into(), "key".into())].into()).unwrap();
    let mut reasons = std::collections::BTreeSet::new();
    for seed in seeds.clone() {
        let world = catch_unwind(AssertUnwindSafe(|| run(seed, &catalog)))
            .unwrap_or_else(|_| panic!("failed with SIM_SEED={seed}"));
        reasons.extend(
            world
                .machine
                .state
                .tasks
                .values()
                .map(|task| format!("{:?}", task.notification().unwrap().reason)),
        );
    }
    // Guards the simulation itself: it must reach every way in which a task can end.
    assert!(seeds.count() < 500 || reasons.len() == 6, "{reasons:?}");
}
