//! Append-only files of one JSON value a line, which may be cut short at any byte.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{IoContext, Result, if_present};
use crate::protocol::MAX_FRAME_BYTES;

const BOM: &[u8] = "\u{feff}".as_bytes();

/// A whole line that cannot be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}:{line}: skipped a damaged line ({why})", path.display())]
pub struct Damage {
    pub path: PathBuf,
    pub line: u64,
    pub why: String,
}

/// The appending end of a log. The caller sees to it that there is one at a time.
pub struct Log {
    file: File,
    path: PathBuf,
    unwritten: Vec<u8>,
}

impl Log {
    pub fn open(path: &Path) -> Result<Self> {
        let file = open_to_append(path)?;
        repair_tail(&file).io_context("repair", path)?;
        Ok(Self {
            file,
            path: path.to_owned(),
            unwritten: Vec::new(),
        })
    }

    /// Opens a log that has several writers, and keeps the others out until it is dropped.
    pub fn open_exclusive(path: &Path) -> Result<Self> {
        let file = open_to_append(path)?;
        file.lock().io_context("lock", path)?;
        repair_tail(&file).io_context("repair", path)?;
        Ok(Self {
            file,
            path: path.to_owned(),
            unwritten: Vec::new(),
        })
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }

    pub fn append(&mut self, value: &impl Serialize) -> Result<()> {
        self.stage(value)?;
        self.flush()
    }

    /// Adds a line to the next [`Log::flush`].
    pub fn stage(&mut self, value: &impl Serialize) -> Result<()> {
        let line = serde_json::to_vec(value).io_context("write", &self.path)?;
        self.unwritten.extend(line);
        self.unwritten.push(b'\n');
        Ok(())
    }

    /// Returns once all that was flushed is on the disk.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().io_context("sync", &self.path)
    }

    pub fn flush(&mut self) -> Result<()> {
        let written = self.file.write_all(&std::mem::take(&mut self.unwritten));
        if written.is_err() {
            // Whoever opens the log next repairs it, should this fail too.
            let _ = repair_tail(&self.file);
        }
        written.io_context("write", &self.path)
    }
}

fn open_to_append(path: &Path) -> Result<File> {
    let file = OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
        .io_context("open", path)?;
    // Saves a write to the inode at each look at what was just appended. Only the file's owner may ask for it.
    let _ = fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND | OFlag::O_NOATIME));
    Ok(file)
}

/// Completes a last line that lacks only its newline, and removes one that is torn.
fn repair_tail(mut file: &File) -> io::Result<()> {
    let length = file.metadata()?.len();
    let (mut start, mut step) = (length, 1);
    while start > 0 {
        let mut block = vec![0; step.min(start) as usize];
        start -= block.len() as u64;
        file.read_exact_at(&mut block, start)?;
        if let Some(newline) = memchr::memrchr(b'\n', &block) {
            start += newline as u64 + 1;
            break;
        }
        step = 64 << 10;
    }
    if start == length {
        return Ok(());
    }
    let mut tail = vec![0; (length - start).min(MAX_FRAME_BYTES as u64) as usize];
    file.read_exact_at(&mut tail, start)?;
    if is_whole(&tail) {
        file.write_all(b"\n")
    } else {
        file.set_len(start)
    }
}

/// Only an object shows by its last byte that nothing is missing.
fn is_whole(line: &[u8]) -> bool {
    let json = content(line);
    json.ends_with(b"}") && serde_json::from_slice::<IgnoredAny>(json).is_ok()
}

fn content(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM).unwrap_or(line).trim_ascii()
}

/// A good line, with its place in the file.
pub struct Line<'a, T> {
    pub value: T,
    pub lines_before: u64,
    pub offset: u64,
    pub bytes: &'a [u8],
}

/// The reading end of a log. Each read goes on where the last one stopped.
pub struct Reader {
    path: PathBuf,
    offset: u64,
    newlines: u64,
}

