use serde_json::json;

use super::harness::*;

#[test]
fn a_subscription_is_created_shown_and_deleted() {
    let broker = Broker::start(&[]);
    let given = json!({"id": "a/b ü?", "topic": "/t"}).to_string();
    // This is the label that `curl -d` gives.
    let form = [("Content-Type", "application/x-www-form-urlencoded")];
    let created = broker.send("POST /v1/subscriptions", &form, &given);
    assert_eq!(created.json(201), json!({"id": "a/b ü?", "topic": "/t", "warnings": []}));
    broker.send("POST /v1/subscriptions", &form, &given).problem(409, "exists");

    let location = created.header("location");
    broker.publish("/t", 1);
    let shown = broker.get(location);
    assert_eq!(
        (&shown["id"], &shown["backlog"], &shown["last_error"]),
        (&json!("a/b ü?"), &json!(1), &json!(null))
    );

    assert_eq!(broker.send(&format!("DELETE {location}"), &[], "").status, 204);
    assert_eq!(broker.publish("/t", 2)["matched"], 0);
    broker.send(&format!("GET {location}/events"), &[], "").problem(404, "a/b ü?");
    broker.send("POST /v1/subscriptions", &form, &given).json(201);
    assert_eq!(broker.get(&format!("{location}/events"))["events"], json!([]));

    let generated = broker.send("POST /v1/subscriptions", &[], r#"{"topic": "/t"}"#);
    assert_eq!(broker.get(generated.header("location"))["id"], text(&generated.json(201)["id"]));
}

#[test]
fn replacing_applies_at_once_and_keeps_the_backlog_with_its_old_bindings() {
    let broker = Broker::start(&[]);
    let put =
        |query: &str| broker.send("PUT /v1/subscriptions/s", &[JSON], json!({"sparql": query}).to_string());
    put("SELECT ?small { tw:this f:n ?small FILTER(?small < 10) }").json(201);
    broker.publish("/t", 1);
    put("SELECT ?large { tw:this f:n ?large FILTER(?large >= 10) }").json(200);
    put("SELECT ?broken {").problem(400, "line 1");
    broker.publish("/t", 2);
    broker.publish("/t", 20);

    let page = broker.restart(&[]).pull("s");
    assert_eq!(numbers(&page), [1, 20]);
    assert_eq!(page["events"][0]["bindings"][0]["small"]["value"], "1");
    assert_eq!(page["events"][1]["bindings"][0]["large"]["value"], "20");
}

#[test]
fn many_are_saved_and_deleted_all_or_none_and_listed_in_pages() {
    let broker = Broker::start(&[]);
    let lines = |topic: &str| {
        (0..600)
            .map(|n| format!("{}\r\n", json!({"id": format!("{n:03}"), "topic": topic})))
            .collect::<String>()
    };
    let post = |body: String| broker.send("POST /v1/subscriptions", &[LINES], body);
    assert_eq!(
        post(lines("/a") + r#"{"sparkl": "ASK {}"}"#).problem(400, "did you mean `sparql`")["line"],
        601
    );
    post(lines("/a") + r#"{"id": "007", "topic": "/b"}"#).problem(400, "\"007\" is given twice");
    broker.send("POST /v1/subscriptions", &[JSON], lines("/a")).problem(400, "application/x-ndjson");
    assert_eq!(broker.publish("/a", 1)["matched"], 0);

    let created = post(format!("\u{feff}{}", lines("/a"))).json(201);
    assert_eq!(created["subscriptions"][599], json!({"id": "599", "created": true, "warnings": []}));
    assert_eq!(broker.publish("/a", 1)["matched"], 600);
    broker.send("PUT /v1/subscriptions", &[LINES], lines("/b")).json(200);
    assert_eq!(broker.publish("/a", 1)["matched"], 0);
    broker.send("DELETE /v1/subscriptions?id=000&id=absent", &[], "").problem(404, "absent");
    broker.send("DELETE /v1/subscriptions", &[], "").problem(400, "?id=");
    assert_eq!(broker.send("DELETE /v1/subscriptions?id=000&id=001", &[], "").status, 204);

    let broker = broker.restart(&[]);
    assert_eq!(broker.publish("/b", 1)["matched"], 598);
    let (mut listed, mut after) = (Vec::new(), Some(String::new()));
    while let Some(id) = after {
        let page = broker.get(&format!("/v1/subscriptions?limit=299&after={id}"));
        listed.extend(page["subscriptions"].as_array().unwrap().clone());
        after = page["next"].as_str().map(str::to_owned);
    }
    assert_eq!(listed, (2..600).map(|n| json!({"id": format!("{n:03}"), "topic": "/b"})).collect::<Vec<_>>());
}

#[test]
fn a_bad_subscription_is_refused_with_its_cause() {
    let broker = Broker::start(&[]);
    for (body, cause) in [
        (r#"{"topic": "/t", "to": "replies"}"#, "`to` must be"),
        (r#"{"id": "other", "topic": "/t"}"#, "\"other\""),
        (r#"{"topic": "/#/t"}"#, "last segment"),
        ("{}", "needs a `sparql`"),
        ("", "JSON object"),
        (r#"[{"topic": "/t"}]"#, "one a line"),
    ] {
        broker.send("PUT /v1/subscriptions/s", &[JSON], body).problem(400, cause);
    }
    assert_eq!(broker.get("/v1/subscriptions")["subscriptions"], json!([]));
}

#[test]
fn a_pattern_over_its_budget_tells_its_owner_and_costs_no_other() {
    let broker = Broker::start_with(&[FEW_STEPS]);
    let costly = "ASK { tw:this f:v ?a, ?b, ?c, ?d FILTER(?a + ?b + ?c + ?d < 0) }";
    broker.subscribe(json!({"id": "costly", "sparql": costly}));
    broker.subscribe(json!({"id": "plain", "topic": "/t"}));
    let mut stream = broker.stream("/v1/subscriptions/costly/events", &[]);
    stream.frame();
    let body = json!({"n": 1, "v": (0..500).collect::<Vec<_>>()}).to_string();
    let uid = broker.send("POST /v1/topics/t", &[JSON], body).json(200)["events"][0]["uid"].take();

    assert_eq!(numbers(&broker.pull("plain")), [1]);
    let failure = stream.event(Some("failure"));
    assert!(failure["uid"] == uid && text(&failure["detail"]).contains("budget"), "{failure}");
    assert_eq!(broker.get("/v1/subscriptions/costly")["last_error"], failure);
}
