//! Real processes under load, killed, cut off and out of room. Every webhook that got a 2xx reaches the app.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use livewell_protocol::api;
use livewell_protocol::api::DeliveryStatus::{Delivered, Skipped};
use livewell_protocol::frame::MAX_WINDOW;
use livewell_tests::{
    App, Cli, Outgoing, Process, Proxy, Relay, Reply, Source, Throttle, eventually, eventually_within, json_of_size,
    try_send,
};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use crate::numbers;

/// One of these fills a small machine, and two at once would only test its scheduler.
static ALONE: Mutex<()> = Mutex::const_new(());

const DRAIN_TIME: Duration = Duration::from_mins(5);

/// Sends numbered webhooks at a steady rate, and gives each one's wait for a 200, if it got one.
async fn flood(source: &Source, count: u32, per_second: u32) -> Vec<Option<Duration>> {
    let start = Instant::now();
    let send = async |number: u32| {
        sleep_until(start + Duration::from_secs(number.into()) / per_second).await;
        let sent = Instant::now();
        let answer = try_send(&source.url, Outgoing::json(number.to_string())).await;
        answer.is_ok_and(|answer| answer.status == 200).then(|| sent.elapsed())
    };
    stream::iter(0..count).map(send).buffered((per_second as usize).min(200)).collect().await
}

/// Waits until the app has every webhook that got a 200 and the relay knows it. Gives how many came twice.
async fn all_arrive(relay: &Relay, source: &Source, app: &App, answers: &[Option<Duration>]) -> usize {
    let promised: BTreeSet<_> = (0..).zip(answers).filter_map(|(n, answer)| answer.map(|_| n.to_string())).collect();
    assert!(promised.len() > answers.len() / 2, "only {} of {} were stored", promised.len(), answers.len());
    let arrived = async || promised.is_subset(&app.texts().into_iter().collect()).then_some(());
    eventually_within(DRAIN_TIME, "every stored webhook to reach the app", arrived).await;
    let settled = async || relay.api().deliveries(source).await.iter().all(|it| it.status == Delivered).then_some(());
    eventually_within(DRAIN_TIME, "every delivery to show as delivered", settled).await;
    let texts = app.texts();
    let repeats = texts.len() - texts.iter().collect::<HashSet<_>>().len();
    eprintln!("{} of {} got a 200, and {repeats} reached the app twice", promised.len(), answers.len());
    repeats
}

