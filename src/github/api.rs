//! Requests to GitHub's REST API: paging, redirects, conditional requests and rate limits.

use std::collections::HashMap;
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Client, StatusCode, Url};
use serde_json::Value;
use tokio::time::Instant;
use tracing::{debug, info};

use super::headers;
use crate::os::http;
use crate::protocol::text;

const ITEMS_PER_PAGE: usize = 100;
const MAX_PAGES: usize = 100;
const MAX_PAGE_MIB: usize = 32;
const MAX_REDIRECTS: usize = 5;
const MAX_MESSAGE_CHARS: usize = 200;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// How long to keep away after a rate limit for which GitHub names no end.
const DEFAULT_RATE_LIMIT_WAIT: Duration = Duration::from_secs(60);

/// Reads objects and lists of repositories, and remembers what GitHub has asked of its client.
///
/// Paths start with a repository's `owner/name`. The token is sent only to the host of `base_url`.
pub struct GitHubApi {
    base_url: String,
    token: Option<String>,
    /// The client is built at the first request, since most teams never make one.
    client: Option<Client>,
    /// The last answer from each address, to be used again when GitHub says that it still holds.
    cache: HashMap<Url, Page>,
    /// The least time that GitHub wants between two polls.
    poll_interval: Duration,
    rate_limited_until: Option<Instant>,
}

/// What GitHub has at one address.
#[derive(Clone)]
struct Page {
    etag: Option<String>,
    body: Value,
    next: Option<Url>,
}

/// An answer that has been read to its end.
struct HttpResponse {
    url: Url,
    status: StatusCode,
    headers: HeaderMap,
    /// The error completes "its body …". Only a page must be JSON, so it need not matter.
    body: Result<Value, String>,
}

impl GitHubApi {
    pub fn new(base_url: &str, token: Option<&str>) -> Self {
        Self {
            base_url: base_url.trim_end_matches('/').to_owned(),
            token: token.map(str::to_owned),
            client: None,
            cache: HashMap::new(),
            poll_interval: Duration::ZERO,
            rate_limited_until: None,
        }
    }

    /// Returns when to poll next: after `pause`, or later if GitHub has asked for that.
    pub fn next_poll_after(&self, pause: Duration) -> Instant {
        let after_pause = Instant::now() + pause.max(self.poll_interval);
        match self.rate_limited_until {
            Some(end) => after_pause.max(end),
            None => after_pause,
        }
    }

    /// Fetches one object. It is `None` if it does not exist, or if the token may not see it.
    pub async fn object(&mut self, path: &str) -> Result<Option<Value>, String> {
        let page = self.get(self.url(path)?).await?;
        Ok(page.map(|page| page.body))
    }

    /// Fetches the items of a list, up to [`MAX_PAGES`] pages. A list that the token may not see is
    /// empty.
    ///
    /// `items_field` names the field that holds the items, where each page is an object.
    pub async fn list(
        &mut self,
        path: &str,
        items_field: Option<&str>,
    ) -> Result<Vec<Value>, String> {
        let first_page = format!("{path}?per_page={ITEMS_PER_PAGE}");
        let mut url = self.url(&first_page)?;
        let mut items = Vec::new();

        for page_number in 1..=MAX_PAGES {
            let Some(page) = self.get(url).await? else {
                break;
            };
            let page_items = items_of(page.body, items_field)?;
            let is_full = page_items.len() == ITEMS_PER_PAGE;
            items.extend(page_items);

            url = match page.next {
                Some(next) => next,
                // A full last page counts as unchanged even when another has begun after it.
                None if is_full => self.url(&format!("{first_page}&page={}", page_number + 1))?,
                None => break,
            };
        }
        Ok(items)
    }

    fn url(&self, path: &str) -> Result<Url, String> {
        Url::parse(&format!("{}/repos/{path}", self.base_url))
            .map_err(|error| format!("GITHUB_API_URL: {error}"))
    }

    /// Fetches one page. It is `None` if it does not exist, or if the token may not see it.
    async fn get(&mut self, url: Url) -> Result<Option<Page>, String> {
        self.check_rate_limit()?;
        let response = self.send_following_redirects(url).await?;

        match response.status {
            StatusCode::OK => self.cache_page(response).map(Some),
            StatusCode::NOT_MODIFIED => Ok(self.cached_page(&response)),
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND if self.rate_limited_until.is_none() => {
                Ok(None)
            }
            _ => Err(response.error()),
        }
    }

    fn check_rate_limit(&self) -> Result<(), String> {
        if let Some(end) = self.rate_limited_until
            && let Some(remaining) = end.checked_duration_since(Instant::now())
        {
            let seconds = remaining.as_secs() + 1;
            return Err(format!("GitHub's rate limit holds for {seconds} s more"));
        }
        Ok(())
    }

    async fn send_following_redirects(&mut self, mut url: Url) -> Result<HttpResponse, String> {
        for _ in 0..MAX_REDIRECTS {
            let response = self.send(url).await.map_err(describe_unreachable)?;
            self.note_limits(&response);
            if !response.is_redirect() {
                return Ok(response);
            }
            url = response
                .redirect_target()
                .ok_or("GitHub redirects to another host")?;
        }
        Err("GitHub redirects in a circle".into())
    }

