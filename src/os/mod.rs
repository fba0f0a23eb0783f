//! The operating system, and the `git` program.
//!
//! Whatever is particular to Linux lives here, behind functions that are named for their purpose,
//! so that a port would touch this folder alone. So does all `unsafe` code. Nothing here knows of
//! teams or tasks beyond the plain data in `protocol`.
//!
//! A command runs through four of these modules: [`command`] starts a [`keeper`], which gives the
//! program its [`view`] of the files, confines it in a [`sandbox`], and ends all that it leaves
//! behind.

pub mod command;
pub mod duplex;
pub mod folder;
pub mod fs;
pub mod git;
pub mod http;
pub mod huge_pages;
pub mod init;
pub mod keeper;
#[cfg(all(test, fuzzing))]
pub mod libfuzzer;
pub mod lock;
pub mod memory;
mod mounts;
pub mod namespaces;
pub mod output;
pub mod overlay;
pub mod placeholder;
pub mod presence;
pub mod process;
pub mod quiet_folders;
pub mod sandbox;
pub mod socket;
pub mod stack;
mod system;
pub mod template;
pub mod terminal;
pub mod thread;
pub mod tree;
pub mod view;
pub mod watch;

pub use system::{host_name, user_id, wall_clock};
