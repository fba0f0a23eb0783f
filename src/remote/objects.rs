//! A team's object store, for what is too large for a message.
//!
//! One side puts an object and sends its id to the other, which takes it. An object is read once,
//! and then deleted. Each transfer is tried for long enough to see the server through a restart.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use async_nats::jetstream::object_store::ObjectMetadata;
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tracing::{debug, info};

use super::{Id, Post, retry};

const MAX_CHUNK_BYTES: usize = 128 << 10;
const STORE_FAILED: &str = "cannot use the NATS object store";

impl Post {
    /// Stores a file's content as a new object.
    pub async fn put_file(&self, path: &Path) -> Result<Id> {
        retry::through_restart(async || {
            let file = File::open(path).await?;
            self.put(file).await
        })
        .await
    }

    /// Moves an object out of the store into a file, whose content it replaces.
    pub async fn take_file(&self, id: Id, path: &Path) -> Result<()> {
        retry::through_restart(async || {
            let mut file = File::create(path).await?;
            self.take(id, &mut file).await
        })
        .await
    }

    pub(super) async fn put_bytes(&self, bytes: &[u8]) -> Result<Id> {
        retry::through_restart(async || self.put(bytes).await).await
    }

    pub(super) async fn take_bytes(&self, id: Id) -> Result<Vec<u8>> {
        retry::through_restart(async || {
            let mut bytes = Vec::new();
            self.take(id, &mut bytes).await?;
            Ok(bytes)
        })
        .await
    }

    async fn put(&self, mut content: impl AsyncRead + Unpin) -> Result<Id> {
        let id = Id::random();
        let metadata = ObjectMetadata {
            name: id.to_string(),
            chunk_size: Some(self.broker.max_message_bytes().min(MAX_CHUNK_BYTES)),
            ..Default::default()
        };

        let stored = self.objects.put(metadata, &mut content).await;
        let bytes = stored.context(STORE_FAILED)?.size;
        debug!(object = %id, bytes, "stored an object");
        Ok(id)
    }

    async fn take(&self, id: Id, destination: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        let name = id.to_string();
        let object = self.objects.get(&name).await.context(STORE_FAILED)?;

        let bytes = object.info.size as u64;
        let copied = tokio::io::copy(&mut object.take(bytes), destination).await?;
        ensure!(copied == bytes, "an object came incomplete");
        debug!(object = %id, bytes, "fetched an object");

        // The transfer has succeeded either way, and an object that stays behind expires.
        if let Err(error) = self.objects.delete(&name).await {
            info!(%error, object = %id, "cannot delete an object");
        }
        Ok(())
    }
}
