//! Looking at the files before and after each step, and deciding whose each change is.
//!
//! A change belongs to the steps that were running when it was found, and that may change its path.
//! If there is none, it is the user's.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tracing::debug;

use super::inventory::{Inventory, Occasion};
use super::places::Places;
use super::recovery::{self, SavedVersions};
use super::retention::{self, Listed};
use super::store::Store;
use super::survey::TooLarge;
use super::version::{Change, Unkept, Version};
use crate::protocol::{ChangedFiles, FileChanges, Name, PointNumber, Scope, Step};
use crate::store::TeamDir;

/// How often [`Recorder::show_life`] is to be called while steps run.
pub const HEARTBEAT: Duration = Duration::from_millis(100);

/// The owner of a worktree, or `None` for the user's checkout.
type Place = Option<Name>;

/// What a recorder has found out, for the journal.
#[derive(Default)]
pub struct Findings {
    pub changes: Vec<FileChanges>,
    /// The steps that have ended, each with why its changes are not known, if they are not.
    pub ended: Vec<(PointNumber, Option<String>)>,
    pub warnings: Vec<String>,
}

/// Records the steps of one coordinator's run.
pub struct Recorder {
    team: TeamDir,
    places: Places,
    store: Store,
    checkouts: HashMap<Place, Checkout>,
    /// Why no command is recorded in a checkout any more.
    given_up: HashMap<Place, String>,
    running: BTreeMap<PointNumber, RunningStep>,
    /// How many bytes had been put in the store when its size was last looked at.
    bytes_at_last_measure: Option<u64>,
}

struct Checkout {
    inventory: Inventory,
    has_snapshot: bool,
    saved: SavedVersions,
}

pub(super) struct RunningStep {
    pub place: Place,
    /// Whether it may change any file, as a command may.
    pub is_wide: bool,
    pub targets: HashSet<PathBuf>,
    /// The folders above the targets, which the step may make or remove on its way.
    above_targets: HashSet<PathBuf>,
    /// Why its changes are not known, if they are not.
    gap: Option<String>,
}

impl Findings {
    /// What there is to say of steps that end while there is no store.
    pub fn without_store(ending: &[(PointNumber, Step)], error: &anyhow::Error) -> Self {
        let gap = format!("no snapshot can be kept: {error:#}");
        Self {
            changes: Vec::new(),
            ended: ending
                .iter()
                .map(|(point, _)| (*point, Some(gap.clone())))
                .collect(),
            warnings: vec![format!(
                "`swarm undo` cannot take anything back, since {gap}"
            )],
        }
    }
}

impl Recorder {
    pub fn open(team: &TeamDir, workspace: &Path) -> Result<Self> {
        Ok(Self {
            team: team.clone(),
            places: Places::new(team, workspace),
            store: Store::open(team)?,
            checkouts: HashMap::new(),
            given_up: HashMap::new(),
            running: BTreeMap::new(),
            bytes_at_last_measure: None,
        })
    }

    /// Begins some steps and ends others, with one look at each checkout for all of them.
    ///
    /// `commit` puts the findings in the journal. Once this has returned, the steps may begin.
    pub fn advance(
        &mut self,
        beginning: &[(PointNumber, Step)],
        ending: &[(PointNumber, Step)],
        commit: impl FnOnce(Findings),
    ) {
        let mut findings = Findings::default();
        let mut new_steps = BTreeMap::new();
        for (point, step) in beginning {
            new_steps.insert(*point, self.prepare(step));
        }
        let is_known = |point| self.running.contains_key(point) || new_steps.contains_key(point);
        let (ending, cut_off): (Vec<_>, Vec<_>) = ending.iter().partition(|it| is_known(&it.0));
        self.recover(&cut_off, &mut findings);

        let mut due: BTreeMap<Place, Vec<&RunningStep>> = BTreeMap::new();
        let ending_steps = ending.iter().filter_map(|it| self.running.get(&it.0));
        for step in ending_steps.chain(new_steps.values()) {
            if step.gap.is_none() {
                due.entry(step.place.clone()).or_default().push(step);
            }
        }
        let looks: Vec<Look> = due.into_iter().map(Look::for_steps).collect();

        let mut failures = Vec::new();
        for look in looks {
            let there = new_steps
                .iter()
                .filter(|(_, it)| it.place == look.place && it.gap.is_none());
            let beginning: Vec<PointNumber> = there.map(|(point, _)| *point).collect();
            if let Err(error) = self.look(&look, &beginning, &mut findings) {
                failures.push((look.place, error));
            }
        }
        self.running.extend(new_steps);
        for (place, error) in failures {
            self.give_up(place, &error, &mut findings);
        }
        for (point, _) in ending {
            let gap = self.running.remove(point).and_then(|step| step.gap);
            findings.ended.push((*point, gap));
        }

        // After a crash between these two, a change is recorded twice, which does no harm.
        commit(findings);
        for checkout in self.checkouts.values_mut() {
            checkout.saved.flush();
        }
        self.show_life();
    }

