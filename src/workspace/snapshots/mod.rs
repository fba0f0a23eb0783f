//! Finding what the team's steps change, and taking that back.
//!
//! No whole tree is ever stored. A step leaves a list of [`Change`]s, each with the [`Version`] of
//! one path before and after, and the contents go into the [`store`].
//!
//! While the team works:
//!
//! - A [`survey`] finds the paths whose stamps have changed since the last look, and [`ignoring`]
//!   says which of them git ignores.
//! - An [`inventory`] turns those into changes. It need not copy what a [`repository`] holds.
//!   [`newcomers`] keeps an old file from being taken for a new one.
//! - The [`recorder`] looks before and after each step, in one [`round`] for all that wait.
//!   [`running`] decides whose each change is, and [`recovery`] finds the changes of the steps
//!   which a crash has cut off.
//!
//! When the user asks:
//!
//! - [`reversal`] works out what each path must become, and [`restore`] writes that.
//! - [`patch`] shows the changes, and [`retention`] drops the oldest.
//!
//! All of this blocks, so none of it runs on the coordinator's thread.

mod ignoring;
mod inventory;
mod newcomers;
mod patch;
mod places;
mod recorder;
mod recovery;
mod repository;
mod restore;
mod retention;
mod reversal;
mod round;
mod running;
mod store;
mod survey;
mod test_files;
#[cfg(test)]
mod tests;
mod version;

pub use patch::Patch;
pub use places::Places;
pub use recorder::{HEARTBEAT, Recorder};
pub use restore::restore;
pub use retention::Listed;
pub use reversal::Reversal;
pub use round::{Findings, Round};
pub use store::Store;
pub use version::{Change, Unkept};
