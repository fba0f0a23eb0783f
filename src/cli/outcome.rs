//! Running a team until its work is done, and reporting how that went.

use std::collections::BTreeSet;
use std::future::pending;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Code, approvals, branches};
use crate::client::{Ended, LockedTeam, Team};
use crate::coordinator::{Observer, State, Task, Until};
use crate::os::process;
use crate::protocol::{
    Name, Notification, Reason, Request, Response, Status, TaskId, TaskKind, text,
};
use crate::ui::{self, figures};
use crate::workspace::{Failure, Shell};

/// Whose result the command prints.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Lead,
    /// Of the task that the opening request made, as a notification.
    Opening,
    /// Of the lead if it had work or nobody did; else of those who did.
    Unfinished,
}

struct Check {
    command: String,
    /// How it failed, if it did.
    failure: Option<String>,
    output: String,
}

pub fn finish_work(
    mut session: LockedTeam,

    opening: Option<Request>,
    subject: Subject,
    json: bool,
    mut observer: impl Observer,
) -> Result<Code> {
    ui::note(&format!(
        "Team {}: {}",
        session.team.name(),
        session.terms()
    ));
    // Such a task would stay pending, and this command would never end.
    for task in session.state.work() {
        let agent = &session.state.agents[&session.state.tasks[task].spec.agent].spec;
        agent
            .job
            .is_none()
            .then(|| session.routes.for_agent(agent, &session.settings))
            .transpose()?;
    }
    session.is_attended = approvals::has_terminal();
    let (was_open, earlier_tasks, check) = (
        session.state.open.clone(),
        session.state.tasks.len(),
        session.settings.check.clone(),
    );
    let ended = session.run(opening, Until::Idle, &mut observer, pending())?;
    drop(observer);
    let (team, state) = (&ended.team, &ended.finished.state);
    ui::note(&summary(state));
    if ended.finished.signal.is_some() {
        ui::note(&farewell(team, state));
        return Ok(Code::Interrupted);
    }
    let tasks = match (subject, &ended.finished.opening) {
        (Subject::Opening, Some(Ok(Response::Started { task, .. }))) => vec![&state.tasks[task]],
        (Subject::Unfinished, _) => worked_for_user(state, &was_open, earlier_tasks),
        _ => Vec::from_iter(state.latest_task(&Name::lead())),
    };
    let endings: Vec<(&Task, &Notification)> = tasks
        .iter()
        .filter_map(|task| Some((*task, &**task.notification()?)))
        .collect();
    let mut code = endings
        .iter()
        .map(|(_, ended)| Code::of(ended))
        .max()
        .unwrap_or(Code::Done);
    let answers = endings.iter().map(|(task, ended)| {
        match task.spec.agent.is_lead() && subject != Subject::Opening {
            true if ended.status == Status::Completed => ended.result.clone(),
            true => results_so_far(state),
            false if ended.task_id.is(TaskKind::LocalWorkflow) && ended.reason.is_none() => {
                ended.result.clone()
            }
            false => ended.to_string(),
        }
    });
    let answer = answers.collect::<Vec<_>>().join("\n");
    endings
        .iter()
        .for_each(|(task, ended)| explain(team, task, ended));

    let is_for_the_lead =
        subject != Subject::Opening || tasks.iter().any(|task| task.spec.agent.is_lead());
    let check = match check.filter(|_| code == Code::Done && is_for_the_lead) {
        Some(command) => match ended.runtime.block_on(run_check(command, &ended))? {
            None => return Ok(Code::Interrupted),
            check => check,
        },
        None => None,
    };
    if let Some(Check {
        command,
        failure: Some(how),
        output,
    }) = &check
    {
        ui::note(&format!(
            "{}\nswarm: the check `{command}` {how}",
            output.trim_end()
        ));
        code = Code::Failed;
    }
    let printed = match endings.last() {
        last if json => ui::print_json(&as_json(
            team,
            state,
            last.map(|(_, ended)| *ended),
            &answer,
            check,
        )),
        None => {
            ui::note("There is nothing to resume.");
            Ok(())
        }
        Some(_) if answer.is_empty() => Ok(()),
        Some(_) => ui::print(&answer),
    };
    printed.with_context(|| {
        format!(
            "the answer is kept, and `{}` prints it",
            team.command("wait", "lead")
        )
    })?;
    Ok(code)
}

fn worked_for_user<'a>(
    state: &'a State,
    was_open: &BTreeSet<TaskId>,
    earlier_tasks: usize,
) -> Vec<&'a Task> {
    let worked = state
        .tasks
        .values()
        .enumerate()
        .filter(|(index, task)| *index >= earlier_tasks || was_open.contains(&task.spec.id));
    let for_user: Vec<&Task> = worked
        .map(|(_, task)| task)
        .filter(|task| task.spec.parent.is_none() && !task.spec.id.is(TaskKind::MonitorMcp))
        .collect();
    if for_user.is_empty() || for_user.iter().any(|task| task.spec.agent.is_lead()) {
        return Vec::from_iter(state.latest_task(&Name::lead()));
    }
    for_user
}

