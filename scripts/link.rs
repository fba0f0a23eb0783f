//! The build script, which links `swarm` so that each of its processes costs little.
//!
//! Every agent is a process of this one binary. A position-independent executable has its pointer
//! tables patched at each start, which gives every process a private copy of them; at a fixed
//! address they all share one.
//!
//! Each process must also map every page of code that it touches. So an optimised build puts the
//! functions that every agent runs side by side. `hot_functions.py` makes their list.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The linker's flags that put the unwinder into the binary, in place of `libgcc_s.so`.
const STATIC_UNWINDER: &str = "-Wl,--push-state,--whole-archive,-l:libgcc_eh.a,--pop-state";

/// The linker's flag that maps the constants and the code as one piece, which can lie in huge pages.
const ONE_SEGMENT: &str = "-Wl,--no-rosegment";

/// The start of a symbol on each line.
const HOT_FUNCTIONS: &str = include_str!("hot_functions.txt");

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=scripts/link.rs");

    // The flags are those of the GNU toolchain. Any other target is linked as it is by default.
    if !target_has("OS", "linux") || !target_has("ENV", "gnu") {
        return Ok(());
    }
    println!("cargo::rustc-link-arg-bins=-no-pie");
    // Each process then has one shared library fewer to load when it starts.
    println!("cargo::rustc-link-arg-bins={STATIC_UNWINDER}");

    if env::var("OPT_LEVEL")? == "3" {
        let folder = PathBuf::from(env::var("OUT_DIR")?);
        let script = folder.join("hot_functions.ld");
        fs::write(&script, linker_script())?;

        // Gold and mold do not take the script, and an older GNU ld does not take the other flag.
        for flag in [&format!("-T{}", script.display()), ONE_SEGMENT] {
            if linker_takes(flag, &folder)? {
                println!("cargo::rustc-link-arg-bins={flag}");
            }
        }
    }
    Ok(())
}

/// Whether a property of the target has this value. Cargo leaves out one that the target lacks.
fn target_has(property: &str, value: &str) -> bool {
    let variable = format!("CARGO_CFG_TARGET_{property}");
    env::var_os(variable).is_some_and(|actual| actual == value)
}

/// The compiler gives each function a section, which is named after its symbol.
fn linker_script() -> String {
    let mut sections = String::new();
    for start in HOT_FUNCTIONS.split_whitespace() {
        sections += &format!("*(.text.{start}* .text.unlikely.{start}*)\n");
    }
    format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;\n")
}

/// Links an empty program with `flag`, and otherwise as `swarm` will be linked.
fn linker_takes(flag: &str, folder: &Path) -> Result<bool, Box<dyn Error>> {
    fs::write(folder.join("empty.rs"), "fn main() {}")?;

    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.arg(folder.join("empty.rs"));
    rustc.arg("--out-dir").arg(folder);
    rustc.args(["--target", &env::var("TARGET")?]);
    rustc.arg(format!("-Clink-arg={flag}"));
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    Ok(rustc.output()?.status.success())
}
