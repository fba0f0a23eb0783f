//! The build script, which links `swarm` at a fixed address.
//!
//! Every agent is a process of this one binary. A position-independent executable has its pointer
//! tables patched at each start, which gives every process a private copy of them; at a fixed
//! address they all share one.

use std::env;

/// The linker's flags that put the unwinder into the binary, in place of `libgcc_s.so`.
const STATIC_UNWINDER: &str = "-Wl,--push-state,--whole-archive,-l:libgcc_eh.a,--pop-state";

fn main() {
    println!("cargo::rerun-if-changed=scripts/link.rs");

    // The flags are those of the GNU toolchain. Any other target is linked as it is by default.
    if !target_has("OS", "linux") || !target_has("ENV", "gnu") {
        return;
    }
    println!("cargo::rustc-link-arg-bins=-no-pie");
    // Each process then has one shared library fewer to load when it starts.
    println!("cargo::rustc-link-arg-bins={STATIC_UNWINDER}");
}

/// Whether a property of the target has this value. Cargo leaves out one that the target lacks.
fn target_has(property: &str, value: &str) -> bool {
    let variable = format!("CARGO_CFG_TARGET_{property}");
    env::var_os(variable).is_some_and(|actual| actual == value)
}
