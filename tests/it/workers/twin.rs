//! A broker with workers against one without: a server in this program, which has not enabled them.

use std::path::PathBuf;

use serde_json::Value;
use triplewire::{Mappings, Server};

use super::*;

const SOURCE: &str = "SELECT ?p ?o { GRAPH tw:source { tw:this ?p ?o } }";

/// All that a user can learn of a document, but for what differs with each publish.
fn observe(client: &Client, document: &[u8]) -> Vec<String> {
    let headers = [("Event-Id", "given"), ("Event-Header-Kind", "test")];
    let lift = |graph| client.send(&format!("POST /v1/lift?graph={graph}"), &headers, document).text();
    let mut seen = Vec::from(["default", "source"].map(lift));
    for _ in 0..2 {
        let answer = client.send("POST /v1/topics/t", &headers, document);
        seen.push(without_stamps(serde_json::from_slice(&answer.body).unwrap()));
    }
    let page = client.pull("s");
    client.acknowledge("s", &page["cursor"]);
    seen.push(without_stamps(page));
    seen
}

fn without_stamps(mut value: Value) -> String {
    value.as_object_mut().unwrap().remove("cursor");
    for event in value.get_mut("events").and_then(Value::as_array_mut).into_iter().flatten() {
        event.as_object_mut().unwrap().retain(|key, _| !["uid", "time", "cursor"].contains(&&**key));
    }
    value.to_string()
}

fn compare(documents: impl Iterator<Item = (String, Vec<u8>)>) {
    let (orders, data) = (in_repository("examples/mappings/orders"), tempfile::tempdir().unwrap());
    let isolated = Broker::start(&["--mappings", orders.to_str().unwrap()]);
    let mappings = Mappings::builder().folder(orders).unwrap().build().unwrap();
    let builder = Server::builder(data.path()).listen(([127, 0, 0, 1], 0).into()).mappings(mappings);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let server = runtime.block_on(builder.bind()).unwrap();
    let embedded = Client { address: server.address().to_string() };
    runtime.spawn(server.run(std::future::pending()));

    let clients = [&isolated.client, &embedded];
    clients.iter().for_each(|client| client.subscribe(json!({"id": "s", "sparql": SOURCE})));
    let mut delivered = 0;
    for (name, bytes) in documents {
        let [with, without] = clients.map(|client| observe(client, &bytes));
        assert_eq!(with, without, "{name}");
        delivered += usize::from(with[4].contains("bindings"));
    }
    assert!(delivered > 8, "{delivered}");
    assert!(!workers(&isolated).is_empty());
    let is_worker = |pid: &Pid| pid.file("comm").is_ok_and(|name| name.starts_with("triplewire-xml"));
    assert!(workers(&isolated).iter().all(is_worker));
    assert!(!Pid(std::process::id()).children().iter().any(is_worker));
}

fn files(folder: PathBuf) -> impl Iterator<Item = (String, Vec<u8>)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).map(|path| (path.display().to_string(), fs::read(path).unwrap()))
}

#[test]
fn the_examples_are_lifted_alike() {
    let orders = fs::read_to_string(in_repository("examples/mappings/orders.xml")).unwrap();
    let soap = |body: &str| {
        format!(
            "<s:Envelope xmlns:s='http://www.w3.org/2003/05/soap-envelope'>
             <s:Header><To a='é'>mill</To><kind>other</kind></s:Header><s:Body>{body}</s:Body></s:Envelope>"
        )
    };
    let own = [
        soap(orders.split_once("?>").unwrap().1),
        soap("<s:Fault><s:Code><s:Value>s:Sender</s:Value></s:Code></s:Fault>"),
        soap("<a/><b/>"),
        orders.replace("Sat, 14", "some day"),
        orders.replace("12.5", "cheap"),
        orders.replace("</orders>", ""),
        orders.replace("UTF-8", "ISO-8859-1"),
        "<rss><channel/></rss>".into(),
        "<rss><channel><item><title>no id</title></item><item><guid>a</guid></item></channel></rss>".into(),
        "<a b='1' xmlns:p='urn:p'><p:c>é&nbsp;</p:c><d><e/>text</d></a>".into(),
        "<r:RDF xmlns:r='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns='urn:x:'>
           <A r:about='' xml:lang='de' b='1'><c><B/></c></A></r:RDF>"
            .into(),
        "<a>".repeat(300),
    ];
    let wide = |text: &String| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let encoded =
        own.iter().flat_map(|text| [(text.clone(), text.clone().into()), (text.clone(), wide(text))]);
    compare(files(in_repository("examples/events")).chain(encoded));
}

#[test]
#[ignore = "needs TRIPLEWIRE_DATA"]
fn the_public_files_are_lifted_alike() {
    let data =
        PathBuf::from(std::env::var_os("TRIPLEWIRE_DATA").expect("TRIPLEWIRE_DATA names the data folder"));
    compare(["hazards", "invoices", "feeds"].into_iter().flat_map(|family| files(data.join(family))));
}
