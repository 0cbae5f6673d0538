//! Named keys.

use futures_util::future::try_join_all;
use livewell_protocol::api::{ApiError, CreatedKey, ErrorCode, Key, NewKey, Role};
use livewell_protocol::frame::ToListener;
use livewell_protocol::{SourceId, Time, key};
use serde::{Deserialize, Serialize};

use super::{check_name, find_source};
use crate::access::ADMIN_KEY;
use crate::error::{refuse, require};
use crate::ports::{self, Expect};
use crate::record::KEYS;
use crate::rows::{Record, delete};
use crate::{Caller, Relay, Result};

const MAX_KEYS: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct KeyRecord {
    pub hash: String,
    pub name: String,
    pub role: Role,
    /// By id, so that a new source of the same name is not covered. The names are as they were when it was made.
    pub sources: Option<Vec<(SourceId, String)>>,
    pub groups: Vec<String>,
    pub created_at: Time,
}

impl Record for KeyRecord {
    fn key(&self) -> ports::Key {
        Self::key_of(&self.hash)
    }
}

impl KeyRecord {
    pub fn key_of(hash: &str) -> ports::Key {
        KEYS.key(hash)
    }

    pub fn view(&self) -> Key {
        Key {
            name: self.name.clone(),
            role: self.role,
            sources: self.sources.as_ref().map(|sources| sources.iter().map(|(_, name)| name.clone()).collect()),
            groups: self.groups.clone(),
            created_at: Some(self.created_at),
        }
    }
}

impl Relay {
    async fn key_records(&self, caller: &Caller) -> Result<Vec<KeyRecord>> {
        caller.require_everywhere(Role::Admin)?;
        self.list_all(KEYS.scan(500)).await
    }

    /// Newest first, and then the relay's own admin key.
    pub async fn keys(&self, caller: &Caller) -> Result<Vec<Key>> {
        let mut keys: Vec<Key> = self.key_records(caller).await?.iter().map(KeyRecord::view).collect();
        keys.sort_by_key(|key| std::cmp::Reverse(key.created_at));
        keys.push(self.caller(&self.config.admin_key_hash.to_ascii_lowercase()).await?.key);
        Ok(keys)
    }

    pub async fn create_key(&self, caller: &Caller, new: NewKey) -> Result<CreatedKey> {
        caller.require_everywhere(Role::Admin)?;
        let NewKey { name, role, sources, groups } = new;
        require(sources.len() <= 100 && groups.len() <= 100, "a key may name 100 sources and 100 groups at most")?;
        require(
            role != Role::Viewer || groups.is_empty(),
            "a viewer cannot join a group; give the key the member role",
        )?;
        groups.iter().try_for_each(|group| check_name("group", group))?;
        let known = self.all_sources().await?;
        let named = |name: &String| find_source(&known, name).map(|source| (source.id, source.name.clone()));
        let sources = Some(sources.iter().map(named).collect::<Result<Vec<_>>>()?).filter(|it| !it.is_empty());
        let key = key::from_random(self.random_bytes());
        let record =
            KeyRecord { hash: key::hash(&key), name: name.clone(), role, sources, groups, created_at: self.now() };
        let create = async {
            let keys = self.key_records(caller).await?;
            if name == ADMIN_KEY || keys.iter().any(|key| key.name == name) {
                return Err(refuse(ErrorCode::Conflict, format!("there is already a key named {name}")));
            } else if keys.len() >= MAX_KEYS {
                return Err(refuse(ErrorCode::Conflict, format!("a relay has {MAX_KEYS} keys at most; revoke one")));
            }
            self.commit(self.put(&record, Expect::Anything)).await
        };
        self.with_name("key", &name, create).await?;
        let details = record.view();
        let scope = details.sources.as_ref().map_or("every source".into(), |names| names.join(", "));
        let grants = details.groups.iter().map(|group| format!(", granted group {group}")).collect::<String>();
        self.note(caller, format!("created the {role} key {name} for {scope}{grants}")).await;
        Ok(CreatedKey { key, details })
    }

    /// Its browser sessions end with it, since each is checked against its key.
    pub async fn revoke_key(&self, caller: &Caller, name: &str) -> Result<()> {
        let keys = self.key_records(caller).await?;
        require(
            name != ADMIN_KEY,
            "the admin key is the stack's AdminKeyHash, or LIVEWELL_KEY or admin.key for serve; replace it there",
        )?;
        let key = keys.iter().find(|key| key.name == name);
        let key =
            key.ok_or_else(|| refuse(ErrorCode::NotFound, "there is no such key; `livewell keys list` shows them"))?;
        self.commit(delete(key.key())).await?;
        self.note(caller, format!("revoked key {name}")).await;
        let refused =
            ToListener::Refused(ApiError::new(ErrorCode::Unauthorized, format!("key {name} has been revoked")));
        let end = async |id: String| {
            self.tell(&id, &refused).await;
            self.hang_up(&id).await
        };
        let connections = self.connections().await?.into_iter().filter(|it| it.key_hash == key.hash);
        try_join_all(connections.map(|connection| end(connection.id))).await.map(drop)
    }
}
