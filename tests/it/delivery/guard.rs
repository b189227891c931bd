//! The outbound guard, against servers of the test's own. Its ranges are tested as a pure function.

use super::*;

#[test]
fn loopback_is_refused_however_it_is_spelled() {
    let (broker, endpoint) = (Broker::start(&[]), Endpoint::start());
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        let to = format!("http://{host}:{}/", endpoint.address.port());
        put(&broker, &with(hook(&endpoint), json!({"to": to}))).problem(400, "--allow-outbound");
    }
    let to = format!("http://me:s3cret@{}/", endpoint.address);
    put(&broker, &with(hook(&endpoint), json!({"to": to}))).problem(400, "no user or password");
    assert_eq!(broker.get("/v1/subscriptions")["subscriptions"], json!([]));
}

#[test]
fn the_address_is_checked_again_when_it_is_dialled() {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    let named = format!("http://localhost:{}/", endpoint.address.port());
    broker.subscribe(hook(&endpoint));
    broker.subscribe(with(hook(&endpoint), json!({"id": "named", "to": named})));

    let broker = broker.restart(&[]);
    broker.publish("/t", 1);
    for id in ["hook", "named"] {
        failing_with(&broker, id, "--allow-outbound");
    }
    assert!(endpoint.waiting().is_none());

    let _broker = restart(broker, &[]);
    assert_eq!(endpoint.take_numbers(2), [1, 1]);
}

#[test]
fn neither_a_redirect_nor_a_proxy_is_followed() {
    let (endpoint, elsewhere, data) = (Endpoint::start(), Endpoint::start(), tempfile::tempdir().unwrap());
    let (mut command, proxy) = (serve(data.path(), &LOOPBACK), format!("http://{}", elsewhere.address));
    command.envs(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, &proxy)));
    command.env_remove("no_proxy").env_remove("NO_PROXY");
    let broker = Broker::launch(command, data);
    broker.subscribe(hook(&endpoint));
    broker.publish("/t", 1);
    endpoint.next().answer_with(307, ("Location", &elsewhere.url));
    failing_with(&broker, "hook", "redirects are not followed");
    assert_eq!(endpoint.take().number(), 1);
    assert!(elsewhere.waiting().is_none());
}
