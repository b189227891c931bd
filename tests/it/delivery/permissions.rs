//! Permissions bind each try, and each call that steers delivery.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;

const PASSWORD: &str = "long enough to pass";

#[test]
fn a_revocation_stops_the_next_try_and_only_the_owner_sends_again() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    let user = |name, permissions| json!({"name": name, "password": PASSWORD, "permissions": permissions});
    let send = |user: &str, request: &str, body: Value| {
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{PASSWORD}")));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        broker.send(request, &[JSON, ("Authorization", &basic)], body)
    };
    let root = user("root", json!({"administer": ["/#"]}));
    broker.send("POST /v1/users", &[JSON], root.to_string()).json(201);
    for name in ["owner", "other"] {
        send("root", "POST /v1/users", user(name, json!({"subscribe": ["/t/a", "/t/b", "/errors"]})))
            .json(201);
    }
    send("owner", "POST /v1/subscriptions", with(hook(&endpoint), json!({"topic": "/t/+"}))).json(201);
    send("owner", "POST /v1/subscriptions", json!({"id": "errors", "topic": "/errors"})).json(201);
    for (n, topic) in ["a", "a", "a", "b"].into_iter().enumerate() {
        send("root", &format!("POST /v1/topics/t/{topic}"), json!({"n": n})).json(200);
    }

    endpoint.next().answer(400);
    let call = endpoint.next();
    let reports = send("owner", "GET /v1/subscriptions/errors/events?wait=50", Value::Null).json(200);
    let retry = format!("POST /v1/events/{}/retry", text(&reports["events"][0]["uid"]));
    assert_eq!(send("other", &retry, Value::Null).status, 404);
    assert_eq!(send("other", "POST /v1/subscriptions/hook/pause", Value::Null).status, 404);

    send("root", "PATCH /v1/users/owner", json!({"revoke": {"subscribe": ["/t/a"]}})).json(200);
    assert_eq!([call.answer(503).number(), endpoint.take().number()], [1, 3]);
    assert_eq!(send("owner", &retry, Value::Null).status, 403);
    let after = format!("GET /v1/subscriptions/errors/events?wait=50&after={}", text(&reports["cursor"]));
    let gap = parsed(&send("owner", &after, Value::Null).json(200)["events"][0]["body"]);
    assert!(text(&gap["detail"]).contains("may no longer read"), "{gap}");
}
