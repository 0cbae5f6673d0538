//! Time, chance and the weather, which everything in a run shares.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use livewell_protocol::Time;
use livewell_relay::ports::Clock;
use tokio::time::Instant;

use crate::promises::Ledger;

static TRACE: LazyLock<bool> = LazyLock::new(|| std::env::var_os("LIVEWELL_TRACE").is_some());

const START: u64 = 1_800_000_000;

pub struct World {
    began: Instant,
    random: Mutex<fastrand::Rng>,
    /// How likely each step is to go wrong while the storm lasts.
    trouble: f64,
    /// While the storm lasts, every wake-up is seconds late.
    slow_queue: bool,
    /// While the storm lasts, one shard of the outbox answers long after the other.
    slow_shard: bool,
    storm: AtomicBool,
    ledger: Mutex<Ledger>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let trouble = [0.0, 0.005, 0.02, 0.05][random.usize(..4)];
        let [slow_queue, slow_shard] = [(); 2].map(|()| random.usize(..5) == 0);
        Self {
            began: Instant::now(),
            random: random.into(),
            trouble,
            slow_queue,
            slow_shard,
            storm: false.into(),
            ledger: Mutex::default(),
        }
    }

    pub fn set_storm(&self, on: bool) {
        self.storm.store(on, Ordering::Relaxed);
    }

    pub fn is_stormy(&self) -> bool {
        self.storm.load(Ordering::Relaxed)
    }

    pub fn below(&self, limit: u64) -> u64 {
        self.random.lock().unwrap().u64(..limit)
    }

    pub fn one_in(&self, n: u64) -> bool {
        self.below(n) == 0
    }

    pub fn pick<T: Copy>(&self, options: &[T]) -> T {
        options[self.below(options.len() as u64) as usize]
    }

    pub fn goes_wrong(&self) -> bool {
        self.is_stormy() && self.random.lock().unwrap().f64() < self.trouble
    }

    pub fn up_to(&self, millis: u64) -> Duration {
        Duration::from_millis(1 + self.below(millis))
    }

    /// One hop over a network, which now and then takes seconds.
    pub async fn hop(&self) {
        tokio::time::sleep(self.up_to(if self.goes_wrong() { 2000 } else { 12 })).await;
    }

    pub async fn between_shards(&self) {
        if self.slow_shard && self.is_stormy() { tokio::time::sleep(self.up_to(300)).await } else { self.hop().await }
    }

    pub fn queue_delay(&self) -> Duration {
        let usual = if self.slow_queue && self.is_stormy() { 20_000 } else { 20 };
        self.up_to(if self.goes_wrong() { 100_000 } else { usual })
    }

    pub fn instant(&self, time: Time) -> Instant {
        self.began + (time - Time::from_secs(START))
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }

    pub fn trace(&self, what: impl FnOnce() -> String) {
        if *TRACE {
            println!("{:9.3} {}", self.began.elapsed().as_secs_f64(), what());
        }
    }
}

impl Clock for World {
    fn now(&self) -> Time {
        Time::from_secs(START) + self.began.elapsed()
    }

    fn random(&self) -> u64 {
        self.random.lock().unwrap().u64(..)
    }
}
