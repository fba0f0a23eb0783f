//! A runtime for teams of LLM agents. `docs/architecture.md` describes the layers.

mod agent;
mod bridge;
mod cli;
mod client;
mod config;
mod coordinator;
mod gateway;
mod github;
mod mcp;
mod model;
mod node;
mod os;
mod protocol;
mod remote;
mod store;
mod tools;
mod ui;
mod worker;
mod workflow;
mod workspace;

pub use cli::main;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