    pub fn has_running_steps(&self) -> bool {
        !self.running.is_empty()
    }

    /// Notes the time, so that after a crash later changes are known not to be the team's.
    pub fn show_life(&self) {
        if self.has_running_steps() {
            recovery::note_time(&self.team);
        }
    }

    /// Frees the memory for a worktree in which no task is left.
    pub fn release(&mut self, worktree: Name) {
        let place = Some(worktree);
        if !self.running.values().any(|step| step.place == place)
            && let Some(checkout) = self.checkouts.remove(&place)
        {
            checkout.saved.remove();
        }
    }

    /// Keeps the store within `max_bytes`. `listed` gives all that the journal refers to, oldest
    /// first. Returns the number of the journal's last entry whose changes were dropped, if any were.
    pub fn trim(
        &mut self,
        max_bytes: u64,
        listed: impl FnOnce() -> Result<Vec<Listed>>,
    ) -> Result<Option<u64>> {
        let put_since = |then| self.store.bytes_put - then;
        if self
            .bytes_at_last_measure
            .is_some_and(|it| put_since(it) < max_bytes / 16)
        {
            return Ok(None);
        }
        self.bytes_at_last_measure = Some(self.store.bytes_put);

        let inventories = self.checkouts.values().map(|it| &it.inventory.versions);
        let in_use = inventories.flat_map(|versions| versions.values().filter_map(Version::blob));
        retention::trim(&mut self.store, max_bytes, in_use, listed)
    }

    /// Removes what only a crash would have needed.
    pub fn close(self) {
        if !self.has_running_steps() {
            for checkout in self.checkouts.into_values() {
                checkout.saved.remove();
            }
        }
    }

    fn prepare(&self, step: &Step) -> RunningStep {
        let place = step.worktree_owner().cloned();
        let is_wide = step.scope == Scope::Everything;
        let mut gap = self.given_up.get(&place).filter(|_| is_wide).cloned();
        let targets = self.places.targets_of(step).unwrap_or_else(|error| {
            gap = Some(format!("{error:#}"));
            Vec::new()
        });

        let above_targets = targets.iter().flat_map(|target| target.ancestors().skip(1));
        RunningStep {
            place,
            is_wide,
            above_targets: above_targets.map(Path::to_owned).collect(),
            targets: targets.into_iter().collect(),
            gap,
        }
    }

    fn look(
        &mut self,
        look: &Look,
        beginning: &[PointNumber],
        findings: &mut Findings,
    ) -> Result<()> {
        let checkout = match self.checkouts.remove(&look.place) {
            Some(checkout) => checkout,
            None => Checkout {
                inventory: self.places.empty_inventory(look.place.as_ref()),
                has_snapshot: false,
                saved: SavedVersions::start(&self.team, look.place.as_ref())?,
            },
        };
        let checkout = self.checkouts.entry(look.place.clone()).or_insert(checkout);

        let mut occasion = Occasion::Update;
        if look.is_wide && !checkout.has_snapshot {
            occasion = Occasion::FirstSnapshot;
            checkout.has_snapshot = true;
        }
        let targets: Vec<&Path> = look.targets.iter().map(PathBuf::as_path).collect();
        let changes = checkout
            .inventory
            .look(&targets, occasion, &mut self.store)?;
        checkout.saved.stage(&changes, beginning)?;

        let groups = attribute(changes, &look.place, &self.running);
        self.write_lists(groups, &look.place, findings)
    }

