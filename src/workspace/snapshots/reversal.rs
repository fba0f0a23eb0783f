//! Working out what each path must become, so that some changes go and all others stay.
//!
//! Each change is taken out of what the file holds now by a three-way merge, the newest first.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::store::{BlobId, Store};
use super::version::{Change, Unkept, Version};
use crate::os::folder::{Kind, is_writable, stamp_at};
use crate::store::IoContext;

/// What it takes to reverse some changes. To work it out changes no file of the user's.
#[derive(Default)]
pub struct Reversal {
    /// From what each path holds now to what it is to hold. Where there is an overlap, the
    /// reversal wins.
    pub changes: Vec<Change>,
    /// The paths at which another's edit would go too.
    pub overlaps: BTreeSet<PathBuf>,
    /// The paths that stay as they are, since a version of them was not kept.
    pub unkept: BTreeMap<PathBuf, Unkept>,
}

/// What a path holds once changes are taken out of it.
pub(super) struct Reversed {
    pub version: Option<Version>,
    has_overlap: bool,
}

impl Reversal {
    /// `changes` are in the order in which they were made.
    pub fn of(changes: Vec<Change>, store: &mut Store) -> Result<Self> {
        let mut reversal = Self::default();
        let mut planned = BTreeMap::new();
        for (path, mut changes) in by_path(changes) {
            let overgrown = take_overgrown(&mut changes, store)?;
            if let Some(why) = drop_unkept(&mut changes) {
                reversal.unkept.insert(path.clone(), why);
            }
            let is_overgrown = overgrown.is_some();
            changes.extend(overgrown);
            if changes.is_empty() {
                continue;
            }
            let old = Version::at(&path, store)?;
            if let Some(why) = old.as_ref().and_then(Version::why_unkept)
                && !is_overgrown
            {
                reversal.unkept.insert(path, why);
                continue;
            }

            let reversed = reverse(&changes, old, store)?;
            if reversed.has_overlap {
                reversal.overlaps.insert(path.clone());
            }
            let new = reversed.version;
            if new != old {
                planned.insert(path.clone(), Change { path, old, new });
            }
        }

        reversal.spare_folders_in_use(&mut planned)?;
        reversal.drop_blocked(&mut planned)?;
        ensure_writable(&planned)?;
        reversal.changes = planned.into_values().collect();
        Ok(reversal)
    }

    /// A folder stays if anything stays in it.
    fn spare_folders_in_use(&mut self, planned: &mut BTreeMap<PathBuf, Change>) -> Result<()> {
        let is_folder = |version: Option<Version>| version.is_some_and(|it| it.is_folder());
        let ending = planned
            .values()
            .filter(|it| is_folder(it.old) && !is_folder(it.new));
        let folders: Vec<PathBuf> = ending.map(|change| change.path.clone()).collect();

        for folder in folders.into_iter().rev() {
            let mut is_in_use = false;
            for entry in folder.read_dir().io_context("list", &folder)? {
                let path = entry.io_context("list", &folder)?.path();
                is_in_use |= planned.get(&path).is_none_or(|change| change.new.is_some());
            }
            if is_in_use
                && let Some(change) = planned.remove(&folder)
                && change.new.is_some()
            {
                self.overlaps.insert(folder);
            }
        }
        Ok(())
    }

    /// Nothing is written through a link or a file that stands where a folder was.
    fn drop_blocked(&mut self, planned: &mut BTreeMap<PathBuf, Change>) -> Result<()> {
        let mut blocked = Vec::new();
        for change in planned.values().filter(|change| change.old.is_none()) {
            if let Some(obstacle) = obstacle_above(&change.path, planned)? {
                self.overlaps.insert(obstacle.to_owned());
                blocked.push(change.path.clone());
            }
        }
        for path in blocked {
            planned.remove(&path);
        }
        Ok(())
    }
}

/// The changes of each path, in order. Those with nothing between them are joined into one.
pub(super) fn by_path(changes: Vec<Change>) -> BTreeMap<PathBuf, Vec<Change>> {
    let mut paths: BTreeMap<PathBuf, Vec<Change>> = BTreeMap::new();
    for change in changes {
        let earlier = paths.entry(change.path.clone()).or_default();
        // A change that begins where the one before it began takes that one's place. Either the
        // user has taken that one back, or it is found a second time after a crash.
        earlier.pop_if(|last| last.old == change.old);
        earlier.push(change);
    }
    paths.values_mut().for_each(join_adjacent);
    paths
}

fn join_adjacent(changes: &mut Vec<Change>) {
    for change in std::mem::take(changes) {
        match changes.last_mut() {
            Some(last) if last.new == change.old => last.new = change.new,
            _ => changes.push(change),
        }
    }
}

