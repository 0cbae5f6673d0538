//! Who in a group is fit to take deliveries. Where one listener's failures would open the circuit and another is well,
//! that one *rests* instead, for the breaker's waits, and the others go on.

use livewell_protocol::api::{Breaker, Circuit};
use livewell_protocol::frame::{Outcome, Report};
use livewell_protocol::{Span, Time};
use serde::{Deserialize, Serialize};

use super::breaker::BreakerState;
use super::{Lane, Member};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Rest {
    wait: Span,
    until: Time,
}

impl Member {
    pub fn app_is_down(&self) -> bool {
        self.app.is_some_and(|(up, _)| !up)
    }

    pub(super) fn rests_until(&self, now: Time) -> Option<Time> {
        self.rest.map(|rest| rest.until).filter(|until| now < *until)
    }

    fn is_well(&self, now: Time) -> bool {
        !self.app_is_down() && self.rests_until(now).is_none()
    }

    /// The wait doubles unless its last rest is long past.
    pub(super) fn begin_rest(&mut self, rules: &Breaker, now: Time) {
        let last = self.rest.filter(|rest| now < rest.until + rules.max_wait.0);
        let wait = last.map_or(rules.wait, |rest| rules.wait_after(rest.wait));
        self.rest = Some(Rest { wait, until: now + wait.0 });
    }
}

impl Lane {
    /// The listeners to give deliveries to: those that are well, if any is.
    pub(super) fn takers(&self, now: Time) -> impl Iterator<Item = &Member> {
        let any_well = self.active().any(|member| member.is_well(now));
        self.active().filter(move |member| !any_well || member.is_well(now))
    }

    fn has_stand_in(&self, listener: u32, now: Time) -> bool {
        self.active().any(|member| member.listener != listener && member.is_well(now))
    }

    /// Whether it rests while another takes its share.
    pub fn is_relieved(&self, listener: u32, now: Time) -> bool {
        let rests = |member: &Member| member.listener == listener && member.rests_until(now).is_some();
        self.active().any(rests) && self.has_stand_in(listener, now)
    }

    /// The breaker once it has seen one listener's reports, and that listener if it is to rest.
    pub(super) fn observe(&self, rules: &Breaker, reports: &[Report], now: Time) -> (BreakerState, Option<u32>) {
        let mut breaker = self.breaker.clone();
        for report in reports {
            let claim = self.claim(report.turn).filter(|claim| !claim.counted);
            let (Some(claim), Outcome::Forwarded(forwarded)) = (claim, &report.outcome) else { continue };
            let was_closed = breaker.circuit(now) == Circuit::Closed;
            if was_closed && self.is_relieved(claim.listener, now) {
                continue;
            }
            breaker.observe(rules, claim, forwarded, now);
            if was_closed && breaker.blames(claim.listener, rules) && self.has_stand_in(claim.listener, now) {
                return (BreakerState::default(), Some(claim.listener));
            }
        }
        (breaker, None)
    }
}
