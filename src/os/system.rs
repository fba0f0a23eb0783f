//! Facts about this machine and the user who runs this process.

use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::protocol::Millis;

/// The time since the Unix epoch. A clock that is set to before the epoch reads as zero.
pub fn wall_clock() -> Millis {
    match SystemTime::now().duration_since(UNIX_EPOCH) {
        Ok(elapsed) => elapsed.as_millis() as Millis,
        Err(_) => 0,
    }
}

/// The effective id of the user, who owns the files that this process creates.
pub fn user_id() -> u32 {
    nix::unistd::geteuid().as_raw()
}

/// The name of this machine, with any bytes that are not UTF-8 replaced.
pub fn host_name() -> io::Result<String> {
    let name = nix::unistd::gethostname()?;
    Ok(name.to_string_lossy().into_owned())
}
