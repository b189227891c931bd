//! Following another broker.

use std::process::Stdio;

use super::*;

#[test]
fn a_source_resumes_by_its_cursor_and_takes_a_new_pattern() {
    let far = Node::start("");
    let config =
        |selector| far.door.source("/shop/#", "/in") + &format!("selector = '{selector}'\nreplay.last = 9");
    far.publish("/shop/a", 1);
    let mut near = Node::start(&config("n < 10"));
    near.await_sources(1);
    let folder = near.kill();
    for (topic, n) in [("/shop/b/c", 2), ("/elsewhere", 3), ("/shop", 14)] {
        far.publish(topic, n);
    }
    near.launch(folder, &config("n > 10"));
    near.await_sources(1);
    [5, 16].into_iter().for_each(|n| drop(far.publish("/shop", n)));
    assert_eq!(numbers_of(&near.shipped("all", 3)), [1, 2, 16]);
    eventually("they are counted", || near.metric("source_events_total") == 2);
    assert_eq!((near.metric("duplicates_total"), far.links().len()), (0, 1));
    assert_eq!(near.pull("all")["events"][0]["topic"], "/in");
    assert!(near.broker.as_mut().unwrap().process.terminate().success());
}

#[test]
fn a_source_reports_what_it_misses_and_goes_on() {
    let far = Node::start("");
    let config = format!("limits.event_bytes = 100\n{}id = 'shop'", far.door.source("/t", "/t"));
    let mut near = Node::start(&config);
    near.await_sources(1);
    let folder = near.kill();
    let large = with(event(2), json!({"body": json!({"n": 2, "more": "x".repeat(100)}).to_string()}));
    ship(
        &far,
        "/t",
        &[with(event(1), json!({"expires": 1})), large, with(event(3), json!({"hops": 64})), event(4)],
    );
    near.launch(folder, &config);
    near.await_sources(1);

    far.send(&format!("DELETE /v1/subscriptions/{}", far.links()[0]), &[], "");
    eventually("the subscription is made again", || far.links().len() == 1);
    far.publish("/t", 5);
    assert_eq!(numbers_of(&near.shipped("all", 2)), [4, 5]);
    let reports = near.reports(4);
    let expected =
        [("gap", "expired"), ("source", "64 hops"), ("source", "limits.event_bytes"), ("gap", "was deleted")];
    assert_eq!(reports.len(), expected.len(), "{reports:?}");
    for (report, (stage, cause)) in reports.iter().zip(expected) {
        assert!(
            report["stage"] == stage && report["source"] == "shop" && text(&report["detail"]).contains(cause),
            "{report}"
        );
    }
    assert_eq!([1, 2].map(|at| number(&reports[at]["event"])), [3, 2]);
    assert_eq!(
        [r#"source_gaps_total{source="shop"}"#, "source_failures_total"].map(|name| near.metric(name)),
        [2, 2]
    );
}

#[test]
fn sources_that_build_new_events_from_each_other_s_end_at_the_hop_limit() {
    let doors = [Door::new(), Door::new()];
    let nodes = [0, 1].map(|at| {
        let source =
            doors[1 - at].source("/t", "/t") + "sparql = 'CONSTRUCT { tw:this f:n ?n } { tw:this f:n ?n }'";
        Node::behind(doors[at].clone(), &format!("limits.hops = 3\n{source}"))
    });
    nodes.iter().for_each(|node| node.await_sources(1));
    nodes[0].publish("/t", 1);
    assert!(text(&nodes[0].reports(1)[0]["detail"]).contains("3 hops"));
    settle(&nodes);
    assert_eq!([0, 1].map(|at| nodes[at].backlog("all")), [2, 2]);
}

#[test]
fn a_source_signs_in_and_shows_its_state_but_no_secret() {
    let far = Node::start("");
    let [root, token] = close(&far, json!({"subscribe": ["/t"]}));
    let config = |token: &str| far.door.source("/t", "/t") + &format!("headers.Authorization = '{token}'");
    let mut near = Node::start(&config("Bearer wrong-s3cret"));
    eventually("it has tried again", || near.metric("source_retries_total") > 2);
    assert_eq!((near.metric("source_connected"), near.log().matches("401").count().min(1)), (0, 1));
    near.restart(&config(&token));
    near.await_sources(1);
    far.send("POST /v1/topics/t", &[("Authorization", &root), JSON], r#"{"n": 1}"#).json(200);
    assert_eq!(numbers_of(&near.shipped("all", 1)), [1]);
    drop(far);
    near.await_sources(0);
    let told = near.log() + &near.send("GET /metrics", &[], "").text();
    assert!(!told.contains("s3cret") && !told.contains(&token["Bearer ".len()..]), "{told}");
}

#[test]
fn a_bad_source_stops_the_start_with_its_line_and_no_secret() {
    let (folder, door) = (tempfile::tempdir().unwrap(), Door::new());
    let (file, good) = (folder.path().join("t.toml"), door.source("/t", "/t"));
    for (config, cause) in [
        ("[[source]]\ntopic = '/t'".to_owned(), "needs a `from`"),
        (good.replace("http", "s3cret"), "one of the schemes"),
        (good.replace("//", "//user:s3cret@"), "no user, password or query"),
        (door.source("/t?token=s3cret", "/t"), "no user, password or query"),
        (good.replace("/v1/topics", "") + "selector = 'a'", "no key `selector`"),
        (door.source("/#/a", "/t"), "in `from`"),
        (door.source("/t", "/#"), "in `topic`"),
        (good.clone() + "selecter = 'a'", "did you mean `selector`?"),
        (good.clone() + "headers.Host = 's3cret'", "set by the broker"),
        (good.clone() + "sparql = 'DESCRIBE <urn:a>'", "DESCRIBE"),
        (good.clone() + "id = 'a b'", "`id` must be"),
        (good.repeat(2), "give each its own `id`"),
    ] {
        std::fs::write(&file, &config).unwrap();
        let mut command = serve(&folder.path().join("data"), &["--config", file.to_str().unwrap()]);
        let mut process = Process(command.stderr(Stdio::piped()).spawn().unwrap());
        assert_eq!(process.wait().code(), Some(2), "{config}");
        let message = std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap();
        assert!(
            message.contains("t.toml:1") && message.contains(cause) && !message.contains("s3cret"),
            "{message}"
        );
    }
}
