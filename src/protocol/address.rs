//! Where a message can be sent.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Name, TaskId, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Address {
    /// `name` or `name@team`. A task id is also a well-formed name; only the team can tell them apart.
    Agent { name: Name, team: Option<Name> },
    /// `*`
    Everyone,
    /// `uds:/path` or `/path`
    Socket(PathBuf),
    /// `bridge:NAME`: attached editors, and `swarm events`.
    Bridge(Name),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "{0:?} is not an address: use an agent's name, name@team, a task id, '*', bridge:NAME or the path of an agent's socket"
)]
pub struct BadAddress(String);

impl FromStr for Address {
    type Err = BadAddress;

    fn from_str(word: &str) -> Result<Self, BadAddress> {
        let path = word.strip_prefix("uds:").unwrap_or(word);
        if path.starts_with('/') {
            return Ok(Self::Socket(path.into()));
        }
        if word == "*" {
            return Ok(Self::Everyone);
        }
        let parse = |part: &str| {
            part.parse::<Name>()
                .map_err(|_| BadAddress(text::preview(word, 80)))
        };
        if let Some(name) = word.strip_prefix("bridge:") {
            return parse(name).map(Self::Bridge);
        }
        let (name, team) = word
            .split_once('@')
            .map_or((word, None), |(name, team)| (name, Some(team)));
        Ok(Self::Agent {
            name: parse(name)?.without_alias(),
            team: team.map(parse).transpose()?,
        })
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
        Name::nearest(task.as_str(), "").into()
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

    #[test]
    fn every_form() {
        let name = |word: &str| word.parse::<Name>().unwrap();
        assert_eq!("w".parse(), Ok(Address::from(name("w"))));
        assert_eq!(
            "coordinator@t".parse(),
            Ok(Address::Agent {
                name: Name::lead(),
                team: Some(name("t"))
            })
        );
        assert_eq!("*".parse(), Ok(Address::Everyone));
        assert_eq!(
            "uds:/a/w@t.sock".parse(),
            Ok(Address::Socket("/a/w@t.sock".into()))
        );
        assert_eq!(
            "/a/w@t.sock".parse(),
            Ok(Address::Socket("/a/w@t.sock".into()))
        );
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
        fn what_parses_survives_printing_and_names_no_path(word in "(uds:)?[a-c@*/.:研 -]{0,8}") {
            if let Ok(address) = word.parse::<Address>() {
                prop_assert_eq!(address.to_string().parse(), Ok(address.clone()));
                if let Address::Agent { name, .. } = address {
                    prop_assert!(!name.as_str().contains(['/', '.', '@', ' ']));
                }
            }
        }
    }
}
