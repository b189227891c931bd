//! The subscriptions in `examples/webhooks`, with only their servers changed.

use super::endpoint::Request;
use super::*;

fn call(example: &str, topic: &str, event: &str) -> Request {
    let (broker, endpoint) = (start(&[]), Endpoint::start());
    let example = std::fs::read(in_repository("examples/webhooks").join(example)).unwrap();
    let mut subscription: Value = serde_json::from_slice(&example).unwrap();
    let (_, path) = text(&subscription["to"]).split_once(".example").unwrap();
    subscription["to"] = format!("http://{}{path}", endpoint.address).into();
    broker.subscribe(subscription);
    broker.send(&format!("POST /v1/topics{topic}"), &[("Content-Type", "application/xml")], event).json(200);
    endpoint.take()
}

#[test]
fn the_pager_gets_a_trigger() {
    let alert = std::fs::read_to_string(in_repository("examples/events/quake.cap.xml")).unwrap();
    let request = call("pager.json", "/hazards/cap", &alert.replace("M 6.8 -", r#"", "severity": "info\"#));
    assert_eq!((&*request.line, request.header("content-type")), ("POST /v2/enqueue HTTP/1.1", JSON.1));
    let summary = r#"", "severity": "info\ Off the coast of central Chile"#;
    assert_eq!(
        request.json(),
        json!({"routing_key": "YOUR-ROUTING-KEY", "event_action": "trigger", "dedup_key": "ex2026abcd",
            "payload": {"summary": summary, "source": "/hazards/cap", "severity": "critical",
                "custom_details": {"magnitude": 6.8}}})
    );
}

#[test]
fn the_chat_service_gets_a_message() {
    let invoice = std::fs::read_to_string(in_repository("examples/events/invoice.ubl.xml")).unwrap();
    let request = call("chat.json", "/invoices", &invoice);
    assert_eq!(request.line, "POST /api/chat.postMessage HTTP/1.1");
    assert_eq!(request.header("authorization"), "Bearer YOUR-BOT-TOKEN");
    assert_eq!(
        request.json(),
        json!({"channel": "#finance", "text": "A large invoice",
            "blocks": [{"type": "section", "text": {"type": "plain_text", "text": "Invoice 2026-0117 from Example Møbler ApS: 1248.75 EUR"}}]})
    );
}
