use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::*;

#[test]
fn metrics_count_what_happened_under_a_bounded_set_of_labels() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "s", "topic": "/#"}));
    let _stream = broker.stream("/v1/topics/t", &[]);
    let empty = metric(&broker, "triplewire_store_bytes");
    for n in 0..3 {
        broker.publish(&format!("/made-up/{n}"), n);
        broker.send(&format!("GET /made-up/{n}"), &[], "");
        broker.send(&format!("MADE-UP{n} /healthz"), &[], "");
    }
    for (sample, value) in [
        (r#"http_requests_total{method="POST",route="/v1/topics/{*path}",status="200"}"#, 3),
        (r#"http_requests_total{method="GET",route="other",status="404"}"#, 3),
        (r#"http_request_seconds_count{method="other",route="/healthz"}"#, 3),
        ("events_total", 3),
        ("matches_total", 3),
        ("subscriptions", 1),
        ("live_patterns", 1),
        ("store_head", 3),
        ("ready", 1),
    ] {
        assert_eq!(metric(&broker, &format!("triplewire_{sample}")), f64::from(value), "{sample}");
    }
    assert!(metric(&broker, "triplewire_store_bytes") > empty);

    let text = broker.send("GET /metrics", &[], "").text();
    assert!(!text.to_lowercase().contains("made-up"), "{text}");
    assert!(text.contains("# TYPE triplewire_events_total counter\ntriplewire_events_total 3\n"), "{text}");
    let names: Vec<_> =
        text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    assert_eq!(names.len(), names.iter().collect::<BTreeSet<_>>().len(), "a name is used twice: {names:?}");
    let page = std::fs::read_to_string(in_repository("docs/operations.md")).unwrap();
    let is_listed = |name: &&str| page.contains(&format!("`{}`", name.trim_start_matches("triplewire_")));
    assert_eq!(names.into_iter().filter(|name| !is_listed(name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn the_broker_raises_its_limit_on_descriptors() {
    let data = tempfile::tempdir().unwrap();
    let mut command = Command::new("sh");
    let script = r#"ulimit -Sn 100 && ulimit -Hn 900 && exec "$0" serve --listen 127.0.0.1:0 --data "$1""#;
    command.args(["-c", script, PROGRAM]).arg(data.path());
    let broker = Broker::launch(command, data);
    assert_eq!(metric(&broker, "process_max_fds"), 900.0);
    assert!((5.0..100.0).contains(&metric(&broker, "process_open_fds")));
    assert!(metric(&broker, "process_resident_memory_bytes") > 1e6);
}

#[test]
fn the_fullest_log_is_json_and_has_no_query_header_or_body() {
    let folder = tempfile::tempdir().unwrap();
    let (log, mut command) = (folder.path().join("log"), configured(folder.path(), "[log]\nformat = 'json'"));
    command.env("TRIPLEWIRE_LOG", "trace").stderr(std::fs::File::create(&log).unwrap());
    let mut broker = Broker::launch(command, folder);
    broker.send("POST /v1/topics/t", &[("Event-Header-Key", "hidden")], r#"{"a": "hidden"}"#).json(200);
    broker.send("POST /v1/topics/t?hidden=hidden", &[("Authorization", "Bearer hidden")], "<hidden");
    broker.subscribe(json!({"sparql": "ASK { ?s ?p 'hidden' }"}));
    assert!(broker.process.terminate().success());

    let log = std::fs::read_to_string(log).unwrap();
    assert!(!log.contains("hidden"), "{log}");
    let mut lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let line = lines.find(|line| line["path"] == "/v1/topics/t").unwrap();
    assert_eq!(
        (&line["level"], &line["method"], &line["status"]),
        (&json!("DEBUG"), &json!("POST"), &json!(200))
    );
}

fn send_sigterm(broker: &Broker) {
    let sent =
        Command::new("sh").args(["-c", r#"kill -TERM "$0""#, &broker.process.0.id().to_string()]).status();
    assert!(sent.unwrap().success());
}

#[test]
fn readiness_fails_first_while_the_broker_still_serves() {
    let broker = start("shutdown_delay = 600");
    send_sigterm(&broker);
    eventually("it was unready", || broker.send("GET /readyz", &[], "").status == 503);
    assert_eq!(broker.send("GET /healthz", &[], "").status, 200);
    assert_eq!(broker.publish("/t", 1)["duplicate"], false);
    assert_eq!(metric(&broker, "triplewire_ready"), 0.0);
}

#[test]
fn a_request_under_way_has_the_grace_time() {
    use std::io::{BufRead, BufReader, Write};
    for (grace, is_answered) in [("600", true), ("0", false)] {
        let mut broker = start(&format!("shutdown_grace = {grace}"));
        let mut socket = std::net::TcpStream::connect(&broker.address).unwrap();
        let head =
            "POST /v1/topics/t HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 7";
        write!(socket, "{head}\r\n\r\n").unwrap();
        let mut lines = BufReader::new(socket.try_clone().unwrap()).lines().map_while(Result::ok);
        assert_eq!(lines.next().unwrap(), "HTTP/1.1 100 Continue");
        send_sigterm(&broker);
        eventually("it stopped listening", || broker.connect().is_err());
        if !is_answered {
            broker.process.wait();
        }
        let _ = socket.write_all(br#"{"n":1}"#);
        assert_eq!(lines.any(|line| line == "HTTP/1.1 200 OK"), is_answered);
        assert!(broker.process.wait().success());
    }
}

/// A route answers an unknown parameter by listing those that it takes.
#[test]
fn openapi_has_the_parameters_that_each_route_takes() {
    let broker = Broker::start(&[]);
    broker.subscribe(json!({"id": "x", "topic": "/x"}));
    let (document, mut compared, mut missing) = (broker.get("/openapi.json"), 0, Vec::new());
    for (path, methods) in document["paths"].as_object().unwrap() {
        let target: Vec<_> =
            path.split('/').map(|part| if part.starts_with('{') { "x" } else { part }).collect();
        for (method, operation) in methods.as_object().unwrap() {
            let request = format!("{} {}?unheard=1", method.to_uppercase(), target.join("/"));
            let answer = broker.send(&request, &[], "").text();
            let Some((_, taken)) = answer.split_once("this request takes") else { continue };
            let described = operation["parameters"].as_array().cloned().unwrap_or_default();
            for name in taken.split('`').skip(1).step_by(2) {
                compared += 1;
                if !described.iter().any(|it| it["in"] == "query" && it["name"] == name) {
                    missing.push(format!("{name} of {method} {path}"));
                }
            }
        }
    }
    assert!(compared > 10 && missing.is_empty(), "of {compared}: {missing:#?}");
}

#[test]
fn users_look_and_only_administrators_change() {
    let folder = tempfile::tempdir().unwrap();
    let admin = add_user(folder.path(), "admin", "--administer");
    let user = add_user(folder.path(), "user", "--subscribe");
    let broker = start_in(folder, "");
    let status = |request: &str, token: &str| {
        let body = if request.starts_with("PUT") { "<urn:a> <urn:b> <urn:c> ." } else { "" };
        broker.send(request, &[("Authorization", token)], body).status
    };
    assert_eq!(status("PUT /v1/ontologies/o", &admin), 201);
    for change in
        ["PUT /v1/ontologies/o", "DELETE /v1/ontologies/o", "PUT /v1/mappings/m", "DELETE /v1/mappings/m"]
    {
        assert_eq!(status(change, &user), 403, "{change}");
    }
    for look in ["GET /v1/ontologies/o", "GET /metrics", "GET /openapi.json"] {
        assert_eq!([status(look, &user), status(look, "Bearer none")], [200, 401], "{look}");
    }
    let metrics = broker.send("GET /metrics", &[("Authorization", &user)], "").text();
    assert!(metrics.contains(r#"{method="GET",route="/metrics",status="401"} 1"#), "{metrics}");
}
