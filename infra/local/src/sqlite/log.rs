//! The disk's side of the write-ahead log, on a thread of its own: flushes, and checkpoints.
//!
//! `synchronous = FULL` adds one thing to `NORMAL`: it flushes the log at each commit, with the write lock held. Here
//! that flush comes after the commit, so that a webhook is on its way to the app while its sender waits for the disk.

use std::fs::File;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use livewell_relay::ports::Fault;
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::fault;

/// How many pages of log are worth a checkpoint, which costs two flushes however few it copies.
const CHECKPOINT_PAGES: i64 = 1024;

/// How often the log's length is looked at while flushes go on, and while there are none.
const BUSY_PAUSE: Duration = Duration::from_millis(50);
const IDLE_PAUSE: Duration = Duration::from_secs(1);

enum Order {
    Flush(oneshot::Sender<Result<(), Fault>>),
    /// The sender is dropped once the files are closed.
    Close(oneshot::Sender<()>),
}

pub struct Log {
    orders: mpsc::Sender<Order>,
    /// Whoever waits for a flush holds a clone.
    waiters: Arc<()>,
}

impl Log {
    /// `lock` is kept until `db` is closed.
    pub fn start(db: Connection, file: File, lock: File) -> Self {
        let (orders, inbox) = mpsc::channel();
        thread::spawn(move || {
            let closer = serve(&db, &inbox, || file.sync_data());
            drop((file, db, lock, closer));
        });
        Self { orders, waiters: Arc::default() }
    }

    /// Whether several are waiting for the disk, as in a flood.
    pub fn is_crowded(&self) -> bool {
        Arc::strong_count(&self.waiters) > 2
    }

    pub async fn flush(&self) -> Result<(), Fault> {
        let _waiting = self.waiters.clone();
        let (answer, answered) = oneshot::channel();
        // A refused order drops its `answer`, which is seen below.
        let _ = self.orders.send(Order::Flush(answer));
        answered.await.map_err(|_| fault("the store is closed"))?
    }

    pub async fn close(&self) {
        let (closer, closed) = oneshot::channel();
        let _ = self.orders.send(Order::Close(closer));
        let _ = closed.await;
    }
}

/// All who ask during one flush share the next.
fn serve(
    db: &Connection,
    inbox: &Receiver<Order>,
    mut sync: impl FnMut() -> std::io::Result<()>,
) -> Option<oneshot::Sender<()>> {
    let (mut flushed, mut looked_at) = (Ok(()), Instant::now());
    loop {
        let first = match inbox.recv_timeout(IDLE_PAUSE) {
            Err(RecvTimeoutError::Disconnected) => return None,
            received => received.ok(),
        };
        let (mut answers, mut closer) = (Vec::new(), None);
        for order in first.into_iter().chain(inbox.try_iter()) {
            match order {
                Order::Flush(answer) => answers.push(answer),
                Order::Close(sender) => closer = Some(sender),
            }
        }
        if !answers.is_empty() {
            // A system does not try again what it failed to write, and a hole in the log would cut off all after it.
            flushed = if flushed.is_ok() { sync().map_err(fault) } else { empty(db) };
            answers.into_iter().for_each(|answer| drop(answer.send(flushed.clone())));
        }
        if closer.is_some() {
            return closer;
        } else if looked_at.elapsed() >= BUSY_PAUSE {
            checkpoint_if_long(db).unwrap_or_else(|error| tracing::warn!(%error, "checkpoint failed"));
            looked_at = Instant::now();
        }
    }
}

/// Moves the whole log into the database, and starts it over.
fn empty(db: &Connection) -> Result<(), Fault> {
    let is_busy = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)).map_err(fault)?;
    if is_busy { Err(fault("the log is still in use after a failed flush")) } else { Ok(()) }
}

fn checkpoint_if_long(db: &Connection) -> rusqlite::Result<()> {
    let waiting = |row: &rusqlite::Row| Ok(row.get::<_, i64>(1)? - row.get::<_, i64>(2)?);
    if db.query_row("PRAGMA wal_checkpoint(NOOP)", [], waiting)? < CHECKPOINT_PAGES { Ok(()) } else { checkpoint(db) }
}

/// Copies the log into the database while writes go on.
pub fn checkpoint(db: &Connection) -> rusqlite::Result<()> {
    db.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sqlite::files;

    #[tokio::test]
    async fn after_a_failed_flush_the_next_one_moves_the_log_into_the_database() {
        let dir = tempfile::tempdir().unwrap();
        let files::Opened { writer, checkpointer, log: file, .. } = files::open(dir.path()).unwrap();
        let ((orders, inbox), mut results) = (mpsc::channel(), vec![Ok(()), Err(std::io::Error::other("bad disk"))]);
        thread::spawn(move || serve(&checkpointer, &inbox, || results.pop().unwrap()));
        let (log, length) = (Log { orders, waiters: Arc::default() }, || file.metadata().unwrap().len());
        let write = || writer.execute("REPLACE INTO state VALUES (x'00', random(), NULL, 0, x'')", []).unwrap();

        write();
        assert!(log.flush().await.unwrap_err().0.contains("bad disk") && length() > 0);
        assert!(log.flush().await.is_ok() && length() == 0);
        write();
        assert!(log.flush().await.is_ok() && length() > 0);
    }
}
