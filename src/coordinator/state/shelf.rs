//! An ordered map in which values that are no longer in use are kept as JSON until they are read.
//!
//! A long-lived team has far more agents and tasks that have ended than any command looks at. As
//! JSON they take less memory, and come back from a file without being parsed.

use std::hash::Hash;
use std::io::{self, Write};
use std::ops::{Index, IndexMut};
use std::sync::OnceLock;

use bytes::Bytes;
use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexMap};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::error;

/// A map in the order of insertion, from which nothing is removed.
///
/// To read a value that is *shelved* parses it once, and to change it takes it off the shelf. So
/// code that runs often looks only at the values [in use](Self::in_use), and at the
/// [summaries](Self::summaries) `S` of the others.
#[derive(Clone, Debug)]
pub struct Shelf<K, V, S = ()> {
    slots: IndexMap<K, Slot<V, S>, RandomState>,
    /// The places of the values that have been shelved since the last [`Self::stow`].
    newly_shelved: Vec<usize>,
}

#[derive(Clone, Debug)]
enum Slot<V, S> {
    InUse(Box<V>),
    Shelved {
        json: Bytes,
        summary: S,
        parsed: OnceLock<Box<V>>,
    },
}

impl<K: Hash + Eq, V: DeserializeOwned, S> Shelf<K, V, S> {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn contains_key(&self, key: &(impl Hash + Equivalent<K> + ?Sized)) -> bool {
        self.slots.contains_key(key)
    }

    pub fn get_index_of(&self, key: &K) -> Option<usize> {
        self.slots.get_index_of(key)
    }

    pub fn get(&self, key: &(impl Hash + Equivalent<K> + ?Sized)) -> Option<&V> {
        self.slots.get(key).map(Slot::value)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.slots.get_mut(key).map(Slot::value_mut)
    }

    /// The value at a place in the order of insertion.
    pub fn at(&self, index: usize) -> &V {
        self.slots[index].value()
    }

    /// Adds a value, unless the key has one.
    pub fn add(&mut self, key: K, value: V) {
        self.slots
            .entry(key)
            .or_insert(Slot::InUse(Box::new(value)));
    }

    pub fn keys(&self) -> indexmap::map::Keys<'_, K, impl Sized> {
        self.slots.keys()
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> + ExactSizeIterator + Clone {
        self.values_from(0)
    }

    /// The values from a place on. Unlike `skip`, this parses none of those before it.
    pub fn values_from(
        &self,
        index: usize,
    ) -> impl DoubleEndedIterator<Item = &V> + ExactSizeIterator + Clone {
        self.slots.values().skip(index).map(Slot::value)
    }

    /// The values that are not shelved.
    pub fn in_use(&self) -> impl DoubleEndedIterator<Item = &V> + Clone {
        self.slots.values().filter_map(|slot| match slot {
            Slot::InUse(value) => Some(&**value),
            Slot::Shelved { .. } => None,
        })
    }

    pub fn has_shelved(&self) -> bool {
        let mut slots = self.slots.values();
        slots.any(|slot| matches!(slot, Slot::Shelved { .. }))
    }

    /// The summary of each value. Those of the values in use are made by `summarise`.
    pub fn summaries(
        &self,
        summarise: impl Fn(&V) -> S,
    ) -> impl DoubleEndedIterator<Item = S> + ExactSizeIterator
    where
        S: Copy,
    {
        self.slots.values().map(move |slot| match slot {
            Slot::InUse(value) => summarise(value),
            Slot::Shelved { summary, .. } => *summary,
        })
    }
}

