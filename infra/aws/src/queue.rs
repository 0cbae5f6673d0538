//! Wake-ups on SQS. A message is a JSON list of them, since SQS bills by the request.
//!
//! In a flood an instance sends one message a second for a lane, delayed until that second is over, so that it stands
//! for every wake-up asked for meanwhile. Results keep the lane moving between those.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sqs::Client;
use futures_util::future::try_join;
use futures_util::{TryStreamExt, stream};
use livewell_relay::ports::{Fault, Queue, Wake};
use tokio::time::Instant;

use crate::sdk::call;

/// With the ten messages of a batch, this bounds the work of one invocation of the dispatcher.
const WAKES_IN_MESSAGE: usize = 10;
const SENDS_AT_ONCE: usize = 8;

/// The shortest delay that SQS has.
const SPELL: Duration = Duration::from_secs(1);
/// So many wake-ups for one lane in one spell make the next spell a flood.
const FLOOD: u32 = 10;

pub struct Wakes {
    client: Client,
    url: String,
    spells: Mutex<Spells>,
}

#[derive(Default)]
struct Spells(HashMap<Wake, Spell>);

struct Spell {
    until: Instant,
    asked: u32,
    /// A message has been sent that is not due before `until`.
    covered: bool,
}

impl Spells {
    /// Sorts wake-ups into those to send now and those to send for the spell's end, and drops those that are covered.
    fn sort(&mut self, wakes: &[Wake], now: Instant) -> (Vec<Wake>, Vec<Wake>) {
        self.0.retain(|_, spell| now < spell.until + SPELL);
        let (mut prompt, mut late) = (Vec::new(), Vec::new());
        for &wake in wakes {
            match self.0.get_mut(&wake) {
                // The others are rare.
                _ if !matches!(wake, Wake::Lane { .. } | Wake::Meter { .. }) => prompt.push(wake),
                Some(spell) if now < spell.until => {
                    spell.asked += 1;
                    prompt.extend((!spell.covered).then_some(wake));
                }
                _ => {
                    let last = self.0.insert(wake, Spell { until: now + SPELL, asked: 1, covered: false });
                    if last.is_some_and(|last| last.asked >= FLOOD) { late.push(wake) } else { prompt.push(wake) }
                }
            }
        }
        (prompt, late)
    }

    fn cover(&mut self, sent: &[Wake]) {
        for &wake in sent {
            self.0.entry(wake).and_modify(|spell| spell.covered = true);
        }
    }
}

impl Wakes {
    pub fn new(sdk: &SdkConfig, url: String) -> Self {
        Self { client: Client::new(sdk), url, spells: Mutex::default() }
    }

    fn spells(&self) -> MutexGuard<'_, Spells> {
        self.spells.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn send_all(&self, wakes: &[Wake], delay: Duration) -> Result<(), Fault> {
        let messages = stream::iter(wakes.chunks(WAKES_IN_MESSAGE).map(Ok));
        messages.try_for_each_concurrent(SENDS_AT_ONCE, |wakes| self.send_message(wakes, delay)).await
    }

    async fn send_message(&self, wakes: &[Wake], delay: Duration) -> Result<(), Fault> {
        let body = serde_json::to_string(wakes).expect("wakes hold only ids");
        let seconds = delay.as_secs_f64().ceil() as i32;
        let message = self.client.send_message().queue_url(&self.url).message_body(body).delay_seconds(seconds);
        call("sqs:SendMessage", message.send()).await?;
        Ok(())
    }
}

#[async_trait]
impl Queue for Wakes {
    async fn send(&self, wakes: &[Wake], delay: Duration) -> Result<(), Fault> {
        if !delay.is_zero() {
            return self.send_all(wakes, delay).await;
        }
        let (prompt, late) = self.spells().sort(wakes, Instant::now());
        try_join(self.send_all(&prompt, Duration::ZERO), self.send_all(&late, SPELL)).await?;
        self.spells().cover(&late);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use livewell_protocol::{GroupId, SourceId};

    use super::*;

    const LANE: Wake = Wake::Lane { source: SourceId(1), group: GroupId::NONE };

    /// Asks at these milliseconds, and gives those at which the messages that were sent fall due.
    fn due(wake: Wake, times: &[u64], late_ones_fail: bool) -> Vec<u64> {
        let (mut spells, began, mut due) = (Spells::default(), Instant::now(), Vec::new());
        for &at in times {
            let (prompt, late) = spells.sort(&[wake], began + Duration::from_millis(at));
            due.extend(prompt.iter().map(|_| at));
            if !late_ones_fail {
                spells.cover(&late);
                due.extend(late.iter().map(|_| at + 1000));
            }
        }
        due
    }

    fn every(step: usize, until: u64) -> Vec<u64> {
        (0..until).step_by(step).collect()
    }

    #[test]
    fn a_trickle_a_short_burst_and_an_alert_wait_for_nothing() {
        let alert = Wake::Alert { source: SourceId(1), group: GroupId::NONE };
        for (wake, times) in [(LANE, every(120, 5000)), (LANE, every(10, 1000)), (alert, every(10, 5000))] {
            assert_eq!(due(wake, &times, false), times);
        }
    }

    #[test]
    fn a_flood_takes_a_message_a_second_and_the_last_comes_after_its_end() {
        let times = [every(20, 3500), vec![6000]].concat();
        assert_eq!(due(LANE, &times, false), [every(20, 1000), vec![2000, 3000, 4000, 6000]].concat());
    }

    #[test]
    fn a_message_that_failed_stands_for_nothing() {
        assert_eq!(due(LANE, &every(20, 1100), true).last(), Some(&1080));
    }
}
