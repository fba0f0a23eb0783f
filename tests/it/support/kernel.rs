//! Standing in for a system that lacks a part of the sandbox.

use std::collections::BTreeMap;

use nix::libc;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Makes all that this thread starts from here on meet a kernel without this system call.
///
/// Each test has a thread of its own, so no other test is affected.
pub fn remove_system_call(number: i64) {
    let with_any_args = Vec::new();
    let matched_calls = BTreeMap::from([(number, with_any_args)]);
    let on_match = SeccompAction::Errno(libc::ENOSYS as u32);
    let architecture = std::env::consts::ARCH.try_into().unwrap();

    let filter = SeccompFilter::new(matched_calls, SeccompAction::Allow, on_match, architecture);
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    seccompiler::apply_filter(&program).unwrap();
}
