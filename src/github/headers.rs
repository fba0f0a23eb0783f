//! What the headers of GitHub's answers say about pages and rate limits.
//!
//! A header that is malformed counts as absent: each of them is only advice.

use std::time::Duration;

use reqwest::header::HeaderMap;

use crate::os;

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Returns the least time that GitHub wants between two polls.
pub fn poll_interval(headers: &HeaderMap) -> Option<Duration> {
    seconds(headers, "x-poll-interval")
}

/// Returns how long GitHub wants no further request. An answer that succeeds can ask this too, if
/// it has used up the limit.
pub fn requested_wait(headers: &HeaderMap) -> Option<Duration> {
    if let Some(wait) = seconds(headers, "retry-after") {
        return Some(wait);
    }
    if text(headers, "x-ratelimit-remaining") != Some("0") {
        return None;
    }

    let reset_since_epoch = seconds(headers, "x-ratelimit-reset")?;
    let now_since_epoch = Duration::from_millis(os::wall_clock());
    Some(reset_since_epoch.saturating_sub(now_since_epoch))
}

/// Returns the next page's address, from a header such as `<URL>; rel="next", <URL>; rel="last"`.
pub fn next_link(headers: &HeaderMap) -> Option<&str> {
    for link in text(headers, "link")?.split('<') {
        if let Some((url, parameters)) = link.split_once('>')
            && parameters.contains("rel=\"next\"")
        {
            return Some(url);
        }
    }
    None
}

fn seconds(headers: &HeaderMap, name: &str) -> Option<Duration> {
    // A wider number could overflow the clock to which it is added.
    let seconds: u32 = text(headers, name)?.parse().ok()?;
    Some(Duration::from_secs(seconds.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_page_is_found_among_other_links() {
        let links = r#"</a?page=1>; rel="prev", </a?page=3>; rel="next", </a?page=9>; rel="last""#;
        let mut headers = HeaderMap::new();
        headers.insert("link", links.parse().unwrap());

        assert_eq!(next_link(&headers), Some("/a?page=3"));
    }

    #[test]
    fn a_reset_is_waited_for_only_when_no_request_remains() {
        let mut headers = HeaderMap::new();
        headers.insert("x-ratelimit-reset", u32::MAX.into());
        headers.insert("x-ratelimit-remaining", 1.into());
        assert_eq!(requested_wait(&headers), None);

        headers.insert("x-ratelimit-remaining", 0.into());
        assert!(requested_wait(&headers).unwrap() > Duration::from_secs(3600));

        headers.insert("retry-after", 5.into());
        assert_eq!(requested_wait(&headers), Some(Duration::from_secs(5)));
    }
}
