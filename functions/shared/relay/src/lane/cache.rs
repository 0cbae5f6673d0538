//! What an instance remembers of lanes: their sources, which saves a read for each webhook, and their listeners,
//! which saves a round trip after a quiet spell.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use futures_util::future::try_join;
use futures_util::lock::{Mutex as AsyncMutex, OwnedMutexGuard};
use livewell_protocol::{SourceId, Time};

use super::presence::Sightings;
use super::{Lane, Member};
use crate::record::{LaneId, SourceRecord};
use crate::{Relay, Result};

/// A change of settings tells each lane at once. This bounds the harm if that step is cut short.
const LIFE: Duration = Duration::from_secs(60);

/// Lanes come and go, so past this many the instance forgets them all.
const MAX_LANES: usize = 1000;

type Sources = HashMap<SourceId, (Time, Arc<SourceRecord>)>;

#[derive(Default)]
pub struct Cache {
    sources: Mutex<Sources>,
    members: Mutex<HashMap<LaneId, Vec<Member>>>,
    pumping: Mutex<HashMap<LaneId, Weak<AsyncMutex<()>>>>,
}

impl Cache {
    /// Two rounds of one lane at once would both read its requests, and only one could claim them.
    pub(super) async fn take_turn(&self, id: LaneId) -> OwnedMutexGuard<()> {
        let turn = {
            let mut pumping = self.pumping.lock().unwrap_or_else(PoisonError::into_inner);
            pumping.retain(|_, turn| turn.strong_count() > 0);
            let turn = pumping.get(&id).and_then(Weak::upgrade).unwrap_or_default();
            pumping.insert(id, Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }

    fn sources(&self) -> MutexGuard<'_, Sources> {
        self.sources.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn members(&self) -> MutexGuard<'_, HashMap<LaneId, Vec<Member>>> {
        self.members.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Relay {
    pub(super) fn remember(&self, lane: &Lane) {
        let mut lanes = self.cache.members();
        if lanes.len() > MAX_LANES {
            lanes.clear();
        }
        lanes.insert(lane.id, lane.members.clone());
    }

    /// Reads beside a lane's row what that row called for last time, and would otherwise have to wait for it.
    pub(super) async fn read_ahead(&self, id: LaneId) -> Result<Sightings> {
        let members = self.cache.members().get(&id).cloned();
        let is_cached = self.cache.sources().get(&id.source).is_some_and(|(until, _)| self.now() < *until);
        let source =
            async { if members.is_none() || is_cached { Ok(None) } else { self.source_for(id.source, None).await } };
        Ok(try_join(source, self.sightings_of(members.iter().flatten().collect(), false)).await?.1)
    }

    /// The source's settings are as new as the lane has been told of; its groups may be older.
    pub(crate) async fn source_for(&self, id: SourceId, lane: Option<&Lane>) -> Result<Option<Arc<SourceRecord>>> {
        let now = self.now();
        let cached = self.cache.sources().get(&id).cloned().filter(|(until, _)| now < *until);
        if let Some((_, source)) =
            cached.filter(|(_, source)| lane.is_some_and(|lane| lane.source_revision <= source.revision))
        {
            return Ok(Some(source));
        }
        let source = self.load_source(id).await?.map(Arc::new);
        let mut entries = self.cache.sources();
        entries.retain(|known, (until, _)| now < *until && *known != id);
        entries.extend(source.clone().map(|source| (id, (now + LIFE, source))));
        Ok(source)
    }
}
