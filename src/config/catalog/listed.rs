//! The limits and prices of the built-in providers' models.
//!
//! `scripts/update_models.py` writes `models.csv`. It has hundreds of rows and a team needs few, so
//! only the row that is asked for is parsed.

use std::num::NonZeroU32;

use serde::Deserialize;

use super::DEFAULT_MAX_OUTPUT;
use crate::config::tables::{Amount, Facts, LongContext};

const TABLE: &str = include_str!("models.csv");
/// The lines before the first row: the source, and the names of the columns.
const HEAD_LINES: usize = 2;

/// One line of the table. The fields are in the order of its columns.
#[derive(Deserialize)]
struct Row {
    _model: String,
    context_window: NonZeroU32,
    /// The longest reply that the model can write.
    output_limit: NonZeroU32,
    input_price: Option<Amount>,
    output_price: Option<Amount>,
    cache_read_price: Option<Amount>,
    cache_write_price: Option<Amount>,
    long_above: Option<u64>,
    long_input_factor: Option<Amount>,
    long_output_factor: Option<Amount>,
    takes_images: bool,
}

/// Every model in the table, as `PROVIDER/ID`.
pub fn names() -> impl Iterator<Item = &'static str> {
    rows().map(|(name, _)| name)
}

/// What the table says of `PROVIDER/ID`.
pub fn facts(wanted: &str) -> Option<Facts> {
    row_of(wanted).map(Facts::from)
}

/// Whether `PROVIDER/ID` is known to take no images.
pub fn takes_only_text(wanted: &str) -> bool {
    row_of(wanted).is_some_and(|row| !row.takes_images)
}

fn row_of(wanted: &str) -> Option<Row> {
    let (_, line) = rows().find(|(name, _)| *name == wanted)?;
    let fields: csv::StringRecord = line.split(',').collect();

    let row = fields.deserialize::<Row>(None);
    debug_assert!(row.is_ok(), "models.csv has a bad row: {line}");
    row.ok()
}

/// Each row's model, with the whole row.
fn rows() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = TABLE.lines().skip(HEAD_LINES);
    lines.filter_map(|line| Some((line.split_once(',')?.0, line)))
}

impl Row {
    fn long_context(&self) -> Option<LongContext> {
        Some(LongContext {
            above: self.long_above?,
            input_factor: self.long_input_factor?,
            output_factor: self.long_output_factor?,
        })
    }
}

impl From<Row> for Facts {
    fn from(row: Row) -> Self {
        Self {
            context_window: Some(row.context_window),
            max_output: NonZeroU32::new(row.output_limit.get().min(DEFAULT_MAX_OUTPUT)),
            input_price: row.input_price,
            output_price: row.output_price,
            cache_read_price: row.cache_read_price,
            cache_write_price: row.cache_write_price,
            long_context: row.long_context(),
        }
    }
}
