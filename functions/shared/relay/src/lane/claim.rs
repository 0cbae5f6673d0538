//! Giving tickets to listeners: choosing, checking against the store, and packing into frames.

use std::time::Duration;

use futures_util::future::{join_all, try_join};
use livewell_protocol::api::{DeliveryStatus, RequestKind, Trigger};
use livewell_protocol::frame::{self, MAX_FRAME_BYTES, Parcel, Push, Turn};
use livewell_protocol::{GroupId, Time};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::pump::Deadline;
use super::{Claim, Lane, Member};
use crate::ports::Sent;
use crate::record::{DeliveryRecord, Place, RequestRecord, SourceRecord, Ticket};
use crate::rows::{Record, Row, delete};
use crate::{Relay, Result};

/// Bounds the lane's row, whatever the windows of its listeners add up to.
const MAX_CLAIMS: usize = 1024;

/// A ticket is written beside its request, not after it. If the request is still missing after this long, ingest
/// has failed and the sender has been told.
pub const INGEST_DEADLINE: Duration = Duration::from_secs(30);

/// What a push may spend on parcels. The rest is for the source and the confirmations.
const PARCEL_BYTES: usize = MAX_FRAME_BYTES - 4000;
const MAX_CONFIRMED: usize = 16;

pub(super) struct Claimed {
    /// `(connection, frame)`, to be sent once the lane is stored.
    pub pushes: Vec<(String, String)>,
    /// Tickets that no longer counted were removed, so others may have come into view.
    pub tidied: bool,
}

/// `ToListener::Push`, with parcels that have been encoded in order to measure them.
#[derive(Serialize)]
struct Frame {
    push: Push<Box<RawValue>>,
}

impl Lane {
    pub(super) fn is_probing(&self) -> bool {
        self.claims.iter().any(|claim| claim.probe)
    }

    /// How many more deliveries its listeners would take.
    pub(super) fn room(&self, now: Time) -> usize {
        let free: u32 =
            self.takers(now).map(|member| member.window.saturating_sub(self.in_hand(member.listener))).sum();
        (free as usize).min(MAX_CLAIMS.saturating_sub(self.claims.len()))
    }

    /// Whether the delivery is this group's and has never been pushed, so that its row can have nothing to say.
    fn is_untried(&self, ticket: &Ticket) -> bool {
        let id = ticket.id();
        ticket.trigger == Trigger::Initial
            && id.slot == self.id.group
            && self.claimed_to.is_some_and(|to| to < id.request.received_at())
    }

    fn add_claims(&mut self, claims: Vec<Claim>, now: Time) {
        if let Some(newest) = claims.iter().map(|claim| claim.ticket.id().request.received_at()).max() {
            // The row may have taken the place of a forgotten group's, which had claims of its own.
            self.claimed_to = Some(self.claimed_to.unwrap_or(now).max(newest));
        }
        self.claims.extend(claims);
    }

    /// While the circuit is open, keeps only manual retries and at most one probe.
    fn let_through(&self, tickets: &mut Vec<Ticket>, now: Time, deadline: &mut Deadline) {
        if self.breaker.probe_at(false).is_none() {
            return;
        }
        let held: Vec<Ticket> = tickets.extract_if(.., |ticket| ticket.place != Place::Manual).collect();
        // Prefer a delivery that has not failed, and then any but the last probe: the fault may be its own.
        let probe = held.into_iter().min_by_key(|ticket| {
            (ticket.turn.number > 0, Some(ticket.id()) == self.breaker.last_probe(), ticket.turn.number)
        });
        let Some(probe) = probe.filter(|_| !self.is_probing()) else { return };
        match self.breaker.probe_at(probe.turn.number == 0) {
            Some(at) if now < at => deadline.at(at),
            _ => tickets.push(probe),
        }
    }
}

impl Relay {
    pub(super) async fn claim(
        &self,
        source: &SourceRecord,
        lane: &mut Lane,
        mut tickets: Vec<Ticket>,
        confirmed: &[(u32, Turn)],
        deadline: &mut Deadline,
    ) -> Result<Claimed> {
        let (now, waiting) = (self.now(), tickets.len());
        lane.let_through(&mut tickets, now, deadline);
        tickets.truncate(lane.room(now));
        lane.backlog = tickets.len() < waiting;
        lane.active().filter(|_| lane.backlog).filter_map(|it| it.rests_until(now)).for_each(|at| deadline.at(at));
        let (good, tidied) = self.check(source, lane, tickets).await?;

        let mut hands: Vec<(&Member, u32, Vec<Box<RawValue>>)> =
            lane.takers(now).map(|member| (member, lane.in_hand(member.listener), Vec::new())).collect();
        let mut claims = Vec::new();
        for (ticket, request, delivery) in good {
            let with_room = hands.iter_mut().filter(|(member, in_hand, _)| *in_hand < member.window);
            // A retry avoids the listeners that have been failing.
            let failures = |member: &Member| if ticket.turn.number > 0 { member.standing.failures } else { 0 };
            let best = with_room.min_by_key(|(member, in_hand, _)| (failures(member), *in_hand, member.pushes));
            let Some((member, in_hand, parcels)) = best else { break };
            let probe = ticket.place != Place::Manual && lane.breaker.probe_at(false).is_some();
            parcels.push(parcel(&ticket, request, &delivery, probe));
            *in_hand += 1;
            claims.push(Claim { ticket, listener: member.listener, at: now, probe, counted: false });
        }

        let hands: Vec<_> = hands.into_iter().map(|(member, _, parcels)| (member.listener, parcels)).collect();
        lane.add_claims(claims, now);
        let mut pushes = Vec::new();
        for (listener, parcels) in hands {
            let Some(member) = lane.member_mut(listener) else { continue };
            let mut confirmed = confirmed.iter().filter(|(to, _)| *to == listener).map(|(_, turn)| *turn);
            for parcels in pack(parcels) {
                let confirmed = confirmed.by_ref().take(MAX_CONFIRMED).collect();
                let push =
                    Push { epoch: member.epoch, number: member.pushes, source: source.info(), parcels, confirmed };
                pushes.push((member.connection.clone(), frame::encode(&Frame { push })));
                member.pushes += 1;
            }
        }
        Ok(Claimed { pushes, tidied })
    }