    /// Makes one request, which is conditional if the page is in the cache.
    async fn send(&mut self, url: Url) -> reqwest::Result<HttpResponse> {
        let mut request = self
            .client(&url)?
            .get(url.clone())
            .header("accept", "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28");
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        if let Some(cached) = self.cache.get(&url)
            && let Some(etag) = &cached.etag
        {
            request = request.header("if-none-match", etag);
        }

        let mut response = request.send().await?;
        let body = http::body_up_to(&mut response, MAX_PAGE_MIB << 20).await?;
        let status = response.status();
        debug!(path = url.path(), %status, bytes = body.len(), "GitHub answered");

        Ok(HttpResponse {
            url,
            status,
            headers: response.headers().clone(),
            body: parse_body(&body),
        })
    }

    fn client(&mut self, url: &Url) -> reqwest::Result<Client> {
        if let Some(client) = &self.client {
            return Ok(client.clone());
        }
        let client = http::client_for(url).timeout(REQUEST_TIMEOUT).build()?;
        self.client = Some(client.clone());
        Ok(client)
    }

    /// Remembers how often, and from when on, GitHub wants further requests.
    fn note_limits(&mut self, response: &HttpResponse) {
        if let Some(interval) = headers::poll_interval(&response.headers) {
            self.poll_interval = interval;
        }

        self.rate_limited_until = None;
        if let Some(wait) = response.rate_limit_wait() {
            info!(?wait, "GitHub's rate limit is reached");
            self.rate_limited_until = Some(Instant::now() + wait);
        }
    }

    fn cache_page(&mut self, response: HttpResponse) -> Result<Page, String> {
        let next = response.next_page();
        let body = response
            .body
            .map_err(|flaw| format!("GitHub answered, but its body {flaw}"))?;
        let etag = headers::text(&response.headers, "etag").map(str::to_owned);

        let page = Page { etag, body, next };
        self.cache.insert(response.url, page.clone());
        Ok(page)
    }

    /// Returns the page of which `response` says that it has not changed.
    fn cached_page(&self, response: &HttpResponse) -> Option<Page> {
        let mut page = self.cache.get(&response.url)?.clone();
        if let Some(next) = response.next_page() {
            page.next = Some(next);
        }
        Some(page)
    }
}

impl HttpResponse {
    fn is_redirect(&self) -> bool {
        matches!(
            self.status,
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::TEMPORARY_REDIRECT
        )
    }

    fn redirect_target(&self) -> Option<Url> {
        self.resolve_within_origin(headers::text(&self.headers, "location")?)
    }

    fn next_page(&self) -> Option<Url> {
        self.resolve_within_origin(headers::next_link(&self.headers)?)
    }

    /// Resolves a link, unless it leads to another host, which must not get the token.
    fn resolve_within_origin(&self, link: &str) -> Option<Url> {
        match self.url.join(link) {
            Ok(target) if target.origin() == self.url.origin() => Some(target),
            _ => {
                info!("GitHub gave a link that does not lead to its own host");
                None
            }
        }
    }

    /// Returns how long to make no further request, if this answer says that a limit is reached.
    fn rate_limit_wait(&self) -> Option<Duration> {
        if let Some(wait) = headers::requested_wait(&self.headers) {
            return Some(wait);
        }
        // A secondary rate limit can come as a 403 that only its message tells from a refusal.
        if self.status == StatusCode::TOO_MANY_REQUESTS || self.message().contains("rate limit") {
            return Some(DEFAULT_RATE_LIMIT_WAIT);
        }
        None
    }

    /// Returns GitHub's explanation of a failure, which is empty if it gave none.
    fn message(&self) -> String {
        if let Ok(body) = &self.body
            && let Some(message) = body["message"].as_str()
        {
            return text::preview(message, MAX_MESSAGE_CHARS);
        }
        String::new()
    }

    fn error(&self) -> String {
        format!("GitHub answered {}: {}", self.status, self.message())
    }
}

fn parse_body(body: &[u8]) -> Result<Value, String> {
    if body.len() > MAX_PAGE_MIB << 20 {
        return Err(format!("is longer than {MAX_PAGE_MIB} MiB"));
    }
    serde_json::from_slice(body).map_err(|error| format!("is not JSON: {error}"))
}

fn items_of(mut body: Value, items_field: Option<&str>) -> Result<Vec<Value>, String> {
    if let Some(field) = items_field
        && let Some(items) = body.get_mut(field)
    {
        body = items.take();
    }

    match body {
        Value::Array(items) => Ok(items),
        _ => Err("GitHub sent a page that holds no list".into()),
    }
}

fn describe_unreachable(error: reqwest::Error) -> String {
    // anyhow's alternate form adds the chain of causes, which is where reqwest keeps the reason.
    format!("cannot reach GitHub: {:#}", anyhow::Error::from(error))
}
