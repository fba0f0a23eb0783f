//! A pull request's comments, reviews and checks, by polling GitHub's REST API as its documentation asks:
//! one request at a time, conditional, paged by `link`, and never against a rate limit.

mod activity;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::os::{self, http};
use crate::protocol::text;
use activity::Activity;

const PAGE: usize = 100;
const MAX_PAGES: usize = 100;
const MAX_PAGE_BYTES: usize = 32 << 20;
/// Polling slows down while nothing happens. An unchanged page is free only with a token.
const QUICKEST: Duration = Duration::from_secs(2);
const SLOWEST: Duration = Duration::from_secs(30);
const WITHOUT_TOKEN: Duration = Duration::from_secs(600);

pub struct GitHub {
    base_url: String,
    token: Option<String>,
    session: Mutex<Session>,
}

#[derive(Default)]
struct Session {
    client: Option<reqwest::Client>,
    pages: HashMap<Url, Page>,
    poll_interval: Duration,
    not_before: Option<Instant>,
}

#[derive(Clone)]
struct Page {
    etag: Option<String>,
    body: Value,
    next: Option<Url>,
}

impl GitHub {
    pub fn new(base_url: Option<&str>, token: Option<&str>) -> Self {
        let base_url = base_url
            .unwrap_or("https://api.github.com")
            .trim_end_matches('/')
            .to_owned();
        Self {
            base_url,
            token: token.map(str::to_owned),
            session: Mutex::default(),
        }
    }

