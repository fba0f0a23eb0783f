//! How far a map has come: a bar on a terminal, and elsewhere a line now and then.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tracing::debug;

use super::figures;
use crate::protocol::{Millis, text};

/// The least time between two lines, where there is no terminal to draw on.
const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// The progress of one run of a map, on standard error. The bar is erased when this is dropped.
///
/// While it exists, other lines must go through [`Bar::note`], or the bar would draw over them.
pub struct Bar {
    bar: ProgressBar,
    total: u64,
    /// How many items had ended before this run. They say nothing about its pace.
    ended_before: u64,
    began: Instant,
    last_line_at: Instant,
}

impl Bar {
    /// Shows a bar for `total` items, of which `ended_before` need no more work.
    pub fn new(total: u64, ended_before: u64) -> Self {
        let mut bar = ProgressBar::new(total);
        match ProgressStyle::with_template("{bar:30} {wide_msg}") {
            Ok(style) => bar = bar.with_style(style),
            Err(error) => debug!(%error, "the bar keeps its default style"),
        }
        let bar = bar.with_position(ended_before);
        bar.set_message(format!("{ended_before}/{total}"));

        Self {
            bar,
            total,
            ended_before,
            began: Instant::now(),
            last_line_at: Instant::now(),
        }
    }

    /// Shows that `ended` items have ended in all, `failed` of them in failure.
    pub fn update(&mut self, ended: u64, failed: u64, spend: &str) {
        let mut line = format!("{ended}/{}", self.total);
        if failed > 0 {
            line += &format!(", {failed} failed");
        }
        line += &format!(", {spend}");
        if let Some(time_left) = self.time_left(ended) {
            line += &format!(", about {} left", figures::span(time_left));
        }

        if self.bar.is_hidden() && self.last_line_at.elapsed() > LINE_INTERVAL {
            self.last_line_at = Instant::now();
            super::note(&line);
        }
        self.bar.set_position(ended);
        self.bar.set_message(text::printable(&line));
    }

    /// Writes a line above the bar.
    pub fn note(&self, line: &str) {
        self.bar.suspend(|| super::note(line));
    }

    /// How long the rest will take at the pace so far, once this run has ended an item.
    fn time_left(&self, ended: u64) -> Option<Millis> {
        let elapsed = self.began.elapsed().as_millis() as Millis;
        let items_left = self.total.saturating_sub(ended);
        let ended_in_this_run = ended.saturating_sub(self.ended_before);
        (elapsed * items_left).checked_div(ended_in_this_run)
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
