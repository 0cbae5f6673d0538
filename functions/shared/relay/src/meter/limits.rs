//! Usage against limits, and the gates that follow from it.

use std::time::Duration;

use futures_util::future::{try_join, try_join_all, try_join3};
use livewell_protocol::api::{AlertKind, Limits, LimitsChange, Role, Scope, Usage};
use livewell_protocol::{SourceId, Time, frame};

use super::{DAY, Meter, month};
use crate::alerts::{Concern, Subject};
use crate::error::require;
use crate::record::{Gate, METERS, SourceRecord};
use crate::rows::Record;
use crate::{Caller, Relay, Result};

/// How long a caller waits for the newest requests to be counted.
const COUNT_TIME: Duration = Duration::from_secs(2);
const NEAR_PERCENT: u128 = 80;

/// Further than this from a monthly limit, the sweep's count comes soon enough: 1,000 a second take longer to get there.
const CLOSE_DELIVERIES: u64 = 100_000;

/// Every source's usage and limits, and the relay's, at one moment.
pub struct Ledger {
    now: Time,
    limits: Limits,
    sources: Vec<SourceRecord>,
    meters: Vec<Meter>,
    /// Those of sources that the caller may not see.
    unseen: Vec<Meter>,
}

/// One set of limits against what has been used of them.
struct Account {
    limits: Limits,
    deliveries: u64,
    bytes: u64,
}

impl Account {
    fn gate(&self, now: Time) -> Gate {
        let until =
            |limit: Option<u64>, used, end| if limit.is_some_and(|limit| used >= limit) { end } else { Time::ZERO };
        let Limits { monthly_deliveries, daily_bytes, soft_monthly_deliveries, lock_retries } = self.limits;
        let (month_end, locking) = (month(now).1, soft_monthly_deliveries.filter(|_| lock_retries));
        let is_close = |limit: u64| limit.saturating_sub(self.deliveries) < CLOSE_DELIVERIES;
        Gate {
            metered: daily_bytes.is_some() || [monthly_deliveries, locking].into_iter().flatten().any(is_close),
            refusing_until: until(monthly_deliveries, self.deliveries, month_end).max(until(
                daily_bytes,
                self.bytes,
                now.floor(DAY) + DAY,
            )),
            retries_locked_until: until(locking, self.deliveries, month_end),
        }
    }

    fn concerns(&self, who: &str) -> Vec<Concern> {
        let refused = "webhooks are refused with 429 and not stored";
        let soft = if self.limits.lock_retries { "manual retries are locked" } else { "webhooks are still stored" };
        let limits = [
            (self.limits.monthly_deliveries, self.deliveries, "monthly deliveries", refused),
            (self.limits.daily_bytes, self.bytes, "daily bytes", refused),
            (self.limits.soft_monthly_deliveries, self.deliveries, "monthly deliveries (soft)", soft),
        ];
        let concern = |(detail, (limit, used, what, effect)): (u8, (Option<u64>, u64, &str, &str))| {
            let limit = limit.filter(|limit| u128::from(used) * 100 >= u128::from(*limit) * NEAR_PERCENT)?;
            let (kind, message) = if used >= limit {
                (AlertKind::LimitReached, format!("{who} has reached its limit of {limit} {what}; {effect}"))
            } else {
                (AlertKind::LimitNear, format!("{who} has used {NEAR_PERCENT}% of its limit of {limit} {what}"))
            };
            Some(Concern { kind, topic: detail, message })
        };
        (0..).zip(limits).filter_map(concern).collect()
    }
}

fn stricter(a: Gate, b: Gate) -> Gate {
    Gate {
        metered: a.metered || b.metered,
        refusing_until: a.refusing_until.max(b.refusing_until),
        retries_locked_until: a.retries_locked_until.max(b.retries_locked_until),
    }
}

impl Ledger {
    fn account(&self, source: Option<&SourceRecord>) -> Account {
        let meters = self.meters.iter().filter(|meter| source.is_none_or(|source| source.id == meter.source));
        self.account_of(source.map_or(self.limits, |source| source.limits), meters)
    }

    fn account_of<'a>(&self, limits: Limits, meters: impl Iterator<Item = &'a Meter>) -> Account {
        let (deliveries, bytes) =
            meters.map(|meter| meter.running.used(self.now)).fold((0, 0), |sum, used| (sum.0 + used.0, sum.1 + used.1));
        Account { limits, deliveries, bytes }
    }

    fn gate(&self, source: &SourceRecord) -> Gate {
        let (own, relay) = (self.account(Some(source)).gate(self.now), self.account(None).gate(self.now));
        stricter(own, relay)
    }

    fn usage(&self, source: Option<&SourceRecord>) -> Usage {
        let account = self.account(source);
        // Other sources count towards the relay's limits, whether or not the caller may see them.
        let relay = self.account_of(self.limits, self.meters.iter().chain(&self.unseen)).gate(self.now);
        let gate = stricter(account.gate(self.now), relay);
        Usage {
            source: source.map(|source| source.name.clone()),
            monthly_deliveries: account.deliveries,
            daily_bytes: account.bytes,
            limits: account.limits,
            refusing_until: Some(gate.refusing_until).filter(|until| self.now < *until),
            retries_locked: self.now < gate.retries_locked_until,
            sources: Vec::new(),
        }
    }

    /// The limits that are near or reached, for the relay and for each source.
    pub fn concerns(&self) -> Vec<(Subject, Vec<Concern>)> {
        let of = |source: &SourceRecord| {
            (Subject::limits(Some(source)), self.account(Some(source)).concerns(&format!("Source {}", source.name)))
        };
        self.sources.iter().map(of).chain([(Subject::limits(None), self.account(None).concerns("The relay"))]).collect()
    }
}

