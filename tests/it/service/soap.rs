//! SOAP through a broker, whose workers parse it.

use serde_json::json;

use super::harness::*;

#[test]
fn an_envelope_is_unwrapped_and_reads_the_same_after_a_restart() {
    let alert = include_str!("../../../examples/events/quake.cap.xml").split_once("?>").unwrap().1;
    let envelope = format!(
        "<s:Envelope xmlns:s='http://schemas.xmlsoap.org/soap/envelope/'><s:Header><To xmlns='urn:a'>mill</To>
         <Security><Password>hidden</Password></Security></s:Header><s:Body>{alert}</s:Body></s:Envelope>"
    );
    let broker = Broker::start(&[]);
    let query = "SELECT ?to ?id ?root { tw:this hz:identifier ?id
                 GRAPH tw:envelope { tw:this h:To ?to } GRAPH tw:source { tw:this a ?root } }";
    broker.subscribe(json!({"id": "s", "sparql": query, "selector": "To = 'mill'"}));
    let headers = [("Content-Type", "text/xml"), ("SOAPAction", "\"urn:alert\"")];
    assert_eq!(
        broker.send("POST /v1/topics/t", &headers, &envelope).json(200)["events"][0]["mapping"],
        "cap"
    );

    let broker = broker.restart(&["--no-builtin"]);
    let event = broker.pull("s")["events"][0].take();
    assert_eq!(
        (text(&event["body"]), &event["headers"]),
        (&*envelope, &json!({"soapaction": "urn:alert", "To": "mill"}))
    );
    assert_eq!(
        ["to", "id", "root"].map(|name| text(&event["bindings"][0][name]["value"])),
        ["mill", "ex2026abcd-1", "http://schemas.xmlsoap.org/soap/envelope/Envelope"]
    );
}
