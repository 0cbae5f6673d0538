//! A ticket asks a lane for one turn of one delivery.
//!
//! It counts only while the delivery is at that turn. So a ticket may be copied, written twice or left behind, and
//! every move is a put followed by a delete that anyone can finish.

use livewell_protocol::api::{DeliveryStatus, Trigger};
use livewell_protocol::frame::Turn;
use livewell_protocol::{DeliveryId, GroupId, RequestId, Time};
use serde::{Deserialize, Serialize};

use super::{AttemptRecord, DeliveryRecord, LaneId, RequestRecord, retry_after};
use crate::ports::{Key, Scan, Space};
use crate::rows::Record;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    /// At the head of the outbox.
    Manual,
    /// In the outbox, by arrival.
    Ready,
    /// Until it is due.
    Timer(Time),
    /// Until the group catches up.
    Missed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub turn: Turn,
    pub group: GroupId,
    pub place: Place,
    pub trigger: Trigger,
    /// The moment by which the group's presence is judged: the arrival, the due time, or the call to retry. For a
    /// timer, the earliest that a recovery may bring it forward to.
    pub queued_at: Time,
    pub expires_at: Time,
    /// The name of the key that asked for a manual retry.
    pub requested_by: Option<String>,
}

impl Record for Ticket {
    fn key(&self) -> Key {
        let lane = LaneId { source: self.id().request.source(), group: self.group };
        let (space, mut sort) = self.place.start();
        sort.extend(self.id().to_bytes());
        sort.extend(self.turn.number.to_be_bytes());
        if self.place == Place::Manual {
            // Removing an earlier call's ticket must not remove a later one's.
            sort.extend(self.queued_at.micros().to_be_bytes());
        }
        lane.part(space).key(sort)
    }

    fn expires_at(&self) -> Option<Time> {
        Some(self.expires_at)
    }
}

impl Place {
    /// Its space, and what its keys start with.
    fn start(self) -> (Space, Vec<u8>) {
        match self {
            Self::Manual => (Space::Ready, vec![0]),
            Self::Ready => (Space::Ready, vec![1]),
            Self::Timer(due) => (Space::Timer, due.micros().to_be_bytes().into()),
            Self::Missed => (Space::Missed, vec![2]),
        }
    }

    /// The tickets here of requests from `from` up to `to`.
    pub fn scan(self, lane: LaneId, from: RequestId, to: RequestId, limit: usize) -> Scan {
        let (space, start) = self.start();
        let key = |id: RequestId| [&start[..], &id.to_bytes()].concat();
        lane.part(space).scan(limit).starting(key(from)).before(key(to))
    }

    /// The request that a key of a [`Place::scan`] is for.
    pub fn request_in(sort: &[u8]) -> Option<RequestId> {
        RequestRecord::id_in(sort.get(1..)?)
    }
}

impl Ticket {
    pub fn new(delivery: &DeliveryRecord, group: GroupId, place: Place, trigger: Trigger, queued_at: Time) -> Self {
        let turn = Turn { id: delivery.id, number: delivery.turn };
        Self { turn, group, place, trigger, queued_at, expires_at: delivery.expires_at, requested_by: None }
    }

    pub fn initial(request: &RequestRecord, slot: GroupId, queued_at: Time) -> Self {
        let delivery = DeliveryRecord::new(request.delivery(slot), request.expires_at);
        Self::new(&delivery, slot, Place::Ready, Trigger::Initial, queued_at)
    }

    pub fn missed(delivery: &DeliveryRecord, group: GroupId) -> Self {
        Self::new(delivery, group, Place::Missed, Trigger::CatchUp, delivery.id.request.received_at())
    }

    /// The ticket that a delivery's row says it should have next.
    pub fn next(delivery: &DeliveryRecord, now: Time) -> Option<Self> {
        let stopped =
            |last: &&AttemptRecord| last.forwarded.ends_catch_up(last.trigger, delivery.turn.saturating_sub(1));
        match delivery.timer {
            Some(due) => {
                let asked = delivery.attempts.last().filter(|_| due < Time::MAX);
                let earliest = now + asked.map(|last| retry_after(&last.forwarded, now)).unwrap_or_default();
                Some(Self::new(delivery, delivery.group, Place::Timer(due), Trigger::SystemRetry, earliest))
            }
            None if delivery.status != DeliveryStatus::Failed => None,
            None => delivery.attempts.last().filter(stopped).map(|_| Self::missed(delivery, delivery.group)),
        }
    }

    pub fn id(&self) -> DeliveryId {
        self.turn.id
    }

    /// The delivery that it is for, given its row if it has one.
    pub fn delivery(&self, row: Option<DeliveryRecord>) -> DeliveryRecord {
        row.unwrap_or_else(|| DeliveryRecord::new(self.id(), self.expires_at))
    }

    pub fn counts_for(&self, delivery: &DeliveryRecord) -> bool {
        self.turn.number == delivery.turn && delivery.is_open_to(self.group)
    }
}
