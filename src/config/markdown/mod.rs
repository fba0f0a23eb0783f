//! Markdown files with a frontmatter, in which agents, skills, commands and rules are written.

mod fields;
pub mod files;
pub mod frontmatter;

pub use fields::{Fields, items_of, normalize_key, number_in, split_list};
