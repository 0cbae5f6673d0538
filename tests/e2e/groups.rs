//! The four kinds of group, pausing, and listeners that leave.

use livewell_protocol::api::DeliveryStatus::{Delivered, Held, Ignored, Skipped};
use livewell_protocol::api::GroupKind;
use livewell_tests::{App, Relay, Reply, eventually};
use nix::sys::signal::Signal;

use crate::numbers;

/// The timeout outlasts any wait of an app that is told to hold.
const WORKERS: &[&str] = &["--group", "workers", "--timeout", "1h"];

#[tokio::test]
async fn a_personal_group_belongs_to_a_folder_and_survives_a_restart() {
    let (relay, app) = (Relay::start().await, App::start().await);
    let (cli, api, source) = (relay.cli(), relay.api(), relay.source(&[]).await);
    cli.listen(&source, &app, &[]).await.kill().await;
    let _again = cli.with_env("USER", "renamed").listen(&source, &app, &[]).await;
    assert_eq!(api.groups(&source).await.iter().map(|group| group.kind).collect::<Vec<_>>(), [GroupKind::Personal]);

    let beside = cli.listen(&source, &app, &[]).await;
    beside.says("#2").await;
    let _elsewhere = cli.in_folder("other").listen(&source, &app, &[]).await;

    let id = source.post("{}").await;
    app.wait_for(3).await;
    assert_eq!(api.request(id).await.deliveries.len(), 3);
}

#[tokio::test]
async fn a_named_group_shares_the_work() {
    let (relay, one, other) = (Relay::start().await, App::start().await, App::start().await);
    let (cli, source) = (relay.cli(), relay.source(&[]).await);
    let _listeners = (cli.listen(&source, &one, WORKERS).await, cli.listen(&source, &other, WORKERS).await);
    one.hold();
    other.hold();

    source.post_numbers(10..40).await;
    tokio::join!(one.wait_for(1), other.wait_for(1));
    one.release();
    other.release();

    let both = async || Some([one.texts(), other.texts()].concat()).filter(|all| all.len() >= 30);
    let mut all = eventually("every webhook", both).await;
    all.sort();
    assert_eq!(all, numbers(10..40));
}

#[tokio::test]
async fn a_listener_takes_over_from_one_that_dies() {
    let (relay, stuck, healthy) = (Relay::start().await, App::start().await, App::start().await);
    let (cli, source) = (relay.cli(), relay.source(&[]).await);
    stuck.hold();
    let mut doomed = cli.listen(&source, &stuck, WORKERS).await;
    source.post_numbers(0..5).await;
    let in_hand = stuck.wait_for(1).await.remove(0);
    let _survivor = cli.listen(&source, &healthy, WORKERS).await;

    doomed.kill().await;

    let mut got = healthy.wait_for(5).await;
    got.sort_by_key(|request| request.text());
    assert_eq!(got.iter().map(|request| request.text()).collect::<Vec<_>>(), numbers(0..5));
    assert_eq!(got[0].header("livewell-delivery-id"), in_hand.header("livewell-delivery-id"));
}

