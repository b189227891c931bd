//! Every operation in `/openapi.json`, so that a new route is tested without being named here.

use super::*;

const PROBES: [&str; 2] = ["GET /healthz", "GET /readyz"];
/// These show a user only what is theirs, and need no permission.
const FOR_ANY_USER: [&str; 9] = [
    "GET /kn",
    "GET /kn/{path}",
    "GET /openapi.json",
    "GET /v1/me",
    "POST /v1/tickets",
    "GET /v1/timers",
    "GET /v1/topics",
    "GET /v1/subscriptions",
    "GET /v1/ws",
];
/// What the parameters in paths stand for: things that exist, and are `owner`'s.
const NAMES: [(&str, &str); 4] = [("{id}", "s"), ("{path}", "t"), ("{name}", "owner"), ("{token}", "first")];

struct Operation {
    name: String,
    request: String,
    body: String,
}

/// In an order in which nothing is deleted before its last use.
fn operations(owner: &Caller, uid: &str) -> Vec<Operation> {
    let (description, mut operations) = (owner.get("/openapi.json"), Vec::new());
    let cursor = owner.pull("s")["cursor"].take();
    let timer = owner.send("POST /v1/topics/t", &[JSON, ("Event-Delay", "3600")], "{}").json(200);
    for (path, methods) in description["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let name = format!("{} {path}", method.to_uppercase());
            let uid = if path.starts_with("/v1/timers") { text(&timer["events"][0]["uid"]) } else { uid };
            let request = name.replace("{uid}", uid);
            let mut request = NAMES.iter().fold(request, |request, (from, to)| request.replace(from, to));
            assert!(!request.contains('{'), "NAMES lacks a parameter of {name}");
            if name == "DELETE /v1/subscriptions" {
                request += "?id=spare";
            }
            if name == "GET /v1/discovery" {
                request += "?topic=/t";
            }
            let body = match (&**method, path.rsplit('/').next().unwrap()) {
                ("get" | "delete", _) => None,
                (_, "subscriptions" | "{id}") => Some(json!({"topic": "/t"})),
                (_, "ack") => Some(json!({"cursor": cursor})),
                (_, "renew") => Some(json!({"leases": [], "seconds": 1})),
                _ => Some(json!({})),
            };
            operations.push(Operation {
                name,
                request,
                body: body.map_or(String::new(), |it| it.to_string()),
            });
        }
    }
    operations.retain(|operation| !PROBES.contains(&&*operation.name));
    operations.sort_by_key(|it| (it.name.starts_with("DELETE"), std::cmp::Reverse(it.name.len())));
    operations
}

#[test]
fn every_route_refuses_the_anonymous_other_sites_and_the_unpermitted() {
    let site = Guarded::start();
    let (owner, nobody) = (site.user("owner", json!({"administer": ["/#"]})), site.user("nobody", json!({})));
    let visitor = Caller::basic(&site.broker, "root", PASSWORD);
    for id in ["s", "spare"] {
        owner.subscribe(json!({"id": id, "topic": "/t"}));
    }
    let turtle = [("Content-Type", "text/turtle")];
    owner.send("PUT /v1/ontologies/owner", &turtle, "<urn:a> <urn:b> <urn:c> .").json(201);
    let operations = operations(&owner, &owner.publish("/t", 1));
    assert!(operations.len() > 30);
    for probe in PROBES {
        assert_eq!(site.broker.send(probe, &[], "").status, 200);
    }

    let (mut faults, mut hidden) = (Vec::new(), Vec::new());
    for operation @ Operation { name, request, body } in &operations {
        let anonymous = site.broker.send(request, &[JSON], body).status;
        let from_page = visitor.send(request, &[JSON, ("Origin", "https://other.example")], body).status;
        let unpermitted = nobody.send(request, &[JSON], body).status;
        let is_refused = matches!(unpermitted, 403 | 404);
        if anonymous != 401 || from_page != 403 || is_refused == FOR_ANY_USER.contains(&&**name) {
            faults.push(format!("{name}: {anonymous}, {from_page}, {unpermitted}"));
        }
        hidden.extend((unpermitted == 404).then_some(operation));
    }
    // A 404 is a refusal only if the thing is there.
    for Operation { name, request, body } in hidden {
        let status = owner.send(request, &[JSON], body).status;
        faults.extend((status == 404).then(|| format!("{name}: its owner gets 404 too")));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
