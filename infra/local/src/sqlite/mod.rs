//! The store and the blobs, in one SQLite file.

mod files;
mod kept;
mod layout;
mod log;
mod read;
mod write;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use livewell_protocol::Time;
use livewell_relay::ports::{BlobKey, Blobs, Expect, Fault, Item, Key, Scan, Scanned, Store, Write};
use rusqlite::Connection;

use self::kept::{KEPT, KeptRows};
use self::layout::Place;
use self::log::Log;
use self::read::Readers;
use self::write::{Step, Writer};
use crate::StartError;

/// A read of up to this many rows is short.
const SHORT_READ: usize = 256;
/// And of this many, short enough for a write to wait behind it.
const TINY_READ: usize = 48;

pub struct Sqlite {
    readers: Arc<Readers>,
    writer: Writer,
    log: Log,
    kept: Arc<KeptRows>,
}

impl Sqlite {
    /// Creates the folder and the database if they are missing, and brings an older database up to date.
    pub fn open(dir: &Path) -> Result<Self, StartError> {
        let files::Opened { path, writer, checkpointer, log, lock } = files::open(dir)?;
        let kept = Arc::<KeptRows>::default();
        let (writer, log) = (Writer::new(writer, kept.clone()), Log::start(checkpointer, log, lock));
        Ok(Self { readers: Readers::new(path), writer, log, kept })
    }

    /// Deletes the rows and blobs that had expired by `now`, in small steps between other writes. New rows reuse
    /// their pages.
    pub async fn expire(&self, now: Time) -> Result<(), Fault> {
        while self.writer.run(vec![Step::Expire(now)], true).await? == [true] {}
        Ok(())
    }

    /// Finishes the writes under way, folds the log into the database, and frees the folder. Later writes fail.
    pub async fn close(&self) {
        self.readers.close();
        self.writer.close().await;
        self.log.close().await;
    }

    /// Reads `rows` at most.
    async fn read<T: Send + 'static>(
        &self,
        rows: usize,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        // A loop of short reads would otherwise never let another task run.
        tokio::task::consume_budget().await;
        if let Some(db) = (rows <= TINY_READ && !self.log.is_crowded()).then(|| self.writer.idle()).flatten() {
            return read(&db).map_err(fault);
        }
        self.readers.run(rows <= SHORT_READ, read).await
    }

    async fn write_blob(&self, key: BlobKey, item: Option<Item>) -> Result<(), Fault> {
        let step = Step::Write { place: key.into(), item, expect: Expect::Anything };
        self.writer.run(vec![step], false).await.map(drop)
    }
}

/// SQLite's messages hold no bound value, so they are safe in a log.
fn fault(error: impl Display) -> Fault {
    Fault(format!("SQLite: {error}"))
}

#[async_trait]
impl Store for Sqlite {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, Fault> {
        if let [key] = keys {
            let place = Place::from(key);
            let read = self.read(1, move |db| read::get(db, &place));
            return Ok(vec![if key.part.space == KEPT { self.kept.get_or(key, read).await? } else { read.await? }]);
        }
        let places: Vec<Place> = keys.iter().map(Place::from).collect();
        self.read(keys.len(), move |db| read::get_many(db, &places)).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Scanned, Fault> {
        let scan = scan.clone();
        self.read(scan.limit, move |db| read::scan(db, &scan)).await
    }

    async fn write(&self, writes: Vec<Write>) -> Result<Vec<bool>, Fault> {
        if writes.is_empty() {
            return Ok(Vec::new());
        }
        let step = |Write { key, item, expect }| Step::Write { place: Place::from(&key), item, expect };
        self.writer.run(writes.into_iter().map(step).collect(), self.log.is_crowded()).await
    }

    async fn flush(&self) -> Result<(), Fault> {
        self.log.flush().await
    }
}

#[async_trait]
impl Blobs for Sqlite {
    async fn put(&self, key: BlobKey, value: Bytes) -> Result<(), Fault> {
        self.write_blob(key, Some(Item { version: 0, expires_at: Some(key.expires_at), tag: 0, value })).await
    }

    async fn get(&self, key: BlobKey) -> Result<Option<Bytes>, Fault> {
        Ok(self.readers.run(false, move |db| read::get(db, &key.into())).await?.map(|item| item.value))
    }

    async fn delete(&self, key: BlobKey) -> Result<(), Fault> {
        self.write_blob(key, None).await
    }
}
