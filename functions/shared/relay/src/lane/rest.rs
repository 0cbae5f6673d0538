//! Who in a group is fit to take deliveries. A listener that keeps failing while another is well *rests*, for the
//! breaker's waits, and the circuit stays closed for the others.

use livewell_protocol::api::{Breaker, Circuit};
use livewell_protocol::frame::{Outcome, Report};
use livewell_protocol::{Span, Time};
use serde::{Deserialize, Serialize};

use super::breaker::BreakerState;
use super::{Lane, Member};

/// How a listener has done since its last success.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// Counted only while another listener is well.
    pub failures: u32,
    rest: Option<Rest>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Rest {
    wait: Span,
    until: Time,
    /// The listener's when it began. A later one has handed back what it had not started.
    epoch: u32,
}

impl Member {
    pub fn app_is_down(&self) -> bool {
        self.app.is_some_and(|(up, _)| !up)
    }

    pub(super) fn rests_until(&self, now: Time) -> Option<Time> {
        self.standing.rest.map(|rest| rest.until).filter(|until| now < *until)
    }

    pub fn should_hand_back(&self, now: Time) -> bool {
        self.standing.rest.is_some_and(|rest| now < rest.until && rest.epoch == self.epoch)
    }

    fn is_well(&self, now: Time) -> bool {
        !self.app_is_down() && self.rests_until(now).is_none()
    }
}

impl Lane {
    /// The listeners to give deliveries to: those that are well, if any is.
    pub(super) fn takers(&self, now: Time) -> impl Iterator<Item = &Member> {
        let any_well = self.active().any(|member| member.is_well(now));
        self.active().filter(move |member| !any_well || member.is_well(now))
    }

    /// The breaker once it has seen one listener's reports, and that listener's standing if they change it.
    pub(super) fn observe(
        &self,
        rules: &Breaker,
        reports: &[Report],
        now: Time,
    ) -> (BreakerState, Option<(u32, Standing)>) {
        let (mut breaker, mut changed) = (self.breaker.clone(), None);
        for report in reports {
            let claim = self.claim(report.turn).filter(|claim| !claim.counted);
            let (Some(claim), Outcome::Forwarded(forwarded)) = (claim, &report.outcome) else { continue };
            let member = self.active().find(|member| member.listener == claim.listener);
            let has_stand_in = self.active().any(|other| other.listener != claim.listener && other.is_well(now));
            let may_rest = has_stand_in && rules.failures > 0 && breaker.circuit(now) == Circuit::Closed;
            if may_rest && member.is_some_and(|member| member.rests_until(now).is_some()) {
                continue;
            }
            breaker.observe(rules, claim, forwarded, now);
            let Some(member) = member else { continue };
            let mut standing = changed.map_or(member.standing, |(_, standing)| standing);
            if !forwarded.retryable() {
                standing = Standing::default();
            } else if may_rest {
                standing.failures += 1;
                if standing.failures >= rules.failures {
                    let wait = standing.rest.map_or(rules.wait, |last| rules.wait_after(last.wait));
                    standing.rest = Some(Rest { wait, until: now + wait.0, epoch: member.epoch });
                    return (BreakerState::default(), Some((member.listener, standing)));
                }
            }
            changed = Some((member.listener, standing)).filter(|_| standing != member.standing);
        }
        (breaker, changed)
    }
}
