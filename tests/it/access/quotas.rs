use super::*;

#[test]
fn the_rate_counts_events_and_binds_one_user() {
    let site = Guarded::with(&[], &[("TRIPLEWIRE_ACCESS_EVENT_RATE", "1")]);
    let [ada, bob] = ["ada", "bob"].map(|name| site.user(name, json!({"administer": ["/t"]})));
    ada.subscribe(json!({"id": "s", "topic": "/t"}));
    ada.send("POST /v1/topics/t", &[LINES], &"{\"n\": 1}\n".repeat(600)).json(200);
    let refusal = ada.try_publish("/t", 2);
    refusal.problem(429, "the quota `event_rate` of 1 ");
    assert!((300..=600).contains(&refusal.header("retry-after").parse::<u32>().unwrap()));
    bob.publish("/t", 3);
    assert_eq!(ada.get("/v1/subscriptions/s")["backlog"], 601);

    site.change("ada", json!({"quotas": {"event_rate": 1_000_000}}));
    eventually("her own quota applies", || ada.try_publish("/t", 4).status == 200);
}

#[test]
fn subscriptions_and_live_streams_count_together() {
    let site = Guarded::start();
    let ada = site.user("ada", json!({"subscribe": ["/#"]}));
    site.change("ada", json!({"quotas": {"subscriptions": 2}}));
    let another = |ada: &Caller| ada.call("POST /v1/subscriptions", json!({"topic": "/t"}));
    ada.send("POST /v1/subscriptions", &[LINES], &"{\"topic\": \"/t\"}\n".repeat(3)).problem(403, "quota");
    ada.subscribe(json!({"id": "s", "topic": "/t"}));
    let stream = ada.stream("/v1/topics/t");
    another(&ada).problem(403, "the quota `subscriptions` is 2");
    ada.send("GET /v1/topics/t", &[("Accept", "text/event-stream")], "").problem(403, "quota");
    ada.call("PUT /v1/subscriptions/s", json!({"topic": "/u"})).json(200);
    drop(stream);
    eventually("the stream's place is free", || another(&ada).status == 201);

    let broker = site.broker.restart(&[]);
    another(&ada.at(&broker)).problem(403, "quota");
    assert_eq!(ada.at(&broker).ask("DELETE /v1/subscriptions/s").status, 204);
    another(&ada.at(&broker)).json(201);
}