    /// What is not in `cursor`, as soon as there is any, and the cursor after it: `None` once the pull request is closed.
    pub async fn news(
        &self,
        repo: &str,
        number: u64,
        cursor: Option<&str>,
    ) -> Result<(Vec<String>, Option<String>), String> {
        let is_name = |name: &str| {
            !name.trim_matches('.').is_empty()
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !repo
            .split_once('/')
            .is_some_and(|(owner, name)| is_name(owner) && is_name(name))
        {
            return Err(format!("{repo:?} is not a repository; write owner/name"));
        }
        let seen: BTreeSet<&str> = cursor.unwrap_or_default().split(' ').collect();
        let mut pause = if self.token.is_some() {
            QUICKEST
        } else {
            WITHOUT_TOKEN
        };
        loop {
            if cursor.is_some() {
                let Session {
                    poll_interval,
                    not_before,
                    ..
                } = *self.session.lock().await;
                tokio::time::sleep_until(
                    (Instant::now() + pause.max(poll_interval))
                        .max(not_before.unwrap_or_else(Instant::now)),
                )
                .await;
                pause = (pause + pause / 4).min(SLOWEST).max(pause);
            }
            let (all, is_open) = self.look(repo, number).await?;
            let new: Vec<&str> = all
                .iter()
                .filter(|activity| !seen.contains(&*activity.key))
                .map(|activity| &*activity.words)
                .collect();
            if cursor.is_none() || !new.is_empty() || !is_open {
                let texts = new
                    .chunks(50)
                    .map(|some| activity::labelled(repo, number, some))
                    .collect();
                // A list that was out of reach for a moment must not come back as news.
                let keys: BTreeSet<&str> = all
                    .iter()
                    .map(|activity| &*activity.key)
                    .chain(seen)
                    .collect();
                return Ok((texts, is_open.then(|| Vec::from_iter(keys).join(" "))));
            }
        }
    }

    /// All of its activity, and whether it is open.
    async fn look(&self, repo: &str, number: u64) -> Result<(Vec<Activity>, bool), String> {
        let session = &mut *self.session.lock().await;
        let url = |path: &str| {
            Url::parse(&format!("{}/repos/{repo}/{path}", self.base_url))
                .map_err(|error| format!("GITHUB_API_URL: {error}"))
        };
        let missing =
            || format!("GitHub has no pull request {repo}#{number} that GITHUB_TOKEN may see");
        let pull = self
            .get(session, url(&format!("pulls/{number}"))?)
            .await?
            .ok_or_else(missing)?
            .body;
        let mut all = Vec::new();
        for (path, field, describe) in
            activity::lists(number, pull["head"]["sha"].as_str().unwrap_or_default())
        {
            let mut next = Some(url(&format!("{path}?per_page={PAGE}"))?);
            for count in 1..=MAX_PAGES {
                let Some(at) = next.take() else { break };
                let Some(page) = self.get(session, at).await? else {
                    break;
                };
                let items = page
                    .body
                    .get(field)
                    .unwrap_or(&page.body)
                    .as_array()
                    .map_or(&[][..], Vec::as_slice);
                all.extend(items.iter().filter_map(describe));
                // A full last page is unchanged even when another has begun.
                let after_full = (items.len() == PAGE)
                    .then(|| url(&format!("{path}?per_page={PAGE}&page={}", count + 1)));
                next = page.next.or(after_full.transpose()?);
            }
        }
        all.extend(activity::closing(&pull));
        Ok((all, pull["state"] != "closed"))
    }

    /// `None` for what is not there, or not for this token.
    async fn get(&self, session: &mut Session, mut url: Url) -> Result<Option<Page>, String> {
        if let Some(wait) = session
            .not_before
            .and_then(|at| at.checked_duration_since(Instant::now()))
        {
            return Err(format!(
                "GitHub's rate limit holds for {} s more",
                wait.as_secs() + 1
            ));
        }
        let failed = |error: reqwest::Error| {
            format!("cannot reach GitHub: {:#}", anyhow::Error::from(error))
        };
        let client = match session.client.clone() {
            Some(client) => client,
            None => session
                .client
                .insert(
                    http::client_for(&url)
                        .timeout(Duration::from_secs(60))
                        .build()
                        .map_err(failed)?,
                )
                .clone(),
        };
        for _redirect in 0..5 {
            let mut request = client
                .get(url.clone())
                .header("accept", "application/vnd.github+json")
                .header("x-github-api-version", "2022-11-28");
            request = self
                .token
                .iter()
                .fold(request, |request, token| request.bearer_auth(token));
            let known = session.pages.get(&url).cloned();
            request = known
                .iter()
                .flat_map(|page| &page.etag)
                .fold(request, |request, etag| {
                    request.header("if-none-match", etag)
                });
            let mut response = request.send().await.map_err(failed)?;
            let (status, headers) = (response.status(), response.headers().clone());
            let body = serde_json::from_slice::<Value>(
                &http::body_up_to(&mut response, MAX_PAGE_BYTES)
                    .await
                    .map_err(failed)?,
            );
            let message = text::preview(
                body.as_ref()
                    .ok()
                    .and_then(|body| body["message"].as_str())
                    .unwrap_or_default(),
                200,
            );
            let is_limited =
                status == StatusCode::TOO_MANY_REQUESTS || message.contains("rate limit");
            let wait = wait_asked(&headers).or(is_limited.then_some(Duration::from_secs(60)));
            session.not_before = wait.map(|wait| Instant::now() + wait);
            session.poll_interval =
                seconds(&headers, "x-poll-interval").unwrap_or(session.poll_interval);
            // The token goes to no other host.
            let beside = |link: &str| {
                url.join(link)
                    .ok()
                    .filter(|other| other.origin() == url.origin())
            };
            let next = header(&headers, "link")
                .and_then(next_link)
                .and_then(beside);
            match (status.as_u16(), body) {
                (304, _) => {
                    return Ok(known.map(|page| Page {
                        next: next.or(page.next),
                        ..page
                    }));
                }
                (200, Ok(body)) => {
                    let page = Page {
                        etag: header(&headers, "etag").map(str::to_owned),
                        body,
                        next,
                    };
                    session.pages.insert(url, page.clone());
                    return Ok(Some(page));
                }
                (301 | 302 | 307, _) => {
                    url = header(&headers, "location")
                        .and_then(beside)
                        .ok_or("GitHub redirects to another host")?
                }
                (403 | 404, _) if wait.is_none() => return Ok(None),
                _ => return Err(format!("GitHub answered {status}: {message}")),
            }
        }
        Err("GitHub redirects in a circle".into())
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn seconds(headers: &HeaderMap, name: &str) -> Option<Duration> {
    header(headers, name)?
        .parse::<u32>()
        .ok()
        .map(|seconds| Duration::from_secs(seconds.into()))
}

fn wait_asked(headers: &HeaderMap) -> Option<Duration> {
    let reset = seconds(headers, "x-ratelimit-reset")
        .filter(|_| header(headers, "x-ratelimit-remaining") == Some("0"));
    seconds(headers, "retry-after")
        .or(reset.map(|at| at.saturating_sub(Duration::from_millis(os::wall_clock()))))
}

fn next_link(links: &str) -> Option<&str> {
    links
        .split('<')
        .filter_map(|link| link.split_once('>'))
        .find(|(_, about)| about.contains("rel=\"next\""))
        .map(|(url, _)| url)
}
