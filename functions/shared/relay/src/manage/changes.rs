//! The record of who changed what.

use std::time::Duration;

use livewell_protocol::Time;
use livewell_protocol::api::{Change, Page, Role};
use serde::{Deserialize, Serialize};

use crate::error::{bad_cursor, log_failure};
use crate::ports::{Expect, Key, Scan};
use crate::record::CHANGES;
use crate::rows::Record;
use crate::{Caller, Relay, Result};

const KEPT: Duration = Duration::from_hours(90 * 24);

#[derive(Serialize, Deserialize)]
struct ChangeRecord {
    change: Change,
    nonce: [u8; 4],
}

impl Record for ChangeRecord {
    fn key(&self) -> Key {
        CHANGES.key([&self.change.at.micros().to_be_bytes()[..], &self.nonce].concat())
    }

    fn expires_at(&self) -> Option<Time> {
        Some(self.change.at + KEPT)
    }
}

impl Relay {
    /// The change has been made, so a failure to note it does not fail the call.
    pub(crate) async fn note(&self, caller: &Caller, what: String) {
        tracing::info!(key = caller.key.name, "{what}");
        let change = Change { at: self.now(), key: caller.key.name.clone(), what };
        let record = ChangeRecord { change, nonce: self.random_bytes() };
        log_failure("record a change", self.commit(self.put(&record, Expect::Anything)).await);
    }

    pub async fn changes(&self, caller: &Caller, cursor: Option<&str>) -> Result<Page<Change>> {
        caller.require_everywhere(Role::Admin)?;
        let decode = |text: &str| data_encoding::HEXLOWER.decode(text.as_bytes()).ok().filter(|key| key.len() == 12);
        let to = cursor.map(|text| decode(text).ok_or_else(bad_cursor));
        let listed =
            self.list::<ChangeRecord>(&Scan { descending: true, to: to.transpose()?, ..CHANGES.scan(50) }).await?;
        let next_cursor = listed.stopped_at.map(|key| data_encoding::HEXLOWER.encode(&key));
        Ok(Page { next_cursor, ..Page::whole(listed.records.into_iter().map(|record| record.change).collect()) })
    }
}
