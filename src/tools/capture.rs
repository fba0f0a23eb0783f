//! Output of any length in bounded memory: both ends for the model, the whole in a file.

use std::fs::File;
use std::io::Write;

use super::Place;
use crate::protocol::text;

const MAX_SPILL: u64 = 64 << 20;

pub struct Capture<'a> {
    place: &'a Place,
    /// All of the output while it fits; then its first half-room and its latest bytes.
    kept: Vec<u8>,
    total: u64,
    spill: Option<std::io::Result<File>>,
}

impl<'a> Capture<'a> {
    pub fn new(place: &'a Place) -> Self {
        Self {
            place,
            kept: Vec::new(),
            total: 0,
            spill: None,
        }
    }

    /// All of it goes to the file as it comes, so that it outlives a kill.
    pub fn logged(place: &'a Place) -> Self {
        Self {
            spill: Some(File::create(&place.spill)),
            ..Self::new(place)
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.kept.extend(bytes);
        let unwritten = if self.spill.is_some() {
            bytes
        } else {
            &self.kept
        };
        if self.kept.len() > self.place.room || self.spill.is_some() {
            let spill = self
                .spill
                .get_or_insert_with(|| File::create(&self.place.spill));
            if let Ok(file) = spill
                && self.total < MAX_SPILL
                && let Err(error) = file.write_all(unwritten)
            {
                *spill = Err(error);
            }
        }
        self.total += bytes.len() as u64;
        if self.is_cut() {
            let half = self.place.room / 2;
            self.kept.drain(half..self.kept.len() - half);
        }
    }

    pub fn line(&mut self, line: &str) {
        self.push(format!("{line}\n").as_bytes());
    }

    pub fn is_cut(&self) -> bool {
        self.total > self.place.room as u64
    }

    /// More would not be kept, so a search can stop.
    pub fn is_full(&self) -> bool {
        self.total >= MAX_SPILL
    }

    /// The text for the model, or `if_empty`.
    pub fn finish(self, if_empty: &str) -> String {
        let path = self.place.spill.display();
        let rest = match self.spill.as_ref().filter(|_| self.is_cut()) {
            None if self.kept.trim_ascii().is_empty() => return if_empty.into(),
            None => return String::from_utf8_lossy(self.kept.trim_ascii_end()).into_owned(),
            Some(Err(error)) => format!("they could not be saved in {path}: {error}"),
            Some(Ok(_)) if self.is_full() => {
                format!("the first {} MiB are in {path}", MAX_SPILL >> 20)
            }
            Some(Ok(_)) => format!("all of it is in {path}"),
        };
        let (head, tail) = self.kept.split_at(self.kept.len() / 2);
        let left_out = self.total - self.kept.len() as u64;
        text::join_ends(
            &String::from_utf8_lossy(head),
            left_out,
            String::from_utf8_lossy(tail).trim_end(),
            &rest,
        )
    }
}
