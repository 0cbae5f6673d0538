use livewell_protocol::api::DeliveryStatus;
use livewell_tests::{Outgoing, Reply};

use super::Desk;

#[tokio::test]
async fn with_no_terminal_it_prints_the_target_and_a_row_for_each_attempt() {
    let desk = Desk::new(&["--path", "/orders"]).await;
    let mut listener = desk.plain(&desk.args(&[])).await;
    let lines: Vec<_> = listener.stdout().lines().map(String::from).collect();
    assert_eq!(lines[0], format!("{} → {}/orders", desk.source.name, desk.app.url));
    assert!(lines[1].starts_with("Ready."), "{lines:?}");

    desk.source.post(r#"{"type":"order.created"}"#).await;
    listener.says(&format!("order.created  POST {}/orders  [200]", desk.app.url)).await;

    desk.app.reply(Reply::status(422).body("boom\x1b[2J\r\nReady."));
    desk.source.post("{}").await;
    listener.says(r"    boom\u{1b}[2J Ready.").await;
    listener.says("Your app answered 422").await;
    listener.interrupt().await;
    assert!(!listener.stdout().contains('\x1b'));
}

#[tokio::test]
async fn json_lines_tell_each_attempt_and_why_it_failed() {
    let desk = Desk::new(&[]).await;
    desk.app.reply(Reply::status(302).header("location", "/login").body("sign in"));
    let mut listener = desk.listen(&[]).await;
    let request = desk.source.post("{}").await;
    let attempt = listener.event("attempt").await;
    let delivery = desk.relay.api().delivery(request, DeliveryStatus::Failed).await.delivery;
    assert_eq!(attempt["delivery_id"], delivery.id.to_string());
    assert_eq!(attempt["request_id"], request.to_string());
    assert_eq!((&attempt["status"], &attempt["response"]), (&302.into(), &"sign in".into()));
    assert!(attempt["advice"]["cause"].as_str().unwrap().contains("/login"), "{attempt}");
    listener.interrupt().await;
    assert_eq!((listener.events("attempt").len(), desk.app.received().len()), (1, 1));
}

#[tokio::test]
async fn it_says_how_many_were_missed_and_its_command_gets_them() {
    let desk = Desk::new(&[]).await;
    desk.listen(&["--group", "team"]).await.interrupt().await;
    for request in desk.source.post_numbers(0..3).await {
        desk.relay.api().delivery(request, DeliveryStatus::Skipped).await;
    }
    let listener = desk.listen(&["--group", "team"]).await;
    listener.says("livewell deliveries retry").await;
    let said = listener.stderr();
    assert!(said.contains("Missed 3 webhooks") && said.contains("--catch-up"), "{said}");
    assert!(desk.app.received().is_empty());

    let command = said.lines().find_map(|line| line.trim().strip_prefix("livewell ")).unwrap();
    desk.cli.json(&command.split(' ').collect::<Vec<_>>()).await;
    desk.app.wait_for(3).await;
    assert_eq!(desk.app.texts(), ["0", "1", "2"]);
}

#[tokio::test]
async fn with_no_target_it_shows_requests_and_claims_nothing() {
    let desk = Desk::new(&[]).await;
    let mut watcher = desk.cli.spawn(&["listen", &desk.source.name, "--match", "job=7"]);
    watcher.event("ready").await;
    desk.source.post(r#"{"job":6}"#).await;
    let request = desk.source.send(Outgoing::json(r#"{"job":7}"#)).await.stored();
    assert_eq!(watcher.event("request").await["id"], request.to_string());
    assert_eq!(desk.relay.api().delivery(request, DeliveryStatus::Skipped).await.delivery.group, None);
    assert!(desk.relay.api().groups(&desk.source).await.is_empty());
    watcher.interrupt().await;
}

#[tokio::test]
async fn it_tells_the_user_and_the_relay_when_the_app_goes_and_comes() {
    let mut desk = Desk::new(&[]).await;
    let (listener, api) = (desk.listen(&[]).await, desk.relay.api());
    let app_is = async |up| {
        let told = |group: &livewell_protocol::api::Group| group.listeners.iter().any(|one| one.app_up == Some(up));
        api.group_when(&desk.source, "the app's health", told).await
    };
    app_is(true).await;
    desk.app.stop().await;
    listener.says("is down").await;
    app_is(false).await;
    desk.app.restart();
    listener.says("is up").await;
    app_is(true).await;
}

#[tokio::test]
async fn a_health_url_must_answer_2xx() {
    let desk = Desk::new(&[]).await;
    desk.app.reply(Reply::status(503));
    let listener = desk.listen(&["--health-url", "/healthz"]).await;
    listener.says("fails its health check: it answered 503").await;
    desk.app.reply(Reply::status(204));
    listener.says("is up").await;
    assert!(desk.app.received().iter().all(|check| (&*check.method, &*check.target) == ("GET", "/healthz")));
}