impl Relay {
    async fn ledger(&self) -> Result<Ledger> {
        let (settings, sources, meters) =
            try_join3(self.settings(), self.all_sources(), self.list_all(METERS.scan(500))).await?;
        Ok(Ledger { now: self.now(), limits: settings.limits, sources, meters, unseen: Vec::new() })
    }

    /// What a source's gate should be. It reads no other source, since ingest needs their partition's capacity.
    pub(crate) async fn gate_for(&self, source: &SourceRecord) -> Result<Gate> {
        let (settings, meters) = try_join(self.settings(), self.list_all(METERS.scan(500))).await?;
        Ok(Ledger { now: self.now(), limits: settings.limits, sources: Vec::new(), meters, unseen: Vec::new() }
            .gate(source))
    }

    /// Opens and closes the sources' gates by what has been counted.
    pub(crate) async fn enforce(&self) -> Result<Ledger> {
        let ledger = self.ledger().await?;
        let wrong = ledger.sources.iter().filter(|source| source.gate != ledger.gate(source));
        let mend = |source: &SourceRecord| {
            self.update(source.key(), |row: &mut Option<SourceRecord>| {
                row.iter_mut().for_each(|source| source.gate = ledger.gate(source));
                Ok(())
            })
        };
        try_join_all(wrong.map(mend).collect::<Vec<_>>()).await?;
        Ok(ledger)
    }

    pub(crate) async fn meter_and_enforce(&self, source: SourceId) -> Result<()> {
        let Some(source) = self.load_source(source).await? else { return Ok(()) };
        if self.meter(&source, COUNT_TIME).await? && self.gate_for(&source).await? != source.gate {
            self.enforce().await?;
        }
        Ok(())
    }

    pub async fn usage(&self, caller: &Caller, scope: &Scope) -> Result<Usage> {
        self.usage_within(caller, scope, COUNT_TIME).await
    }

    pub(super) async fn usage_within(&self, caller: &Caller, scope: &Scope, time: Duration) -> Result<Usage> {
        let mut ledger = self.ledger().await?;
        ledger.sources.retain(|source| caller.sees(source.id));
        ledger.unseen = ledger.meters.extract_if(.., |meter| !caller.sees(meter.source)).collect();
        let named = scope
            .source
            .as_deref()
            .map(|name| crate::manage::find_source(&ledger.sources, name).cloned())
            .transpose()?;
        let wanted = |id: SourceId| named.as_ref().is_none_or(|source| source.id == id);
        for source in &ledger.sources {
            if !ledger.meters.iter().any(|meter| meter.source == source.id) {
                ledger.meters.push(Meter::new(source.id));
            }
        }
        let enough = self.now() + time;
        let live = ledger.meters.iter_mut().filter(|meter| meter.expires_at.is_none() && wanted(meter.source));
        try_join_all(live.map(|meter| self.run_on(meter.source, &mut meter.running, enough)).collect::<Vec<_>>())
            .await?;
        let sources =
            ledger.sources.iter().filter(|_| named.is_none()).map(|source| ledger.usage(Some(source))).collect();
        Ok(Usage { sources, ..ledger.usage(named.as_ref()) })
    }

    pub async fn set_limits(&self, caller: &Caller, scope: &Scope, change: LimitsChange) -> Result<Usage> {
        let mut set = Limits::default();
        let mut apply = |limits: &mut Limits| {
            *limits = Limits {
                monthly_deliveries: change.monthly_deliveries.unwrap_or(limits.monthly_deliveries),
                daily_bytes: change.daily_bytes.unwrap_or(limits.daily_bytes),
                soft_monthly_deliveries: change.soft_monthly_deliveries.unwrap_or(limits.soft_monthly_deliveries),
                lock_retries: change.lock_retries.unwrap_or(limits.lock_retries),
            };
            set = *limits;
            let has_soft_limit = limits.soft_monthly_deliveries.is_some();
            require(has_soft_limit || change.lock_retries != Some(true), "locking retries needs a soft monthly limit")
        };
        caller.require(Role::Admin)?;
        let sources = self.sources_in(caller, scope.source.as_deref()).await?;
        let whose = match sources.first().filter(|_| scope.source.is_some()) {
            Some(source) => {
                format!("source {}", self.edit_source(source.id, |source| apply(&mut source.limits)).await?.name)
            }
            None => {
                caller.require_everywhere(Role::Admin)?;
                self.edit_settings(|settings| apply(&mut settings.limits)).await?;
                "the relay".to_owned()
            }
        };
        try_join_all(sources.iter().map(|source| self.meter(source, COUNT_TIME))).await?;
        self.enforce().await?;
        self.note(caller, format!("set the limits of {whose} to {}", frame::encode(&set))).await;
        self.usage(caller, scope).await
    }
}
