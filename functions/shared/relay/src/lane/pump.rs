//! One round of a lane: read, shelve what was missed, claim what can go, write, push.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::{BoxFuture, try_join3};
use livewell_protocol::frame::Turn;
use livewell_protocol::{GroupId, RequestId, Time};

use super::{Claim, INGEST_DEADLINE, Lane, Stage, Verdict};
use crate::error::log_failure;
use crate::ports::Space;
use crate::record::{DeliveryRecord, LaneId, Place, SourceRecord, Ticket};
use crate::rows::{Listed, MAX_CONFLICTS, Record, contended, delete};
use crate::{Relay, Result};

/// How many tickets a round reads before it knows the lane, how many in search of a probe, and how many it moves.
const FIRST_LOOK: usize = 48;
const FURTHEST_LOOK: usize = 10_000;
pub(super) const BATCH: usize = 256;

/// After this long a pump leaves the rest to a new wake-up.
const BUDGET: Duration = Duration::from_secs(5);

/// Deadlines further off than this are left to the sweep, which comes each minute.
const HORIZON: Duration = Duration::from_secs(80);

/// How far the clocks of two functions may differ before a claim could be dropped too soon.
const SKEW: Duration = Duration::from_secs(1);

const OLD_CLAIM: Duration = Duration::from_secs(10);

/// What the caller knows that the lane's row does not.
#[derive(Debug, Default)]
pub struct Cue {
    /// Look at timers and missed tickets too.
    pub thorough: bool,
    /// These turns have been recorded, so their claims are over.
    pub finished: Vec<Turn>,
    /// A connection's new window.
    pub window: Option<(String, u32)>,
    /// How many tickets the lane is likely to need.
    pub tickets: usize,
    /// Claims that were made before the pump began, so that its scan cannot be too early for their tickets.
    pub known: BTreeSet<(Turn, Time)>,
    /// It is only for new tickets, which a lane that streams will get to anyway.
    pub optional: bool,
}

impl Cue {
    pub fn thorough() -> Self {
        Self { thorough: true, ..Self::default() }
    }
}

#[derive(PartialEq)]
enum Round {
    Done,
    Again,
    Lost,
}

/// The earliest time at which the lane will have something to do without being told.
#[derive(Default)]
pub(super) struct Deadline(Option<Time>);

impl Deadline {
    pub fn at(&mut self, time: Time) {
        self.0 = Some(self.0.map_or(time, |known| known.min(time)));
    }
}

/// The head of the outbox, sorted by what becomes of each ticket.
struct Outbox {
    missed: Vec<Ticket>,
    waiting: Vec<Ticket>,
    /// Set if there are more: requests past this have not been seen.
    seen_to: Option<RequestId>,
}

impl Outbox {
    /// Whether only retries are in view, with more behind them.
    fn hides_new(&self) -> bool {
        self.seen_to.is_some() && self.waiting.iter().all(|it| it.turn.number > 0 && it.place != Place::Manual)
    }
}

