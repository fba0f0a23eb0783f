//! Waiting for a condition, with a deadline.

use std::thread;
use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it is generous enough for a loaded machine.
const TIMEOUT: Duration = Duration::from_secs(60);

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Calls `find` until it returns a value. `what` names the value if the wait times out.
#[track_caller]
pub fn poll_until<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        thread::sleep(POLL_INTERVAL);
    }
}

/// Waits until `condition` holds. `what` names the condition if the wait times out.
#[track_caller]
pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    poll_until(what, || if condition() { Some(()) } else { None });
}