fn explain(team: &Team, task: &Task, ended: &Notification) {
    if ended.reason.is_some() && ended.agent_id.is_some() {
        let (agent, cause) = (&task.spec.agent, &ended.summary);
        let mend = match spent_budget(ended) {
            Some(flag) => {
                format!(
                    "`{} {flag} N`, with a higher total for N, goes on",
                    team.command("resume", agent.as_str())
                )
            }
            None => format!("`{}` goes on", team.command("resume", agent.as_str())),
        };
        ui::note(&format!(
            "swarm: {agent} did not finish: {cause}\nNothing is lost: {mend} from there."
        ));
    }
}

/// The flag of the team's budget that ended a task, if one did.
pub fn spent_budget(ended: &Notification) -> Option<&'static str> {
    Some(ended.cause.as_ref()?.spent_team_budget()?.flag())
}

fn since_prompt(state: &State) -> impl Iterator<Item = &Task> + Clone {
    state.tasks.values().skip(state.tasks_before_renewal)
}

/// What there is, when the lead could not put it together.
fn results_so_far(state: &State) -> String {
    let results =
        since_prompt(state).filter_map(|task| Some((&task.spec.agent, task.notification()?)));
    let sections = results
        .filter(|(_, ended)| !ended.result.is_empty())
        .map(|(agent, ended)| format!("## {agent} ({})\n\n{}", ended.status, ended.result));
    sections.collect::<Vec<_>>().join("\n\n")
}

fn team_cost(state: &State) -> Option<f64> {
    since_prompt(state)
        .all(|task| task.tally.cost().is_some())
        .then_some(state.account.spent.usd)
}

fn summary(state: &State) -> String {
    let counts = Status::ALL.into_iter().filter_map(|status| {
        let count = since_prompt(state)
            .filter(|task| task.status() == status)
            .count();
        (count > 0).then(|| format!("{count} {status}, "))
    });
    format!(
        "Tasks: {}{}",
        counts.collect::<String>(),
        figures::spend(state.account.spent.tokens, team_cost(state))
    )
}

pub fn farewell(team: &Team, state: &State) -> String {
    match state.work().count() as u64 {
        0 => format!("Team {} has stopped.", team.name()),
        open => format!(
            "Team {} has stopped; `{}` finishes its {}.",
            team.name(),
            team.command("resume", ""),
            text::count(open, "task")
        ),
    }
}

/// `None` if a signal came first.
async fn run_check(command: String, ended: &Ended) -> Result<Option<Check>> {
    ui::note(&format!("Checking: {command}"));
    let signal = process::stop_signal()?;
    let (shell, access) = (
        Shell::new(ended.owner.clone()),
        branches::users_access(&ended.team, &ended.workspace, &ended.settings),
    );
    let checked = tokio::select! {
        checked = shell.check(&command, &access) => Some(checked),
        _ = signal => None,
    };
    shell.end_all().await;
    Ok(checked.map(|checked| match checked {
        Ok(output) => Check {
            command,
            failure: None,
            output,
        },
        Err(Failure { how, output }) => Check {
            command,
            failure: Some(how),
            output,
        },
    }))
}

fn as_json(
    team: &Team,
    state: &State,
    ended: Option<&Notification>,
    answer: &str,
    check: Option<Check>,
) -> Value {
    let tasks = since_prompt(state).map(|task| {
        json!({
            "task_id": task.spec.id,
            "name": task.spec.agent,
            "description": task.spec.description,
            "status": task.status(),
            "reason": task.notification().and_then(|ended| ended.reason),
            "branch": task.notification().and_then(|ended| Some(&ended.changes.as_ref()?.branch)),
            "total_tokens": task.tally.spent.tokens,
            "cost_usd": task.tally.cost(),
        })
    });
    let check_failed = check.as_ref().is_some_and(|check| check.failure.is_some());
    let reason = if check_failed {
        Some(Reason::CheckFailed)
    } else {
        ended.and_then(|ended| ended.reason)
    };
    json!({
        "team": team.name(),
        "status": ended.map(|_| Status::after(reason)),
        "reason": reason,
        "answer": answer,
        "check": check.map(|check| json!({"command": check.command, "passed": !check_failed, "output": check.output})),
        "total_tokens": state.account.spent.tokens,
        "cost_usd": team_cost(state),
        "tasks": tasks.collect::<Vec<_>>(),
    })
}
