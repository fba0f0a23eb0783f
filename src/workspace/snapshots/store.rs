//! The contents of the snapshots, as blobs in a bare git repository in the team's folder.
//!
//! It may read from the user's repositories, and never writes to them. The blobs have no tree and
//! no commit: the journal and the lists of changes refer to them by id.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Write as _};
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};

use crate::os::git::{Batch, Git};
use crate::store::{self, IoContext, TeamDir, if_present};

/// The unit in which the system counts the disk that a file takes.
const BLOCK_BYTES: u64 = 512;

/// The SHA-1 by which git knows some content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct BlobId([u8; 20]);

pub struct Store {
    team: TeamDir,
    folder: PathBuf,
    /// The object folders of the repositories that it reads from too.
    lenders: Vec<PathBuf>,
    /// These processes start at their first use.
    writer: Option<Batch>,
    reader: Option<Batch>,
    /// How many bytes have been put in through this value.
    pub(super) bytes_put: u64,
}

impl Store {
    /// Opens a team's store, which is made if there is none.
    pub fn open(team: &TeamDir) -> Result<Self> {
        let folder = team.undo().join("contents.git");
        if !folder.try_exists().io_context("find", &folder)? {
            create(&team.undo(), &folder)?;
        }
        Ok(Self {
            team: team.clone(),
            folder,
            lenders: Vec::new(),
            writer: None,
            reader: None,
            bytes_put: 0,
        })
    }

    pub(super) fn put(&mut self, content: &[u8]) -> Result<BlobId> {
        let file = self.temporary_file(content)?;
        let name = file.path().file_name().unwrap_or_default();

        // A process that has failed is not put back, so the next use starts another.
        let mut writer = match self.writer.take() {
            Some(writer) => writer,
            None => {
                let write = ["hash-object", "-w", "--no-filters", "--stdin-paths"];
                self.git().batch(&write)?
            }
        };
        let id = writer.ask(&name.to_string_lossy())?;
        self.writer = Some(writer);
        self.bytes_put += content.len() as u64;
        id.parse()
    }

    pub(super) fn get(&mut self, blob: BlobId) -> Result<Vec<u8>> {
        let content = self.find(blob)?;
        content.with_context(|| format!("{} has lost the blob {blob}", self.folder.display()))
    }

    /// Ends the git processes, so that an idle team has none.
    pub(super) fn rest(&mut self) {
        self.writer = None;
        self.reader = None;
    }

    /// Stores a value as JSON, and returns its id.
    pub fn put_json(&mut self, value: &impl Serialize) -> Result<String> {
        Ok(self.put(&serde_json::to_vec(value)?)?.to_string())
    }

    pub fn get_json<T: DeserializeOwned>(&mut self, id: &str) -> Result<T> {
        Ok(serde_json::from_slice(&self.get(id.parse()?)?)?)
    }

    /// Lets the store read from this folder of objects too.
    pub(super) fn borrow_from(&mut self, objects: &Path) {
        if !self.lenders.iter().any(|known| known == objects) {
            self.lenders.push(objects.to_owned());
            self.reader = None;
        }
    }

    /// Copies a blob that only a lender has, so that it outlives the user's `git gc`. Returns false
    /// if nobody has it any more.
    pub(super) fn keep(&mut self, blob: BlobId) -> Result<bool> {
        if self.bytes_on_disk(blob)?.is_some() {
            return Ok(true);
        }
        let Some(content) = self.find(blob)? else {
            return Ok(false);
        };
        self.put(&content)?;
        Ok(true)
    }

    /// The length of each of those blobs that the store or a lender has.
    pub(super) fn sizes(
        &self,
        blobs: impl Iterator<Item = BlobId>,
    ) -> Result<HashMap<BlobId, u64>> {
        let mut questions = String::new();
        for blob in blobs {
            writeln!(questions, "{blob}")?;
        }
        let check = ["cat-file", "--batch-check", "--buffer"];
        let answers = self.borrowing().filter(&check, questions.as_bytes())?;

        let mut sizes = HashMap::new();
        for line in String::from_utf8_lossy(&answers).lines() {
            sizes.extend(parse_header(line)?);
        }
        Ok(sizes)
    }

