//! `team.json`: the format of a team's files, its workspace, and the settings it last started with.

use std::path::PathBuf;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{FileError, TeamDir, read_json, write_json};
use crate::protocol::Refusal;

/// The format that this version writes. It reads this one and all earlier ones.
const FORMAT: u32 = 2;

/// The content of `team.json`. The settings' type is defined in a layer above this one.
#[derive(Debug, Serialize, Deserialize)]
pub struct TeamFile<Settings = IgnoredAny> {
    format: u32,
    pub workspace: PathBuf,
    pub settings: Settings,
}

/// The one field that `team.json` has in every format.
#[derive(Deserialize)]
struct FormatStamp {
    format: u32,
}

impl<Settings> TeamFile<Settings> {
    /// Describes a team in the current format.
    pub fn new(workspace: PathBuf, settings: Settings) -> Self {
        Self {
            format: FORMAT,
            workspace,
            settings,
        }
    }

    /// Reads the file, or returns `None` for a team that was never started.
    ///
    /// Nothing else of a team may be touched before this has succeeded, since it refuses a team
    /// that a newer swarm wrote.
    pub fn read(team: &TeamDir) -> Result<Option<Self>, Refusal>
    where
        Settings: DeserializeOwned,
    {
        let path = team.team_file();
        if let Some(FormatStamp { format }) = read_json(&path).map_err(unreadable)?
            && format > FORMAT
        {
            return Err(Refusal::failed(format!(
                "team {} was written by a newer swarm (format {format}; \
                 this one reads up to {FORMAT}): upgrade swarm",
                team.name()
            )));
        }
        read_json(&path).map_err(unreadable)
    }

    /// Whether the team must be migrated before a coordinator writes to it.
    pub fn is_outdated(&self) -> bool {
        self.format < FORMAT
    }

    /// Replaces the file in one step.
    pub fn write(&self, team: &TeamDir) -> super::Result<()>
    where
        Settings: Serialize,
    {
        write_json(&team.team_file(), self)
    }
}

fn unreadable(error: FileError) -> Refusal {
    Refusal::failed(format!(
        "{error}; mend the file, or delete it and run `swarm start`"
    ))
}
