//! A whole broker, and a member of its mesh that hands it events which are not as they were signed.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::calls::{Answer, Call, MOST_BYTES};
use super::network::{Address, Network};
use super::parcel::{Parcel, Parcels};
use super::routing::{Id, Range};
use super::trust::Trust;
use super::trust::fixtures::{Files, KEY, trust};
use crate::Server;
use crate::broker::clock;
use crate::store::Uid;

const PATIENCE: Duration = Duration::from_secs(60);

fn signed(by: &Trust, body: &str, until: i64) -> Vec<u8> {
    let uid = Uid::generate_for(clock::now(), 0);
    let label = json!({"topic": "/shared/a", "uid": uid, "until": until});
    let event =
        json!({"uid": uid, "id": body, "origin": "a", "hops": 1, "content_type": "text/plain", "body": body});
    by.sign(label.to_string().as_bytes(), event.to_string().as_bytes(), None).unwrap().to_bytes()
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = memchr::memmem::find(bytes, old).unwrap();
    [&bytes[..at], new, &bytes[at + old.len()..]].concat()
}

#[tokio::test]
async fn a_broker_takes_from_a_relay_only_what_its_origin_signed() {
    let (files, [data, other_data]) = (Files::new(), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    let settings = files.keyed(KEY);
    let start = async |data: &Path, more: &str| {
        let config = format!("listen = '127.0.0.1:0'\n[mesh]\nkey = {}\n{more}", json!(settings.key));
        let server = Server::builder(data).config(files.write(config)).unwrap().bind().await.unwrap();
        let address = server.address();
        tokio::spawn(server.run(std::future::pending()));
        address
    };
    let http =
        start(data.path(), "share = '/shared/#'\n[[subscription]]\nid = 'all'\ntopic = '/shared/#'").await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let get = async |path: &str| {
        client.get(format!("http://{http}{path}")).send().await.unwrap().text().await.unwrap()
    };
    let read = async |path: &str| serde_json::from_str::<Value>(&get(path).await).unwrap();

    let (origin, relay, stranger) =
        (trust(&settings, 1), trust(&settings, 2), trust(&files.keyed("another key"), 1));
    let later = clock::now() + 3_600_000;
    let genuine = signed(&origin, "pay 100", later);
    let parcels = [
        replaced(&genuine, br#""body":"pay 100""#, br#""body":"pay 900""#),
        replaced(&genuine, b"/shared/a", b"/shared/b"),
        replaced(&signed(&relay, "forged", later), &relay.card().0, &origin.card().0),
        signed(&stranger, "from outside", later),
        signed(&origin, "played again", clock::now() - 1),
        genuine,
    ];
    let parcels = Parcels(parcels.iter().map(|bytes| Parcel::from_bytes(bytes).unwrap()).collect());

    let story = async {
        let view = read("/v1/mesh").await;
        let [peer, place] = [&view["id"], &view["addresses"][0]].map(|text| text.as_str().unwrap());
        let broker = Address { peer: peer.parse().unwrap(), at: vec![place.parse().unwrap()] };
        // The relay keeps no table, and a broker takes nothing until it has word from one that does.
        start(other_data.path(), &format!("join = '{place}'")).await;
        let (network, driver, _) = Network::bind(&settings, relay, MOST_BYTES).await.unwrap();
        tokio::spawn(driver.run());
        let range = Range::only(Id(Address::key(&broker.peer)));
        let call =
            Call::Cover { range, patience: 30_000, is_held: true, behind: Vec::new(), parcels }.encode();
        let receipt = loop {
            match Answer::decode(&network.call(&broker, call.clone(), PATIENCE).await.unwrap()).unwrap() {
                Answer::Covered(receipt) => break receipt,
                _ => sleep(Duration::from_millis(50)).await,
            }
        };
        let causes = ["altered", "altered", "is not from", "no member", "journal limit passed"];
        assert_eq!(Vec::from_iter(receipt.refused.iter().map(|(at, _)| *at)), [0, 1, 2, 3, 4]);
        for ((_, given), cause) in receipt.refused.iter().zip(causes) {
            assert!(given.contains(cause), "{given}");
        }
        let page = read("/v1/subscriptions/all/events").await;
        let [event] = &page["events"].as_array().unwrap()[..] else { panic!("{page}") };
        assert_eq!(event["body"], "pay 100");
        assert_eq!(event["signer"], json!({"broker": origin.me().peer.to_string()}));
        assert!(get("/metrics").await.contains("triplewire_mesh_refused_total 5\n"));
    };
    timeout(PATIENCE, Box::pin(story)).await.unwrap();
}
