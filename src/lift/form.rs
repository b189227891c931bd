//! Forms: `name=value&name=value`.

use std::borrow::Cow;

use encoding_rs::{Encoding, WINDOWS_1252};

use super::json::Sink;
use crate::graph::Kind;

/// Hands the form to `sink` as an object of strings.
pub(super) fn read<S: Sink>(text: &str, sink: &mut S, root: S::Place) {
    // The line end that an editor leaves in a file is no part of the last value.
    let fields = text.trim_ascii().split('&').filter(|field| !field.is_empty());
    let fields = fields.map(|field| field.split_once('=').unwrap_or((field, "")));
    let stated = fields.clone().find(|field| field.0 == "_charset_");
    let encoding = stated.and_then(|field| Encoding::for_label_no_replacement(field.1.as_bytes()));
    let object = sink.object(root);
    for (name, value) in fields {
        let place = sink.key(object, &decode(name, encoding));
        sink.literal(place, Kind::String, &decode(value, encoding));
    }
    sink.close(object, 0..text.len());
}

/// Escaped bytes are in the encoding that the form states, else in UTF-8 or, failing that, in the
/// encoding of older Western pages.
fn decode<'a>(text: &'a str, stated: Option<&'static Encoding>) -> Cow<'a, str> {
    if !text.contains(['+', '%']) {
        return Cow::Borrowed(text);
    }
    let bytes: Vec<u8> = percent_encoding::percent_decode_str(&text.replace('+', " ")).collect();
    let decode = |encoding: &'static Encoding, bytes: &[u8]| {
        encoding.decode_without_bom_handling(bytes).0.into_owned()
    };
    Cow::Owned(match stated {
        Some(encoding) if text.is_ascii() => decode(encoding.output_encoding(), &bytes),
        _ => String::from_utf8(bytes).unwrap_or_else(|error| decode(WINDOWS_1252, error.as_bytes())),
    })
}
