//! What only DynamoDB does: a throttled batch comes back under status 200, with its items unprocessed.

use livewell_relay::ports::Space;
use livewell_tests::{Throttle, emulated_stores};

use crate::{Subject, item, key, part, put};

#[tokio::test]
async fn a_batch_left_unprocessed_is_asked_for_again() {
    let (store, blobs) = emulated_stores().await;
    let (on, part) = (Subject { store, blobs }, part(Space::Delivery));
    let rows: Vec<_> = (0..2000u16).map(|number| (number.to_be_bytes().to_vec(), item("row"))).collect();
    let keys: Vec<_> = rows.iter().map(|(sort, _)| key(part, sort)).collect();

    // Of 80 batches of writes and 40 of reads, some are all but sure to be hit, and none eight times running.
    let _throttle = Throttle::start(&format!("{:x}", part.id), 0.15, 120).await;
    on.put_all(part, &rows).await;
    for _ in 0..2 {
        let found = on.store.get(&keys).await.unwrap();
        assert!(found.iter().zip(&rows).all(|(found, (_, item))| found.as_ref() == Some(item)));
    }
}

#[tokio::test]
async fn a_table_that_stays_throttled_is_a_fault_and_never_an_empty_answer() {
    let (store, _) = emulated_stores().await;
    let part = part(Space::Delivery);
    let _throttle = Throttle::start(&format!("{:x}", part.id), 1.0, 120).await;
    let keys = [key(part, b"a"), key(part, b"b")];
    for keys in [&keys[..1], &keys] {
        let writes = keys.iter().map(|key| put(key.clone(), item("row"))).collect();
        let (read, written) = tokio::join!(store.get(keys), store.write(writes));
        for fault in [read.unwrap_err(), written.unwrap_err()] {
            assert!(fault.0.to_lowercase().contains("throttl"), "{fault}");
        }
    }
}
