//! What all HTTP clients have in common.

use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, Response, Url};

pub fn is_local(url: &Url) -> bool {
    matches!(
        url.host_str(),
        Some("localhost" | "127.0.0.1" | "0.0.0.0" | "[::1]")
    )
}

/// It follows no redirect, which could take a key to another service.
pub fn client_for(url: &Url) -> ClientBuilder {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("swarm/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .connect_timeout(Duration::from_secs(10));
    if is_local(url) {
        builder = builder.no_proxy();
    }
    // Loading root certificates takes time, and fails where there are none.
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    builder
}

/// For a service that sends `/path` on to `/path/`.
pub fn within_origin() -> Policy {
    Policy::custom(|next| match next.previous() {
        [first] if first.origin() == next.url().origin() => next.follow(),
        _ => next.stop(),
    })
}

/// The body, or a little more than its first `limit` bytes.
pub async fn body_up_to(response: &mut Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }
    Ok(body)
}
