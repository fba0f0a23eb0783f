//! Seeing what a team has changed, and taking it back.

mod branches;
mod files;
mod memory;
mod trouble;

use crate::support::*;

/// A scene whose model runs the last prompt, from `run:` on, as a command.
fn scene_that_runs_prompts() -> Scene {
    let mut scene = Scene::new(|call| match call.new_input.rsplit_once("run: ") {
        Some((_, rest)) if call.tool_results.is_empty() => {
            use_tools([bash(rest.lines().next().unwrap())])
        }
        _ => say("done"),
    });
    scene.set_env("SWARM_MODE", "recursive");
    scene
}

/// Gives the lead a prompt to run a command, and returns how the run went.
#[track_caller]
fn prompt(scene: &Scene, command: &str) -> Finished {
    scene.run(&["start", &format!("run: {command}")], EXIT_OK)
}

fn history(scene: &Scene) -> Vec<Value> {
    serde_json::from_str(&scene.run_ok(&["history", "--json"])).unwrap()
}

/// The number of the last point whose step has changed a file.
#[track_caller]
fn point_of(scene: &Scene, file: &str) -> String {
    let has_file = |row: &Value| row["files"].as_array().unwrap().contains(&json!(file));
    history(scene).into_iter().rfind(has_file).unwrap()["point"].to_string()
}
