//! A lane's row, and what follows from it without I/O.

use std::time::Duration;

use livewell_protocol::api::{Circuit, Group, GroupAlerts, GroupKind, Listener};
use livewell_protocol::frame::{CatchUp, LaneState, LaneStatus, Turn};
use livewell_protocol::{GroupId, RequestId, Span, Time};
use serde::{Deserialize, Serialize};

use super::INGEST_DEADLINE;
use super::breaker::BreakerState;
use super::rest::Standing;
use crate::ports::{Key, Space};
use crate::record::{LaneId, Place, SourceRecord, Ticket};
use crate::rows::Record;

/// After a listener drops with no goodbye, what arrives waits this long before it is skipped.
pub const GRACE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lane {
    pub id: LaneId,
    pub name: String,
    pub kind: GroupKind,
    /// A cached source older than this must be read again.
    pub source_revision: u32,
    pub members: Vec<Member>,
    pub claims: Vec<Claim>,
    /// The hash of the members' filter.
    pub filter: GroupId,
    /// The start of the group's present stay. What was queued before it was missed.
    pub online_since: Time,
    pub grace_until: Time,
    /// When its last listener went.
    pub left_at: Time,
    pub paused: bool,
    pub breaker: BreakerState,
    pub catch_up: Option<CatchingUp>,
    /// Every request since this has a delivery for the group, or a ticket for one.
    pub complete_from: Time,
    /// The app is back: every retry is due now, unless the app asked for the wait.
    pub reviving: bool,
    /// Tickets are waiting for room.
    pub backlog: bool,
    /// When the earliest timer wake-up that has been sent will come.
    pub wake_at: Option<Time>,
    pub pinged_at: Time,
    pub alerts: GroupAlerts,
    /// Set once the group is forgotten. The row stays until then, to skip tickets that were on their way.
    pub forgotten_until: Option<Time>,
    /// No request that arrived after this has been claimed. `None` if that is not known.
    #[serde(default)]
    pub claimed_to: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub listener: u32,
    pub connection: String,
    pub label: String,
    pub key: String,
    pub epoch: u32,
    pub pushes: u32,
    pub window: u32,
    /// Heartbeats write the connection's row, not this, so this may lag.
    pub seen_at: Time,
    /// It has said goodbye, and is finishing what it holds.
    pub leaving: bool,
    /// Whether its app is up, and since when.
    pub app: Option<(bool, Time)>,
    pub recoveries: u32,
    #[serde(default)]
    pub standing: Standing,
}

/// A ticket that has been pushed to a listener.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub ticket: Ticket,
    pub listener: u32,
    pub at: Time,
    pub probe: bool,
    /// Its outcome has been given to the breaker.
    pub counted: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CatchingUp {
    /// Only requests since this.
    pub from: Time,
    pub stage: Stage,
    /// Until then, requests that arrived just before the group existed may still be stored without it.
    #[serde(default)]
    pub watch_until: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// Taking the tickets of deliveries that have no group.
    Ungrouped {
        then_older: bool,
    },
    /// Making tickets for requests from before the group existed, from this one on.
    Older(RequestId),
    Missed,
    /// Nothing is left, unless a ticket was late.
    Done,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// To be pushed, when there is a listener with room and the circuit allows.
    Send,
    Hold,
    /// Nobody was there for it.
    Miss,
}

impl Record for Lane {
    fn key(&self) -> Key {
        Self::key_of(self.id)
    }

    fn expires_at(&self) -> Option<Time> {
        self.forgotten_until
    }
}

impl Lane {
    pub fn key_of(id: LaneId) -> Key {
        id.part(Space::Lane).key([0])
    }

    /// A lane that has no row yet: offline, with nothing in hand.
    pub fn new(source: &SourceRecord, group: GroupId) -> Self {
        let known = source.group(group);
        let (since, kind) = known.map_or((Time::ZERO, GroupKind::Named), |group| (group.since, group.kind));
        Self {
            id: source.lane(group),
            name: known.map(|group| group.name.clone()).unwrap_or_default(),
            kind,
            source_revision: source.revision,
            members: Vec::new(),
            claims: Vec::new(),
            filter: GroupId::NONE,
            online_since: since,
            grace_until: Time::ZERO,
            left_at: since,
            paused: false,
            breaker: BreakerState::default(),
            catch_up: None,
            // Requests that read the source just before the group was added are stamped a little after `since`.
            complete_from: since + Duration::from_secs(5),
            reviving: false,
            backlog: false,
            wake_at: None,
            pinged_at: since,
            alerts: Self::default_alerts(kind),
            forgotten_until: None,
            claimed_to: None,
        }
    }