    /// Finds what the steps of a coordinator that was killed have changed.
    fn recover(&mut self, cut_off: &[&(PointNumber, Step)], findings: &mut Findings) {
        let mut by_place: BTreeMap<Place, BTreeMap<PointNumber, RunningStep>> = BTreeMap::new();
        for (point, step) in cut_off {
            let step = self.prepare(step);
            let steps = by_place.entry(step.place.clone()).or_default();
            steps.insert(*point, step);
        }

        for (place, steps) in by_place {
            debug!(
                ?place,
                steps = steps.len(),
                "finding the changes of steps that were cut off"
            );
            let points: Vec<PointNumber> = steps.keys().copied().collect();
            let recovered = self.recover_in(place, steps, findings);
            let gap = recovered.err().map(|error| format!("{error:#}"));
            findings
                .ended
                .extend(points.into_iter().map(|point| (point, gap.clone())));
        }
    }

    fn recover_in(
        &mut self,
        place: Place,
        mut steps: BTreeMap<PointNumber, RunningStep>,
        findings: &mut Findings,
    ) -> Result<()> {
        let saved = recovery::read_saved(&self.team, place.as_ref())?;
        steps.retain(|point, _| saved.begun.contains(point));
        if steps.is_empty() {
            return Ok(());
        }
        let look = Look::for_steps((place, steps.values().collect()));
        let changes = recovery::changes(saved, &self.team, &self.places, &look, &mut self.store)?;
        self.write_lists(
            attribute(changes, &look.place, &steps),
            &look.place,
            findings,
        )
    }

    fn write_lists(
        &mut self,
        groups: BTreeMap<Vec<PointNumber>, Vec<Change>>,
        place: &Place,
        findings: &mut Findings,
    ) -> Result<()> {
        for (points, mut changes) in groups {
            let mut files = ChangedFiles::default();
            for change in &mut changes {
                self.keep(&mut change.old)?;
                self.keep(&mut change.new)?;
                if change.is_of_file() && !files.has_more {
                    files.add(&self.places.name_of(&change.path));
                }
            }
            findings.changes.push(FileChanges {
                points,
                worktree: place.clone(),
                list: self.store.put_json(&changes)?,
                files,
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
        }
        for step in self.running.values_mut().filter(|step| step.place == place) {
            step.gap = Some(gap.clone());
        }

        findings.warnings.push(format!(
            "`swarm undo` cannot take back what commands change, since {gap}"
        ));
        if error.is::<TooLarge>() {
            self.given_up.insert(place, gap);
        }
    }
}

/// One look at a checkout, on behalf of several steps.
pub(super) struct Look {
    pub place: Place,
    pub targets: BTreeSet<PathBuf>,
    pub is_wide: bool,
}

impl Look {
    fn for_steps((place, steps): (Place, Vec<&RunningStep>)) -> Self {
        Self {
            place,
            targets: steps.iter().flat_map(|step| step.targets.clone()).collect(),
            is_wide: steps.iter().any(|step| step.is_wide),
        }
    }
}

impl RunningStep {
    fn may_change(&self, change: &Change) -> bool {
        let is_on_the_way = !self.is_wide && self.above_targets.contains(&change.path);
        is_on_the_way || change.path.ancestors().any(|it| self.targets.contains(it))
    }
}

/// Groups changes by the steps that they belong to, and drops the user's. A step that names a file
/// is taken to have changed it, even while commands run.
fn attribute(
    changes: Vec<Change>,
    place: &Place,
    steps: &BTreeMap<PointNumber, RunningStep>,
) -> BTreeMap<Vec<PointNumber>, Vec<Change>> {
    let mut groups: BTreeMap<_, Vec<Change>> = BTreeMap::new();
    for change in changes {
        let suspects = |is_wide: bool| -> Vec<PointNumber> {
            let there = steps.iter().filter(|(_, step)| {
                step.place == *place && step.gap.is_none() && step.is_wide == is_wide
            });
            let able = there.filter(|(_, step)| step.may_change(&change));
            able.map(|(point, _)| *point).collect()
        };
        let mut points = suspects(false);
        if points.is_empty() {
            points = suspects(true);
        }
        if !points.is_empty() {
            groups.entry(points).or_default().push(change);
        }
    }
    groups
}