/// On the emulator, has a share of this source's calls to DynamoDB and SQS throttled for a while.
async fn throttle(relay: &Relay, source: &Source) {
    if relay.is_emulated() {
        let id = relay.api().get::<api::Source>(&format!("/sources/{}", source.name)).await.id;
        let hit = Throttle::start(&format!("{:x}", id.0), 0.3, 15).await.hits().await;
        assert!(hit > 10, "only {hit} calls were throttled");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_or_repeated_when_sockets_are_cut_and_calls_throttled() {
    let _alone = ALONE.lock().await;
    let (relay, app) = (Relay::start().await, App::start().await);
    let (proxy, source) = (Proxy::start(&relay.url).await, relay.source(&[]).await);
    let mut listener = relay.cli().with_env("LIVEWELL_URL", &proxy.url).listen(&source, &app, &[]).await;
    let cutting = async {
        for _ in 0..5 {
            sleep(Duration::from_secs(2)).await;
            proxy.cut();
            listener.event("ready").await;
        }
    };

    let (answers, (), ()) = tokio::join!(flood(&source, 300, 20), cutting, throttle(&relay, &source));

    assert_eq!(all_arrive(&relay, &source, &app, &answers).await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bulk_retry_of_many_pages_goes_oldest_first_and_waits_at_the_relay() {
    let _alone = ALONE.lock().await;
    let (relay, app) = (Relay::start().await, App::start().await);
    let (cli, source) = (relay.cli(), relay.source(&[]).await);
    let count = if relay.is_emulated() { 600 } else { 5000 };
    let ids = source.post_numbers(0..count).await;
    relay.api().delivery(ids[count - 1], Skipped).await;
    let _listener = cli.listen(&source, &app, &["--timeout", "5m"]).await;
    app.hold();

    cli.json(&["deliveries", "retry", "--source", &source.name, "--status", "skipped"]).await;

    app.wait_for(1).await;
    assert!((1..=MAX_WINDOW).contains(&relay.api().groups(&source).await[0].listeners[0].in_hand));
    app.release();
    app.wait_for(count).await;
    assert!(app.texts() == numbers(0..count));
}

/// These start a relay of their own, whatever the environment names.
mod embedded {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_slow_app_gets_all_of_a_flood_fifty_at_a_time() {
        let _alone = ALONE.lock().await;
        let (relay, app) = (Relay::embedded().await, App::start().await);
        let source = relay.source(&[]).await;
        app.reply(Reply::status(200).after(Duration::from_millis(200)));
        let _listener = relay.cli().listen(&source, &app, &["--concurrency", "50"]).await;

        // So that the limit is reached on a machine of any speed.
        app.hold();
        let release = async {
            app.wait_for(50).await;
            app.release();
        };

        let (answers, ()) = tokio::join!(flood(&source, 2000, 500), release);

        let mut waits: Vec<_> = answers.iter().map(|answer| answer.expect("a 200 for each")).collect();
        waits.sort();
        assert_eq!(all_arrive(&relay, &source, &app, &answers).await, 0);
        eprintln!("answers took {:?} at the median and {:?} at most", waits[1000], waits[1999]);
        assert!(waits[1000] < Duration::from_millis(200), "senders waited as long as the app takes");
        assert_eq!(app.most_in_flight(), 50);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn nothing_is_lost_when_the_relay_and_the_listener_are_killed() {
        let _alone = ALONE.lock().await;
        let (mut relay, app) = (Relay::embedded().await, App::start().await);
        let (cli, source) = (relay.cli(), relay.source(&[]).await);
        let flags = ["--concurrency", "8"];
        let mut listener = cli.listen(&source, &app, &flags).await;
        let killing = async {
            for _ in 0..4 {
                sleep(Duration::from_secs(2)).await;
                relay.process().kill().await;
                relay.restart().await;
                sleep(Duration::from_millis(2200)).await;
                listener.kill().await;
                listener = cli.listen(&source, &app, &flags).await;
            }
        };

        let (answers, ()) = tokio::join!(flood(&source, 10_000, 500), killing);

        // Only what a killed listener had forwarded and not yet reported comes twice.
        let repeats = all_arrive(&relay, &source, &app, &answers).await;
        assert!(repeats <= 4 * MAX_WINDOW as usize);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn after_a_thousand_ephemeral_listeners_a_webhook_makes_one_delivery() {
        let _alone = ALONE.lock().await;
        let (relay, app) = (Relay::embedded().await, App::start().await);
        let (cli, api, source) = (relay.cli(), relay.api(), relay.source(&[]).await);
        let come_and_go = async |_| cli.listen(&source, &app, &["--ephemeral"]).await.interrupt().await;
        stream::iter(0..1000).for_each_concurrent(4, come_and_go).await;
        eventually("the groups to go", async || api.groups(&source).await.is_empty().then_some(())).await;

        let id = source.post("{}").await;

        api.delivery(id, Skipped).await;
        assert_eq!(api.request(id).await.deliveries.len(), 1);
    }

    /// The relay's folder is a 12 MB file system that only its own process sees.
    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_full_disk_gives_5xx_and_service_resumes_when_there_is_room() {
        let script = r#"mkdir "$LIVEWELL_DATA_DIR" && mount -t tmpfs -o size=12m small "$LIVEWELL_DATA_DIR" &&
        head -c 9000000 /dev/zero > "$LIVEWELL_DATA_DIR/ballast" && exec "$0" serve --json --bind 127.0.0.1:0"#;
        let mut relay = Relay::launch(|owner| {
            let mut confined = owner.program("unshare");
            confined.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(Cli::binary());
            Process::spawn(confined)
        })
        .await;
        let (app, source) = (App::start().await, relay.source(&[]).await);
        let _listener = relay.cli().listen(&source, &app, &[]).await;

        let (mut promised, mut refused) = (Vec::new(), 0);
        for size in (20_000..).take(1000) {
            let answer = source.send(Outgoing::json(json_of_size(size))).await;
            match answer.status {
                500.. => refused += 1,
                _ => promised.push(answer.stored()),
            }
            if refused == 20 {
                break;
            }
        }
        assert!(refused == 20 && promised.len() > 5, "{} stored and {refused} refused", promised.len());
        relay.api().request(promised[0]).await;

        let ballast = relay.data_dir().join("ballast");
        std::fs::remove_file(format!("/proc/{}/root{}", relay.process().id(), ballast.display())).unwrap();

        promised.push(source.post("{}").await);
        for id in promised {
            relay.api().delivery(id, Delivered).await;
        }
    }
}
