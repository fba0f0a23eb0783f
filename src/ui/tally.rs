//! How far a map has come: a bar on a terminal, and elsewhere a line now and then.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::figures;
use crate::protocol::text;

const BETWEEN_LINES: Duration = Duration::from_secs(5);

pub struct Bar {
    bar: ProgressBar,
    total: u64,
    /// How many were done before this run, and so say nothing about its pace.
    head_start: u64,
    began: Instant,
    last_line: Instant,
}

impl Bar {
    pub fn new(total: u64, head_start: u64) -> Self {
        let style = ProgressStyle::with_template("{bar:30} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(total)
            .with_style(style)
            .with_position(head_start);
        bar.set_message(format!("{head_start}/{total}"));
        Self {
            bar,
            total,
            head_start,
            began: Instant::now(),
            last_line: Instant::now(),
        }
    }

    pub fn update(&mut self, ended: u64, failed: u64, spend: &str) {
        let pace = self.began.elapsed().as_millis() as u64 * self.total.saturating_sub(ended);
        let left = pace
            .checked_div(ended.saturating_sub(self.head_start))
            .map(|ms| format!(", about {} left", figures::span(ms)));
        let failed = if failed == 0 {
            String::new()
        } else {
            format!(", {failed} failed")
        };
        let line = format!(
            "{ended}/{}{failed}, {spend}{}",
            self.total,
            left.unwrap_or_default()
        );
        if self.bar.is_hidden() && self.last_line.elapsed() > BETWEEN_LINES {
            self.last_line = Instant::now();
            super::note(&line);
        }
        self.bar.set_position(ended);
        self.bar.set_message(text::printable(&line));
    }

    pub fn note(&self, line: &str) {
        self.bar.suspend(|| super::note(line));
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
