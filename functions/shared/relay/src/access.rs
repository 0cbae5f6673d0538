//! Who is calling, and what they may do.

use livewell_protocol::api::{ErrorCode, Key, RelayInfo, Role};
use livewell_protocol::{SourceId, frame, key};
use subtle::ConstantTimeEq;

use crate::error::refuse;
use crate::manage::KeyRecord;
use crate::record::{GroupRef, SourceRecord};
use crate::{Error, Relay, Result};

/// The name of the key whose hash is in the relay's configuration.
pub const ADMIN_KEY: &str = "admin";

/// The holder of a valid key.
#[derive(Debug, Clone)]
pub struct Caller {
    pub key: Key,
    pub(crate) hash: String,
    pub(crate) sources: Option<Vec<SourceId>>,
}

impl Caller {
    pub(crate) fn require(&self, role: Role) -> Result<()> {
        Ok(self.key.require(role)?)
    }

    /// For what concerns the whole relay.
    pub(crate) fn require_everywhere(&self, role: Role) -> Result<()> {
        self.require(role)?;
        let limited = format!("this concerns the whole relay, and key {} is limited to some sources", self.key.name);
        if self.sources.is_none() { Ok(()) } else { Err(refuse(ErrorCode::Forbidden, limited)) }
    }

    /// For joining or pausing a group.
    pub(crate) fn require_group(&self, group: &GroupRef) -> Result<()> {
        self.require(Role::Member)?;
        if self.key.may_join(group.kind, &group.name) {
            return Ok(());
        }
        let (key, group) = (&self.key.name, &group.name);
        let message = format!(
            "key {key} has not been granted the durable group {group}; an admin can create a key with --group {group}"
        );
        Err(refuse(ErrorCode::Forbidden, message))
    }

    pub(crate) fn sees(&self, source: SourceId) -> bool {
        self.sources.as_ref().is_none_or(|sources| sources.contains(&source))
    }

    pub(crate) fn sees_urls(&self) -> bool {
        self.key.role >= Role::Member
    }
}

pub fn unauthorized(message: &str) -> Error {
    tracing::debug!(why = message, "refused a caller");
    refuse(ErrorCode::Unauthorized, message)
}

impl Relay {
    pub async fn authenticate(&self, key: &str) -> Result<Caller> {
        if key.trim().is_empty() {
            return Err(unauthorized("this needs a key; run `livewell login URL`"));
        }
        self.caller(&key::hash(key)).await
    }

    pub(crate) async fn caller(&self, hash: &str) -> Result<Caller> {
        if hash.as_bytes().ct_eq(self.config.admin_key_hash.to_ascii_lowercase().as_bytes()).into() {
            let key =
                Key { name: ADMIN_KEY.into(), role: Role::Admin, sources: None, groups: Vec::new(), created_at: None };
            return Ok(Caller { key, hash: hash.to_owned(), sources: None });
        }
        let record = self.load::<KeyRecord>(KeyRecord::key_of(hash)).await?.value;
        let record =
            record.ok_or_else(|| unauthorized("the relay does not know this key; it may have been revoked"))?;
        let sources = record.sources.as_ref().map(|sources| sources.iter().map(|(id, _)| *id).collect());
        Ok(Caller { key: record.view(), hash: record.hash, sources })
    }

    pub fn info(&self, caller: &Caller) -> RelayInfo {
        RelayInfo {
            version: env!("CARGO_PKG_VERSION").into(),
            protocol: frame::VERSION,
            socket_url: self.config.socket_url.clone(),
            time: self.now(),
            key: caller.key.clone(),
        }
    }

    pub(crate) async fn visible_sources(&self, caller: &Caller) -> Result<Vec<SourceRecord>> {
        let mut sources = self.all_sources().await?;
        sources.retain(|source| caller.sees(source.id));
        Ok(sources)
    }
}
