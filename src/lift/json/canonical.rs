//! A JSON text as bytes that its white space, its escapes and the order of its keys do not change.

use std::ops::Range;

use super::{Sink, read};
use crate::graph::Kind;
use crate::lift::{Limits, frozen};

/// Stored fingerprints are made from it, so it never changes.
pub(in crate::lift) fn canonical(text: &str) -> Option<Vec<u8>> {
    let mut sink = Canonical { bytes: Vec::new(), members: Vec::new() };
    read(text, &Limits::WIDEST, &mut String::new(), &mut sink, None).ok()?;
    Some(sink.bytes)
}

struct Canonical {
    bytes: Vec<u8>,
    /// Where in `bytes` each member of the objects that are open starts.
    members: Vec<usize>,
}

impl Sink for Canonical {
    /// For an object, the index in `members` of its first.
    type Place = Option<usize>;

    fn literal(&mut self, _: Self::Place, kind: Kind, text: &str) {
        self.bytes.push(if kind == Kind::String { b'"' } else { b'=' });
        frozen::write_text(&mut self.bytes, text);
    }

    fn null(&mut self, _: Self::Place) {
        self.bytes.push(b'n');
    }

    fn object(&mut self, _: Self::Place) -> Self::Place {
        self.bytes.push(b'{');
        Some(self.members.len())
    }

    fn key(&mut self, _: Self::Place, key: &str) -> Self::Place {
        self.members.push(self.bytes.len());
        frozen::write_text(&mut self.bytes, key);
        None
    }

    fn array(&mut self, _: Self::Place) -> Self::Place {
        self.bytes.push(b'[');
        None
    }

    /// An object's members give way to their digest, so that no byte is moved once for each level.
    fn close(&mut self, container: Self::Place, _: Range<usize>) {
        let Some(first) = container else { return self.bytes.push(b']') };
        self.members.push(self.bytes.len());
        let bounds = &self.members[first..];
        let mut members: Vec<_> = bounds.windows(2).map(|pair| &self.bytes[pair[0]..pair[1]]).collect();
        members.sort_unstable();
        let digest = blake3::hash(&members.concat());
        self.bytes.truncate(bounds[0]);
        self.bytes.extend(digest.as_bytes());
        self.members.truncate(first);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_spelling_is_overlooked() {
        let groups: [&[&str]; 9] = [
            &[
                r#"{"a":[1,{"b":"é","c":null}],"d":{}}"#,
                r#" { "d": { }, "a": [1, {"c": null, "\u0062": "\u00e9"}] }"#,
            ],
            &[r#"{"a":[{"b":"é","c":null},1],"d":{}}"#],
            &[r#"{"a":["1",{"b":"é","c":null}],"d":{}}"#],
            &[r#"{"a":[1.0,{"b":"é","c":null}],"d":{}}"#],
            &[r#"{"a":[1,{"b":"é"}],"c":null,"d":{}}"#],
            &[r#"{"a":[1,{"b":"é","c":null}],"d":[]}"#],
            &["[[1],2]", "[ [1], 2 ]"],
            &["[[1,2]]"],
            &["[1,[2]]"],
        ];
        let texts = || {
            groups.iter().enumerate().flat_map(|(group, texts)| texts.iter().map(move |text| (group, text)))
        };
        for ((group, text), (other_group, other)) in texts().flat_map(|a| texts().map(move |b| (a, b))) {
            let is_same = canonical(text).unwrap() == canonical(other).unwrap();
            assert_eq!(is_same, group == other_group, "{text} and {other}");
        }
    }
}
