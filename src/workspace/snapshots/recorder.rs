//! Looking at the files before and after each step, and storing the lists of its changes.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tracing::debug;

use super::inventory::Inventory;
use super::places::Places;
use super::recovery::{self, SavedVersions};
use super::retention::{self, Listed};
use super::round::{Findings, Round};
use super::running::{Look, RunningStep, RunningSteps, attribute};
use super::store::Store;
use super::survey::TooLarge;
use super::test_files::looks_like_test;
use super::version::{Change, Unkept, Version};
use crate::protocol::{ChangedFiles, FileChanges, Name, PointNumber, Scope, Step};
use crate::store::{self, TeamDir};
use crate::workspace::draft;

/// How often [`Recorder::show_life`] is to be called while steps run.
pub const HEARTBEAT: Duration = Duration::from_millis(100);

/// The store's size is looked at again once this fraction of its bound has been added.
const MEASURES_IN_BOUND: u64 = 16;

/// The owner of a worktree, or `None` for the user's checkout.
type Place = Option<Name>;

/// Records the steps of one coordinator's run.
pub struct Recorder {
    team: TeamDir,
    places: Places,
    store: Store,
    checkouts: BTreeMap<Place, Checkout>,
    /// Why no command is recorded in a checkout any more.
    given_up: HashMap<Place, String>,
    /// The running steps whose changes cannot be found, each with the reason.
    gaps: HashMap<PointNumber, String>,
    /// How many bytes had been put in the store when its size was last looked at.
    bytes_at_last_measure: Option<u64>,
}

struct Checkout {
    inventory: Inventory,
    saved: SavedVersions,
    running: RunningSteps,
}

impl Recorder {
    pub fn open(team: &TeamDir, workspace: &Path) -> Result<Self> {
        Ok(Self {
            team: team.clone(),
            places: Places::new(team, workspace),
            store: Store::open(team)?,
            checkouts: BTreeMap::new(),
            given_up: HashMap::new(),
            gaps: HashMap::new(),
            bytes_at_last_measure: None,
        })
    }

    /// Begins some steps and ends others, with one look at each checkout for all of them.
    ///
    /// `commit` puts the findings in the journal. Once this has returned, the steps may begin.
    pub fn advance(&mut self, round: &Round, commit: impl FnOnce(Findings)) {
        let mut findings = Findings::default();
        for (_, step) in &round.ending {
            remove_draft(step);
        }
        // This reads the logs of an earlier run, which a beginning step replaces.
        self.recover(round, &mut findings);

        let mut beginning = self.prepare_all(round);
        let places: Vec<Place> = self.checkouts.keys().cloned().collect();
        for place in places {
            let new_steps = beginning.remove(&place).unwrap_or_default();
            if let Err(error) = self.look(&place, new_steps, round, &mut findings) {
                self.give_up(place, &error, &mut findings);
            }
        }

        for (point, step) in &round.ending {
            if let Some(checkout) = self.checkouts.get_mut(&place_of(step)) {
                checkout.running.remove(point);
            }
            findings.ended.push((*point, self.gaps.remove(point)));
        }
        // To start git again costs little beside a command, but more than a whole edit.
        let has_command_ended = round
            .ending
            .iter()
            .any(|(_, step)| step.scope == Scope::Everything);
        if (has_command_ended || round.has_task_ended) && !self.has_running_steps() {
            self.store.rest();
        }
        // After a crash between these two, a change is recorded twice. A reversal allows for that.
        commit(findings);
        for checkout in self.checkouts.values_mut() {
            checkout.saved.flush();
        }
        for owner in &round.idle_worktrees {
            self.release(&Some(owner.clone()));
        }
        self.show_life();
    }

    pub fn has_running_steps(&self) -> bool {
        self.checkouts.values().any(|it| !it.running.is_empty())
    }

    /// Notes the time, so that after a crash later changes are known not to be the team's.
    pub fn show_life(&self) {
        if self.has_running_steps() {
            recovery::note_time(&self.team);
        }
    }

    /// Keeps the store within `max_bytes`. `listed` gives all that the journal refers to, oldest
    /// first. Returns the number of the last entry whose changes were dropped, if any were.
    pub fn trim(
        &mut self,
        max_bytes: u64,
        listed: impl FnOnce() -> Result<Vec<Listed>>,
    ) -> Result<Option<u64>> {
        let is_recent = |then| self.store.bytes_put - then < max_bytes / MEASURES_IN_BOUND;
        if self.bytes_at_last_measure.is_some_and(is_recent) {
            return Ok(None);
        }
        self.bytes_at_last_measure = Some(self.store.bytes_put);

        let inventories = self.checkouts.values().map(|it| &it.inventory.versions);
        let in_use = inventories.flat_map(|versions| versions.values().filter_map(Version::blob));
        let trimmed = retention::trim(&mut self.store, max_bytes, in_use, listed);
        self.store.rest();
        trimmed
    }

    /// Removes what only a crash would have needed.
    pub fn close(mut self) {
        let places: Vec<Place> = self.checkouts.keys().cloned().collect();
        for place in places {
            self.release(&place);
        }
    }

    /// Forgets a checkout, unless a step runs there.
    fn release(&mut self, place: &Place) {
        let checkout = self.checkouts.get(place);
        let is_idle = checkout.is_some_and(|it| it.running.is_empty());
        if is_idle && let Some(checkout) = self.checkouts.remove(place) {
            checkout.saved.remove();
        }
    }

