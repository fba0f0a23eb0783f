//! Asking for merges, with the team up or down.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use tracing::debug;

use super::team::AlreadyRunning;
use super::{Choices, Hosted, Inherit, LockedTeam, Team};
use crate::protocol::{
    CheckEnvironment, MergeRequest, MergeResult, Name, Operation, Refusal, Request, Response,
};

/// How long to leave a coordinator that is stopping, before it is asked again.
const STOPPING_DELAY: Duration = Duration::from_millis(20);

/// The merges of one command, which are asked for one at a time.
///
/// If the team is down, this process hosts a coordinator until this value is dropped. A merge that
/// the team's stop has cut off is asked for again, which is safe since the checkout only ever moves
/// to a merge that is finished. Merges that may need an agent are not, since they would put a team
/// to work that the user has just stopped.
pub struct Merges {
    team: Team,
    check: Option<String>,
    resolves_conflicts: bool,
    environment: CheckEnvironment,
    has_asked: bool,
    hosted: Option<Hosted>,
}

impl Merges {
    /// `check` must pass after each merge. With `resolve`, an agent settles conflicts.
    pub fn new(team: &Team, check: Option<String>, resolve: bool) -> Result<Self> {
        let config = team.config(&team.file()?.workspace)?;
        let mut merges = Self {
            team: team.clone(),
            check,
            resolves_conflicts: resolve,
            environment: own_environment(&config.catalog.secret_variables()),
            has_asked: false,
            hosted: None,
        };
        merges.host_if_down()?;
        Ok(merges)
    }

    /// Merges an agent's branch into the workspace. `None` means that a signal came first.
    pub fn merge(&mut self, agent: &Name) -> Result<Option<MergeResult>> {
        loop {
            if let Some(result) = self.ask(agent)? {
                self.has_asked = true;
                return Ok(Some(result));
            }
            if let Some(hosted) = &mut self.hosted
                && let Some(_signal) = hosted.stop()?
            {
                return Ok(None);
            }
            let must_stay_stopped = self.resolves_conflicts || self.hosted.is_some();
            if must_stay_stopped {
                return Err(self.team.down_error());
            }
            debug!(%agent, "the team has stopped during a merge, which is asked for again");
            self.host_if_down()?;
        }
    }

    /// Asks once. `None` means that the team is down or on its way there.
    fn ask(&self, agent: &Name) -> Result<Option<MergeResult>> {
        let operation = Operation::Merge(MergeRequest {
            agent: agent.clone().into(),
            check: self.check.clone(),
            resolve: self.resolves_conflicts,
            follows_another: self.has_asked,
            environment: Some(self.environment.clone()),
        });
        match self.team.ask(Request::Operation(Box::new(operation)), None) {
            Ok(Some(Response::Merged(result))) => Ok(Some(result)),
            Ok(Some(_)) => Err(Refusal::unexpected().into()),
            Ok(None) => Ok(None),
            Err(error) if error.downcast_ref() == Some(&Refusal::Stopping) => {
                std::thread::sleep(STOPPING_DELAY);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Starts a coordinator, unless another process is or has just become the team's.
    fn host_if_down(&mut self) -> Result<()> {
        if self.team.coordinator_pid()?.is_some() {
            return Ok(());
        }
        match self.start_coordinator() {
            Ok(hosted) => self.hosted = Some(hosted),
            Err(error) if error.is::<AlreadyRunning>() => debug!("another command hosts the team"),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn start_coordinator(&self) -> Result<Hosted> {
        let team = self.team.clone();
        if !self.resolves_conflicts {
            return Hosted::start_without_agents(LockedTeam::open_as_stored(team)?);
        }
        let workspace = team.file()?.workspace;
        let choices = Choices::default();
        let locked = LockedTeam::open(team, workspace, &choices, Inherit::Everything)?;
        Hosted::start(locked)
    }
}

/// Returns this process's environment, less the `secrets`, which have no need to travel.
fn own_environment(secrets: &BTreeSet<String>) -> CheckEnvironment {
    let mut variables = Vec::new();
    for (name, value) in std::env::vars_os() {
        let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else {
            debug!(?name, "a variable that is not UTF-8 cannot be sent");
            continue;
        };
        if !secrets.contains(name) {
            variables.push((name.to_owned(), value.to_owned()));
        }
    }
    CheckEnvironment(variables)
}
