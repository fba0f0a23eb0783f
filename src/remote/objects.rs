//! A team's object store, for what is too large for a message. Each object is read once, and then deleted.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use async_nats::jetstream::object_store::ObjectMetadata;
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use super::broker::patiently;
use super::{Id, Post};

const UNUSABLE: &str = "cannot use the NATS object store";

impl Post {
    pub async fn put_file(&self, path: &Path) -> Result<Id> {
        patiently(async || self.put(File::open(path).await?).await).await
    }

    pub(super) async fn put_bytes(&self, bytes: &[u8]) -> Result<Id> {
        patiently(async || self.put(bytes).await).await
    }

    pub async fn take_file(&self, id: Id, path: &Path) -> Result<()> {
        patiently(async || self.take(id, File::create(path).await?).await.map(drop)).await
    }

    pub(super) async fn take_bytes(&self, id: Id) -> Result<Vec<u8>> {
        patiently(async || self.take(id, Vec::new()).await).await
    }

    async fn put(&self, mut content: impl AsyncRead + Unpin) -> Result<Id> {
        let (id, chunk) = (
            Id::random(),
            self.broker.client.server_info().max_payload / 2,
        );
        let about = ObjectMetadata {
            name: id.to_string(),
            chunk_size: Some(chunk.min(128 << 10)),
            ..Default::default()
        };
        self.objects
            .put(about, &mut content)
            .await
            .context(UNUSABLE)?;
        Ok(id)
    }

    async fn take<Sink: AsyncWrite + Unpin>(&self, id: Id, mut into: Sink) -> Result<Sink> {
        let object = self.objects.get(id.to_string()).await.context(UNUSABLE)?;
        let size = object.info.size as u64;
        ensure!(
            tokio::io::copy(&mut object.take(size), &mut into).await? == size,
            "an object came incomplete"
        );
        let _ = self.objects.delete(id.to_string()).await;
        Ok(into)
    }
}