/// Takes out the last change, if it has made a kept file too large and nothing has touched the file
/// since. The old version can then come back, although the new one cannot be kept.
fn take_overgrown(changes: &mut Vec<Change>, store: &mut Store) -> Result<Option<Change>> {
    let Some(last) = changes.last() else {
        return Ok(None);
    };
    let is_overgrown = last.old.is_some_and(|old| old.blob().is_some())
        && last.why_unkept() == Some(Unkept::TooLarge)
        && Version::at(&last.path, store)? == last.new;
    if !is_overgrown {
        return Ok(None);
    }
    Ok(changes.pop())
}

/// Drops the last change that cannot be reversed and all before it, and says why it cannot.
pub(super) fn drop_unkept(changes: &mut Vec<Change>) -> Option<Unkept> {
    let index = changes.iter().rposition(|it| it.why_unkept().is_some())?;
    let why = changes[index].why_unkept();
    changes.drain(..=index);
    why
}

/// Takes the changes of one path out of the version `now`.
pub(super) fn reverse(
    changes: &[Change],
    now: Option<Version>,
    store: &mut Store,
) -> Result<Reversed> {
    let mut reversed = Reversed::cleanly(now);
    for change in changes.iter().rev() {
        let earlier = reverse_one(change, reversed.version, store)?;
        reversed.version = earlier.version;
        reversed.has_overlap |= earlier.has_overlap;
    }
    Ok(reversed)
}

fn reverse_one(change: &Change, now: Option<Version>, store: &mut Store) -> Result<Reversed> {
    use Version::{File, Folder};

    match (change.old, change.new, now) {
        (old, new, _) if old == new => Ok(Reversed::cleanly(now)),
        (old, new, _) if now == new || now == old => Ok(Reversed::cleanly(old)),
        (
            Some(File {
                blob: old,
                mode: old_mode,
            }),
            Some(File {
                blob: new,
                mode: new_mode,
            }),
            Some(File {
                blob: now,
                mode: now_mode,
            }),
        ) => {
            let mode = if now_mode == new_mode {
                old_mode
            } else {
                now_mode
            };
            let (blob, has_overlap) = merge(old, new, now, store)?;
            let version = Some(File { blob, mode });
            Ok(Reversed {
                version,
                has_overlap,
            })
        }
        // The user has only changed a folder's mode, or has removed it or made it again.
        (None | Some(Folder { .. }), None | Some(Folder { .. }), None | Some(Folder { .. })) => {
            Ok(Reversed::cleanly(now))
        }
        (old, ..) => Ok(Reversed {
            version: old,
            has_overlap: true,
        }),
    }
}

/// Takes the change from `old` to `new` out of `now`, and says whether another edit went with it.
fn merge(old: BlobId, new: BlobId, now: BlobId, store: &mut Store) -> Result<(BlobId, bool)> {
    if old == new || now == old {
        return Ok((now, false));
    }
    if now == new {
        return Ok((old, false));
    }

    let mut files = Vec::new();
    for blob in [now, new, old] {
        let content = store.get(blob)?;
        // Git has no lines to go by in such a file.
        if content.contains(&0) {
            return Ok((old, true));
        }
        files.push(store.temporary_file(&content)?);
    }
    let merge_preferring = |side: &str| {
        let mut args = ["merge-file", "--stdout", side].map(Path::new).to_vec();
        args.extend(files.iter().map(|file| file.path()));
        store.git().bytes_blocking(&args)
    };
    let merged = merge_preferring("--theirs")?;
    let has_overlap = merged != merge_preferring("--ours")?;
    Ok((store.put(&merged)?, has_overlap))
}

/// Finds a folder that cannot be written now, and not halfway through the changes.
fn ensure_writable(planned: &BTreeMap<PathBuf, Change>) -> Result<()> {
    let folders: BTreeSet<&Path> = planned.keys().filter_map(|path| path.parent()).collect();
    for folder in folders {
        if !planned.contains_key(folder) && folder.is_dir() && !is_writable(folder) {
            bail!(
                "nothing has changed, since {} is read-only; make it writable, then try again",
                folder.display()
            );
        }
    }
    Ok(())
}

/// The nearest path above this one that will be there and will be no folder, if there is one.
fn obstacle_above<'a>(
    path: &'a Path,
    planned: &BTreeMap<PathBuf, Change>,
) -> Result<Option<&'a Path>> {
    for above in path.ancestors().skip(1) {
        let is_folder = match planned.get(above) {
            Some(change) if change.old.is_none() => continue,
            Some(change) => change.new.map(|version| version.is_folder()),
            None => {
                let stamp = stamp_at(above).io_context("find", above)?;
                stamp.map(|stamp| stamp.kind == Kind::Folder)
            }
        };
        match is_folder {
            Some(true) => return Ok(None),
            Some(false) => return Ok(Some(above)),
            None => {}
        }
    }
    Ok(None)
}

impl Reversed {
    fn cleanly(version: Option<Version>) -> Self {
        Self {
            version,
            has_overlap: false,
        }
    }
}