impl Reader {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            offset: 0,
            newlines: 0,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn lines(&self) -> u64 {
        self.newlines
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Hands over each new good line, and returns the damaged ones. A missing file is an empty one,
    /// and a torn last line is left for its writer to finish or repair.
    pub fn read<T: DeserializeOwned>(&mut self, mut take: impl FnMut(T)) -> Result<Vec<Damage>> {
        self.read_lines(|line| take(line.value))
    }

    pub fn read_lines<T: DeserializeOwned>(
        &mut self,
        take: impl FnMut(Line<'_, T>),
    ) -> Result<Vec<Damage>> {
        match if_present(File::open(&self.path)).io_context("read", &self.path)? {
            Some(file) => self.read_from(&file, take),
            None => Ok(Vec::new()),
        }
    }

    /// Reads like [`Reader::read_lines`], with `parse` in place of the type's own parser.
    pub(super) fn read_parsed<T>(
        &mut self,
        parse: impl Fn(&[u8]) -> serde_json::Result<T>,
        take: impl FnMut(Line<'_, T>),
    ) -> Result<Vec<Damage>> {
        let Some(mut file) = if_present(File::open(&self.path)).io_context("read", &self.path)?
        else {
            return Ok(Vec::new());
        };
        file.seek(SeekFrom::Start(self.offset))
            .io_context("read", &self.path)?;
        self.parse_rest(BufReader::new(file), parse, take)
    }

    pub fn read_from<T: DeserializeOwned>(
        &mut self,
        mut file: &File,
        take: impl FnMut(Line<'_, T>),
    ) -> Result<Vec<Damage>> {
        file.seek(SeekFrom::Start(self.offset))
            .io_context("read", &self.path)?;
        self.read_rest(BufReader::new(file), take)
    }

    /// `lines` is what the file holds from [`Reader::offset`] on.
    pub(super) fn read_rest<T: DeserializeOwned>(
        &mut self,
        lines: impl BufRead,
        take: impl FnMut(Line<'_, T>),
    ) -> Result<Vec<Damage>> {
        self.parse_rest(lines, |json| serde_json::from_slice(json), take)
    }

    fn parse_rest<T>(
        &mut self,
        mut lines: impl BufRead,
        parse: impl Fn(&[u8]) -> serde_json::Result<T>,
        mut take: impl FnMut(Line<'_, T>),
    ) -> Result<Vec<Damage>> {
        let (mut bytes, mut damage) = (Vec::new(), Vec::new());
        loop {
            bytes.clear();
            let limit = MAX_FRAME_BYTES as u64;
            let mut length = lines
                .by_ref()
                .take(limit)
                .read_until(b'\n', &mut bytes)
                .io_context("read", &self.path)?;
            let too_long = length == MAX_FRAME_BYTES && !bytes.ends_with(b"\n");
            if too_long {
                length += lines.skip_until(b'\n').io_context("read", &self.path)?;
            }
            let ended = too_long || bytes.ends_with(b"\n");
            if !ended && !is_whole(&bytes) {
                return Ok(damage);
            }
            let mut report = |why| {
                damage.push(Damage {
                    path: self.path.clone(),
                    line: self.newlines + 1,
                    why,
                })
            };
            match content(&bytes) {
                _ if too_long => report(format!("longer than {} MiB", MAX_FRAME_BYTES >> 20)),
                [] => {}
                json => match parse(json) {
                    Ok(value) => take(Line {
                        value,
                        lines_before: self.newlines,
                        offset: self.offset,
                        bytes: &bytes,
                    }),
                    Err(error) => {
                        report(error.to_string().replace(" at line 1 column", " at column"))
                    }
                },
            }
            self.offset += length as u64;
            self.newlines += u64::from(ended);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn read_all(reader: &mut Reader) -> (Vec<Value>, Vec<u64>) {
        let mut values = Vec::new();
        let damage = reader.read(|value| values.push(value)).unwrap();
        (values, damage.iter().map(|damage| damage.line).collect())
    }

    #[test]
    fn damage_is_reported_by_line_and_costs_nothing_else() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &file,
            b"\xef\xbb\xbf{\"n\":1}\r\n\r\nnot json\n\xff\xfe\n{\"n\":2}",
        )
        .unwrap();
        let mut reader = Reader::new(file.path().into());
        assert_eq!(
            read_all(&mut reader),
            (vec![json!({"n": 1}), json!({"n": 2})], vec![3, 4])
        );

        Log::open(file.path())
            .unwrap()
            .file
            .write_all(b"oops\n")
            .unwrap();
        assert_eq!(read_all(&mut reader), (vec![], vec![6]));
    }

    #[test]
    fn a_torn_tail_longer_than_a_block_is_removed() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{{}}\n{{\"text\":\"{}", "x".repeat(200_000))).unwrap();
        Log::open(file.path()).unwrap();
        assert_eq!(std::fs::read(&file).unwrap(), b"{}\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::seeded() })]

        #[test]
        fn a_log_cut_at_any_byte_keeps_its_whole_lines(texts in prop::collection::vec("[a{}\"\\\\\n见]{0,6}", 1..4)) {
            let values: Vec<Value> = texts.iter().map(|text| json!({"in": {"text": text}})).collect();
            let whole: String = values.iter().map(|value| format!("{value}\n")).collect();
            let file = tempfile::NamedTempFile::new().unwrap();
            for cut in 0..=whole.len() {
                std::fs::write(&file, &whole.as_bytes()[..cut]).unwrap();
                let kept = whole.match_indices('\n').filter(|(at, _)| *at <= cut).count();
                let mut follower = Reader::new(file.path().into());
                prop_assert_eq!(read_all(&mut follower), (values[..kept].to_vec(), vec![]));

                Log::open(file.path()).unwrap().append(&json!({"next": 1})).unwrap();
                prop_assert_eq!(read_all(&mut follower), (vec![json!({"next": 1})], vec![]));
                prop_assert_eq!(read_all(&mut Reader::new(file.path().into())).0.len(), kept + 1);
            }
        }
    }
}
