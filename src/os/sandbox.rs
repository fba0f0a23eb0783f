//! What the kernel holds a command to: Landlock, seccomp, and no capabilities.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope, path_beneath_rules,
};
use nix::errno::Errno;
use nix::libc;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use serde::{Deserialize, Serialize};

use crate::protocol::Loopback;

const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty"];
/// Writable only where they are the command's own.
const PRIVATE: [&str; 4] = ["/tmp", "/dev/shm", "/dev/pts", "/dev/ptmx"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Zone {
    Writable,
    ReadOnly,
    Hidden,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sandbox {
    /// Real paths, each after those above it; the last that holds a path decides. The rest is read-only.
    pub zones: Vec<(PathBuf, Zone)>,
    /// Stands in for `/tmp`.
    pub tmp: PathBuf,
    pub network: bool,
    pub namespaces: Option<Loopback>,
}

/// What this kernel's Landlock can refuse.
pub struct Landlock {
    pub writes: bool,
    pub signals: bool,
    pub sockets: bool,
}

impl Landlock {
    pub fn probe() -> Self {
        let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        Self {
            // Before version 3 it could not refuse truncating a file.
            writes: strict()
                .handle_access(AccessFs::from_write(ABI::V3))
                .is_ok(),
            signals: strict().scope(Scope::Signal).is_ok(),
            sockets: strict().handle_access(AccessFs::ResolveUnix).is_ok(),
        }
    }
}

impl Sandbox {
    /// Binds this thread, and all that it executes, for good.
    pub fn confine(&self) -> io::Result<()> {
        let filter = self.filter().map_err(io::Error::other)?;
        if self.restrict().map_err(io::Error::other)? == RulesetStatus::NotEnforced {
            return Err(Errno::ENOSYS.into());
        }
        drop_capabilities()?;
        seccompiler::apply_filter(&filter).map_err(io::Error::other)
    }

    fn restrict(&self) -> Result<RulesetStatus, landlock::RulesetError> {
        let writes = AccessFs::from_write(ABI::V9);
        let zones = self
            .zones
            .iter()
            .filter(|(_, zone)| *zone == Zone::Writable)
            .map(|(path, _)| path.as_path());
        let private = PRIVATE.iter().filter(|_| self.namespaces.is_some());
        let writable = zones.chain(DEVICES.iter().chain(private).map(Path::new));
        let ruleset = Ruleset::default()
            .handle_access(writes)?
            .scope(Scope::from_all(ABI::V9))?
            .create()?;
        Ok(ruleset
            .add_rules(path_beneath_rules(writable, writes))?
            .restrict_self()?
            .ruleset)
    }

    fn filter(&self) -> Result<BpfProgram, seccompiler::BackendError> {
        let has_network = self.network || self.namespaces.is_some();
        let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]
            .into_iter()
            .filter(|_| has_network);
        // Where Landlock cannot tell one socket's path from another's, there is only `socketpair`.
        let families = families.chain(Landlock::probe().sockets.then_some(libc::AF_UNIX));
        let is_not = |family| {
            SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64)
        };
        let others: Vec<_> = families.map(is_not).collect::<Result<_, _>>()?;
        let sockets = if others.is_empty() {
            Vec::new()
        } else {
            vec![SeccompRule::new(others)?]
        };
        // io_uring opens sockets without that system call, and the keyrings hold credentials.
        let never = [
            libc::SYS_io_uring_setup,
            libc::SYS_keyctl,
            libc::SYS_add_key,
            libc::SYS_request_key,
        ];
        let mut refused: BTreeMap<_, _> =
            never.into_iter().map(|call| (call, Vec::new())).collect();
        refused.insert(libc::SYS_socket, sockets);
        if cfg!(target_arch = "x86_64") {
            const X32: i64 = 0x4000_0000;
            refused.extend(
                refused
                    .clone()
                    .into_iter()
                    .map(|(call, rules)| (call | X32, rules)),
            );
        }
        let refusal = SeccompAction::Errno(libc::EPERM as u32);
        SeccompFilter::new(
            refused,
            SeccompAction::Allow,
            refusal,
            std::env::consts::ARCH.try_into()?,
        )?
        .try_into()
    }
}

/// With `no_new_privs`, which Landlock sets, not even root gets them back by executing a program.
#[allow(unsafe_code)]
fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (header, none) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: these have the layout of `cap_user_header_t` and two `cap_user_data_t`, and are only read.
    let result = unsafe { libc::syscall(libc::SYS_capset, header.as_ptr(), none.as_ptr()) };
    Ok(Errno::result(result).map(drop)?)
}