impl Relay {
    /// Boxed, so that it is compiled here and not again in each crate that awaits it.
    #[inline(never)]
    pub(crate) fn pump(&self, id: LaneId, mut cue: Cue) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let until = self.now() + BUDGET;
            let mut lost = 0;
            loop {
                match self.round(id, &mut cue).await? {
                    Round::Done => return Ok(()),
                    Round::Lost if lost == MAX_CONFLICTS => return Err(contended()),
                    Round::Lost => lost += 1,
                    Round::Again if self.now() > until => break,
                    Round::Again => {}
                }
            }
            Ok(self.ports.queue.send(&[id.timer()], Duration::ZERO).await?)
        })
    }

    async fn round(&self, id: LaneId, cue: &mut Cue) -> Result<Round> {
        let _turn = self.cache.take_turn(id).await;
        let began = self.now();
        let look = cue.tickets.max(FIRST_LOOK);
        let scan = id.part(Space::Ready).scan(look);
        let (row, ready, foreseen) =
            try_join3(self.load::<Lane>(Lane::key_of(id)), self.list::<Ticket>(&scan), self.read_ahead(id)).await?;
        if cue.optional && row.value.as_ref().is_some_and(|lane| lane.is_streaming(self.now())) {
            return Ok(Round::Done);
        }
        let Some(source) = self.source_for(id.source, row.value.as_ref()).await? else { return Ok(Round::Done) };
        let (has_row, mut expect) = (row.value.is_some(), row.expect);
        let mut lane = row.value.unwrap_or_else(|| Lane::new(&source, id.group));
        if has_row {
            self.remember(&lane);
        }
        Self::note_sightings(&mut lane, &foreseen);
        let sightings = self.sightings(&[&lane], false).await?;
        Self::note_sightings(&mut lane, &sightings);
        let before = lane.clone();
        self.remove_silent(&mut lane, &sightings);

        lane.claims.retain(|claim| !cue.finished.contains(&claim.ticket.turn) && began < claim.ticket.expires_at);
        if let Some((connection, window)) = &cue.window {
            lane.members
                .iter_mut()
                .filter(|it| it.connection == *connection)
                .for_each(|member| member.window = *window);
        }
        let confirmed = drop_answered(&mut lane, &ready, began, &cue.known);
        if lane.wake_at.is_some_and(|at| at <= if cue.thorough { began + SKEW } else { began }) {
            (lane.wake_at, cue.thorough) = (None, true);
        }
        if cue.thorough {
            self.drop_overtaken(&mut lane).await?;
        }
        cue.tickets = lane.claims.len() + lane.room(began).max(FIRST_LOOK);
        let seeks_probe = lane.breaker.probe_at(true).filter(|_| lane.room(began) > 0 && !lane.is_probing());

        let mut deadline = Deadline::default();
        let mut pushes = Vec::new();
        let mut again = self.prepare(&source, &mut lane, cue, &mut deadline).await?;
        if !again {
            again = !ready.expired.is_empty();
            self.apply(ready.expired.iter().cloned().map(delete).collect()).await?;
            let outbox = sort_out(&lane, ready, began, &mut deadline);
            if !outbox.missed.is_empty() {
                let may_be_joined = has_row || source.group(id.group).is_some();
                if may_be_joined && outbox.missed.iter().any(|ticket| ticket.queued_at >= lane.online_since) {
                    // A hello that is being stored may date from before these. This write makes it start over.
                    let fence = self.put(&lane, expect);
                    expect = fence.leaves();
                    if self.write(vec![fence]).await? != [true] {
                        return Ok(Round::Lost);
                    }
                }
                self.shelve(&lane, &outbox.missed).await?;
                cue.tickets = cue.tickets.max(BATCH);
                let done = lane.catch_up.iter_mut().filter(|catch_up| catch_up.stage == Stage::Done);
                done.for_each(|catch_up| catch_up.stage = Stage::Missed);
                let catching_up = lane.catch_up.is_some() && lane.is_online();
                again |= catching_up || outbox.seen_to.is_some() || !outbox.waiting.is_empty();
            } else if seeks_probe.is_some_and(|at| at <= began) && look < FURTHEST_LOOK && outbox.hides_new() {
                // Retries that keep failing must not hide the new delivery that could close the circuit.
                (cue.tickets, again) = (look * 4, true);
            } else if !again {
                seeks_probe.filter(|at| began < *at && outbox.hides_new()).into_iter().for_each(|at| deadline.at(at));
                let (candidates, more) = self.candidates(&mut lane, outbox, cue, began).await?;
                let claimed = self.claim(&source, &mut lane, candidates, &confirmed, &mut deadline).await?;
                lane.backlog |= more;
                again = claimed.tidied || (more && look < cue.tickets && lane.room(began) > 0);
                pushes = claimed.pushes;
                if !pushes.is_empty() {
                    lane.keep_streaming(self.now(), &mut deadline);
                }
            }
        }

        let is_sooner = |at: &Time| *at <= began + HORIZON && lane.wake_at.is_none_or(|known| *at < known);
        let wake_at = deadline.0.filter(is_sooner);
        if has_row && (lane != before || wake_at.is_some()) {
            lane.wake_at = wake_at.or(lane.wake_at);
            if self.write(vec![self.put(&lane, expect)]).await? != [true] {
                return Ok(Round::Lost);
            }
        }
        cue.finished.clear();
        cue.optional = false;
        again |= self.push(&source, id.group, pushes).await?;
        if let Some(at) = wake_at {
            log_failure("set a timer", self.ports.queue.send(&[id.timer()], at - self.now()).await);
        }
        Ok(if again { Round::Again } else { Round::Done })
    }

    /// Drops old claims whose turn is over, in case whoever recorded it did not get as far as the lane.
    async fn drop_overtaken(&self, lane: &mut Lane) -> Result<()> {
        let old = self.now() - OLD_CLAIM;
        let keys = lane.claims.iter().filter(|claim| claim.at < old).map(|it| DeliveryRecord::key_of(it.ticket.id()));
        let rows = self.load_all::<DeliveryRecord>(keys.collect()).await?;
        for delivery in rows.into_iter().filter_map(|row| row.value) {
            lane.claims.retain(|claim| claim.ticket.id() != delivery.id || claim.ticket.counts_for(&delivery));
        }
        Ok(())
    }

    /// Does one step of what must come before anything is claimed. Says whether the outbox must be read again.
    async fn prepare(
        &self,
        source: &SourceRecord,
        lane: &mut Lane,
        cue: &Cue,
        deadline: &mut Deadline,
    ) -> Result<bool> {
        let has_timers = lane.id.group != GroupId::NONE && (cue.thorough || lane.reviving);
        Ok((has_timers && self.promote(lane, deadline).await?) || self.adopt(source, lane, deadline).await?)
    }

    /// The tickets that may be claimed, manual retries first and then oldest first, and whether there are more.
    async fn candidates(&self, lane: &mut Lane, outbox: Outbox, cue: &Cue, began: Time) -> Result<(Vec<Ticket>, bool)> {
        let Outbox { mut waiting, mut seen_to, .. } = outbox;
        let (id, open) = (lane.id, lane.is_online() && !lane.is_suspended());
        // Until then, one that arrived just before the listener may be stored late, and shelved by a slower pump.
        let settled = lane.online_since + INGEST_DEADLINE < began;
        if let Some(catch_up) = lane.catch_up.as_mut().filter(|it| open && (it.stage == Stage::Missed || cue.thorough))
        {
            let (from, to) = (RequestId::first_at(catch_up.from), RequestId::first_at(Time::MAX));
            let missed = self.list::<Ticket>(&Place::Missed.scan(id, from, to, cue.tickets)).await?;
            let stopped_at = missed.stopped_at.as_deref().and_then(Place::request_in);
            catch_up.stage =
                if settled && missed.records.is_empty() && stopped_at.is_none() { Stage::Done } else { Stage::Missed };
            if !missed.expired.is_empty() {
                self.apply(missed.expired.into_iter().map(delete).collect()).await?;
                self.ports.queue.send(&[id.wake()], Duration::ZERO).await?;
            }
            // The lane was read before this scan, so a claim whose ticket it passed without finding has been answered.
            let found: BTreeSet<Turn> = missed.records.iter().map(|ticket| ticket.turn).collect();
            lane.claims.retain(|Claim { ticket, .. }| {
                let passed = (from..stopped_at.unwrap_or(to)).contains(&ticket.id().request);
                ticket.place != Place::Missed || !passed || found.contains(&ticket.turn)
            });
            seen_to = [seen_to, stopped_at].into_iter().flatten().min();
            waiting.extend(missed.records);
            waiting
                .retain(|ticket| ticket.place == Place::Manual || seen_to.is_none_or(|to| ticket.id().request <= to));
            waiting.sort_by_key(|ticket| (ticket.place != Place::Manual, ticket.id()));
        }
        let mut taken: BTreeSet<_> = lane.claims.iter().map(|claim| claim.ticket.id()).collect();
        waiting.retain(|ticket| taken.insert(ticket.id()));
        Ok((waiting, seen_to.is_some()))
    }
}

