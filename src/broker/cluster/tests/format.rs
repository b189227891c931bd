//! The messages of `tests/fixtures/log-1`, by the names of their fields, and what damage makes of a message.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::broker::cluster::Rider;
use crate::broker::cluster::frame::{self, Body, Frame, Op};
use crate::broker::cluster::sent::Sent;
use crate::broker::drafts::{Drafts, Undecided};
use crate::broker::routes::SentFan;
use crate::broker::writer::{Derived, Write};
use crate::store::{Change, Discard, Envelope, Matched, NewEvent, Pack, Record, Space, StoreError, Uid};

fn fixture(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/log-1").join(name))
        .unwrap()
}

/// Lists of bytes become text, so that a line can be read.
fn shortened(value: Value) -> Value {
    match value {
        Value::Array(items) => match serde_json::from_value::<Vec<u8>>(json!(items)) {
            Ok(bytes) if bytes.len() > 64 => {
                format!("{} bytes, CRC {}", bytes.len(), crc32fast::hash(&bytes)).into()
            }
            Ok(bytes) if bytes.len() > 3 => bytes.escape_ascii().to_string().into(),
            _ => items.into_iter().map(shortened).collect(),
        },
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, shortened(value))).collect(),
        value => value,
    }
}

#[test]
fn each_field_of_format_1_is_read_under_its_name_and_written_back_the_same() {
    let (mut parts, mut read) = (Vec::new(), Vec::new());
    for line in fixture("messages.base64").lines() {
        let message = BASE64_STANDARD.decode(line).unwrap();
        let frame = frame::decode(&message).unwrap().unwrap();
        assert!(frame.encode() == message);
        let mut ops = Vec::new();
        match &frame {
            Frame { body: Body::Join(_), .. } => {}
            Frame { body: Body::Part(part), .. } => parts.extend_from_slice(part),
            Frame { body: Body::Ops { rest, .. }, .. } => {
                let whole = [&std::mem::take(&mut parts)[..], rest].concat();
                ops = frame::decode_ops(&whole).unwrap();
                assert!(ops.iter().flat_map(Op::encode).eq(whole));
            }
        }
        read.push(shortened(json!({"frame": frame, "ops": ops})));
    }
    let expected = fixture("messages.jsonl");
    if !expected.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).eq(read.iter().cloned()) {
        let path = std::env::temp_dir().join("triplewire-messages.jsonl");
        std::fs::write(&path, String::from_iter(read.iter().map(|message| format!("{message}\n")))).unwrap();
        panic!("the messages are not read as messages.jsonl has them, but as in {}", path.display());
    }
}

/// Serde lists them when it meets one that it does not know.
fn variants<T: Deserialize<'static>>() -> Vec<String> {
    let error = serde_json::from_str::<T>(r#""?""#).err().unwrap().to_string();
    error.split('`').skip(3).step_by(2).map(str::to_owned).collect()
}

#[test]
fn the_fixture_has_every_variant() {
    let messages = fixture("messages.jsonl");
    for names in
        [variants::<Body>(), variants::<Op>(), variants::<Rider>(), variants::<Change>(), variants::<Space>()]
    {
        assert!(names.len() >= 3);
        for name in names {
            assert!(
                messages.contains(&format!("\"{name}\"")),
                "add a message with {name} to the fixture's end"
            );
        }
    }
}

fn pack() -> Pack {
    let (uid, matches) = (Uid::generate(1), Matched::default());
    NewEvent { uid, id: None, graph: b"", body: b"", fingerprint: [0; 32], matches }.alone(&Arc::default())
}

#[test]
fn a_write_that_names_what_it_does_not_have_is_damage() {
    let drafts = || Drafts { packs: vec![pack()], ..Drafts::default() };
    let undecided = vec![Undecided { draft: 1, envelope: Arc::default(), number: 1, detail: String::new() }];
    let discard = Some(Discard { events: vec![0], ..Discard::default() });
    for write in [
        Write { drafts: Drafts { undecided, ..drafts() }, ..Write::default() },
        Write {
            drafts: drafts(),
            derived: vec![Derived { pack: pack(), follows: Some(1) }],
            ..Write::default()
        },
        Write { record: Record { discard, ..Record::default() }, ..Write::default() },
    ] {
        let op = Op::Write(Box::new(Sent::of(write))).encode();
        assert!(matches!(frame::decode_ops(&op), Err(StoreError::Damaged(_))));
    }
}

#[test]
fn a_pack_or_a_fan_that_is_not_whole_is_damage() {
    let encoded = |packs| {
        let write = Write { drafts: Drafts { packs, ..Drafts::default() }, ..Write::default() };
        Op::Write(Box::new(Sent::of(write))).encode()
    };
    // The packs are followed by the counts of the undecided and of the fans.
    let start = encoded(Vec::new()).iter().zip(encoded(vec![pack()])).position(|(a, b)| *a != b).unwrap();
    let decoded = |packs: &[u8], fans: &[u8]| {
        let empty = encoded(Vec::new());
        frame::decode_ops(&[&empty[..start], &[1], packs, &[0], fans, &empty[start + 3..]].concat())
    };
    let fan = |draft: usize, stops: usize, leg: usize| {
        let stops = vec![(Envelope::default(), Matched::default()); stops];
        let fans = postcard::to_stdvec(&vec![(draft, stops, vec![(1_u64, 0_usize, Some(leg))])]).unwrap();
        postcard::from_bytes::<Vec<SentFan>>(&fans).unwrap();
        fans
    };
    let whole = postcard::to_stdvec(&pack()).unwrap();
    let empty = postcard::to_stdvec(&(Envelope::default(), 0_i64, "", "", "")).unwrap();
    assert!(decoded(&whole, &fan(0, 2, 1)).is_ok());
    for (packs, fans) in
        [(&empty, vec![0]), (&whole, fan(1, 2, 1)), (&whole, fan(0, 0, 0)), (&whole, fan(0, 2, 2))]
    {
        assert!(matches!(decoded(packs, &fans), Err(StoreError::Damaged(_))));
    }
}
