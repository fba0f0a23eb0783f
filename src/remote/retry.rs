//! Riding out a restart of the NATS server.

use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::info;

/// The pause between two tries of anything that needs the server.
pub const RETRY_DELAY: Duration = Duration::from_millis(200);

/// How long a restart of the server may take.
const RESTART_TIMEOUT: Duration = Duration::from_secs(30);

/// Repeats `attempt` until it succeeds, or until the server has had time for a restart.
pub async fn through_restart<T>(attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + RESTART_TIMEOUT;
    loop {
        match attempt().await {
            Err(error) if Instant::now() < deadline => info!("{error:#}; trying again"),
            outcome => return outcome,
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}
