//! One mailbox file, which people may also append to or save from an editor.

use std::collections::{HashMap, HashSet};
use std::fs::{File, OpenOptions};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::jsonl::Line;
use super::{Damage, IoContext, Log, Reader, Result, TeamDir, fingerprint, if_present};
use crate::protocol::{MAX_TEXT_BYTES, Message, Name, Record};

/// The same length as `false`, so that marking a message moves no other byte.
const READ: &[u8; 5] = b"true ";
const LANDMARK: usize = 256;

/// A line as anyone may have written it.
#[derive(Deserialize)]
struct Written {
    id: Option<Value>,
    #[serde(alias = "From", alias = "FROM")]
    from: String,
    #[serde(alias = "Text", alias = "TEXT")]
    text: String,
    timestamp: Option<Value>,
    read: Option<bool>,
}

#[derive(Default)]
pub struct NewMail {
    /// The messages not seen before, read or not.
    pub messages: Vec<Message>,
    pub damage: Vec<Damage>,
}

pub struct Mailbox {
    reader: Reader,
    transcript: PathBuf,
    /// Every message ever seen, by id, with a hash of what it says.
    seen: HashMap<String, u64>,
    /// Where the unread lines are.
    unread: HashMap<String, Range<u64>>,
    /// How often each hand-written text has occurred in the file so far: saying a thing twice is two messages.
    repeats: HashMap<String, u32>,
    /// The last bytes read. If they have moved, an editor has rewritten the file.
    landmark: Vec<u8>,
}

impl Mailbox {
    pub fn new(team: &TeamDir, owner: &Name) -> Self {
        Self {
            reader: Reader::new(team.mailbox(owner)),
            transcript: team.transcript(owner),
            seen: HashMap::new(),
            unread: HashMap::new(),
            repeats: HashMap::new(),
            landmark: Vec::new(),
        }
    }

    pub fn create(&self) -> Result<()> {
        Log::open_exclusive(self.reader.path()).map(drop)
    }

    /// Reads the whole mailbox, with `read` as the transcript has it: the flag in the file may lag
    /// after a crash, and a line written by hand has none.
    pub fn load(&mut self) -> Result<NewMail> {
        let mut news = self.refresh()?;
        if !self.unread.is_empty() {
            let mut taken = HashSet::new();
            // The transcript's own damage is reported by whoever runs or shows it.
            Reader::new(self.transcript.clone())
                .read(|record: Record| taken.extend(record.mail().to_vec()))?;
            news.messages
                .iter_mut()
                .for_each(|message| message.read |= taken.contains(&message.id));
        }
        Ok(news)
    }

    /// Reads what has been added since the last look.
    pub fn refresh(&mut self) -> Result<NewMail> {
        let file =
            if_present(File::open(self.reader.path())).io_context("read", self.reader.path())?;
        file.map_or_else(|| Ok(NewMail::default()), |file| self.refresh_from(&file))
    }