    /// Reads what each ticket is for, returns those that count, and removes those that never will.
    async fn check(
        &self,
        source: &SourceRecord,
        lane: &Lane,
        tickets: Vec<Ticket>,
    ) -> Result<(Vec<(Ticket, RequestRecord, DeliveryRecord)>, bool)> {
        let requests = self.load_run(tickets.iter().map(|ticket| RequestRecord::key_of(ticket.id().request)).collect());
        let tried = tickets.iter().filter(|ticket| !lane.is_untried(ticket));
        let deliveries = self.load_run(tried.map(|ticket| DeliveryRecord::key_of(ticket.id())).collect());
        let (requests, deliveries): (Vec<Row<RequestRecord>>, Vec<Row<DeliveryRecord>>) =
            try_join(requests, deliveries).await?;
        let (mut deliveries, now) = (deliveries.into_iter(), self.now());
        let (mut good, mut spent, mut orphans, mut changes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (ticket, request) in tickets.into_iter().zip(requests) {
            let row = (!lane.is_untried(&ticket)).then(|| deliveries.next()).flatten().unwrap_or(Row::ABSENT);
            let mut delivery = ticket.delivery(row.value);
            // A rejected request that is being released gets its tickets first.
            let Some(request) = request.value.filter(|request| request.kind != RequestKind::Rejected) else {
                let may_come = matches!(ticket.trigger, Trigger::Initial | Trigger::CatchUp);
                if !may_come || ticket.queued_at + INGEST_DEADLINE < now {
                    orphans.push(delete(ticket.key()));
                }
                continue;
            };
            let unasked = matches!(ticket.trigger, Trigger::SystemRetry | Trigger::CatchUp);
            if !ticket.counts_for(&delivery) {
                spent.push((ticket, delivery));
            } else if unasked && request.is_stale(source, now) {
                if delivery.timer.is_some() {
                    delivery.rest(DeliveryStatus::Skipped);
                    changes.push(self.put(&delivery, row.expect));
                }
                orphans.push(delete(ticket.key()));
            } else {
                if delivery.group == GroupId::NONE {
                    (delivery.group, delivery.group_name) = (lane.id.group, lane.name.clone());
                    changes.push(self.put(&delivery, row.expect));
                }
                good.push((ticket, request, delivery));
            }
        }
        if self.write(changes).await?.contains(&false) {
            return Ok((Vec::new(), true));
        }
        let tidied = !spent.is_empty() || !orphans.is_empty();
        self.apply(orphans).await?;
        self.spend(spent.iter().map(|(ticket, delivery)| (Some(ticket), delivery))).await?;
        Ok((good, tidied))
    }

    /// Sends the frames, and says whether a listener turned out to be gone. A frame that is lost shows as a gap in
    /// the numbers, and the listener asks again.
    pub(super) async fn push(
        &self,
        source: &SourceRecord,
        group: GroupId,
        pushes: Vec<(String, String)>,
    ) -> Result<bool> {
        let send = async |(connection, frame): (String, String)| match self.ports.push.send(&connection, frame).await {
            Ok(sent) => (sent == Sent::Gone).then_some(connection),
            Err(error) => {
                tracing::warn!(%error, source = %source.id, "could not push");
                None
            }
        };
        let gone: Vec<String> = join_all(pushes.into_iter().map(send)).await.into_iter().flatten().collect();
        if !gone.is_empty() {
            let now = self.now();
            let remove = |lane: &mut Lane| {
                lane.remove_members(|member| gone.contains(&member.connection).then_some(now));
                Ok(())
            };
            self.edit_lane(source, group, remove).await?;
        }
        Ok(!gone.is_empty())
    }
}

fn parcel(ticket: &Ticket, request: RequestRecord, delivery: &DeliveryRecord, probe: bool) -> Box<RawValue> {
    let encode = |parcel: &Parcel| to_raw_value(parcel).expect("parcels hold only plain values");
    let parcel = Parcel {
        turn: ticket.turn,
        attempt: delivery.attempt_count() + 1,
        trigger: ticket.trigger,
        urgent: probe || ticket.place == Place::Manual,
        event_type: request.event_type,
        webhook: request.blob.is_none().then_some(request.webhook),
    };
    let whole = encode(&parcel);
    if whole.get().len() < PARCEL_BYTES { whole } else { encode(&Parcel { webhook: None, ..parcel }) }
}

fn pack(parcels: Vec<Box<RawValue>>) -> Vec<Vec<Box<RawValue>>> {
    let (mut frames, mut room) = (Vec::<Vec<_>>::new(), 0);
    for parcel in parcels {
        let size = parcel.get().len() + 1;
        match frames.last_mut().filter(|_| size <= room) {
            Some(frame) => frame.push(parcel),
            None => {
                frames.push(vec![parcel]);
                room = PARCEL_BYTES;
            }
        }
        room -= size;
    }
    frames
}
