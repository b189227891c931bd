//! Routes between topics.

use super::*;

#[test]
fn a_diamond_delivers_once_but_to_a_journal() {
    let (_broker, kn) = start(&[]);
    let mut tunnel = kn.listen();
    for (from, to) in [("a", "b"), ("b", "c"), ("a", "c"), ("c", "a"), ("a", "a")] {
        kn.route(from, to, &[]);
    }
    tunnel.subscribe("/b", &[("kn_id", "same")]);
    tunnel.subscribe("/c", &[("kn_id", "same")]);
    kn.notify("/a", "x", &[]);
    kn.notify("/a/child", "y", &[]);
    let mut locations =
        Vec::from_iter(tunnel.drain().iter().map(|event| event["kn_route_location"].to_owned()));
    locations.sort();
    assert_eq!(locations, ["b", "c"].map(|topic| format!("{}/{topic}/kn_routes/same", kn.root)));
    assert_eq!(payloads(&kn.replay("/c", &[ALL])), ["x"]);
}

#[test]
fn a_replay_counts_current_versions_before_it_filters() {
    let (_broker, kn) = start(&[]);
    for (id, payload) in [("1", "Foo 1"), ("2", "foo old"), ("3", "bar"), ("2", "foo 2"), ("4", "baz")] {
        kn.notify("/t", payload, &[("kn_id", id)]);
    }
    let filter = ("kn_content_filter", "(?i)fo+");
    assert_eq!(payloads(&kn.replay("/t", &[("do_max_age", "600")])), ["Foo 1", "bar", "foo 2", "baz"]);
    assert_eq!(payloads(&kn.replay("/t", &[("do_max_n", "3"), filter])), ["foo 2"]);
    assert_eq!(payloads(&kn.replay("/t", &[("do_max_n", "4"), ALL, filter])), ["Foo 1", "foo 2"]);
    for none in [&[][..], &[("do_max_n", "0")], &[("do_max_age", "0")]] {
        assert_eq!(kn.replay("/t", none), []);
    }
    for n in 0..300 {
        kn.post_to("/kn/many", &format!("kn_payload={n}"));
    }
    assert_eq!(payloads(&kn.replay("/many", &[ALL])), Vec::from_iter((0..300).map(|n| n.to_string())));
}

#[test]
fn only_a_changed_route_replays_again() {
    let (broker, kn) = start(&[]);
    let (mut tunnel, id) = (kn.listen(), ("kn_id", "r\n\0"));
    kn.notify("/t", "x", &[]);
    tunnel.subscribe("/t", &[id, ALL, ("kn_uri", "first")]);
    let url = format!("{}{}", kn.root.replace("127.0.0.1", "localhost"), tunnel.journal);
    assert_eq!(kn.try_route("t/", &url, &[id, ALL, ("kn_uri", "first")]), "200 Ignored route");
    tunnel.subscribe("/t", &[id, ALL, ("kn_uri", "second")]);
    tunnel.subscribe("/t", &[id, ("kn_uri", "third")]);
    kn.notify("/t", "y", &[]);
    kn.route("/t", "", &[id]);
    let events = tunnel.drain();
    let got = Vec::from_iter(events.iter().map(|event| (event.text(), &event["kn_route_location"])));
    assert_eq!(got, [("x", "first"), ("x", "second"), ("y", "third")]);
    assert_eq!(subscriptions(&broker).len(), 1, "only the journal is left");
}

#[test]
fn a_route_is_a_subscription_and_a_subscription_a_route() {
    let (broker, kn) = start(&[]);
    kn.route("/a", "/b", &[("kn_id", "r"), ("kn_content_filter", "x"), ("note", "n")]);
    let made = &subscriptions(&broker)[0];
    assert_eq!([&made["topic"], &made["to"], &made["regex"]], ["/a", "/b", "x"]);
    assert_eq!(made["knownow"]["fields"]["note"], "n");
    broker.send(&format!("DELETE /v1/subscriptions/{}", text(&made["id"])), &[], "");

    let mut tunnel = kn.listen();
    broker.subscribe(json!({"id": "plain", "topic": "/a", "to": tunnel.journal}));
    kn.notify("/a", "x", &[]);
    kn.route("/a", "", &[("kn_id", "plain")]);
    kn.notify("/a", "xx", &[]);
    let events = tunnel.drain();
    assert_eq!((payloads(&events), &events[0]["kn_route_id"]), (vec!["x"], "plain"));
    assert_eq!(kn.replay("/b", &[ALL]), []);
}

