//! `doctor` passes on a sound relay, fails on one that is set up wrongly, and cleans up either way.

use livewell_tests::{App, Cli, Relay, Reply, eventually_within};
use serde_json::Value;

use super::text;

/// Its exit code, and its lines.
async fn doctor(cli: &Cli) -> (Option<i32>, Vec<Value>) {
    let mut process = cli.spawn(&["doctor"]);
    let done = async || process.stdout().contains("clean-up").then_some(());
    eventually_within(10 * livewell_tests::PATIENCE, "doctor to finish", done).await;
    let code = process.wait().await.code();
    (code, process.stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

async fn assert_cleaned_up(cli: &Cli, lines: &[Value]) {
    let name = text(&lines.last().unwrap()["detail"]).rsplit(' ').next().unwrap();
    assert!(name.starts_with("livewell-doctor-"), "{lines:#?}");
    assert!(cli.json(&["sources", "list"]).await.iter().all(|source| source["name"] != name));
}

#[tokio::test]
async fn a_sound_relay_passes() {
    let relay = Relay::start().await;
    let (code, lines) = doctor(&relay.cli()).await;
    assert_eq!(code, Some(0), "{lines:#?}");
    for check in ["clock", "socket", "skip", "retry", "round trip", "largest body", "chunked sender"] {
        assert!(lines.iter().any(|line| line["check"] == check && line["status"] == "ok"), "{check}: {lines:#?}");
    }
    assert_cleaned_up(&relay.cli(), &lines).await;
}

#[tokio::test]
async fn a_relay_whose_public_address_is_wrong_fails() {
    let gateway = App::start().await;
    gateway.reply(Reply::status(404));
    let owner = Cli::default();
    let mut serve = owner.spawn(&["serve", "--bind", "0", "--public-url", &gateway.url]);
    serve.event("ready").await;

    let (code, lines) = doctor(&owner).await;
    let failed: Vec<_> = lines.iter().filter(|line| line["status"] == "failed").map(|line| &line["check"]).collect();
    assert_eq!((code, failed), (Some(1), vec![&Value::from("ingest")]), "{lines:#?}");
    assert_cleaned_up(&owner, &lines).await;
}
