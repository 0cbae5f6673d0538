//! What the sender and the app see of a flood.

use std::time::Duration;

use livewell_protocol::api::DeliveryStatus::Delivered;
use livewell_tests::{App, Relay, Reply};

#[tokio::test]
async fn senders_are_answered_while_the_app_is_stuck_and_concurrency_is_a_bound() {
    let (relay, app) = (Relay::start().await, App::start().await);
    let source = relay.source(&[]).await;
    let _listener = relay.cli().listen(&source, &app, &["--concurrency", "5", "--timeout", "5m"]).await;
    app.hold();

    source.post_numbers(0..40).await;
    assert_eq!(app.wait_for(5).await.len(), 5);
    app.reply(Reply::status(200).after(Duration::from_millis(10)));
    app.release();

    app.wait_for(40).await;
    assert_eq!(app.most_in_flight(), 5);
}

#[tokio::test]
async fn rate_spaces_out_a_backlog() {
    let (relay, app) = (Relay::start().await, App::start().await);
    let source = relay.source(&[]).await;
    source.post_numbers(0..21).await;
    let started = std::time::Instant::now();
    let listener = relay.cli().listen(&source, &app, &["--catch-up", "--rate", "10", "--concurrency", "8"]).await;
    listener.says("Catching up on 21 webhooks").await;
    let took = app.wait_for(21).await[20].at - started;
    assert!(took >= Duration::from_secs(2), "{took:?}");
}

#[tokio::test]
async fn a_flooded_source_does_not_starve_another() {
    let (relay, app) = (Relay::start().await, App::start().await);
    let (flooded, quiet) = (relay.source(&[]).await, relay.source(&[]).await);
    let mut listener = relay.cli().spawn(&["listen", &flooded.name, &quiet.name, "-f", &app.url, "--timeout", "5m"]);
    listener.event("ready").await;
    app.hold();
    flooded.post_numbers(0..100).await;
    let lone = quiet.post("\"quiet\"").await;
    app.reply(Reply::status(200).after(Duration::from_millis(100)));
    app.release();

    relay.api().delivery(lone, Delivered).await;

    let place = app.texts().iter().position(|body| body == "\"quiet\"").unwrap();
    assert!(place < 50, "it waited behind {place} others");
}
