//! Reads, on connections of their own, so that they never wait for a commit.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use livewell_protocol::Time;
use livewell_relay::ports::{Fault, Item, Scan, Scanned};
use rusqlite::{Connection, OptionalExtension, Row};
use tokio::sync::Semaphore;

use super::layout::Place;
use super::{fault, files};

/// A scan stops once it holds this much, whatever its limit.
const SCAN_BYTES: usize = 1024 * 1024;

/// How many long reads run at once. Each takes a thread and a connection.
const LONG_READS: usize = 4;

pub struct Readers {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    long_reads: Arc<Semaphore>,
}

impl Readers {
    pub fn new(path: PathBuf) -> Arc<Self> {
        Arc::new(Self { path, idle: Mutex::default(), long_reads: Arc::new(Semaphore::new(LONG_READS)) })
    }

    /// A short read takes less time than handing it to another thread would, so it runs on the caller's.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        short: bool,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        if short {
            return self.with_connection(read);
        }
        let (readers, turn) = (self.clone(), self.long_reads.clone().acquire_owned().await.map_err(fault)?);
        let long_read = move || {
            let _turn = turn;
            readers.with_connection(read)
        };
        tokio::task::spawn_blocking(long_read).await.map_err(fault)?
    }

    fn with_connection<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Fault> {
        let idle = self.idle.lock().map_err(fault)?.pop();
        let db = idle.map_or_else(|| files::connect(&self.path), Ok).map_err(fault)?;
        let found = read(&db).map_err(fault)?;
        self.idle.lock().map_err(fault)?.push(db);
        Ok(found)
    }

    pub fn close(&self) {
        if let Ok(mut idle) = self.idle.lock() {
            idle.clear();
        }
    }
}

pub fn get(db: &Connection, place: &Place) -> rusqlite::Result<Option<Item>> {
    db.prepare_cached(place.table.get)?.query_row([&place.key], item).optional()
}

pub fn get_many(db: &Connection, places: &[Place]) -> rusqlite::Result<Vec<Option<Item>>> {
    // One transaction takes the file's lock once for all the keys.
    let transaction = db.unchecked_transaction()?;
    places.iter().map(|place| get(&transaction, place)).collect()
}

pub fn scan(db: &Connection, scan: &Scan) -> rusqlite::Result<Scanned> {
    let from = Place::new(scan.part, &scan.from);
    let to = scan.to.as_ref().map_or_else(|| Place::end(scan.part), |to| Place::new(scan.part, to));
    let sort_starts_at = from.key.len() - scan.from.len();
    let sql = from.table.scan[usize::from(scan.tag.is_some())][usize::from(scan.descending)];
    let mut statement = db.prepare_cached(sql)?;
    let mut rows = match scan.tag {
        Some(tag) => statement.query((&from.key, &to.key, tag))?,
        None => statement.query((&from.key, &to.key))?,
    };
    let (mut found, mut bytes) = (Scanned::default(), 0);
    while let Some(row) = rows.next()? {
        if found.rows.len() >= scan.limit || bytes >= SCAN_BYTES {
            found.stopped_at = found.rows.last().map(|(sort, _)| sort.clone());
            break;
        }
        let item = item(row)?;
        bytes += item.value.len();
        found.rows.push((row.get_ref(4)?.as_blob()?[sort_starts_at..].to_vec(), item));
    }
    Ok(found)
}

fn item(row: &Row) -> rusqlite::Result<Item> {
    Ok(Item {
        version: row.get::<_, i64>(0)?.cast_unsigned(),
        expires_at: row.get::<_, Option<i64>>(1)?.map(|micros| Time::from_micros(micros.cast_unsigned())),
        tag: row.get(2)?,
        value: Bytes::copy_from_slice(row.get_ref(3)?.as_blob()?),
    })
}