#[tokio::test]
async fn a_filter_ignores_the_rest_and_a_group_must_agree_on_it() {
    let (relay, app) = (Relay::start().await, App::start().await);
    let (cli, api, source) = (relay.cli(), relay.api(), relay.source(&[]).await);
    let _listener = cli.listen(&source, &app, &["--group", "workers", "--events", "order.*"]).await;

    let refusal = cli.fail(&["listen", &source.name, "--forward-to", &app.url, "--group", "workers"]).await;
    assert!(refusal.contains("filter"), "{refusal}");

    assert_eq!(api.delivery(source.post(r#"{"type":"user.created"}"#).await, Ignored).await.attempts, []);
    api.delivery(source.post(r#"{"type":"order.paid"}"#).await, Delivered).await;
    assert_eq!(app.received().len(), 1);
}

#[tokio::test]
async fn a_durable_group_collects_with_no_worker_and_retries_any_refusal() {
    let (relay, app) = (Relay::start().await, App::start().await);
    let (cli, api, source) = (relay.cli(), relay.api(), relay.source(&["--retry", "100ms"]).await);
    cli.json(&["groups", "create", "workers", "--source", &source.name, "--durable"]).await;
    let ids = source.post_numbers(0..5).await;
    assert_eq!(api.delivery(ids[0], Held).await.delivery.attempt_count, 0);
    app.reply_with(|request| {
        let refuse = request.text() == "4" && request.header("livewell-attempt") != Some("4");
        Reply::status(if refuse { 400 } else { 200 })
    });

    let _worker = cli.listen(&source, &app, WORKERS).await;

    assert_eq!(api.delivery(ids[4], Delivered).await.delivery.attempt_count, 4);
    assert_eq!(app.texts(), ["0", "1", "2", "3", "4", "4", "4", "4"]);
}

#[tokio::test]
async fn an_ephemeral_group_leaves_with_its_listener_and_is_the_default_under_ci() {
    let (relay, app) = (Relay::start().await, App::start().await);
    let (cli, api, source) = (relay.cli(), relay.api(), relay.source(&[]).await);
    for (cli, flags) in [(cli.clone(), &["--ephemeral"][..]), (cli.with_env("CI", "true"), &[])] {
        let mut listener = cli.listen(&source, &app, flags).await;
        assert_eq!(api.groups(&source).await.iter().map(|it| it.kind).collect::<Vec<_>>(), [GroupKind::Ephemeral]);
        api.delivery(source.post("{}").await, Delivered).await;
        listener.interrupt().await;
        eventually("the group to go", async || api.groups(&source).await.is_empty().then_some(())).await;
    }
    let id = source.post("{}").await;
    api.delivery(id, Skipped).await;
    assert_eq!(api.request(id).await.deliveries.len(), 1);
}

#[tokio::test]
async fn a_paused_group_holds_and_then_delivers_in_order() {
    let (relay, app) = (Relay::start().await, App::start().await);
    let (cli, api, source) = (relay.cli(), relay.api(), relay.source(&[]).await);
    let _listener = cli.listen(&source, &app, WORKERS).await;
    cli.json(&["groups", "pause", "workers", "--source", &source.name]).await;
    for id in source.post_numbers(0..5).await {
        assert_eq!(api.delivery(id, Held).await.delivery.attempt_count, 0);
    }
    assert!(app.received().is_empty());

    cli.json(&["groups", "resume", "workers", "--source", &source.name]).await;

    app.wait_for(5).await;
    assert_eq!(app.texts(), numbers(0..5));
}

#[tokio::test]
async fn on_sigterm_a_worker_finishes_what_it_started_and_hands_back_the_rest() {
    let (relay, old, new) = (Relay::start().await, App::start().await, App::start().await);
    let (cli, api, source) = (relay.cli(), relay.api(), relay.source(&[]).await);
    cli.json(&["groups", "create", "workers", "--source", &source.name, "--durable"]).await;
    let ids = source.post_numbers(0..6).await;
    old.hold();
    let mut worker = cli.listen(&source, &old, WORKERS).await;
    old.wait_for(1).await;

    worker.signal(Signal::SIGTERM);
    api.group_when(&source, "offline", |group| !group.online).await;
    old.release();

    assert_eq!(worker.wait().await.code(), Some(0));
    assert_eq!(api.delivery(ids[0], Delivered).await.delivery.attempt_count, 1);
    let _next = cli.listen(&source, &new, WORKERS).await;
    new.wait_for(5).await;
    assert_eq!([old.texts(), new.texts()], [numbers(0..1), numbers(1..6)]);
}

#[cfg(feature = "full")]
#[tokio::test]
async fn sigterm_does_not_wait_for_an_app_that_hangs_and_the_delivery_is_not_lost() {
    let (relay, old, new) = (Relay::start().await, App::start().await, App::start().await);
    let (cli, source) = (relay.cli(), relay.source(&[]).await);
    cli.json(&["groups", "create", "workers", "--source", &source.name, "--durable"]).await;
    old.hold();
    let mut worker = cli.listen(&source, &old, WORKERS).await;
    let id = source.post("{}").await;
    old.wait_for(1).await;

    worker.signal(Signal::SIGTERM);
    let asked = std::time::Instant::now();
    assert_eq!(worker.wait().await.code(), Some(0));
    assert!((7..20).contains(&asked.elapsed().as_secs()), "{:?}", asked.elapsed());

    let _next = cli.listen(&source, &new, WORKERS).await;
    relay.api().delivery(id, Delivered).await;
}

#[cfg(feature = "full")]
#[tokio::test]
async fn only_a_durable_group_outlasts_the_retention_period_unseen() {
    let (relay, app) = (Relay::start().await, App::start().await);
    let (cli, api, source) = (relay.cli(), relay.api(), relay.source(&["--retention", "30s"]).await);
    cli.json(&["groups", "create", "workers", "--source", &source.name, "--durable"]).await;
    for flags in [&[][..], &["--group", "team"], &["--ephemeral"]] {
        cli.listen(&source, &app, flags).await.kill().await;
    }
    assert!(api.groups(&source).await.len() > 1);

    let alone = async || <[_; 1]>::try_from(api.groups(&source).await).ok();
    let [left] = livewell_tests::eventually_within(std::time::Duration::from_mins(4), "the rest to go", alone).await;

    assert_eq!(left.kind, GroupKind::Durable);
}

#[tokio::test]
async fn a_running_worker_joins_its_durable_group_on_a_further_source() {
    let (relay, app) = (Relay::start().await, App::start().await);
    let (cli, first, second) = (relay.cli(), relay.source(&[]).await, relay.source(&[]).await);
    let group = &first.name;
    cli.json(&["groups", "create", group, "--source", &first.name, "--durable"]).await;
    let mut worker = cli.spawn(&["listen", "--json", "--group", group, "--forward-to", &app.url]);
    worker.event("ready").await;

    cli.json(&["groups", "create", group, "--source", &second.name, "--durable"]).await;

    relay.api().delivery(second.post("{}").await, Delivered).await;
}

#[tokio::test]
async fn a_listener_that_missed_a_retry_prints_the_command_that_makes_it() {
    let (relay, app) = (Relay::start().await, App::start().await);
    let (cli, api, source) = (relay.cli(), relay.api(), relay.source(&["--retry", "3s,3s,3s,3s,3s"]).await);
    app.reply(Reply::status(500));
    let mut first = cli.listen(&source, &app, WORKERS).await;
    let id = source.post("{}").await;
    app.wait_for(1).await;
    first.interrupt().await;
    api.delivery_when(id, "cut short", |it| it.attempt_count > 0 && it.next_retry_at.is_none()).await;
    app.reply(Reply::status(200));

    let second = cli.listen(&source, &app, WORKERS).await;

    second.says("livewell deliveries retry").await;
    let said = second.stderr();
    cli.json(&said.lines().last().unwrap().split_whitespace().skip(1).collect::<Vec<_>>()).await;
    api.delivery(id, Delivered).await;
}
