//! Where a message can be sent.
//!
//! An address is parsed as syntax alone. Whether anyone has it is for the coordinator to say.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Name, TaskId, text};

/// How much of a bad address its error repeats.
const MAX_SHOWN_CHARS: usize = 80;

/// The recipient of a message, or the subject of a request.
///
/// It is stored and sent as text, and what it prints parses back to the same address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Address {
    /// An agent, written `name` or `name@team`. A task's id is a well-formed name too, and only
    /// the team can tell the two apart.
    Agent { name: Name, team: Option<Name> },
    /// The whole team, written `*`.
    Everyone,
    /// The agent that listens on a socket, written `uds:/path` or `/path`.
    Socket(PathBuf),
    /// Attached editors and `swarm events`, written `bridge:NAME`.
    Bridge(Name),
}

/// Text that has none of the forms of an [`Address`].
#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "{0:?} is not an address: use an agent's name, name@team, a task id, '*', bridge:NAME or the \
     path of an agent's socket"
)]
pub struct BadAddress(String);

impl FromStr for Address {
    type Err = BadAddress;

    fn from_str(word: &str) -> Result<Self, BadAddress> {
        if word == "*" {
            return Ok(Self::Everyone);
        }

        let path = word.strip_prefix("uds:").unwrap_or(word);
        if path.starts_with('/') {
            return Ok(Self::Socket(path.into()));
        }

        // The error quotes the whole address, whichever part of it is bad.
        let parse_name = |part: &str| {
            part.parse::<Name>()
                .map_err(|_| BadAddress(text::preview(word, MAX_SHOWN_CHARS)))
        };
        if let Some(name) = word.strip_prefix("bridge:") {
            return Ok(Self::Bridge(parse_name(name)?));
        }

        match word.split_once('@') {
            Some((name, team)) => Ok(Self::Agent {
                name: parse_name(name)?.without_alias(),
                team: Some(parse_name(team)?),
            }),
            None => Ok(Self::from(parse_name(word)?.without_alias())),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agent { name, team: None } => write!(f, "{name}"),
            Self::Agent {
                name,
                team: Some(team),
            } => write!(f, "{name}@{team}"),
            Self::Bridge(name) => write!(f, "bridge:{name}"),
            Self::Everyone => f.write_str("*"),
            Self::Socket(path) => write!(f, "uds:{}", path.display()),
        }
    }
}

impl From<Name> for Address {
    fn from(name: Name) -> Self {
        Self::Agent { name, team: None }
    }
}

impl From<TaskId> for Address {
    fn from(task: TaskId) -> Self {
        // An id is a valid name as it stands, so the fallback is never used.
        Self::from(Name::nearest(task.as_str(), ""))
    }
}

impl TryFrom<String> for Address {
    type Error = BadAddress;

    fn try_from(word: String) -> Result<Self, BadAddress> {
        word.parse()
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn name(word: &str) -> Name {
        word.parse().unwrap()
    }

    #[test]
    fn every_form_parses() {
        let lead_of_team = Address::Agent {
            name: Name::lead(),
            team: Some(name("t")),
        };
        let socket = Address::Socket("/a/w@t.sock".into());

        assert_eq!("w".parse(), Ok(Address::from(name("w"))));
        assert_eq!("coordinator@t".parse(), Ok(lead_of_team));
        assert_eq!("*".parse(), Ok(Address::Everyone));
        assert_eq!("uds:/a/w@t.sock".parse(), Ok(socket.clone()));
        assert_eq!("/a/w@t.sock".parse(), Ok(socket));
        assert_eq!("bridge:b".parse(), Ok(Address::Bridge(name("b"))));
    }

    #[test]
    fn anything_else_is_refused() {
        for bad in [
            "",
            "@t",
            "w@",
            "w@t@u",
            "../w",
            "uds:",
            "uds:relative",
            "**",
        ] {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_parses_prints_back_and_names_no_path(word in "(uds:)?[a-c@*/.:研 -]{0,8}") {
            if let Ok(address) = word.parse::<Address>() {
                prop_assert_eq!(address.to_string().parse(), Ok(address.clone()));
                if let Address::Agent { name, .. } = address {
                    prop_assert!(!name.as_str().contains(['/', '.', '@', ' ']));
                }
            }
        }
    }
}