    fn refresh_from(&mut self, file: &File) -> Result<NewMail> {
        // One read usually holds both the landmark and all that is new.
        let (mut buffer, start) = (
            [0; 8 * LANDMARK],
            self.reader.offset().saturating_sub(LANDMARK as u64),
        );
        let length = file
            .read_at(&mut buffer, start)
            .io_context("read", self.reader.path())?;
        let new = buffer[..length]
            .strip_prefix(&*self.landmark)
            .filter(|_| start + self.landmark.len() as u64 == self.reader.offset());
        if new.is_none() {
            self.reader = Reader::new(self.reader.path().to_owned());
            self.repeats.clear();
        }
        let Self {
            reader,
            seen,
            unread,
            repeats,
            ..
        } = self;
        let mut messages = Vec::new();
        let take = |line: Line<'_, Checked>| {
            let message = line.value.0.into_message(seen, repeats);
            if !message.read {
                unread.insert(
                    message.id.clone(),
                    line.offset..line.offset + line.bytes.len() as u64,
                );
            }
            if seen
                .insert(message.id.clone(), gist(&message.from, &message.text))
                .is_none()
            {
                messages.push(message);
            }
        };
        let damage;
        if let Some(new) = new.filter(|_| length < buffer.len()) {
            damage = reader.read_rest(new, take)?;
            let end = (reader.offset() - start) as usize;
            self.landmark = buffer[end.saturating_sub(LANDMARK)..end].to_vec();
        } else {
            damage = reader.read_from(file, take)?;
            self.landmark = self.bytes_before_offset(file);
        }
        Ok(NewMail { messages, damage })
    }

    /// Appends the message, unless one with its id is there already. The next refresh returns it.
    pub fn append(&mut self, message: &Message) -> Result<()> {
        self.appended(message).map(drop)
    }

    /// An append and a refresh in one opening of the file. Only a failed append is the outer error.
    pub fn append_and_refresh(&mut self, message: &Message) -> Result<Result<NewMail>> {
        Ok(match self.appended(message)? {
            Some(log) => self.refresh_from(log.file()),
            None => self.refresh(),
        })
    }

    fn appended(&self, message: &Message) -> Result<Option<Log>> {
        if self.seen.contains_key(&message.id) {
            return Ok(None);
        }
        let mut log = Log::open_exclusive(self.reader.path())?;
        log.append(message).map(|()| Some(log))
    }

    pub fn sync(&self) -> Result<()> {
        File::open(self.reader.path())
            .and_then(|file| file.sync_data())
            .io_context("sync", self.reader.path())
    }

    pub fn has_unread(&self, ids: &[String]) -> bool {
        ids.iter().any(|id| self.unread.contains_key(id))
    }

    /// Sets the flag of these messages in place. Refresh first, so that their places are current.
    pub fn mark_read<'a>(&mut self, ids: impl IntoIterator<Item = &'a String>) -> Result<()> {
        let places: Vec<_> = ids
            .into_iter()
            .filter_map(|id| self.unread.remove(id))
            .collect();
        if places.is_empty() {
            return Ok(());
        }
        let path = self.reader.path();
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .open(path)
            .io_context("open", path)?;
        for place in places {
            let mut line = vec![0; (place.end - place.start) as usize];
            if let Some(flag) = file
                .read_exact_at(&mut line, place.start)
                .ok()
                .and_then(|()| unset_flag(&line))
            {
                file.write_all_at(READ, place.start + flag as u64)
                    .io_context("write", path)?;
            }
        }
        self.landmark = self.bytes_before_offset(&file);
        Ok(())
    }

    fn bytes_before_offset(&self, file: &File) -> Vec<u8> {
        let mut bytes = vec![0; self.reader.offset().min(LANDMARK as u64) as usize];
        let start = self.reader.offset() - bytes.len() as u64;
        file.read_exact_at(&mut bytes, start)
            .map(|()| bytes)
            .unwrap_or_default()
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Written")]
struct Checked(Written);

impl TryFrom<Written> for Checked {
    type Error = String;

    fn try_from(line: Written) -> std::result::Result<Self, String> {
        // The runtime's own lines have a timestamp, and escaping may take a result past the limit.
        if line.text.len() > MAX_TEXT_BYTES && line.timestamp.is_none() {
            return Err(format!(
                "a message holds at most {} MiB",
                MAX_TEXT_BYTES >> 20
            ));
        }
        Ok(Self(line))
    }
}

impl Written {
    fn into_message(
        self,
        seen: &HashMap<String, u64>,
        repeats: &mut HashMap<String, u32>,
    ) -> Message {
        let given = self
            .id
            .map(|id| id.as_str().map_or_else(|| id.to_string(), str::to_owned));
        // A line that was copied and then edited keeps its old id, but is a new message.
        let own = given.filter(|id| {
            seen.get(id)
                .is_none_or(|known| *known == gist(&self.from, &self.text))
        });
        let id = own.unwrap_or_else(|| {
            let content = fingerprint(format!("{}\0{}", self.from, self.text).as_bytes());
            let occurrence = repeats.entry(content.clone()).or_default();
            *occurrence += 1;
            format!("h{content}-{occurrence}")
        });
        let timestamp = self.timestamp.as_ref().and_then(Value::as_u64);
        Message {
            id,
            from: self.from,
            text: self.text,
            timestamp,
            read: self.read.unwrap_or(false),
        }
    }
}

fn gist(from: &str, text: &str) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one((from, text))
}

