//! The circuit breaker: holds a lane's deliveries while its app is failing or slow.

use std::time::Duration;

use livewell_protocol::api::{Breaker, Circuit, Forwarded, Trigger};
use livewell_protocol::{DeliveryId, Span, Time};
use serde::{Deserialize, Serialize};

use super::Claim;

/// How many answers are "recent", and how many it takes to judge their speed.
const RECENT: u32 = 50;
const ENOUGH: u32 = 10;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BreakerState {
    phase: Phase,
    /// The different deliveries that have failed in a row, up to the number that opens it.
    failing: Vec<DeliveryId>,
    streak: u32,
    failing_since: Option<Time>,
    /// One bit for each recent answer, set if it was slow, and how many there are.
    slow: (u64, u32),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
enum Phase {
    #[default]
    Closed,
    Open {
        wait: Span,
        probe_at: Time,
        /// A delivery that has failed before may be the one at fault, so its failure as a probe does not make a
        /// new delivery wait any longer.
        new_probe_at: Time,
        last_probe: Option<DeliveryId>,
    },
    Disabled,
}

impl BreakerState {
    pub fn circuit(&self, now: Time) -> Circuit {
        match self.phase {
            Phase::Closed => Circuit::Closed,
            Phase::Open { probe_at, .. } if now < probe_at => Circuit::Open,
            Phase::Open { .. } => Circuit::HalfOpen,
            Phase::Disabled => Circuit::Disabled,
        }
    }

    pub fn is_disabled(&self) -> bool {
        self.phase == Phase::Disabled
    }

    /// While it is open, when a delivery may probe the app. `new` is for one that has had no attempt.
    pub fn probe_at(&self, new: bool) -> Option<Time> {
        let Phase::Open { probe_at, new_probe_at, .. } = self.phase else { return None };
        Some(if new { new_probe_at } else { probe_at })
    }

    pub fn last_probe(&self) -> Option<DeliveryId> {
        let Phase::Open { last_probe, .. } = self.phase else { return None };
        last_probe
    }

    pub fn close(&mut self) {
        *self = Self::default();
    }

    /// There is reason to think that the app has been mended.
    pub fn recover(&mut self, rules: &Breaker) -> bool {
        let recovers = rules.close_on_recovery && !self.is_disabled();
        if recovers {
            self.close();
        }
        recovers
    }

    pub fn observe(&mut self, rules: &Breaker, claim: &Claim, forwarded: &Forwarded, now: Time) {
        let on = |span: Span| span > Span::default();
        let slow = on(rules.slow) && Duration::from_millis(forwarded.duration_ms.into()) > rules.slow.0;
        let failed = forwarded.retryable();
        let closed = self.phase == Phase::Closed;
        let by_hand = claim.ticket.trigger == Trigger::ManualRetry && forwarded.succeeded();
        if !closed && (by_hand || (claim.probe && !self.is_disabled() && !failed && !slow)) {
            return self.close();
        }

        if failed && (rules.failures > 0 || rules.disable_after_failures > 0) {
            let id = claim.ticket.id();
            if !self.failing.contains(&id) || claim.probe {
                self.streak += 1;
                if self.failing.len() < rules.failures.max(1) as usize {
                    self.failing.push(id);
                }
            }
        } else if closed {
            (self.failing, self.streak) = (Vec::new(), 0);
        }
        if on(rules.disable_after) {
            self.failing_since = (!forwarded.succeeded()).then(|| self.failing_since.unwrap_or(now));
        }
        if on(rules.slow) && closed {
            self.slow = ((self.slow.0 << 1 | u64::from(slow)) % (1 << RECENT), (self.slow.1 + 1).min(RECENT));
        }

        let too_many = |limit: u32| limit > 0 && self.streak >= limit;
        let too_long = self.failing_since.is_some_and(|since| now - since >= rules.disable_after.0);
        let too_slow = self.slow.1 >= ENOUGH && self.slow.0.count_ones() * 100 > rules.slow_percent * self.slow.1;
        match self.phase {
            _ if too_many(rules.disable_after_failures) || too_long => self.phase = Phase::Disabled,
            Phase::Closed if too_many(rules.failures) || too_slow => {
                let probe_at = now + rules.wait.0;
                self.phase = Phase::Open { wait: rules.wait, probe_at, new_probe_at: probe_at, last_probe: None };
            }
            Phase::Open { wait, new_probe_at, .. } if claim.probe => {
                let wait = rules.wait_after(wait);
                let probe_at = now + wait.0;
                let new_probe_at = if claim.ticket.turn.number == 0 { probe_at } else { new_probe_at };
                self.phase = Phase::Open { wait, probe_at, new_probe_at, last_probe: Some(claim.ticket.id()) };
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use livewell_protocol::api::BreakerPreset;
    use livewell_protocol::{GroupId, RequestId};

    use super::*;
    use crate::record::{DeliveryRecord, Place, Ticket};

    struct Rig {
        rules: Breaker,
        state: BreakerState,
        now: Time,
    }

    impl Rig {
        fn new(preset: BreakerPreset) -> Self {
            Self { rules: Breaker::preset(preset), state: BreakerState::default(), now: Time::from_secs(1000) }
        }

        fn answer(&mut self, (webhook, turn): (u64, u32), trigger: Trigger, status: u16, duration_ms: u32) -> Circuit {
            let id = DeliveryId { request: RequestId::first_at(Time::from_secs(webhook)), slot: GroupId::NONE };
            let delivery = DeliveryRecord { turn, ..DeliveryRecord::new(id, Time::MAX) };
            let ticket = Ticket::new(&delivery, id.slot, Place::Ready, trigger, self.now);
            let probe = trigger != Trigger::ManualRetry && self.state.probe_at(false).is_some();
            let claim = Claim { ticket, listener: 0, at: self.now, probe, counted: false };
            let forwarded = Forwarded { status: Some(status), duration_ms, ..Forwarded::default() };
            self.state.observe(&self.rules, &claim, &forwarded, self.now);
            self.state.circuit(self.now)
        }

        fn first(&mut self, webhook: u64, status: u16) -> Circuit {
            self.answer((webhook, 0), Trigger::Initial, status, 1)
        }

        fn wait(&self) -> u64 {
            (self.state.probe_at(false).unwrap() - self.now).as_secs()
        }
    }

    #[test]
    fn it_opens_on_the_fourth_different_failure_and_doubles_to_the_limit() {
        let mut rig = Rig::new(BreakerPreset::Default);
        let circuits = [1, 1, 1, 1, 2, 3, 4].map(|webhook| rig.first(webhook, 500));
        assert_eq!(circuits.iter().position(|circuit| *circuit == Circuit::Open), Some(6));
        let waits = [5, 6, 7, 8, 9, 10, 11, 12].map(|webhook| (rig.wait(), rig.first(webhook, 503)).0);
        assert_eq!(waits, [5, 10, 20, 40, 80, 160, 300, 300]);
        assert_eq!(rig.first(13, 200), Circuit::Closed);
    }

    #[test]
    fn an_answer_that_is_not_retried_never_opens_it() {
        let mut rig = Rig::new(BreakerPreset::Default);
        assert!((0..20).all(|webhook| rig.first(webhook, 400) == Circuit::Closed));
    }

    #[test]
    fn a_delivery_that_always_fails_does_not_delay_a_new_one() {
        let mut rig = Rig::new(BreakerPreset::Default);
        (1..=4).for_each(|webhook| _ = rig.first(webhook, 500));
        let first_probe = rig.state.probe_at(true);
        (1..6).for_each(|turn| _ = rig.answer((1, turn), Trigger::SystemRetry, 500, 1));
        assert_eq!((rig.state.probe_at(true), rig.wait()), (first_probe, 160));
    }

    #[test]
    fn gitlab_is_disabled_after_forty_until_a_manual_retry_succeeds() {
        let mut rig = Rig::new(BreakerPreset::Gitlab);
        (1..40).for_each(|webhook| assert_ne!(rig.first(webhook, 500), Circuit::Disabled));
        assert_eq!(rig.wait(), 24 * 3600);
        assert_eq!(rig.first(40, 500), Circuit::Disabled);
        assert!(!rig.state.recover(&rig.rules));
        assert_eq!(rig.answer((1, 1), Trigger::ManualRetry, 500, 1), Circuit::Disabled);
        assert_eq!(rig.answer((1, 2), Trigger::ManualRetry, 200, 1), Circuit::Closed);
    }

    #[test]
    fn graph_holds_when_more_than_a_tenth_are_slow() {
        let mut rig = Rig::new(BreakerPreset::Graph);
        (0..9).for_each(|webhook| _ = rig.first(webhook, 200));
        assert_eq!(rig.answer((9, 0), Trigger::Initial, 200, 3001), Circuit::Closed);
        assert_eq!(rig.answer((10, 0), Trigger::Initial, 200, 3001), Circuit::Open);
        assert_eq!(rig.wait(), 600);
    }

    #[test]
    fn asana_is_disabled_after_a_day_with_no_success() {
        let mut rig = Rig::new(BreakerPreset::Asana);
        let circuits = [200, 500, 404, 500, 500].map(|status| {
            rig.now = rig.now + Duration::from_hours(8);
            rig.first(1, status)
        });
        assert_eq!(circuits.iter().position(|circuit| *circuit == Circuit::Disabled), Some(4));
    }

    #[test]
    fn off_keeps_no_state() {
        let mut rig = Rig::new(BreakerPreset::Off);
        (0..100).for_each(|webhook| _ = rig.first(webhook, 500));
        assert_eq!(rig.state, BreakerState::default());
    }
}
