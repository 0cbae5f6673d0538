//! Revoking a key, deleting a request or a source, and the record of who did it.

use livewell_protocol::api::{Change, DeliveryStatus, Link, NewLink, Page, Request, Role};
use livewell_tests::{Api, App, Outgoing, Relay, json_of_size, send};
use serde_json::{Value, json};

use super::{Browser, form, is_sent_to_sign_in, key};

#[tokio::test]
async fn revoking_a_key_ends_its_listener_its_session_and_its_links() {
    let relay = Relay::start().await;
    let (api, source, app) = (relay.api(), relay.source(&[]).await, App::start().await);
    let member = key(&relay, Role::Member, &[&source]).await;
    let members_api = Api::new(&relay.url, &member.key);
    let mut listener = relay.cli().with_key(&member.key).listen(&source, &app, &[]).await;
    let browser = Browser::sign_in(&relay, &member.key).await;
    let link: Link = members_api.post("/links", NewLink::default()).await;
    let attempts = api.delivery(source.post("before").await, DeliveryStatus::Delivered).await.attempts;
    assert_eq!(attempts[0].key, member.details.name);

    assert_eq!(api.delete(&format!("/keys/{}", member.details.name)).await.status, 204);
    source.post("after").await;
    assert_eq!(listener.wait().await.code(), Some(1));
    assert!(listener.stderr().contains("revoked"), "{}", listener.stderr());
    assert_eq!(app.texts(), ["before"]);
    assert!(is_sent_to_sign_in(&browser.get("/requests").await));
    assert_eq!(members_api.call("GET", "/relay", None).await.status, 401);
    assert_eq!(send(&relay.url, form("/login", link.url.split_once('?').unwrap().1)).await.status, 401);
}

#[tokio::test]
async fn a_deleted_request_is_gone_with_its_body_and_deliveries() {
    let relay = Relay::start().await;
    let (api, source, app) = (relay.api(), relay.source(&[]).await, App::start().await);
    let _listener = relay.cli().listen(&source, &app, &[]).await;
    let (large, kept) = (source.post(json_of_size(500_000)).await, source.post("kept").await);
    let delivery = api.delivery(large, DeliveryStatus::Delivered).await.delivery.id;
    api.delivery(kept, DeliveryStatus::Delivered).await;

    assert_eq!(api.delete(&format!("/requests/{large}")).await.status, 204);
    for path in [format!("/requests/{large}"), format!("/requests/{large}/body"), format!("/deliveries/{delivery}")] {
        assert_eq!(api.call("GET", &path, None).await.status, 404, "{path}");
    }
    assert_eq!(api.call("POST", &format!("/deliveries/{delivery}/retry"), None).await.status, 404);
    assert_eq!(api.deliveries(&source).await.iter().map(|it| it.request_id).collect::<Vec<_>>(), [kept]);
}

#[tokio::test]
async fn a_deleted_source_takes_everything_and_leaves_nothing_to_its_namesake() {
    let relay = Relay::start().await;
    let (api, source) = (relay.api(), relay.source(&[]).await);
    let limited = Api::new(&relay.url, &key(&relay, Role::Member, &[&source]).await.key);
    relay.cli().one(&["groups", "create", "workers", "--source", &source.name, "--durable"]).await;
    let id = source.post("{}").await;

    let path = format!("/sources/{}", source.name);
    assert_eq!(api.delete(&path).await.status, 204);
    assert_eq!(source.send(Outgoing::json("{}")).await.status, 404);
    let _: Value = api.post("/sources", json!({"name": source.name})).await;
    assert_eq!(api.call("GET", &format!("/requests/{id}"), None).await.status, 404);
    assert_eq!(api.all::<Request>(&format!("/requests?source={}", source.name)).await, []);
    assert_eq!(api.groups(&source).await, []);
    assert_eq!(limited.call("GET", &path, None).await.status, 404, "a key for the old source");
}

#[tokio::test]
async fn changes_record_whose_key_it_was_and_no_secret() {
    let relay = Relay::start().await;
    let source = relay.source(&[]).await;
    let admin = key(&relay, Role::Admin, &[]).await;
    let (api, path) = (Api::new(&relay.url, &admin.key), format!("/sources/{}", source.name));
    let _: Value = api.patch(&path, json!({"provider": "github", "secret": "hunter2-hunter2"})).await;
    let rotated: Value = api.post(&format!("{path}/rotate"), json!({})).await;
    Browser::sign_in(&relay, &admin.key).await.send(form(&format!("{path}/delete"), "")).await;

    let (mut changes, mut next) = (Vec::new(), Some("/changes".to_owned()));
    while let Some(path) = next {
        let page: Page<Change> = api.get(&path).await;
        changes.extend(page.items);
        next = page.next_cursor.map(|cursor| format!("/changes?cursor={cursor}"));
    }
    let theirs: Vec<_> = changes.iter().filter(|change| change.key == admin.details.name).collect();
    assert!(theirs.len() == 3 && theirs.iter().all(|change| change.what.contains(&source.name)), "{theirs:?}");
    assert!(theirs[0].what.contains("delet"), "newest first: {theirs:?}");
    let (record, token) = (format!("{changes:?}"), rotated["url"].as_str().unwrap().rsplit('/').next().unwrap());
    assert!(["hunter2", token, &admin.key].iter().all(|secret| !record.contains(secret)));
}

#[tokio::test]
async fn making_a_group_durable_ends_a_listener_whose_key_has_no_grant() {
    let relay = Relay::start().await;
    let (source, app) = (relay.source(&[]).await, App::start().await);
    let member = key(&relay, Role::Member, &[&source]).await;
    let mut listener = relay.cli().with_key(&member.key).listen(&source, &app, &["--group", "prod"]).await;

    relay.cli().one(&["groups", "create", "prod", "--source", &source.name, "--durable"]).await;

    assert_eq!(listener.wait().await.code(), Some(1));
    assert!(listener.stderr().contains("not been granted"), "{}", listener.stderr());
}

#[tokio::test]
async fn a_viewer_that_listens_is_told_of_its_role() {
    let relay = Relay::start().await;
    let source = relay.source(&[]).await;
    let created = relay.cli().one(&["keys", "create", &source.name, "--role", "viewer"]).await;

    let viewer = relay.cli().with_key(created["key"].as_str().unwrap());

    assert!(viewer.fail(&["listen", &source.name, "--forward-to", "1"]).await.contains("has the viewer role"));
}