/// Where in the line the `false` of its `read` field is.
fn unset_flag(line: &[u8]) -> Option<usize> {
    #[derive(Deserialize)]
    struct Flag<'a> {
        #[serde(borrow)]
        read: &'a RawValue,
    }
    let object = &line[memchr::memchr(b'{', line)?..];
    let flag = serde_json::from_slice::<Flag<'_>>(object).ok()?.read.get();
    (flag == "false").then(|| flag.as_ptr().addr() - line.as_ptr().addr())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn scratch() -> (tempfile::TempDir, TeamDir, Mailbox) {
        let folder = tempfile::tempdir().unwrap();
        let team = TeamDir::new("t".parse().unwrap(), folder.path().into());
        team.create().unwrap();
        let mailbox = Mailbox::new(&team, &Name::lead());
        (folder, team, mailbox)
    }

    fn new_texts(mailbox: &mut Mailbox) -> Vec<String> {
        mailbox
            .refresh()
            .unwrap()
            .messages
            .into_iter()
            .map(|message| message.text)
            .collect()
    }

    #[test]
    fn a_message_is_appended_once_and_marked_in_place() {
        let (_folder, team, mut mailbox) = scratch();
        let message = Message::new("m1".into(), "w", r#"say "read":false"#.into(), 7);
        for expected in [1, 0] {
            mailbox.append(&message).unwrap();
            assert_eq!(new_texts(&mut mailbox).len(), expected);
        }
        mailbox.mark_read([&message.id]).unwrap();
        assert_eq!(
            fs::read_to_string(team.mailbox(&Name::lead())).unwrap(),
            "{\"id\":\"m1\",\"from\":\"w\",\"text\":\"say \\\"read\\\":false\",\"timestamp\":7,\"read\":true }\n"
        );
        assert!(new_texts(&mut mailbox).is_empty());
    }

    #[test]
    fn a_rewrite_by_an_editor_yields_only_the_new_lines() {
        let (_folder, team, mut mailbox) = scratch();
        let path = team.mailbox(&Name::lead());
        let line = |text: &str| format!("{{\"from\": \"me\", \"text\": \"{text}\"}}");
        fs::write(&path, line("again")).unwrap();
        assert_eq!(new_texts(&mut mailbox), ["again"]);
        fs::write(
            &path,
            format!(
                "\u{feff}{}\r\n\r\n{}\r\n{}\r\n",
                line("first"),
                line("again"),
                line("again")
            ),
        )
        .unwrap();
        assert_eq!(new_texts(&mut mailbox), ["first", "again"]);
    }

    #[test]
    fn a_copied_line_with_new_words_is_a_new_message() {
        let (_folder, team, mut mailbox) = scratch();
        let line = |text: &str| {
            format!("{{\"id\":\"m1\",\"from\":\"me\",\"text\":\"{text}\",\"read\":false}}\n")
        };
        fs::write(
            team.mailbox(&Name::lead()),
            line("one") + &line("one") + &line("two"),
        )
        .unwrap();
        assert_eq!(new_texts(&mut mailbox), ["one", "two"]);
    }

    #[test]
    fn the_transcript_decides_what_has_been_read() {
        let (_folder, team, mut mailbox) = scratch();
        for id in ["m1", "m2"] {
            mailbox
                .append(&Message::new(id.into(), "w", "hello".into(), 7))
                .unwrap();
        }
        let taken = Record::User {
            content: "hello".into(),
            mail: vec!["m1".into()],
        };
        Log::open(&team.transcript(&Name::lead()))
            .unwrap()
            .append(&taken)
            .unwrap();
        let flags: Vec<_> = mailbox
            .load()
            .unwrap()
            .messages
            .iter()
            .map(|message| message.read)
            .collect();
        assert_eq!(flags, [true, false]);
    }
}
