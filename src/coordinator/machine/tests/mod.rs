//! Single decisions of the machine. The test plays the driver, and says when each action ends.

mod delays;
mod team;

use serde_json::json;

use super::fixtures::{self, name};
use super::{Action, Input};
use crate::protocol::{
    Block, Budgets, Event, Operation, Refusal, Report, Request, Response, Status, ToolCall,
    ToolOutcome,
};
use team::Team;

fn check_operation() -> Request {
    Request::Operation(Box::new(Operation::Check {
        command: "true".into(),
    }))
}

fn resume_lead(max_tokens: u64) -> Request {
    Request::Resume {
        agent: name("lead").into(),
        budgets: Budgets {
            max_tokens: Some(max_tokens),
            ..Budgets::default()
        },
    }
}

fn is_settings(event: &Event) -> bool {
    matches!(event, Event::SettingsChanged { .. })
}

#[test]
fn a_paused_team_makes_tasks_but_starts_nobody_until_it_is_activated() {
    let mut team = Team::paused();

    team.command(Request::Prompt("go".into()));
    assert_eq!(team.status("lead"), Status::Pending);
    assert!(team.workers().is_empty());

    team.command(Request::Activate);
    assert_eq!(team.status("lead"), Status::Running);
    assert_eq!(team.workers(), ["lead"]);
}

#[test]
fn a_pause_ends_the_workers_and_their_tasks_go_on_after_it() {
    let mut team = Team::at_work();
    let task = team.task("lead").spec.id;

    team.feed(Input::Pause);
    assert!(team.workers().is_empty());
    assert_eq!(team.status("lead"), Status::Running);

    team.command(Request::Activate);
    assert_eq!(team.workers(), ["lead", "mate"]);
    assert_eq!(team.task("lead").spec.id, task);
    assert_eq!(team.task("lead").tally.restarts, 0);

    team.ask("lead", Request::Complete("done".into()));
    assert_eq!(team.status("lead"), Status::Completed);
}

#[test]
fn mail_wakes_nobody_during_a_pause() {
    let mut team = Team::at_work();
    team.feed(Input::Pause);

    team.send_as_user("mate");
    team.finish_posts();
    assert!(team.machine.state().latest_task(&name("mate")).is_none());

    team.command(Request::Activate);
    assert_eq!(team.status("mate"), Status::Running);
}

#[test]
fn a_team_that_is_stopping_can_be_neither_paused_nor_activated() {
    let mut team = Team::at_work();
    team.feed(Input::Stop);

    team.feed(Input::Pause);
    let activation = team.command(Request::Activate);

    assert!(matches!(
        team.answer(activation),
        Some(Err(Refusal::Stopping))
    ));
    assert!(team.machine.has_stopped());
}

#[test]
fn the_end_of_a_tool_call_is_journalled_once() {
    let mut team = Team::at_work();
    let call = ToolCall::new("", "TaskList", json!({}));
    team.call_model("lead", vec![Block::Call(call)]);
    let lead = &team.machine.state().agents[&name("lead")];
    let id = lead.open_tools[0].id.clone();

    for id in [id.as_str(), id.as_str(), "unknown"] {
        team.feed(Input::Report {
            by: name("lead"),
            report: Report::ToolEnded {
                id: id.into(),
                outcome: ToolOutcome::Succeeded,
            },
        });
    }

    let is_end = |event: &Event| matches!(event, Event::ToolEnded { .. });
    assert_eq!(team.count_events(is_end), 1);
}

#[test]
fn an_agent_is_refused_an_operation_that_is_only_for_the_user() {
    let mut team = Team::at_work();
    let is_operation = |action: &Action| matches!(action, Action::Operate { .. });

    let by_agent = team.ask("lead", check_operation());
    let Some(Err(refusal)) = team.answer(by_agent) else {
        panic!("the agent was not refused");
    };
    assert_eq!(*refusal, Refusal::mistake("only the user can ask for that"));
    assert_eq!(team.count_actions(is_operation), 0);

    let by_user = team.command(check_operation());
    assert!(team.answer(by_user).is_none(), "the driver answers");
    assert_eq!(team.count_actions(is_operation), 1);
}

#[test]
fn the_settings_are_journalled_once_for_each_start_that_changes_them() {
    let mut team = Team::paused();
    assert_eq!(team.count_events(is_settings), 1);

    team.restart(fixtures::settings());
    assert_eq!(team.count_events(is_settings), 1);

    let mut changed = fixtures::settings();
    changed.max_turns += 1;
    team.restart(changed.clone());
    team.restart(changed);
    assert_eq!(team.count_events(is_settings), 2);
}

#[test]
fn the_settings_are_journalled_and_stored_once_for_each_new_budget() {
    let mut team = Team::at_work();

    for _ in 0..2 {
        let resumption = team.command(resume_lead(50_000));
        let answer = team.answer(resumption);
        assert!(matches!(answer, Some(Ok(Response::Started { .. }))));
    }

    let is_store = |action: &Action| matches!(action, Action::StoreSettings(_));
    assert_eq!(team.count_events(is_settings), 2);
    assert_eq!(team.count_actions(is_store), 1);
    assert_eq!(team.machine.settings().max_tokens, Some(50_000));
}

#[test]
fn a_resume_that_is_refused_changes_no_budget() {
    let mut team = Team::paused();

    let resumption = team.command(resume_lead(50_000));

    assert!(matches!(team.answer(resumption), Some(Err(_))));
    assert_eq!(team.count_events(is_settings), 1);
    assert_eq!(team.machine.settings().max_tokens, None);
}
