//! The log is a stored format. The fixture's README says what it holds.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::nats::Nats;
use crate::service::harness::*;

#[test]
fn a_log_of_format_1_is_still_folded_and_written_to() {
    let fixture = |name| std::fs::read_to_string(in_repository("tests/fixtures/log-1").join(name)).unwrap();
    let (nats, messages) = (Nats::start(), fixture("messages.base64"));
    let messages =
        messages.lines().map(|line| ("triplewire.log".into(), BASE64_STANDARD.decode(line).unwrap()));
    let stream = ("$JS.API.STREAM.CREATE.triplewire-log".into(), fixture("stream.json").into());
    super::request(&nats, std::iter::once(stream).chain(messages));

    let broker = nats.broker_with(&["--retention", "9000000000", "--journal-limit", "9000000000"], &[]);
    let expected: Value = serde_json::from_str(&fixture("answers.json")).unwrap();
    for (path, answer) in expected.as_object().unwrap() {
        assert_eq!(&broker.get(path), answer, "{path}");
    }
    assert_eq!(super::metric(&broker, "cluster_brokers"), 1.0);
    assert_eq!(broker.publish("/t", 9)["matched"], 4);
}
