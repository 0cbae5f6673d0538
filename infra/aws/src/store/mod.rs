//! The store on one DynamoDB table. Every read is consistent, and there is no index and no transaction.

mod dictionary;
mod get;
mod item;
mod scan;
mod write;

use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_dynamodb::types::ConsumedCapacity;
use aws_sdk_dynamodb::{Client, config};
use backon::{BackoffBuilder, ExponentialBuilder};
use livewell_relay::ports::{Fault, Item, Key, Scan, Scanned, Store, Write};

use crate::sdk::{Lazy, lazy, timeouts};

/// A query or a batch of reads may answer with megabytes, and several are parsed at once on a fraction of a core.
const BULK_TIMEOUT: Duration = Duration::from_secs(12);

/// Each call in flight holds a TLS connection, and a function may have 1,024 descriptors.
const CALLS_AT_ONCE: usize = 16;

pub struct Table {
    client: Client,
    bulk: Lazy<Client>,
    name: String,
}

impl Table {
    pub fn new(sdk: &SdkConfig, name: String) -> Self {
        let bulk =
            |sdk: &_| Client::from_conf(config::Builder::from(sdk).timeout_config(timeouts(BULK_TIMEOUT)).build());
        Self { client: Client::new(sdk), bulk: lazy(sdk, bulk), name }
    }
}

#[async_trait]
impl Store for Table {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, Fault> {
        self.get_rows(keys).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Scanned, Fault> {
        self.scan_shards(scan).await
    }

    async fn write(&self, writes: Vec<Write>) -> Result<Vec<bool>, Fault> {
        self.write_rows(writes).await
    }

    /// DynamoDB and S3 have synced every write that they answer.
    async fn flush(&self) -> Result<(), Fault> {
        Ok(())
    }
}

fn units<'a>(consumed: impl IntoIterator<Item = &'a ConsumedCapacity>) -> f64 {
    consumed.into_iter().filter_map(|consumed| consumed.capacity_units).sum()
}

/// The waits before asking again for what a batch left unprocessed, which the SDK's retries do not cover.
struct Patience(backon::ExponentialBackoff);

impl Patience {
    fn new() -> Self {
        let waits = ExponentialBuilder::new().with_min_delay(Duration::from_millis(10)).with_max_times(7).with_jitter();
        Self(waits.build())
    }

    async fn wait(&mut self, operation: &str) -> Result<(), Fault> {
        let wait =
            self.0.next().ok_or_else(|| Fault(format!("{operation}: throttled, items were left unprocessed")))?;
        tokio::time::sleep(wait).await;
        Ok(())
    }
}
