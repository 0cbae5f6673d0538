use livewell_protocol::api::DeliveryStatus;
use livewell_tests::{App, Outgoing, json_of_size};

use super::Desk;

fn targets(app: &App) -> Vec<String> {
    app.received().into_iter().map(|received| received.target).collect()
}

#[tokio::test]
async fn the_app_is_called_below_the_targets_path_and_the_sources() {
    let desk = Desk::new(&["--path", "/orders"]).await;
    let mut listener = desk.cli.spawn(&["listen", &desk.source.name, "-f", &format!("{}/hooks?k=v", desk.app.url)]);
    listener.event("ready").await;
    for suffix in ["", "/a/?x=1&x=2"] {
        desk.source.send(Outgoing::json("{}").suffix(suffix)).await.stored();
    }
    desk.app.wait_for(2).await;
    assert_eq!(targets(&desk.app), ["/hooks/orders?k=v", "/hooks/orders/a/?k=v&x=1&x=2"]);

    // A gateway may resolve or refuse the dots before the relay sees them.
    if !desk.relay.is_emulated() {
        desk.source.send(Outgoing::json("{}").suffix("/../%2e%2e/admin")).await.stored();
        assert_eq!(desk.app.wait_for(3).await[2].target, "/hooks/orders/admin?k=v");
    }
}

#[tokio::test]
async fn what_a_filter_leaves_out_is_ignored() {
    let desk = Desk::new(&[]).await;
    let _listener = desk.listen(&["-e", "invoice.*,push", "--match", "job.id=7"]).await;
    let large =
        format!(r#"{{"type":"push","job":{{"id":7}},"pad":{}}}"#, str::from_utf8(&json_of_size(100_000)).unwrap());
    for (body, status) in [
        (r#"{"type":"invoice.paid","job":{"id":7}}"#.to_owned(), DeliveryStatus::Delivered),
        (r#"{"type":"invoice.paid","job":{"id":8}}"#.to_owned(), DeliveryStatus::Ignored),
        (r#"{"type":"charge.failed","job":{"id":7}}"#.to_owned(), DeliveryStatus::Ignored),
        (large, DeliveryStatus::Delivered),
    ] {
        desk.relay.api().delivery(desk.source.post(body).await, status).await;
    }
    assert_eq!(desk.app.received().len(), 2);
}

#[tokio::test]
async fn a_committed_file_routes_sources_and_events_for_a_bare_listen() {
    let desk = Desk::new(&[]).await;
    let (other_source, other_app) = (desk.relay.source(&[]).await, App::start().await);
    let (first, second, app, other) = (&desk.source.name, &other_source.name, &desk.app.url, &other_app.url);
    let file = format!(
        "\u{feff}headers = ['X-Team: shop']\n\
         [[route]]\nsource = '{first}'\nevents = ['invoice.*']\nforward-to = '{other}/billing'\n\
         [[route]]\nsource = '{first}'\nforward-to = '{app}/rest'\n\
         [[route]]\nsource = '{second}'\nforward-to = '{app}/second'\n"
    );
    std::fs::write(desk.cli.dir().join("livewell.toml"), file.replace('\n', "\r\n")).unwrap();
    let _listener = desk.plain(&["listen"]).await;
    for (source, event) in [(&desk.source, "invoice.paid"), (&desk.source, "push"), (&other_source, "invoice.paid")] {
        let request = source.post(format!(r#"{{"type":"{event}"}}"#)).await;
        desk.relay.api().delivery(request, DeliveryStatus::Delivered).await;
    }
    assert_eq!(targets(&other_app), ["/billing"]);
    assert_eq!(targets(&desk.app), ["/rest", "/second"]);
    assert_eq!(other_app.received()[0].header("x-team"), Some("shop"));
}

#[tokio::test]
async fn a_file_that_names_another_host_is_not_followed_untrusted() {
    let desk = Desk::new(&[]).await;
    std::fs::write(desk.cli.dir().join("livewell.toml"), "forward-to = 'https://elsewhere.invalid/in'").unwrap();
    let error = desk.cli.fail(&["listen", &desk.source.name]).await;
    assert!(error.contains("https://elsewhere.invalid") && error.contains("--trust"), "{error}");
    assert!(desk.relay.api().groups(&desk.source).await.is_empty());
}

#[tokio::test]
async fn a_route_for_a_misspelled_source_is_named() {
    let (relay, app) = (livewell_tests::Relay::embedded().await, App::start().await);
    let route = ["--route", &format!("gihtub={}", app.url), "-f", &app.url];
    let source = relay.source(&[]).await;
    let error = relay.cli().fail(&[&["listen"], &route[..]].concat()).await;
    assert!(error.contains("\"gihtub\"") && error.contains(&source.name), "{error}");
    relay.cli().spawn(&[&["listen", &source.name], &route[..]].concat()).says("Not used: a route").await;
}

#[tokio::test]
async fn one_listeners_path_does_not_touch_anothers() {
    let desk = Desk::new(&[]).await;
    let other_app = App::start().await;
    let _with_path = desk.plain(&["listen", &desk.source.name, "-f", &format!("{}/x", other_app.url)]).await;
    let _without = desk.listen(&[]).await;
    desk.source.post("{}").await;
    assert_eq!((&*other_app.wait_for(1).await[0].target, &*desk.app.wait_for(1).await[0].target), ("/x", "/"));
}

#[tokio::test]
async fn a_route_outlasts_its_sources_renaming_and_its_deletion_is_told() {
    let desk = Desk::new(&[]).await;
    let (name, renamed) = (&desk.source.name, format!("{}-new", desk.source.name));
    let listener = desk.plain(&["listen", name, "--route", &format!("{name}={}", desk.app.url)]).await;

    desk.cli.one(&["sources", "update", name, "--rename", &renamed]).await;
    desk.relay.api().delivery(desk.source.post("{}").await, DeliveryStatus::Delivered).await;

    desk.cli.one(&["sources", "delete", &renamed]).await;
    listener.says(&format!("Source {name} is gone")).await;
}

#[tokio::test]
async fn a_listener_of_every_source_names_a_new_one_and_leaves_the_doctors_alone() {
    let (relay, app) = (livewell_tests::Relay::embedded().await, App::start().await);
    let mut listener = relay.cli().spawn(&["listen", "-f", &app.url]);
    listener.event("ready").await;

    relay.cli().json(&["doctor"]).await;
    let source = relay.source(&[]).await;
    listener.says(&format!("Also listening to {}", source.name)).await;

    source.post("1").await;
    app.wait_for(1).await;
    assert_eq!(app.texts(), ["1"]);
}
