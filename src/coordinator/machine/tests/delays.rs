//! What happens while a post, a wrap-up or a background command is under way.

use super::team::Team;
use crate::coordinator::machine::Input;
use crate::coordinator::machine::fixtures::{self, name};
use crate::protocol::{
    Event, Exit, Isolation, Job, Mode, Request, Response, SpawnRequest, Status, TaskOptions,
};

fn message_to(recipient: &str) -> Request {
    Request::Send {
        id: "m1".into(),
        to: name(recipient).into(),
        text: "hello".into(),
    }
}

fn spawn(agent: &str, isolation: Option<Isolation>) -> Request {
    Request::Spawn(Box::new(SpawnRequest {
        prompt: "work".into(),
        name: Some(name(agent)),
        options: TaskOptions {
            isolation,
            ..TaskOptions::default()
        },
        ..SpawnRequest::default()
    }))
}

#[test]
fn a_team_is_not_idle_while_a_message_is_being_posted() {
    let mut team = Team::at_work();
    team.complete("lead");
    assert!(team.machine.is_idle());

    team.send_as_user("mate");
    assert!(!team.machine.is_idle());

    team.finish_posts();
    assert_eq!(team.status("mate"), Status::Running);
}

#[test]
fn a_team_stops_only_after_its_last_announcement() {
    let mut team = Team::at_work();
    team.ask("lead", Request::Complete("done".into()));

    team.feed(Input::Stop);
    team.feed(Input::Tick);
    assert!(!team.machine.has_stopped());

    team.finish_posts();
    assert!(team.machine.has_stopped());
    assert!(team.machine.state().open.is_empty());
    assert_eq!(team.journal.last().unwrap().event, Event::TeamStopped);
}

#[test]
fn a_wait_for_an_agent_includes_the_message_that_is_being_posted_to_it() {
    let mut team = Team::at_work();
    team.complete("lead");
    team.send_as_user("lead");

    let wait = team.command(Request::Wait(name("lead").into()));
    team.finish_posts();
    assert!(team.answer(wait).is_none());

    team.complete("lead");
    let Some(Ok(Response::Ended(notification))) = team.answer(wait) else {
        panic!("the wait is not over");
    };
    assert_eq!(notification.task_id, team.task("lead").spec.id);
}

#[test]
fn a_wait_for_an_agent_is_over_when_the_message_to_it_cannot_be_stored() {
    let mut team = Team::at_work();
    team.complete("lead");
    let message = team.send_as_user("lead");
    let wait = team.command(Request::Wait(name("lead").into()));

    team.fail_post();

    assert!(matches!(team.answer(message), Some(Err(_))));
    assert!(matches!(team.answer(wait), Some(Ok(Response::Ended(_)))));
    assert!(team.machine.is_idle());
}

#[test]
fn killing_a_sender_also_stops_what_its_slow_message_starts() {
    let mut team = Team::at_work();
    team.ask("lead", message_to("mate"));

    let kill = team.command(Request::Kill(name("lead").into()));
    team.finish_wrap_ups();
    assert_eq!(team.workers(), ["mate"]);
    assert!(team.answer(kill).is_none());

    team.finish_all();
    assert!(team.answer(kill).is_some());
    assert_eq!(team.status("lead"), Status::Killed);
    assert_eq!(team.status("mate"), Status::Killed);
    assert!(team.machine.is_idle());
}

#[test]
fn a_sender_that_restarts_during_its_post_gets_a_receipt_and_wakes_one_task() {
    let mut team = Team::at_work();
    team.ask("lead", message_to("mate"));

    team.crash("lead", Exit::Signal("SIGKILL".into()));
    let again = team.ask("lead", message_to("mate"));
    team.finish_posts();

    assert!(matches!(team.answer(again), Some(Ok(Response::Sent(_)))));
    let woken = team.task("mate").spec.id;
    assert_eq!(team.task("lead").children, [woken].into());
}

#[test]
fn a_recipient_that_completes_during_a_post_is_woken_by_it() {
    let mut team = Team::at_work();
    team.ask("lead", spawn("w", None));
    let first = team.task("w").spec.id;
    team.ask("lead", message_to("w"));

    team.ask("w", Request::Complete("done".into()));
    assert_eq!(team.status("w"), Status::Completed);
    team.finish_posts();

    assert_ne!(team.task("w").spec.id, first);
    assert_eq!(team.task("w").spec.parent, Some(team.task("lead").spec.id));
}

#[test]
fn a_parent_cannot_complete_before_its_child_is_announced() {
    let mut team = Team::at_work();
    team.ask("lead", spawn("w", None));
    team.ask("w", Request::Complete("done".into()));
    team.take_mail("lead");

    let rest = team.ask("lead", Request::Rest);
    assert!(team.answer(rest).is_none());

    team.finish_posts();
    assert!(matches!(team.answer(rest), Some(Ok(Response::MoreToDo))));
}

#[test]
fn a_shared_worktree_is_committed_when_its_last_two_tasks_end_together() {
    let mut settings = fixtures::settings();
    settings.mode = Mode::Recursive;
    let mut team = Team::paused();
    team.restart(settings);
    team.command(Request::Activate);

    team.command(spawn("owner", Some(Isolation::Worktree)));
    team.ask("owner", spawn("guest", None));
    team.complete("guest");
    team.complete("owner");
    assert_eq!(team.commits, [name("owner")]);

    // The user's mail gives each a task that is not below the other's.
    team.send_as_user("owner");
    team.send_as_user("guest");
    team.finish_posts();
    team.command(Request::Kill(name("owner").into()));
    team.command(Request::Kill(name("guest").into()));
    team.finish_all();

    assert_eq!(team.commits, [name("owner"), name("owner")]);
    assert!(team.machine.is_idle());
}

#[test]
fn an_agent_that_waits_for_its_command_is_reminded_once() {
    let mut team = Team::at_work();
    let job = Job::Bash {
        command: "serve".into(),
        timeout_ms: None,
        only_stdout: false,
        loopback: None,
    };
    let request = SpawnRequest {
        prompt: "serve".into(),
        job: Some(job),
        ..SpawnRequest::default()
    };
    team.ask("lead", Request::Spawn(Box::new(request)));

    let first_rest = team.ask("lead", Request::Rest);
    team.pass_time(29_000);
    assert!(team.answer(first_rest).is_none());
    team.pass_time(1000);
    let answer = team.answer(first_rest);
    assert!(matches!(answer, Some(Ok(Response::StillRunning(_)))));

    let second_rest = team.ask("lead", Request::Rest);
    team.pass_time(60_000);
    assert!(team.answer(second_rest).is_none());
}