    pub fn default_alerts(kind: GroupKind) -> GroupAlerts {
        let if_durable = |secs| (kind == GroupKind::Durable).then_some(Span::secs(secs));
        GroupAlerts { waiting: if_durable(15 * 60), expiring: if_durable(24 * 3600), ..GroupAlerts::default() }
    }

    pub fn is_durable(&self) -> bool {
        self.kind == GroupKind::Durable && self.forgotten_until.is_none()
    }

    /// The members that take new deliveries.
    pub fn active(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.leaving)
    }

    pub fn is_online(&self) -> bool {
        self.active().next().is_some()
    }

    pub fn is_present(&self, now: Time) -> bool {
        self.is_online() || now < self.grace_until
    }

    /// It keeps its tickets until someone resumes it, whoever comes and goes.
    pub fn is_suspended(&self) -> bool {
        self.paused || self.breaker.is_disabled()
    }

    pub fn member(&self, connection: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.connection == connection)
    }

    pub fn member_mut(&mut self, listener: u32) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.listener == listener)
    }

    pub fn claim(&self, turn: Turn) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.ticket.turn == turn)
    }

    pub fn in_hand(&self, listener: u32) -> u32 {
        self.claims.iter().filter(|claim| claim.listener == listener).count() as u32
    }

    /// Takes back what a listener has, but for `holding`.
    pub fn release(&mut self, listener: u32, holding: &[Turn]) {
        self.claims.retain(|claim| claim.listener != listener || holding.contains(&claim.ticket.turn));
    }

    /// Removes the members that `gone` gives a time for. One that had not said goodbye starts the grace.
    pub fn remove_members(&mut self, gone: impl Fn(&Member) -> Option<Time>) {
        for member in std::mem::take(&mut self.members) {
            let Some(at) = gone(&member) else {
                self.members.push(member);
                continue;
            };
            self.release(member.listener, &[]);
            self.left_at = self.left_at.max(at);
            if !member.leaving {
                self.grace_until = self.grace_until.max(at + GRACE);
            }
        }
    }

    pub fn set_catch_up(&mut self, catch_up: Option<CatchUp>, created_at: Time, now: Time) {
        self.catch_up = catch_up.map(|CatchUp { window }| CatchingUp {
            from: window.map_or(Time::ZERO, |window| now - window.0),
            stage: Stage::Ungrouped { then_older: window.is_some() },
            watch_until: Some(created_at + INGEST_DEADLINE).filter(|at| now < *at),
        });
    }

    /// Decides by when the ticket was queued, so that a late wake-up changes nothing.
    pub fn judge(&self, ticket: &Ticket, now: Time) -> Verdict {
        if self.is_suspended() && ticket.place != Place::Manual {
            Verdict::Hold
        } else if self.is_durable() || (self.is_present(now) && ticket.queued_at >= self.online_since) {
            Verdict::Send
        } else {
            Verdict::Miss
        }
    }

    pub fn state(&self, now: Time) -> LaneState {
        LaneState { circuit: self.breaker.circuit(now), paused: self.paused }
    }

    /// Whether tickets judged [`Verdict::Send`] are on their way rather than held.
    pub fn is_moving(&self, now: Time) -> bool {
        self.breaker.circuit(now) == Circuit::Closed && (self.is_online() || !self.is_durable())
    }

    pub fn status_for(&self, member: &Member, now: Time) -> LaneStatus {
        LaneStatus { source: self.id.source, epoch: member.epoch, pushes: member.pushes, state: self.state(now) }
    }

    pub fn last_seen_at(&self) -> Time {
        self.members.iter().map(|member| member.seen_at).fold(self.left_at, Time::max)
    }

    pub fn view(&self, source: &SourceRecord, now: Time) -> Group {
        let listener = |member: &Member| Listener {
            label: member.label.clone(),
            key: member.key.clone(),
            last_heartbeat_at: member.seen_at,
            app_up: member.app.map(|(up, _)| up),
            in_hand: self.in_hand(member.listener),
            resting_until: member.rests_until(now),
        };
        let created_at = source.group(self.id.group).map(|group| group.since);
        Group {
            id: self.id.group,
            name: self.name.clone(),
            kind: self.kind,
            source: source.name.clone(),
            online: self.is_online(),
            paused: self.paused,
            circuit: self.breaker.circuit(now),
            probe_at: self.breaker.probe_at(false),
            last_seen_at: Some(self.last_seen_at()).filter(|at| self.is_online() || Some(*at) != created_at),
            listeners: self.active().map(listener).collect(),
            alerts: self.alerts,
        }
    }
}