    /// How much of the disk a blob takes, if the store has it itself.
    pub(super) fn bytes_on_disk(&self, blob: BlobId) -> Result<Option<u64>> {
        let path = self.file_of(blob);
        let metadata = if_present(path.metadata()).io_context("find", &path)?;
        Ok(metadata.map(|it| it.blocks() * BLOCK_BYTES))
    }

    /// Every blob that the store has itself.
    pub(super) fn blobs(&self) -> Result<Vec<BlobId>> {
        let list = [
            "cat-file",
            "--batch-all-objects",
            "--batch-check=%(objectname)",
        ];
        let listing = self.git().bytes_blocking(&list)?;
        let listing = String::from_utf8_lossy(&listing);
        listing.lines().map(str::parse).collect()
    }

    pub(super) fn remove_all_but(&mut self, kept: &HashSet<BlobId>) -> Result<()> {
        for blob in self.blobs()? {
            if !kept.contains(&blob) {
                store::remove_file(&self.file_of(blob))?;
            }
        }
        Ok(())
    }

    /// Git in the store, which knows of no lender.
    pub(super) fn git(&self) -> Git {
        self.git_in(&self.folder)
    }

    /// Git with the store's settings in a checkout, whose own settings could name a program to run.
    pub(super) fn git_in(&self, checkout: &Path) -> Git {
        Git::pinned(checkout, &self.folder, self.team.root())
            .without_users_settings()
            .with_setting("core.looseCompression", "1")
            .with_setting("core.protectNTFS", "false")
    }

    pub(super) fn temporary_file(&self, content: &[u8]) -> Result<NamedTempFile> {
        let mut file = NamedTempFile::new_in(&self.folder).io_context("write", &self.folder)?;
        let written = file.as_file_mut().write_all(content);
        written.io_context("write", &self.folder)?;
        Ok(file)
    }

    pub(super) fn temporary_folder(&self) -> Result<TempDir> {
        Ok(TempDir::new_in(&self.folder).io_context("write", &self.folder)?)
    }

    fn find(&mut self, blob: BlobId) -> Result<Option<Vec<u8>>> {
        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => self.borrowing().batch(&["cat-file", "--batch"])?,
        };
        let mut content = None;
        if let Some((_, size)) = parse_header(&reader.ask(&blob.to_string())?)? {
            content = Some(reader.read_content(size as usize)?);
        }
        self.reader = Some(reader);
        Ok(content)
    }

    fn borrowing(&self) -> Git {
        self.git().with_alternates(&self.lenders)
    }

    /// The store is never packed, so each blob is a file of its own.
    fn file_of(&self, blob: BlobId) -> PathBuf {
        let id = blob.to_string();
        let (first_digits, rest) = id.split_at(2);
        self.folder.join("objects").join(first_digits).join(rest)
    }
}

/// The repository is made under another name, so that a kill leaves no half of one.
fn create(parent: &Path, folder: &Path) -> Result<()> {
    store::create_private(parent)?;
    let draft = TempDir::new_in(parent).io_context("write", parent)?;
    let init = [
        "init",
        "--quiet",
        "--bare",
        "--template=",
        "--object-format=sha1",
    ];
    let git = Git::at(draft.path()).without_users_settings();
    git.bytes_blocking(&init)?;

    match fs::rename(draft.path(), folder) {
        // Another process has been quicker.
        Err(_) if folder.exists() => Ok(()),
        renamed => Ok(renamed.io_context("create", folder)?),
    }
}

/// Reads `ID blob SIZE`, or returns `None` for `ID missing`.
fn parse_header(line: &str) -> Result<Option<(BlobId, u64)>> {
    match line.split(' ').collect::<Vec<_>>()[..] {
        [id, _kind, size] => Ok(Some((id.parse()?, size.parse()?))),
        [_id, "missing"] => Ok(None),
        _ => Err(anyhow!("git has answered {line:?}")),
    }
}

impl FromStr for BlobId {
    type Err = anyhow::Error;

    fn from_str(digits: &str) -> Result<Self> {
        let mut bytes = [0; 20];
        hex::decode_to_slice(digits, &mut bytes)
            .with_context(|| format!("{digits:?} is not the id of a blob"))?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl TryFrom<String> for BlobId {
    type Error = anyhow::Error;

    fn try_from(digits: String) -> Result<Self> {
        digits.parse()
    }
}

impl From<BlobId> for String {
    fn from(blob: BlobId) -> Self {
        blob.to_string()
    }
}
