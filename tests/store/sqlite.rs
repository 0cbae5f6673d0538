//! What only SQLite does for itself: expiry, and keeping its files in bounds.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use livewell_local::Sqlite;
use livewell_protocol::Time;
use livewell_relay::ports::{Expect, Item, Space};
use livewell_tests::random_bytes;

use crate::blobs::blob_key;
use crate::{Subject, item, key, part, put};

const HOUR: Duration = Duration::from_hours(1);

fn open(dir: &Path) -> (Arc<Sqlite>, Subject) {
    let sqlite = Arc::new(Sqlite::open(dir).unwrap());
    (sqlite.clone(), Subject { store: sqlite.clone(), blobs: sqlite })
}

fn size(dir: &Path, file: &str) -> u64 {
    dir.join(file).metadata().unwrap().len()
}

#[tokio::test]
async fn expiry_deletes_what_is_due_and_leaves_no_trace_of_it() {
    let dir = tempfile::tempdir().unwrap();
    let ((sqlite, on), now) = (open(dir.path()), Time::now());
    let mut rows = Vec::new();
    for space in Space::ALL {
        for (expires_at, value) in [(Some(now), "due-secret"), (Some(now + 2 * HOUR), "later"), (None, "never")] {
            let row = (key(part(space), b"k"), Item { expires_at, ..item(value) });
            on.write(&row.0, Some(&row.1), Expect::Absent).await;
            rows.push(row);
        }
    }
    let (due, later) = (blob_key(Duration::ZERO), blob_key(2 * HOUR));
    on.blobs.put(due, "due-secret".repeat(10_000).into()).await.unwrap();
    on.blobs.put(later, "later".into()).await.unwrap();

    sqlite.expire(now + HOUR).await.unwrap();
    sqlite.close().await;

    let file = std::fs::read(dir.path().join("livewell.db")).unwrap();
    assert!(!file.windows(10).any(|bytes| bytes == b"due-secret"));
    let (_, on) = open(dir.path());
    for (key, item) in rows {
        assert_eq!(on.get(&key).await, (item.expires_at != Some(now)).then_some(item));
    }
    assert_eq!((on.blobs.get(due).await.unwrap(), on.blobs.get(later).await.unwrap()), (None, Some("later".into())));
}

#[tokio::test]
async fn the_file_stops_growing_once_rows_expire_as_fast_as_they_come() {
    let (dir, part, body) = (tempfile::tempdir().unwrap(), part(Space::Request), random_bytes(3400));
    let mut sizes = Vec::new();
    for round in 0..6_u8 {
        let (sqlite, on) = open(dir.path());
        let expires_at = Some(Time::from_secs(u64::from(round) + 1));
        let row = |n: u16| ([&[round], &n.to_be_bytes()[..]].concat(), Item { expires_at, ..item(body.clone()) });
        on.put_all(part, &(0..600).map(row).collect::<Vec<_>>()).await;
        sqlite.expire(Time::from_secs(round.into())).await.unwrap();
        sqlite.close().await;
        sizes.push(size(dir.path(), "livewell.db"));
    }
    assert!(sizes[1] > sizes[0] * 3 / 2 && sizes[5] < sizes[1] * 21 / 20, "{sizes:?}");
}

#[tokio::test]
async fn the_log_stays_bounded_under_unbroken_writing_and_reading() {
    let (dir, body) = (tempfile::tempdir().unwrap(), random_bytes(60_000));
    let (_, on) = open(dir.path());
    let write_and_read = async |_| {
        let (part, mut longest) = (part(Space::Request), 0);
        for n in 0..=u8::MAX {
            on.store.write(vec![put(key(part, &[n]), item(body.clone()))]).await.unwrap();
            assert!(on.get(&key(part, &[n])).await.is_some());
            longest = longest.max(size(dir.path(), "livewell.db-wal"));
        }
        longest
    };
    // 150 MB in all.
    let longest = join_all((0..10).map(write_and_read)).await.into_iter().max().unwrap();
    assert!(longest < 80_000_000, "the log reached {longest} bytes");
}
