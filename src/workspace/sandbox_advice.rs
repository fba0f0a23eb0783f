//! Telling an agent which limit of the sandbox a failed command may have met.
//!
//! The kernel does not say that it was the sandbox which refused a call, so this is a guess from
//! what common programs print.

use super::Access;
use crate::protocol::Permission;

const SIGNS_OF_WRITING: [&str; 3] = ["read-only file system", "permission denied", "eacces"];

const SIGNS_OF_NETWORK: [&str; 11] = [
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "name or service not known",
    "connection refused",
    "failed to connect",
    "operation not permitted",
    "eai_again",
    "enetunreach",
    "offline",
];

const NETWORK_ADVICE: &str = "commands cannot reach the network or this machine's servers \
                              (the user can lift this with --allow-network)";

const SIGNS_OF_PLACEHOLDERS: [&str; 3] =
    ["resource busy", "not an empty directory", "is not empty"];

const PLACEHOLDER_ADVICE: &str = "where the project has no .swarm or .mcp.json, commands find an \
                                  empty folder of that name, which cannot be removed. A program \
                                  that wants an empty folder can run in /tmp";

const PROTECTION_ADVICE: &str = "a protected path, and each folder around it, cannot be moved, \
                                 replaced or removed";

const RENAMING_ADVICE: &str = "a folder that holds ignored files of the user's cannot be renamed \
                               in one step. Use mv, which copies it, and then git add -A";

/// Adds a line to `output` for each limit that it shows signs of having met.
pub fn append_to(output: &mut String, access: &Access) {
    if access.policy.permission == Permission::Full {
        return;
    }

    let lowercase = output.to_lowercase();
    if contains_any(&lowercase, &SIGNS_OF_WRITING) {
        append_line(output, &access.advice_on_writing(access.is_secluded()));
    }
    if !access.may_use_network() && contains_any(&lowercase, &SIGNS_OF_NETWORK) {
        append_line(output, NETWORK_ADVICE);
    }
    if access.is_secluded() && access.protects_paths() && lowercase.contains("resource busy") {
        append_line(output, PROTECTION_ADVICE);
    } else if access.is_secluded() && contains_any(&lowercase, &SIGNS_OF_PLACEHOLDERS) {
        append_line(output, PLACEHOLDER_ADVICE);
    }
    if access.paths.stand_in().is_some() && lowercase.contains("cross-device link") {
        append_line(output, RENAMING_ADVICE);
    }
}

fn contains_any(text: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| text.contains(sign))
}

fn append_line(output: &mut String, advice: &str) {
    output.push_str(&format!("\n[Sandbox: {advice}.]"));
}
