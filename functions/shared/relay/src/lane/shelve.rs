//! Moving tickets between places. Each move puts before it deletes, so a crash leaves a copy and never a gap.

use livewell_protocol::Time;
use livewell_protocol::api::{DeliveryStatus, GroupKind};

use super::Lane;
use super::pump::{BATCH, Deadline};
use crate::ports::{Expect, Space, Write};
use crate::record::{DeliveryRecord, Place, Ticket};
use crate::rows::{Record, delete};
use crate::{Relay, Result};

impl Relay {
    pub(super) async fn replace_tickets(&self, new: &[Ticket], old: Vec<Write>) -> Result<()> {
        self.apply(new.iter().map(|ticket| self.put(ticket, Expect::Anything)).collect()).await?;
        self.apply(old).await
    }

    /// Removes tickets whose turn is over, once the retry that their delivery is due has a ticket of its own. A manual
    /// retry's takes with it the missed ticket that it overtook.
    pub(super) async fn spend(&self, spent: impl Iterator<Item = (Option<&Ticket>, &DeliveryRecord)>) -> Result<()> {
        let now = self.now();
        let (mut retries, mut old) = (Vec::new(), Vec::new());
        for (ticket, delivery) in spent {
            retries.extend(Ticket::next(delivery, now));
            let overtaken =
                ticket.filter(|it| it.place == Place::Manual).map(|it| Ticket { place: Place::Missed, ..it.clone() });
            old.extend(ticket.into_iter().chain(&overtaken).map(|ticket| delete(ticket.key())));
        }
        self.replace_tickets(&retries, old).await
    }

    /// Marks deliveries that nobody was there for, and keeps their tickets for a catch-up.
    /// A ticket whose delivery someone else changes meanwhile is left to them.
    pub(super) async fn shelve(&self, lane: &Lane, tickets: &[Ticket]) -> Result<()> {
        let rows = self.load_all(tickets.iter().map(|ticket| DeliveryRecord::key_of(ticket.id())).collect()).await?;
        let (mut spent, mut resting, mut writes) = (Vec::new(), Vec::new(), Vec::new());
        for (ticket, row) in tickets.iter().zip(rows) {
            let mut delivery = ticket.delivery(row.value);
            if ticket.counts_for(&delivery) {
                (delivery.group, delivery.group_name) = (lane.id.group, lane.name.clone());
                delivery.rest(DeliveryStatus::Skipped);
                writes.push(self.put(&delivery, row.expect));
                resting.push((ticket, delivery));
            } else {
                spent.push((ticket, delivery));
            }
        }
        let written = self.write(writes).await?;
        let moved: Vec<_> =
            resting.iter().zip(&written).filter(|(_, written)| **written).map(|(pair, _)| pair).collect();
        moved.iter().for_each(|(_, it)| tracing::debug!(delivery = %it.id, status = %it.status, "found no listener"));
        let may_return = lane.forgotten_until.is_none() || lane.kind != GroupKind::Ephemeral;
        let wanted = |delivery: &&DeliveryRecord| delivery.status != DeliveryStatus::Delivered && may_return;
        let missed = moved.iter().map(|(_, delivery)| delivery).filter(wanted);
        let missed: Vec<Ticket> = missed.map(|delivery| Ticket::missed(delivery, lane.id.group)).collect();
        self.replace_tickets(&missed, moved.iter().map(|(ticket, _)| delete(ticket.key())).collect()).await?;
        self.spend(spent.iter().map(|(ticket, delivery)| (Some(*ticket), delivery))).await?;
        self.note_changes(moved.iter().map(|(ticket, _)| ticket.id().request)).await;
        Ok(())
    }

    /// Moves retries that are due into the outbox. Says whether any moved.
    pub(super) async fn promote(&self, lane: &mut Lane, deadline: &mut Deadline) -> Result<bool> {
        let (mut scan, mut due, mut old) = (lane.id.part(Space::Timer).scan(BATCH), Vec::new(), Vec::new());
        loop {
            let (timers, now) = (self.list::<Ticket>(&scan).await?, self.now());
            old.extend(timers.expired.into_iter().map(delete));
            for ticket in timers.records {
                let Place::Timer(at) = ticket.place else { continue };
                let revived = lane.reviving && (at == Time::MAX || ticket.queued_at <= now);
                if now < at && !revived && lane.forgotten_until.is_none() {
                    deadline.at(at);
                    continue;
                }
                // One that only waited for the app is judged by when it failed, so a later stay does not get it unasked.
                let queued_at = if at == Time::MAX { ticket.queued_at } else { at.min(now) };
                old.push(delete(ticket.key()));
                due.push(Ticket { place: Place::Ready, queued_at, ..ticket });
            }
            // Waits that the app asked for must not hide those that its recovery ends.
            let Some(last) = timers.stopped_at.filter(|_| lane.reviving && old.is_empty()) else { break };
            scan.resume(last);
        }
        let moved = !old.is_empty();
        self.replace_tickets(&due, old).await?;
        lane.reviving &= moved;
        Ok(moved)
    }
}
