//! Hearing that files in a folder have changed, without polling where the kernel allows.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

/// Gathers a burst of changes into one.
const SETTLE: Duration = Duration::from_millis(50);
const POLL: Duration = Duration::from_secs(1);

/// Calls `changed` from a thread of its own, until that returns false, with the names of the files
/// written in one folder or removed from another; or with `None` if any may have been.
pub fn watch(
    written: &Path,
    removed: &Path,
    changed: impl Fn(Option<Vec<OsString>>) -> bool + Send + 'static,
) -> io::Result<()> {
    let inotify = Inotify::init(InitFlags::IN_CLOEXEC).and_then(|inotify| {
        inotify.add_watch(
            written,
            AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_MOVED_TO,
        )?;
        inotify.add_watch(removed, AddWatchFlags::IN_DELETE)?;
        Ok(inotify)
    });
    // A user has only so many inotify instances.
    let inotify = inotify
        .inspect_err(|error| tracing::warn!(%error, "no inotify; looking once a second"))
        .ok();
    std::thread::Builder::new()
        .name("watch".into())
        .spawn(move || while changed(next(inotify.as_ref())) {})
        .map(drop)
}

fn next(inotify: Option<&Inotify>) -> Option<Vec<OsString>> {
    let Some(events) = inotify.and_then(|inotify| inotify.read_events().ok()) else {
        std::thread::sleep(POLL);
        return None;
    };
    // One read takes about a hundred events; more than a few mean that others are waiting.
    if events.len() < 32 {
        std::thread::sleep(SETTLE);
    }
    // Only the event for an overflowed queue has no name.
    let mut names: Vec<_> = events
        .into_iter()
        .map(|event| event.name)
        .collect::<Option<_>>()?;
    names.sort();
    names.dedup();
    Some(names)
}