    /// Gets the beginning steps ready, by their checkouts. One that cannot be recorded is a gap.
    fn prepare_all(&mut self, round: &Round) -> BTreeMap<Place, RunningSteps> {
        let mut beginning: BTreeMap<Place, RunningSteps> = BTreeMap::new();
        for (point, step) in &round.beginning {
            match self.prepare(step) {
                Ok(running) => {
                    beginning
                        .entry(place_of(step))
                        .or_default()
                        .insert(*point, running);
                }
                Err(error) => {
                    self.gaps.insert(*point, format!("{error:#}"));
                }
            }
        }
        beginning
    }

    /// Gets a step's checkout ready to be looked at.
    fn prepare(&mut self, step: &Step) -> Result<RunningStep> {
        let place = place_of(step);
        if let Some(gap) = self.given_up.get(&place)
            && step.scope == Scope::Everything
        {
            anyhow::bail!(gap.clone());
        }
        if !self.checkouts.contains_key(&place) {
            let checkout = Checkout {
                inventory: self.places.empty_inventory(place.as_ref()),
                saved: SavedVersions::start(&self.team, place.as_ref())?,
                running: RunningSteps::new(),
            };
            self.checkouts.insert(place, checkout);
        }
        RunningStep::new(step, &self.places)
    }

    /// Looks at one checkout as far as the round needs that. `new_steps` run from then on.
    fn look(
        &mut self,
        place: &Place,
        new_steps: RunningSteps,
        round: &Round,
        findings: &mut Findings,
    ) -> Result<()> {
        let Some(checkout) = self.checkouts.get_mut(place) else {
            return Ok(());
        };
        let is_due = |point| round.is_for_all_steps || round.ending.iter().any(|it| it.0 == point);
        let due = checkout.running.iter().filter(|(point, _)| is_due(**point));
        let due = due.map(|(_, step)| step).chain(new_steps.values());
        let look = Look::new(due, &checkout.running);

        let found = checkout
            .inventory
            .look(&look, &mut self.store)
            .and_then(|changes| {
                checkout.saved.stage(&changes, &new_steps)?;
                Ok(attribute(changes, &checkout.running))
            });
        checkout.running.extend(new_steps);
        self.write_lists(found?, place, round, findings)
    }

    /// Finds what the steps of a coordinator that was killed have changed.
    fn recover(&mut self, round: &Round, findings: &mut Findings) {
        let mut cut_off: BTreeMap<Place, Vec<(PointNumber, &Step)>> = BTreeMap::new();
        for (point, step) in &round.ending {
            let checkout = self.checkouts.get(&place_of(step));
            let is_known = checkout.is_some_and(|it| it.running.contains_key(point))
                || self.gaps.contains_key(point)
                || round.beginning.iter().any(|it| it.0 == *point);
            if !is_known {
                cut_off
                    .entry(place_of(step))
                    .or_default()
                    .push((*point, step));
            }
        }

        for (place, steps) in cut_off {
            debug!(?place, "finding the changes of steps that were cut off");
            let found = recovery::changes(
                &self.team,
                &self.places,
                place.as_ref(),
                &steps,
                &mut self.store,
            );
            if let Err(error) = found.and_then(|it| self.write_lists(it, &place, round, findings)) {
                let gap = format!("{error:#}");
                for (point, _) in steps {
                    self.gaps.insert(point, gap.clone());
                }
            }
        }
    }

    fn write_lists(
        &mut self,
        groups: BTreeMap<Vec<PointNumber>, Vec<Change>>,
        place: &Place,
        round: &Round,
        findings: &mut Findings,
    ) -> Result<()> {
        for (points, mut changes) in groups {
            let mut files = ChangedFiles::default();
            let mut tests = ChangedFiles::default();
            for change in &mut changes {
                self.keep(&mut change.old)?;
                self.keep(&mut change.new)?;
                if !change.is_of_file() {
                    continue;
                }
                let name = self.places.name_of(&change.path);
                files.add(&name);
                // A run of the tests may leave compiled copies of them that git does not ignore.
                if looks_like_test(&name) && !name.contains("__pycache__") {
                    tests.add(&name);
                }
            }
            findings.changes.push(FileChanges {
                points,
                by_seq: round.seq.unwrap_or_default(),
                worktree: place.clone(),
                list: self.store.put_json(&changes)?,
                files,
                tests,
            });
        }
        Ok(())
    }

    /// Makes a version independent of the user's repository.
    fn keep(&mut self, version: &mut Option<Version>) -> Result<()> {
        if let Some(blob) = version.as_ref().and_then(Version::blob)
            && !self.store.keep(blob)?
        {
            *version = Some(Version::Unkept {
                why: Unkept::Collected,
                changed_at: 0,
            });
        }
        Ok(())
    }

    /// A look has failed, so nothing is known of the steps that run in a checkout.
    fn give_up(&mut self, place: Place, error: &anyhow::Error, findings: &mut Findings) {
        let root = self.places.root(place.as_ref());
        let gap = format!(
            "no snapshot of {} could be taken: {error:#}",
            root.display()
        );
        if let Some(checkout) = self.checkouts.remove(&place) {
            checkout.saved.remove();
            for point in checkout.running.into_keys() {
                self.gaps.insert(point, gap.clone());
            }
        }

        let mut warning =
            format!("`swarm undo` cannot take back what commands change, since {gap}");
        if error.is::<TooLarge>() {
            warning += "; list large folders in .gitignore or work in a smaller one, then restart \
                        the team";
            self.given_up.insert(place, gap);
        }
        findings.warnings.push(warning);
    }
}

/// Removes what an edit has left if it was killed.
fn remove_draft(step: &Step) {
    if let (Scope::File(file), Some(call)) = (&step.scope, &step.call)
        && let Err(error) = store::remove_file(&draft::beside(file, call))
    {
        debug!(%error, "an edit's draft is not removed");
    }
}

fn place_of(step: &Step) -> Place {
    step.worktree_owner().cloned()
}
