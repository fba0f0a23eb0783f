//! Watching a pull request on GitHub: its comments, reviews and checks, as text for a model.
//!
//! The coordinator holds one [`GitHub`] for the whole team, and calls [`GitHub::news`] on behalf of
//! each monitor. The monitor keeps a cursor that says what it has been told, so nothing here has to
//! outlive the coordinator.
//!
//! The REST API is polled as its documentation asks: one request at a time, conditional, paged by
//! the `link` header, and never against a rate limit.

mod activity;
mod api;
mod headers;

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use tokio::sync::Mutex;
use tracing::debug;

use activity::{Activity, List};
use api::GitHubApi;

const DEFAULT_BASE_URL: &str = "https://api.github.com";

/// The pause between polls starts at this, and grows while nothing happens.
const MIN_PAUSE: Duration = Duration::from_secs(2);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// A request for an unchanged page is free only with a token. Without one, each counts against a
/// small hourly limit.
const PAUSE_WITHOUT_TOKEN: Duration = Duration::from_secs(600);

const ACTIVITIES_PER_MESSAGE: usize = 50;

/// A client of GitHub that all monitors of a team share.
pub struct GitHub {
    /// The lock is held for a whole poll, which keeps requests to one at a time.
    api: Mutex<GitHubApi>,
    first_pause: Duration,
}

impl GitHub {
    /// Makes a client without sending anything. `base_url` defaults to GitHub's public API.
    pub fn new(base_url: Option<&str>, token: Option<&str>) -> Self {
        let first_pause = if token.is_some() {
            MIN_PAUSE
        } else {
            PAUSE_WITHOUT_TOKEN
        };
        let api = GitHubApi::new(base_url.unwrap_or(DEFAULT_BASE_URL), token);

        Self {
            api: Mutex::new(api),
            first_pause,
        }
    }

    /// Waits for activity that `cursor` does not cover, and returns it as messages, with the cursor
    /// for the next call. That cursor is `None` once the pull request is closed.
    ///
    /// A call without a cursor returns at once, with all that has happened so far.
    pub async fn news(
        &self,
        repo: &str,
        number: u64,
        cursor: Option<&str>,
    ) -> Result<(Vec<String>, Option<String>), String> {
        let pull = PullRequest::new(repo, number)?;
        let mut seen = Cursor::parse(cursor.unwrap_or_default());

        let snapshot = match cursor {
            None => self.poll(pull).await?,
            Some(_) => self.poll_until_changed(pull, &seen).await?,
        };

        let unseen = seen.unseen(&snapshot.activities);
        debug!(%pull, unseen = unseen.len(), snapshot.is_open, "reporting on a pull request");
        let messages = unseen
            .chunks(ACTIVITIES_PER_MESSAGE)
            .map(|texts| activity::untrusted_message(pull, texts))
            .collect();

        if !snapshot.is_open {
            return Ok((messages, None));
        }
        seen.add(&snapshot.activities);
        Ok((messages, Some(seen.encode())))
    }

    /// Polls, less and less often, until the pull request has something unseen or is closed.
    async fn poll_until_changed(
        &self,
        pull: PullRequest<'_>,
        seen: &Cursor<'_>,
    ) -> Result<Snapshot, String> {
        let mut pause = self.first_pause;
        loop {
            let next_poll = self.api.lock().await.next_poll_after(pause);
            tokio::time::sleep_until(next_poll).await;

            let snapshot = self.poll(pull).await?;
            if !snapshot.is_open || !seen.unseen(&snapshot.activities).is_empty() {
                return Ok(snapshot);
            }

            if pause < MAX_PAUSE {
                pause = (pause + pause / 4).min(MAX_PAUSE);
            }
            debug!(%pull, ?pause, "the pull request has nothing new");
        }
    }

    /// Fetches the pull request and each of its lists.
    async fn poll(&self, pull: PullRequest<'_>) -> Result<Snapshot, String> {
        let PullRequest { repo, number } = pull;
        let mut api = self.api.lock().await;

        let Some(details) = api.object(&format!("{repo}/pulls/{number}")).await? else {
            return Err(format!(
                "GitHub has no pull request {pull} that GITHUB_TOKEN may see"
            ));
        };
        let head_commit = details["head"]["sha"].as_str().unwrap_or_default();

        let mut activities = Vec::new();
        for list in List::ALL {
            let path = format!("{repo}/{}", list.path(number, head_commit));
            let items = api.list(&path, list.items_field()).await?;
            activities.extend(items.iter().filter_map(|item| list.describe(item)));
        }

        let is_open = details["state"] != "closed";
        if !is_open {
            activities.push(activity::closed(&details));
        }
        Ok(Snapshot {
            activities,
            is_open,
        })
    }
}

/// Names a pull request. The repository's name is safe to put in a URL's path.
#[derive(Clone, Copy)]
struct PullRequest<'a> {
    repo: &'a str,
    number: u64,
}

impl<'a> PullRequest<'a> {
    fn new(repo: &'a str, number: u64) -> Result<Self, String> {
        match repo.split_once('/') {
            Some((owner, name)) if is_name(owner) && is_name(name) => Ok(Self { repo, number }),
            _ => Err(format!("{repo:?} is not a repository; write owner/name")),
        }
    }
}

impl fmt::Display for PullRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repo, self.number)
    }
}

/// Whether this can be the name of an owner or a repository. Dots alone would move up the path.
fn is_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    name.chars().all(is_allowed) && name.chars().any(|c| c != '.')
}

/// All that one poll found.
struct Snapshot {
    activities: Vec<Activity>,
    is_open: bool,
}

/// The keys of all activity that a monitor has been told of.
///
/// Keys are only ever added: a list that was out of reach for a moment must not come back as news.
struct Cursor<'a> {
    keys: BTreeSet<&'a str>,
}

impl<'a> Cursor<'a> {
    fn parse(encoded: &'a str) -> Self {
        Self {
            keys: encoded.split(' ').collect(),
        }
    }

    fn encode(self) -> String {
        Vec::from_iter(self.keys).join(" ")
    }

    fn add(&mut self, activities: &'a [Activity]) {
        for activity in activities {
            self.keys.insert(&activity.key);
        }
    }

    /// Returns the text of each activity that the monitor has not been told of.
    fn unseen<'b>(&self, activities: &'b [Activity]) -> Vec<&'b str> {
        activities
            .iter()
            .filter(|activity| !self.keys.contains(activity.key.as_str()))
            .map(|activity| activity.text.as_str())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_an_owner_and_a_name() {
        assert!(PullRequest::new("rust-lang/docs.rs", 1).is_ok());

        for repo in ["name", "owner/", "../name", "a/b/c", "owner/name?x"] {
            assert!(PullRequest::new(repo, 1).is_err(), "{repo}");
        }
    }

    #[test]
    fn a_cursor_keeps_keys_that_a_poll_did_not_find() {
        let activities = [Activity {
            key: "c2".into(),
            text: "second".into(),
        }];
        let mut cursor = Cursor::parse("c1");
        assert_eq!(cursor.unseen(&activities), ["second"]);

        cursor.add(&activities);
        assert!(cursor.unseen(&activities).is_empty());
        assert_eq!(cursor.encode(), "c1 c2");
    }
}