impl<K, V, S> Shelf<K, V, S>
where
    K: Hash + Eq + Serialize + DeserializeOwned,
    V: PartialEq + Serialize + DeserializeOwned,
    S: Serialize + DeserializeOwned,
{
    /// Shelves a value that is in use. Its summary must hold until it is changed.
    pub fn shelve(&mut self, key: &K, summary: S) {
        let Some((index, _, slot)) = self.slots.get_full_mut(key) else {
            return;
        };
        // A value is shelved only if it is known to come back as it is.
        let json = match serde_json::to_vec(slot.value()) {
            Ok(json) => json,
            Err(error) => return error!(%error, "a value stays in use, since it has no JSON"),
        };
        if !serde_json::from_slice(&json).is_ok_and(|parsed: V| parsed == *slot.value()) {
            return error!("a value stays in use, since it does not come back from JSON");
        }
        *slot = Slot::Shelved {
            json: Bytes::copy_from_slice(&json),
            summary,
            parsed: OnceLock::new(),
        };
        self.newly_shelved.push(index);
    }

    /// Drops the parsed copies of the shelved values that have been read.
    pub fn forget_parsed(&mut self) {
        for slot in self.slots.values_mut() {
            if let Slot::Shelved { parsed, .. } = slot {
                parsed.take();
            }
        }
    }

    /// Gives the JSON that is new on the shelf to `keep`, which returns the same bytes from a
    /// cheaper place. After an error, that JSON stays where it is for good.
    pub fn stow(&mut self, keep: impl FnOnce(&[u8]) -> io::Result<Bytes>) -> io::Result<()> {
        let mut batch = Vec::new();
        let mut ranges = Vec::new();
        for index in std::mem::take(&mut self.newly_shelved) {
            if let Slot::Shelved { json, .. } = &self.slots[index] {
                ranges.push((index, batch.len()..batch.len() + json.len()));
                batch.extend_from_slice(json);
            }
        }
        if batch.is_empty() {
            return Ok(());
        }

        let kept = keep(&batch)?;
        for (index, range) in ranges {
            if let Slot::Shelved { json, .. } = &mut self.slots[index] {
                *json = kept.slice(range);
            }
        }
        Ok(())
    }

    /// Writes a line with all the keys and summaries, and then a line for each value.
    pub fn write_lines(&self, output: &mut impl Write) -> io::Result<()> {
        let contents = self.slots.iter().map(|(key, slot)| match slot {
            Slot::InUse(_) => (key, None),
            Slot::Shelved { summary, .. } => (key, Some([summary])),
        });
        serde_json::to_writer(&mut *output, &Vec::from_iter(contents))?;
        output.write_all(b"\n")?;

        for slot in self.slots.values() {
            match slot {
                Slot::InUse(value) => serde_json::to_writer(&mut *output, value)?,
                Slot::Shelved { json, .. } => output.write_all(json)?,
            }
            output.write_all(b"\n")?;
        }
        Ok(())
    }

    /// Reads what [`Self::write_lines`] wrote. The caller has made sure that this same program
    /// wrote the lines, and that they are unchanged.
    pub fn read_lines(lines: &mut impl Iterator<Item = Bytes>) -> serde_json::Result<Self> {
        // A summary stands in an array, since `()` would otherwise be `null`, as `None` is.
        let contents: Vec<(K, Option<[S; 1]>)> =
            serde_json::from_slice(&lines.next().unwrap_or_default())?;

        let mut slots = IndexMap::with_capacity_and_hasher(contents.len(), RandomState::default());
        for ((key, summary), json) in contents.into_iter().zip(lines) {
            let slot = match summary {
                None => Slot::InUse(serde_json::from_slice(&json)?),
                Some([summary]) => Slot::Shelved {
                    json,
                    summary,
                    parsed: OnceLock::new(),
                },
            };
            slots.insert(key, slot);
        }
        Ok(Self {
            slots,
            newly_shelved: Vec::new(),
        })
    }
}

impl<V: DeserializeOwned, S> Slot<V, S> {
    fn value(&self) -> &V {
        match self {
            Self::InUse(value) => value,
            Self::Shelved { json, parsed, .. } => parsed.get_or_init(|| parse(json)),
        }
    }

    fn value_mut(&mut self) -> &mut V {
        match self {
            Self::InUse(value) => value,
            Self::Shelved { json, .. } => {
                *self = Self::InUse(parse(json));
                self.value_mut()
            }
        }
    }
}

fn parse<V: DeserializeOwned>(json: &[u8]) -> V {
    match serde_json::from_slice(json) {
        Ok(value) => value,
        Err(error) => unreachable!("this program had parsed a value before it shelved it: {error}"),
    }
}

impl<K, V, S> Default for Shelf<K, V, S> {
    fn default() -> Self {
        Self {
            slots: IndexMap::default(),
            newly_shelved: Vec::new(),
        }
    }
}

/// It makes no difference which values are shelved.
impl<K: Hash + Eq, V: PartialEq + DeserializeOwned, S> PartialEq for Shelf<K, V, S> {
    fn eq(&self, other: &Self) -> bool {
        self.keys().eq(other.keys()) && self.values().eq(other.values())
    }
}

impl<K: Hash + Eq, V: DeserializeOwned, S, Q: Hash + Equivalent<K> + ?Sized> Index<&Q>
    for Shelf<K, V, S>
{
    type Output = V;

    fn index(&self, key: &Q) -> &V {
        self.slots[key].value()
    }
}

impl<K: Hash + Eq, V: DeserializeOwned, S, Q: Hash + Equivalent<K> + ?Sized> IndexMut<&Q>
    for Shelf<K, V, S>
{
    fn index_mut(&mut self, key: &Q) -> &mut V {
        self.slots[key].value_mut()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shelved(words: &[&str]) -> Shelf<usize, String> {
        let mut shelf = Shelf::default();
        for (key, word) in words.iter().enumerate() {
            shelf.add(key, (*word).to_owned());
            shelf.shelve(&key, ());
        }
        shelf
    }

    #[test]
    fn what_is_shelved_is_stowed_once_and_read_from_its_new_place() {
        let mut shelf = shelved(&["one", "two", "three"]);
        shelf[&1].push('!');

        shelf
            .stow(|json| Ok(json.to_ascii_uppercase().into()))
            .unwrap();
        shelf.stow(|_| panic!("nothing is new")).unwrap();

        assert_eq!(Vec::from_iter(shelf.values()), ["ONE", "two!", "THREE"]);
    }

    #[test]
    fn what_cannot_be_stowed_stays() {
        let mut shelf = shelved(&["one"]);

        let stowed = shelf.stow(|_| Err(io::ErrorKind::StorageFull.into()));

        assert!(stowed.is_err());
        assert_eq!(shelf[&0], "one");
    }
}