#[test]
fn a_dead_end_poisons_a_route_at_its_first_event() {
    let (broker, kn) = start(&[]);
    let ends = [
        "/never/kn_journal",
        "/b/kn_routes",
        &format!("{}/b/../c", kn.root),
        &format!("{}foo", kn.root),
        "a+b",
    ];
    for (at, end) in ends.into_iter().enumerate() {
        kn.route("/t", end, &[("kn_id", &at.to_string())]);
    }
    assert_eq!(kn.replay("/t/kn_routes", &[ALL])[2].text(), ends[2]);
    kn.notify("/t", "x", &[]);
    // A notify waits for that only a few seconds, and in a cluster each deletion takes a turn.
    let are_poisoned = || subscriptions(&broker).iter().all(|it| it["topic"] != "/t");
    eventually("all are poisoned", are_poisoned);
    kn.route("/t", ends[0], &[("kn_id", "replayed"), ALL]);
    eventually("the replay has poisoned it", are_poisoned);
    let tombstones = kn.replay("/t/kn_routes", &[ALL]);
    assert_eq!(payloads(&tombstones), [""; 6]);
    let life = tombstones[0]["kn_expires"].parse::<u64>().unwrap() - now();
    assert!((200..=300).contains(&life) && &tombstones[0]["kn_deleted"] == "true");

    kn.route("/u", "/late/kn_journal", &[]);
    let mut tunnel = kn.tunnel("/late/kn_journal", &[]);
    kn.notify("/u", "in time", &[]);
    assert_eq!(payloads(&tunnel.drain()), ["in time"]);
}

#[test]
fn a_route_expires_across_a_restart() {
    let (broker, kn) = start(&[]);
    kn.route("/a", "/brief", &[("kn_expires", "+2")]);
    kn.route("/a", "/long", &[("kn_expires", "+9000")]);
    let (broker, kn) = restart(broker, &[]);
    eventually("it expired", || subscriptions(&broker).len() == 1);
    assert_eq!(subscriptions(&broker)[0]["to"], "/long");
    assert_eq!(kn.replay("/a/kn_routes", &[ALL]).len(), 1);
}

#[test]
fn equal_requests_at_once_replay_once() {
    let (_broker, kn) = start(&[]);
    let mut tunnel = kn.listen();
    kn.notify("/t", "x", &[]);
    for id in ["a", "b", "c", "d"] {
        let mut statuses = std::thread::scope(|scope| {
            let ask = || kn.try_route("/t", &tunnel.journal, &[("kn_id", id), ALL]);
            [(); 6].map(|()| scope.spawn(ask)).map(|asked| asked.join().unwrap())
        });
        statuses.sort();
        assert_eq!(statuses[4..], ["200 Ignored route", "200 Routed"]);
        assert_eq!(payloads(&tunnel.drain()), ["x"]);
    }
}

#[test]
fn a_filter_means_what_it_does_in_perl() {
    let (_broker, kn) = start(&[]);
    for payload in ["up", "up\n", "up\n\n", "up\nor down", "<b>", "b", "é$"] {
        kn.notify("/t", payload, &[]);
    }
    for (filter, passed) in [
        ("^up$", &["up", "up\n"][..]),
        ("(?m)^up$", &["up", "up\n", "up\n\n", "up\nor down"]),
        (r"\<b\>", &["<b>"]),
        (r"é\$$|^[$b]$", &["b", "é$"]),
    ] {
        assert_eq!(payloads(&kn.replay("/t", &[ALL, ("kn_content_filter", filter)])), passed, "{filter}");
    }
}
