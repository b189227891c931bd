//! Discovery, and requests that are handled at another broker.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use triplewire::Subscription;
use triplewire::client::Item;

use super::{Mesh, address, await_effect, id, kill};
use crate::access::Guarded;
use crate::delivery::endpoint::Endpoint;
use crate::requests::websocket::Socket;
use crate::requests::{
    FAILED, NO_HANDLER, SELECT_N, TIMEOUT, answer, answer_with, assert_fault, assert_reply, await_waiting,
    configure, events, heard, listen, next, template,
};
use crate::service::harness::*;

const TOPIC: &str = "/shared/q";
const STREAM: &str = "/v1/topics/shared/q";
const LOOPBACK: &[&str] = &["--allow-outbound", "127.0.0.1"];

fn ask_with(broker: &Client, more: &str, headers: Headers, n: u64) -> Connection {
    let request = format!("POST /v1/topics{TOPIC}?response=result{more}");
    broker.begin(&request, &[&[JSON], headers].concat(), json!({"n": n}).to_string().as_bytes()).unwrap()
}

fn ask(broker: &Client, n: u64) -> Connection {
    ask_with(broker, "", &[], n)
}

fn take_requests(broker: &Client) {
    configure(broker, TOPIC, json!({"kind": "request"}));
}

/// It answers `[name, n]`, and keeps what it is asked in the subscription `seen`.
fn serve_by_flow(broker: &Client, name: &str, condition: &str) {
    take_requests(broker);
    let (sparql, reply) =
        (SELECT_N.replace('}', &format!("FILTER({condition}) }}")), format!(r#"["{name}", {{{{n}}}}]"#));
    broker.subscribe(json!({"topic": TOPIC, "sparql": sparql, "to": "reply", "transform": template(&reply)}));
    broker.subscribe(json!({"id": "seen", "topic": "/#"}));
}

fn discovered(broker: &Client, topic: &str) -> Vec<Value> {
    broker.get(&format!("/v1/discovery?topic={topic}"))["brokers"].as_array().unwrap().clone()
}

fn await_handlers(broker: &Client, topic: &str, handlers: &[&Client]) {
    let ids = Vec::from_iter(handlers.iter().map(|handler| id(handler)));
    eventually("just those brokers are found", || {
        let found = discovered(broker, topic);
        found.len() == ids.len() && found.iter().all(|found| ids.contains(&found["id"]))
    });
}

#[test]
fn a_lone_broker_tells_whether_it_handles_a_topic_now() {
    let (broker, endpoint) = (Broker::start(LOOPBACK), Endpoint::start());
    let handles = |topic| !discovered(&broker, topic).is_empty();
    configure(&broker, "/q", json!({"kind": "request"}));
    broker.subscribe(json!({"id": "unread", "topic": "/q/#", "selector": "n = 1"}));
    broker.subscribe(json!({"topic": "/q", "to": "/audit"}));
    let _watching = listen(&broker, "/v1/topics/%23");
    assert_eq!(["/q", "/t"].map(handles), [false, false]);

    let stream = listen(&broker, "/v1/subscriptions/unread/events");
    assert_eq!(
        discovered(&broker, "/q/a"),
        [json!({"id": null, "organisation": null, "addresses": [], "local": true})]
    );
    drop(stream);
    eventually("the listener has gone", || !handles("/q"));

    broker.subscribe(json!({"id": "hook", "topic": "/+/hook", "to": endpoint.url}));
    broker.subscribe(json!({"topic": "/q/flow", "to": "reply"}));
    broker.subscribe(json!({"topic": "/t/route", "to": "/elsewhere"}));
    let _live = listen(&broker, "/v1/topics/t/live");
    assert_eq!(["/q/hook", "/t/hook", "/q/flow", "/t/route", "/t/live"].map(handles), [true; 5]);
    assert_eq!(broker.send("POST /v1/subscriptions/hook/pause", &[], "").status, 204);
    assert_eq!(["/q/hook", "/t/hook", "/q", "/t"].map(handles), [false; 4]);

    broker.send("GET /v1/discovery", &[], "").problem(400, "`topic`");
    broker.send("GET /v1/discovery?topic=/q/%23", &[], "").problem(400, "in `topic`");
}

#[test]
fn a_request_is_answered_at_another_broker_as_it_would_be_here() {
    let [caller, handler, bystander] = Mesh::new().brokers();
    assert_fault(ask(&caller, 0), 503, NO_HANDLER, "nor does another broker");
    assert_eq!(caller.send(&format!("GET {STREAM}"), &[], "").status, 404, "nothing was published");
    take_requests(&handler);
    let mut stream = listen(&handler, STREAM);
    // The topic has no kind at these two, so their subscriptions are no handlers.
    for broker in [&caller, &bystander] {
        broker.subscribe(json!({"id": "plain", "topic": TOPIC}));
    }
    await_effect(&[&caller], &bystander);
    await_handlers(&caller, TOPIC, &[&handler]);
    let view = handler.get("/v1/mesh");
    let found =
        json!({"id": view["id"], "organisation": null, "addresses": view["addresses"], "local": false});
    assert_eq!(discovered(&caller, TOPIC), [found]);
    assert_eq!(discovered(&handler, TOPIC)[0]["local"], true);

    let asking = ask_with(&caller, "", &[("Event-Header-Colour", "red")], 1);
    let request = next(&mut stream);
    assert_eq!((number(&request), &request["headers"]), (1, &json!({"colour": "red"})));
    assert_eq!(request["signer"], json!({"broker": id(&caller)}));
    let headers = [("Content-Type", "text/plain"), ("Event-Header-Rate", "list")];
    assert_eq!(answer_with(&handler, &request, &headers, "twelve").status, 204);
    let reply = assert_reply(asking, "twelve");
    let uid = text(&request["uid"]);
    let names = ["content-type", "event-header-rate", "triplewire-request", "correlation-id"];
    assert_eq!(names.map(|name| reply.header(name)), ["text/plain", "list", uid, uid]);

    let asking = ask(&caller, 2);
    handler.send(
        &format!("POST /v1/events/{}/reply?error=sold+out", text(&next(&mut stream)["uid"])),
        &[],
        "",
    );
    assert_fault(asking, 502, FAILED, "sold out");

    let leaving = ask_with(&caller, "&timeout=600", &[], 3);
    assert_eq!(number(&next(&mut stream)), 3);
    drop(leaving);
    await_waiting(&handler, 0);

    let mut socket = Socket::open(&caller);
    socket.send(json!({"type": "publish", "ref": 4, "topic": TOPIC, "body": {"n": 4}, "response": "result"}));
    answer(&handler, &next(&mut stream), "[4]");
    let answered = std::iter::repeat_with(|| socket.next("ok")).find(|answered| answered["ref"] == 4);
    assert_eq!(answered.unwrap()["body"], "[4]");

    // On a busy machine it may take that long to find the handler.
    eventually("it times out", || heard(ask_with(&caller, "&timeout=0.5", &[], 5)).text().contains(TIMEOUT));

    // An event that is published after them has overtaken none of them.
    caller.publish(TOPIC, 6);
    for broker in [&caller, &bystander] {
        assert_eq!(number(&events(broker, "plain", 1)[0]), 6);
    }
    configure(&caller, "/shared/q/news", json!({"kind": "broadcast"}));
    caller.send("POST /v1/topics/shared/q/news?response=result", &[JSON], "{}").problem(400, "`broadcast`");
    caller.send("POST /v1/topics/private?response=result", &[JSON], "{}").problem(400, "`broadcast`");
}

#[test]
fn each_request_reaches_one_broker_and_passes_over_those_that_do_not_take_it() {
    let [caller, any, large] = Mesh::new().brokers();
    serve_by_flow(&any, "any", "?n < 1000");
    serve_by_flow(&large, "large", "?n >= 100 && ?n < 1000");
    serve_by_flow(&caller, "own", "?n = 500");
    await_handlers(&caller, TOPIC, &[&caller, &any, &large]);
    let asked = Vec::from_iter((0..10).chain(100..130));
    let asking = Vec::from_iter(asked.iter().map(|n| ask(&caller, *n)));
    let replies = Vec::from_iter(asking.into_iter().map(|asking| heard(asking).json(200)));
    assert!(replies.iter().map(|reply| reply[1].as_u64().unwrap()).eq(asked));
    for (broker, name) in [(&any, "any"), (&large, "large")] {
        let mut seen = numbers(&broker.pull("seen"));
        seen.sort_unstable();
        let answered =
            replies.iter().filter(|reply| reply[0] == name).map(|reply| reply[1].as_u64().unwrap());
        assert_eq!(seen, Vec::from_iter(answered));
        assert!(seen.iter().any(|n| *n >= 100), "{name} has had none of those that both take");
    }
    assert_eq!(heard(ask(&caller, 500)).json(200)[0], "own");
    assert_fault(ask(&caller, 1000), 503, NO_HANDLER, "no broker of the mesh took");

    let before = any.get("/v1/subscriptions/seen")["backlog"].take();
    assert_eq!(caller.send(&format!("POST {STREAM}?response=none"), &[JSON], r#"{"n": 1}"#).status, 202);
    eventually("nothing is on its way", || super::is_done(&caller));
    assert_eq!(any.get("/v1/subscriptions/seen")["backlog"], before, "a one-way event stays");

    kill(large);
    await_handlers(&caller, TOPIC, &[&caller, &any]);
    (200..205).for_each(|n| assert_eq!(heard(ask(&caller, n)).json(200), json!(["any", n])));
}

#[test]
fn a_request_that_may_have_been_taken_goes_to_no_second_broker() {
    let mesh = Mesh::new();
    let [caller, first, second] = mesh.brokers();
    take_requests(&first);
    take_requests(&second);
    let (mut stream, other) = (listen(&first, STREAM), listen(&second, STREAM));
    await_handlers(&caller, TOPIC, &[&first, &second]);
    drop(other);
    await_handlers(&caller, TOPIC, &[&first]);

    let keys = [[("Event-Id", "k")], [("Idempotency-Key", "k")]];
    for key in &keys {
        let leaving = ask_with(&caller, "", key, 1);
        let request = next(&mut stream);
        drop(leaving);
        let again = ask_with(&caller, "", key, 1);
        answer(&first, &request, "[1]");
        assert_eq!(assert_reply(again, "[1]").header("idempotent-replayed"), "true");
    }
    caller.subscribe(json!({"id": "inbox", "topic": "/inbox"}));
    heard(ask_with(&caller, "&reply_to=/inbox", &[], 2)).json(202);
    answer(&first, &next(&mut stream), "[2]");
    let reply = &events(&caller, "inbox", 1)[0];
    assert_eq!((&reply["body"], &reply["signer"]["broker"]), (&json!("[2]"), &id(&first)));

    heard(ask_with(&caller, "&reply_to=/inbox&timeout=600", &[], 3)).json(202);
    assert_eq!(number(&next(&mut stream)), 3);
    let caller = mesh.launch(kill(caller), Some(&first), &[]);
    let fault = &events(&caller, "inbox", 2)[1];
    assert_eq!(fault["headers"]["reply_error"], "handler-failed");
    await_waiting(&first, 0);

    // The other listens only once the request is with the first.
    await_handlers(&caller, TOPIC, &[&first]);
    let key = [("Event-Id", "lost")];
    let asking = ask_with(&caller, "&timeout=600", &key, 4);
    assert_eq!(number(&next(&mut stream)), 4);
    let mut other = listen(&second, STREAM);
    kill(first);
    assert_fault(asking, 502, FAILED, "may have handled it");
    await_handlers(&caller, TOPIC, &[&second]);
    assert_fault(ask_with(&caller, "", &key, 4), 502, FAILED, "may have handled it");
    keys.iter().for_each(|key| drop(assert_reply(ask_with(&caller, "", key, 1), "[1]")));
    let _asking = ask(&caller, 5);
    assert_eq!(number(&next(&mut other)), 5);
}

#[test]
fn a_broker_that_dies_with_a_request_is_not_replaced_by_another_that_was_found() {
    let [caller, one, other] = Mesh::new().brokers();
    let (mut handlers, mut streams) = (vec![one, other], Vec::new());
    for handler in &handlers {
        take_requests(handler);
        handler.subscribe(json!({"id": "seen", "topic": "/#"}));
        streams.push(listen(handler, STREAM));
    }
    await_handlers(&caller, TOPIC, &[&handlers[0], &handlers[1]]);
    let (asking, mut taker) = (ask_with(&caller, "&timeout=600", &[], 1), None);
    eventually("one has it", || {
        taker = handlers.iter().position(|handler| numbers(&handler.pull("seen")) == [1]);
        taker.is_some()
    });
    kill(handlers.remove(taker.unwrap()));
    assert_fault(asking, 502, FAILED, "may have handled it");
    assert_eq!(numbers(&handlers[0].pull("seen")), [0; 0]);
}

fn certified(authority: &CertifiedIssuer<'_, KeyPair>, organisation: &str, join: Option<&Client>) -> Broker {
    let (data, key, mut subject) =
        (tempfile::tempdir().unwrap(), KeyPair::generate().unwrap(), CertificateParams::default());
    subject.distinguished_name.push(DnType::OrganizationName, organisation);
    let certificate = subject.signed_by(&key, authority).unwrap();
    let flags = ["--mesh-listen", "/ip4/127.0.0.1/tcp/0", "--mesh-share", "/shared/#"];
    let mut command = quiet(serve_as_given(&data.path().join("data"), &flags));
    for (flag, pem) in [
        ("authority", authority.pem()),
        ("certificate", certificate.pem()),
        ("private-key", key.serialize_pem()),
    ] {
        std::fs::write(data.path().join(flag), pem).unwrap();
        command.arg(format!("--mesh-{flag}")).arg(data.path().join(flag));
    }
    command.args(join.map(|join| format!("--mesh-join={}", address(join))));
    Broker::launch(command, data)
}

#[test]
fn a_request_for_an_organisation_goes_only_to_that() {
    let mut root = CertificateParams::default();
    root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
    let caller = certified(&authority, "Buyer", None);
    let [acme, rival] = ["Acme", "Rival"].map(|name| certified(&authority, name, Some(&caller)));
    serve_by_flow(&acme, "acme", "?n < 100");
    serve_by_flow(&rival, "rival", "true");
    await_handlers(&caller, TOPIC, &[&acme, &rival]);
    assert!(discovered(&caller, TOPIC).iter().any(|found| found["organisation"] == "Acme"));
    let ask_of = |organisation, n| ask_with(&caller, "", &[("Event-Header-Mesh-To", organisation)], n);
    (0..10).for_each(|n| assert_eq!(heard(ask_of("Acme", n)).json(200), json!(["acme", n])));
    assert_fault(ask_of("Acme", 100), 503, NO_HANDLER, "no broker of the mesh took");
    assert_fault(ask_of("Nobody", 1), 503, NO_HANDLER, "nor does another broker");
    assert_eq!(acme.pull("seen")["events"][0]["signer"]["organisation"], "Buyer");
    assert_eq!(numbers(&rival.pull("seen")), [0; 0]);
}

#[test]
fn the_caller_s_permissions_quota_and_filters_apply_at_its_broker() {
    let [caller, handler] = Mesh::new().brokers();
    serve_by_flow(&handler, "far", "true");
    let filters = json!([{"selector": "n = 13", "action": "deny"}, {"action": "reroute", "to": TOPIC}]);
    configure(&caller, "/front", json!({"kind": "request", "filters": filters}));
    await_handlers(&caller, TOPIC, &[&handler]);
    let site = Guarded::of(caller);
    let ada = site.user("ada", json!({"publish": ["/front", TOPIC], "create": ["/#"]}));
    let bob = site.user("bob", json!({"publish": ["/front"]}));
    let request = "POST /v1/topics/front?response=result";
    assert_eq!(ada.call(request, json!({"n": 1})).json(200), json!(["far", 1]));
    ada.call(request, json!({"n": 13})).problem(403, "denied");
    bob.call(&format!("POST {STREAM}?response=result"), json!({"n": 2})).problem(403, "`publish`");
    bob.ask(&format!("GET /v1/discovery?topic={TOPIC}")).problem(403, "`publish`");

    site.change("ada", json!({"quotas": {"event_rate": 1}}));
    ada.send("POST /v1/topics/front?response=none", &[LINES], &"{\"n\": 13}\n".repeat(600));
    ada.call(request, json!({"n": 3})).problem(429, "`event_rate`");
    let asked = numbers(&handler.pull("seen"));
    assert_eq!(asked, [1]);
}

#[test]
fn the_readers_of_a_broadcast_topic_are_found_and_each_is_told_who_signed() {
    let (mesh, endpoint) = (Mesh::new(), Endpoint::start());
    let publisher = mesh.broker(None);
    let reader = mesh.launch(tempfile::tempdir().unwrap(), Some(&publisher), LOOPBACK);
    let hook = json!({"topic": "/shared/news", "selector": "n > 0", "to": endpoint.url, "format": "raw"});
    reader.subscribe(hook);
    reader.subscribe(json!({"topic": "/private", "to": endpoint.url}));
    reader.subscribe(json!({"id": "s", "topic": "/shared/news"}));
    await_effect(&[&publisher], &reader);
    await_handlers(&publisher, "/shared/news", &[&reader]);
    assert_eq!(["/shared/other", "/private"].map(|topic| discovered(&publisher, topic).len()), [0, 0]);

    let (uid, signer) = (publisher.publish("/shared/news", 1)["uid"].take(), id(&publisher));
    assert_eq!(endpoint.take().header("triplewire-signer"), signer);
    assert_eq!(reader.get(&format!("/v1/events/{}/trace", text(&uid)))["signer"], json!({"broker": signer}));
    let notification = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let client = triplewire::client::Client::builder(&reader.address).build().unwrap();
        let mut stream = client.subscribe(&Subscription::topic("/shared/news").with_id("s")).await.unwrap();
        loop {
            if let Item::Event(event) = stream.next().await.unwrap() {
                break event;
            }
        }
    });
    assert_eq!(notification.signer().unwrap().broker, signer);
}
