//! `team.json`: the format of a team's files, its workspace, and the settings it last started with.

use std::path::PathBuf;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{TeamDir, read_json, write_json};
use crate::protocol::Refusal;

const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct TeamFile<Settings = IgnoredAny> {
    format: u32,
    pub workspace: PathBuf,
    pub settings: Settings,
}

#[derive(Deserialize)]
struct Format {
    format: u32,
}

impl<Settings> TeamFile<Settings> {
    pub fn new(workspace: PathBuf, settings: Settings) -> Self {
        Self {
            format: FORMAT,
            workspace,
            settings,
        }
    }

    /// `None` for a team that was never started. Nothing else of a team may be touched before this succeeds.
    pub fn read(team: &TeamDir) -> Result<Option<Self>, Refusal>
    where
        Settings: DeserializeOwned,
    {
        let path = team.team_file();
        let unreadable = |error| {
            Refusal::failed(format!(
                "{error}; mend the file, or delete it and run `swarm start`"
            ))
        };
        match read_json(&path).map_err(unreadable)? {
            Some(Format { format }) if format > FORMAT => Err(Refusal::failed(format!(
                "team {} was written by a newer swarm (format {format}; this one reads up to {FORMAT}): upgrade swarm",
                team.name()
            ))),
            _ => read_json(&path).map_err(unreadable),
        }
    }

    pub fn write(&self, team: &TeamDir) -> super::Result<()>
    where
        Settings: Serialize,
    {
        write_json(&team.team_file(), self)
    }
}
