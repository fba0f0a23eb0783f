//! `state-cache.jsonl`: the state at one place in a long journal, so that only the rest is read.
//!
//! The journal stays the record. A cache that is missing, damaged, of another journal or from
//! another build of swarm is passed over, and made again.
//!
//! The file has a [`Header`], then the lines of the state, and last a checksum of all before it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::State;
use crate::os::{huge_pages, process};
use crate::store::{Bookmark, Damage, JournalReader, Jump, TeamDir};

const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// Where in the journal a state is, and what was found on the way there.
#[derive(Serialize, Deserialize)]
pub struct JournalPlace {
    pub bookmark: Bookmark,
    pub jumps: Vec<Jump>,
    pub damage: Vec<Damage>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    /// Another build may keep other things in its state.
    build: String,
    seq: u64,
    place: JournalPlace,
}

/// The number of the last entry that the cache covers. An error says why there is no such cache.
pub fn last_seq(team: &TeamDir) -> Result<u64> {
    let mut line = Vec::new();
    BufReader::new(File::open(team.state_cache())?).read_until(b'\n', &mut line)?;
    Ok(read_header(team, &line)?.seq)
}

/// Reads the cache. An error says why it cannot be used.
pub fn read(team: &TeamDir) -> Result<(State, JournalPlace)> {
    let content = huge_pages::read(&team.state_cache())?;
    let last_newline =
        memchr::memrchr(b'\n', content.trim_ascii_end()).context("it is cut short")?;
    let (checked, checksum) = content.split_at(last_newline + 1);
    ensure!(
        serde_json::from_slice::<u32>(checksum)? == crc32fast::hash(checked),
        "it is damaged"
    );

    let mut start = 0;
    let mut lines = memchr::memchr_iter(b'\n', checked).map(|end| {
        let line = content.slice(start..end);
        start = end + 1;
        line
    });
    let header = read_header(team, &lines.next().unwrap_or_default())?;
    Ok((State::read_lines(&mut lines)?, header.place))
}

fn read_header(team: &TeamDir, line: &[u8]) -> Result<Header> {
    let header: Header = serde_json::from_slice(line)?;
    ensure!(
        header.build == process::build_name()?,
        "another build wrote it"
    );
    ensure!(
        JournalReader::from_bookmark(team, &header.place.bookmark)?.is_some(),
        "the journal has changed"
    );
    Ok(header)
}

/// Replaces the cache. It fails at once if another process is doing that.
pub fn write(team: &TeamDir, state: &State, place: JournalPlace) -> Result<()> {
    // With one name for every draft, writers that are killed leave only one behind.
    let draft_path = team.state_cache().with_extension("draft");
    let draft = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(&draft_path)?;
    draft.try_lock()?;
    draft.set_len(0)?;

    let header = Header {
        build: process::build_name()?,
        seq: state.seq,
        place,
    };
    let summed = Summed {
        file: &draft,
        checksum: crc32fast::Hasher::new(),
    };
    let mut output = BufWriter::with_capacity(WRITE_BUFFER_BYTES, summed);
    writeln!(output, "{}", serde_json::to_string(&header)?)?;
    state.write_lines(&mut output)?;
    output.flush()?;
    writeln!(&draft, "{}", output.get_ref().checksum.clone().finalize())?;

    Ok(fs::rename(draft_path, team.state_cache())?)
}

/// A file, with the checksum of all that has been written to it.
struct Summed<'a> {
    file: &'a File,
    checksum: crc32fast::Hasher,
}

impl Write for Summed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.checksum.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
