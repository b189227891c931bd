use super::*;

const ANY: &str = "ASK { tw:this f:n ?n }";
const COSTLY: &str = "ASK { tw:this f:v ?a, ?b, ?c, ?d FILTER(?a + ?b + ?c + ?d < 0) }";

#[test]
fn publishing_creating_and_administering_are_apart() {
    let site = Guarded::start();
    let ada = site.user("ada", json!({"publish": ["/a/#"], "create": ["/a/own/+"]}));
    ada.try_publish("/ab", 1).problem(403, "`publish` on /ab");
    for _ in 0..2 {
        ada.try_publish("/a/new", 1).problem(403, "`create` on /a/new");
    }
    ada.publish("/a/own/new", 1);
    ada.call("PUT /v1/topics/a/own/new", json!({"retention": 0})).problem(403, "`administer` on /a/own/new");

    let keeper = site.user("keeper", json!({"administer": ["/a/#"]}));
    keeper.call("PUT /v1/topics/a/new", json!({})).json(201);
    for n in 0..2 {
        ada.publish("/a/new", n);
    }
    keeper.publish("/a/other", 1);
    keeper.call("PUT /v1/topics/b", json!({})).problem(403, "`administer` on /b");
    keeper.call("PUT /v1/topics", json!({})).problem(403, "`administer` on /#");
    keeper.ask("GET /v1/users").problem(403, "`administer` on /#");
    site.change("ada", json!({"revoke": {"publish": ["/a/#"]}}));
    ada.try_publish("/a/new", 1).problem(403, "`publish` on /a/new");
}

#[test]
fn no_way_of_reading_shows_a_forbidden_topic() {
    let site = Guarded::start();
    let ada = site.user("ada", json!({"subscribe": ["/open/#"]}));
    ada.call("POST /v1/subscriptions", json!({"topic": "/secret/#"}))
        .problem(403, "`subscribe` on /secret/#");
    ada.send("GET /v1/topics/secret", &[("Accept", "text/event-stream")], "").problem(403, "`subscribe`");
    ada.subscribe(json!({"id": "content", "sparql": ANY}));
    ada.subscribe(json!({"id": "wide", "topic": "/#"}));
    let mut live = ada.stream("/v1/topics/%23");

    let (secret, open) = (site.root.publish("/secret/a", 1), site.root.publish("/open/a", 2));
    site.root.publish("/secret/a", 3);
    ada.subscribe(json!({"id": "late", "sparql": ANY, "replay": {"last": 1}}));
    assert_eq!(number(&live.event(None)), 2);
    for id in ["content", "wide", "late"] {
        assert_eq!(ada.get(&format!("/v1/subscriptions/{id}"))["backlog"], 1, "{id}");
        let page = ada.pull(id);
        assert_eq!((numbers(&page), &page["gap"]), (vec![2], &Value::Null), "{id}");
    }
    let mut replayed = ada.stream(&format!("/v1/topics/%23?replay={}", escape(r#"{"last": 9}"#)));
    assert_eq!(number(&replayed.event(None)), 2);

    for (uid, status) in [(open, 200), (secret, 404)] {
        assert_eq!(ada.ask(&format!("GET /v1/events/{uid}")).status, status);
        assert_eq!(
            ada.call("POST /v1/explain", json!({"subscription": "wide", "event": uid})).status,
            status
        );
    }
    for (topic, status) in [("/open/a", 200), ("/secret/a", 403)] {
        for route in ["lift?", "explain?subscription=wide&"] {
            assert_eq!(ada.call(&format!("POST /v1/{route}topic={topic}"), json!({"n": 1})).status, status);
        }
    }
}

#[test]
fn listings_show_only_the_way_to_what_one_may_use() {
    let site = Guarded::start();
    for topic in ["/a/read", "/a/secret", "/b/write", "/c", "/errors/another"] {
        site.root.publish(topic, 1);
    }
    let ada = site.user("ada", json!({"subscribe": ["/a/read"], "publish": ["/b/write"]}));
    assert_eq!(ada.get("/v1/topics")["subtopics"], json!(["/a", "/b"]));
    let passage = ada.get("/v1/topics/a");
    assert_eq!((&passage["subtopics"], &passage["settings"]), (&json!(["/a/read"]), &Value::Null));
    for topic in ["/a/secret", "/a/absent", "/errors"] {
        assert_eq!(ada.ask(&format!("GET /v1/topics{topic}")).status, 404, "{topic}");
    }
}

#[test]
fn ids_are_each_owners_and_only_an_administrator_acts_as_another() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "early", "topic": "/a"}));
    let site = Guarded::of(broker);
    let [ada, bob] = ["ada", "bob"].map(|name| site.user(name, json!({"subscribe": ["/#"]})));
    ada.subscribe(json!({"id": "s", "topic": "/a"}));
    bob.subscribe(json!({"id": "s", "topic": "/b"}));
    site.root.publish("/a", 1);
    assert_eq!([&ada, &bob].map(|user| numbers(&user.pull("s"))), [vec![1], vec![]]);
    assert_eq!(bob.ask("DELETE /v1/subscriptions/s").status, 204);

    for (owner, id) in [("ada", "s"), ("@anonymous", "early")] {
        let pull = |user: &Caller| {
            user.send(&format!("GET /v1/subscriptions/{id}/events"), &[("Act-As", owner)], "")
        };
        assert_eq!(numbers(&pull(&site.root).json(200)), [1]);
        pull(&bob).problem(403, "`administer`");
    }
    site.root.send("POST /v1/topics/a", &[JSON, ("Act-As", "ada")], "{}").problem(403, "`publish`");
}

