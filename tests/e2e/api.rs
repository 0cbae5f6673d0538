//! The management API as a client of its own meets it: the document, errors, paging and raw bodies.

use livewell_protocol::api::{ErrorBody, ErrorCode, PREFIX, Page, Request, RequestDetail, Resend};
use livewell_protocol::{MAX_BODY_BYTES, RequestId, Time};
use livewell_tests::{Outgoing, Relay, random_bytes, send};
use serde_json::Value;

fn references<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    found.extend(value["$ref"].as_str());
    let members = value.as_object().into_iter().flat_map(|object| object.values());
    members.chain(value.as_array().into_iter().flatten()).for_each(|inner| references(inner, found));
}

#[tokio::test]
async fn health_and_the_document_need_no_key_and_the_document_is_whole() {
    let relay = Relay::start().await;
    assert_eq!(send(&relay.url, Outgoing::get().suffix("/health")).await.json()["status"], "ok");

    let document = send(&relay.url, Outgoing::get().suffix("/api/v1/openapi.json")).await.json();
    assert_eq!(document["servers"][0]["url"], format!("{}{PREFIX}", relay.url));
    let mut found = Vec::new();
    references(&document, &mut found);
    assert!(found.contains(&"#/components/schemas/ErrorBody"));
    for reference in found {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference} is not in the document");
    }
    for (path, operations) in document["paths"].as_object().unwrap() {
        for operation in operations.as_object().unwrap().values() {
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let in_path = parameters.filter(|parameter| parameter["in"] == "path").count();
            assert_eq!(in_path, path.matches('{').count(), "{path}");
        }
    }
}

#[tokio::test]
async fn every_error_has_one_shape_and_names_its_cause() {
    let relay = Relay::start().await;
    let (deep, large) = (format!(r#"{{"reply":{}"#, "[".repeat(100_000)), " ".repeat(300_000));
    let missing = format!("/requests/{}", RequestId::first_at(Time::now()));
    let cases = [
        ("POST", "/sources", "{", 400, ErrorCode::Invalid, "EOF"),
        ("POST", "/sources", r#"{"nmae":"a"}"#, 400, ErrorCode::Invalid, "nmae"),
        ("POST", "/sources", r#"{"retention":"soon"}"#, 400, ErrorCode::Invalid, "retention"),
        ("POST", "/sources", &deep, 400, ErrorCode::Invalid, "reply"),
        ("POST", "/sources", &large, 413, ErrorCode::TooLarge, "256 KiB"),
        ("POST", "/keys", "", 400, ErrorCode::Invalid, "name"),
        ("GET", "/requests?status=lost", "", 400, ErrorCode::Invalid, "skipped"),
        ("GET", "/requests?sauce=a", "", 400, ErrorCode::Invalid, "sauce"),
        ("POST", "/retries?dry_run=true", "", 400, ErrorCode::Invalid, "query"),
        ("PUT", "/alerts/url", "", 400, ErrorCode::Invalid, "url"),
        ("GET", "/requests?cursor=nonsense", "", 400, ErrorCode::Invalid, "cursor"),
        ("GET", "/requests/dlv_1", "", 400, ErrorCode::Invalid, "req_"),
        ("GET", &missing, "", 404, ErrorCode::NotFound, "request"),
        ("GET", "/nothing", "", 404, ErrorCode::NotFound, "route"),
        ("DELETE", "/sources", "", 405, ErrorCode::Invalid, "method"),
    ];
    for (method, path, body, status, code, cause) in cases {
        let call = Outgoing { method: method.into(), ..Outgoing::json(body.to_owned()) };
        let call = call.suffix(&format!("{PREFIX}{path}")).header("authorization", &format!("Bearer {}", relay.key));
        let answer = send(&relay.url, call).await;
        let what = format!("{method} {path} {body:.30}: {}", answer.text());
        let ErrorBody { error } = serde_json::from_slice(&answer.body).expect(&what);
        assert_eq!((answer.status, error.code), (status, code), "{what}");
        assert!(error.message.contains(cause), "{what}");
        assert_eq!(answer.headers.contains_key("allow"), status == 405, "{what}");
    }
}

#[tokio::test]
async fn a_body_is_read_as_curl_sends_it_from_a_windows_file() {
    let relay = Relay::start().await;
    let source = relay.source(&[]).await;
    let call = Outgoing { method: "PATCH".into(), ..Outgoing::post("\u{feff}{\r\n\"path\": \"/a\"\r\n}\r\n") }
        .suffix(&format!("{PREFIX}/sources/{}", source.name))
        .header("content-type", "application/x-www-form-urlencoded")
        .header("authorization", &format!("bearer {}", relay.key));
    assert_eq!(send(&relay.url, call).await.json()["path"], "/a");
}

#[tokio::test]
async fn pages_hold_each_request_once_while_more_arrive() {
    let relay = Relay::start().await;
    let source = relay.source(&[]).await;
    let sent = source.post_numbers(0..7).await;
    let first = format!("/requests?source={}&limit=3", source.name);
    let (mut listed, mut next) = (Vec::new(), Some(first.clone()));
    while let Some(path) = next {
        let page: Page<Request> = relay.api().get(&path).await;
        assert!(page.items.len() <= 3);
        listed.extend(page.items.iter().map(|request| request.id));
        next = page.next_cursor.map(|cursor| format!("{first}&cursor={cursor}"));
        source.post("newer").await;
    }
    listed.reverse();
    assert_eq!(listed, sent);
}

#[tokio::test]
async fn the_largest_body_is_resent_and_read_back_as_plain_bytes() {
    let relay = Relay::start().await;
    let (api, source) = (relay.api(), relay.source(&[]).await);
    let id = source.send(Outgoing::post("<p>").header("content-type", "text/html")).await.stored();
    let body = random_bytes(MAX_BODY_BYTES);
    let edits = Resend { body: Some(body.clone().into()), ..Resend::default() };
    let copy: RequestDetail = api.post(&format!("/requests/{id}/resend"), edits).await;

    let answer = api.call("GET", &format!("/requests/{}/body", copy.request.id), None).await;
    assert_eq!(answer.headers["content-type"], "application/octet-stream");
    assert_eq!(answer.headers["x-content-type-options"], "nosniff");
    assert!(answer.body == body);
}
