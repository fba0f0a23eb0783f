//! Links `swarm` at a fixed address.
//!
//! Every agent is a process of this one binary. A position-independent executable has its pointer
//! tables patched at each start, which gives every process a private copy of them; at a fixed
//! address they all share one.

fn main() {
    println!("cargo::rerun-if-changed=scripts/link.rs");
    let is = |key: &str, value: &str| std::env::var(key).is_ok_and(|found| found == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // One shared library fewer to load at each start.
        println!(
            "cargo::rustc-link-arg-bins=-Wl,--push-state,--whole-archive,-l:libgcc_eh.a,--pop-state"
        );
    }
}
