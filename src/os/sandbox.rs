//! What the kernel holds a command to.
//!
//! Landlock limits where it can write and whom it can signal. A seccomp filter limits which
//! sockets it can open. It has no capabilities. Where the system allows namespaces, the keeper
//! gives the command its [view](super::view) before any of this is applied.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use nix::errno::Errno;
use nix::libc;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};
use serde::{Deserialize, Serialize};

/// Every command may write these. The terminals and the shared memory are its own only in a view.
const DEVICES: [&str; 7] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/shm",
];

/// The socket families that a command with a network needs, be it the machine's or a private one.
const NETWORK_FAMILIES: [libc::c_int; 3] = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

/// io_uring opens sockets without the `socket` call, and the keyrings hold credentials.
const FORBIDDEN_CALLS: [libc::c_long; 4] = [
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
];

/// On x86-64, each system call has a second number, for the x32 ABI, that has this bit set.
const X32_CALL_BIT: i64 = 0x4000_0000;

/// The limits on one command. A worker describes them, and the command's keeper applies them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sandbox {
    /// The command may write at and below these paths, as far as its view allows.
    pub writable: Vec<PathBuf>,
    /// The same, but it may connect to no Unix socket below these.
    pub writable_without_sockets: Vec<PathBuf>,
    /// Whether the command has a network, be it the machine's or a private one.
    pub has_network: bool,
}

/// What this kernel's Landlock can refuse.
pub struct Landlock {
    /// It can refuse every way to write a file. Without this there is no sandbox.
    pub writes: bool,
    /// It can refuse signals to processes outside the sandbox.
    pub signals: bool,
    /// It can refuse connections to a Unix socket by the socket's path.
    pub sockets: bool,
}

impl Landlock {
    /// Asks the kernel. An error from it is the answer that it lacks the feature.
    pub fn probe() -> Self {
        // Before version 3, Landlock could not refuse truncating a file.
        let all_writes = AccessFs::from_write(ABI::V3);
        let unix_sockets = AccessFs::ResolveUnix;
        Self {
            writes: strict_ruleset().handle_access(all_writes).is_ok(),
            signals: strict_ruleset().scope(Scope::Signal).is_ok(),
            sockets: strict_ruleset().handle_access(unix_sockets).is_ok(),
        }
    }
}

/// A ruleset that fails on a feature that the kernel lacks, where the default would skip it.
fn strict_ruleset() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

impl Sandbox {
    /// Binds this thread, and all that it executes, for good.
    pub fn confine(&self) -> io::Result<()> {
        let filter = self.seccomp_filter().map_err(io::Error::other)?;

        let status = self.apply_landlock().map_err(io::Error::other)?;
        if status == RulesetStatus::NotEnforced {
            return Err(Errno::ENOSYS.into());
        }
        drop_capabilities()?;
        seccompiler::apply_filter(&filter).map_err(io::Error::other)
    }

    fn apply_landlock(&self) -> Result<RulesetStatus, RulesetError> {
        let writes = AccessFs::from_write(ABI::V9);
        let without_sockets = writes & !AccessFs::ResolveUnix;
        let restriction = Ruleset::default()
            .handle_access(writes)?
            .scope(Scope::from_all(ABI::V9))?
            .create()?
            .add_rules(path_beneath_rules(self.writable_paths(), writes))?
            .add_rules(path_beneath_rules(
                &self.writable_without_sockets,
                without_sockets,
            ))?
            .restrict_self()?;
        Ok(restriction.ruleset)
    }

    fn writable_paths(&self) -> Vec<&Path> {
        let paths = self.writable.iter().map(PathBuf::as_path);
        paths.chain(DEVICES.map(Path::new)).collect()
    }

    fn seccomp_filter(&self) -> Result<BpfProgram, BackendError> {
        // A call is refused when one of its rules matches, or always if it has no rules.
        let mut refused_calls = BTreeMap::new();
        for call in FORBIDDEN_CALLS {
            refused_calls.insert(call, Vec::new());
        }
        refused_calls.insert(libc::SYS_socket, self.rules_against_sockets()?);

        if cfg!(target_arch = "x86_64") {
            for (call, rules) in refused_calls.clone() {
                refused_calls.insert(call | X32_CALL_BIT, rules);
            }
        }

        let refusal = SeccompAction::Errno(libc::EPERM as u32);
        let architecture = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new(refused_calls, SeccompAction::Allow, refusal, architecture)?.try_into()
    }

    /// The rules that match a `socket` call for any family that is not allowed.
    fn rules_against_sockets(&self) -> Result<Vec<SeccompRule>, BackendError> {
        let mut conditions = Vec::new();
        for family in self.allowed_socket_families() {
            conditions.push(first_argument_is_not(family)?);
        }
        if conditions.is_empty() {
            return Ok(Vec::new());
        }
        Ok(vec![SeccompRule::new(conditions)?])
    }

    fn allowed_socket_families(&self) -> Vec<libc::c_int> {
        let mut families = Vec::new();
        if self.has_network {
            families.extend(NETWORK_FAMILIES);
        }
        // Where Landlock cannot tell one socket's path from another's, there is only `socketpair`.
        if Landlock::probe().sockets {
            families.push(libc::AF_UNIX);
        }
        families
    }
}

fn first_argument_is_not(value: libc::c_int) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, value as u64)
}

/// Gives up every capability.
///
/// With `no_new_privs`, which Landlock sets, not even root gets them back by executing a program.
#[allow(unsafe_code)]
fn drop_capabilities() -> io::Result<()> {
    const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
    const THIS_THREAD: u32 = 0;
    let header = [CAPABILITY_VERSION_3, THIS_THREAD];
    let empty_sets = [0u32; 6];

    // SAFETY: The arrays have the layout of a `cap_user_header_t` and of two `cap_user_data_t`,
    // and are only read.
    let result = unsafe { libc::syscall(libc::SYS_capset, header.as_ptr(), empty_sets.as_ptr()) };
    Errno::result(result)?;
    Ok(())
}