/// Drops the claims whose tickets have left the outbox, and returns them as `(listener, turn)`.
/// This is what lets a lone result be recorded without a write to the lane.
fn drop_answered(
    lane: &mut Lane,
    ready: &Listed<Ticket>,
    began: Time,
    known: &BTreeSet<(Turn, Time)>,
) -> Vec<(u32, Turn)> {
    let queued: BTreeSet<Turn> = ready.records.iter().map(|ticket| ticket.turn).collect();
    let answered = lane.claims.extract_if(.., |claim| {
        let ticket = &claim.ticket;
        // A claim made since the scan began may be for a ticket that the scan was too early to see.
        ticket.place != Place::Missed
            && (claim.at + SKEW < began || known.contains(&(ticket.turn, claim.at)))
            && !queued.contains(&ticket.turn)
            && ready.stopped_at.as_ref().is_none_or(|last| ticket.key().sort <= *last)
    });
    answered.map(|claim| (claim.listener, claim.ticket.turn)).collect()
}

fn sort_out(lane: &Lane, ready: Listed<Ticket>, began: Time, deadline: &mut Deadline) -> Outbox {
    let last_seen = |sort: Vec<u8>| match ready.records.last() {
        Some(last) if last.place == Place::Manual => Some(RequestId::first_at(Time::ZERO)),
        _ => Place::request_in(&sort),
    };
    let mut outbox = Outbox { missed: Vec::new(), waiting: Vec::new(), seen_to: ready.stopped_at.and_then(last_seen) };
    let mut spoken_for: BTreeSet<_> = lane.claims.iter().map(|claim| claim.ticket.id()).collect();
    for ticket in ready.records {
        if ticket.queued_at > began {
            // The scan is no snapshot: it may have missed an older ticket, and the lane may have changed since.
            deadline.at(ticket.queued_at);
        } else if spoken_for.insert(ticket.id()) {
            match lane.judge(&ticket, began) {
                Verdict::Miss => outbox.missed.push(ticket),
                Verdict::Send => outbox.waiting.push(ticket),
                Verdict::Hold => {}
            }
        }
    }
    if !outbox.waiting.is_empty() && !lane.is_online() && !lane.is_durable() {
        deadline.at(lane.grace_until);
    }
    outbox
}