#[test]
fn an_error_report_reaches_its_owner_and_administrators_alone() {
    let site = Guarded::start();
    let ada = site.user("ada", json!({"subscribe": ["/t"]}));
    let bob = site.user("bob", json!({"subscribe": ["/#"]}));
    ada.call("POST /v1/subscriptions", json!({"topic": "/t", "errors": "/t"}))
        .problem(403, "`publish` on /t");
    let writer = site.user("writer", json!({"publish": ["/#"]}));
    writer.call("POST /v1/subscriptions", json!({"topic": "/errors"})).problem(403, "`subscribe` on /errors");
    ada.subscribe(json!({"id": "costly", "sparql": COSTLY}));
    for user in [&ada, &bob, &site.root] {
        user.subscribe(json!({"id": "errors", "topic": "/errors/#"}));
    }
    site.root.call("POST /v1/topics/t", json!({"v": Vec::from_iter(0..300)})).json(200);

    let report = format!("GET /v1/events/{}", text(&ada.pull("errors")["events"][0]["uid"]));
    for (user, count, status) in [(&ada, 1, 200), (&site.root, 1, 200), (&bob, 0, 404)] {
        user.subscribe(json!({"id": "late", "topic": "/errors", "replay": {"last": 9}}));
        for id in ["errors", "late"] {
            assert_eq!(user.pull(id)["events"].as_array().unwrap().len(), count);
        }
        assert_eq!(user.ask(&report).status, status);
    }
    site.change("ada", json!({"permissions": {}}));
    assert_eq!(ada.ask(&report).status, 404, "the report holds the event");
}

#[test]
fn the_guest_may_do_only_what_the_settings_say() {
    let site = Guarded::with(&["--allow-anonymous"], &[]);
    site.broker.send("GET /v1/me", &[], "").problem(401, "needs a password");

    let site = Guarded::with(&["--allow-anonymous"], &[("TRIPLEWIRE_ACCESS_GUEST_SUBSCRIBE", "/news/#")]);
    site.broker.subscribe(json!({"id": "s", "sparql": ANY}));
    site.root.publish("/private", 1);
    site.root.publish("/news", 2);
    assert_eq!(numbers(&site.broker.pull("s")), [2]);
    site.broker.send("POST /v1/topics/news", &[JSON], "{}").problem(401, "`publish` on /news; sign in");
    site.broker.send("POST /v1/users/@guest/tokens", &[], r#"{"name": "t"}"#).problem(401, "sign in");
    Caller::bearer(&site.broker, "wrong").ask("GET /v1/me").problem(401, "unknown");
}
