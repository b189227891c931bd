//! Reading request headers.

use std::borrow::Cow;

use axum::http::{HeaderMap, HeaderValue, header};

use super::Problem;
use crate::support::media_type;

/// UTF-8 where it is that, else Latin-1, which is what browsers and Python send.
pub(super) fn text(value: &HeaderValue) -> Cow<'_, str> {
    str::from_utf8(value.as_bytes())
        .map_or_else(|_| encoding_rs::mem::decode_latin1(value.as_bytes()), Cow::Borrowed)
}

/// A header that may be given once. An empty one counts as absent.
pub(super) fn single(headers: &HeaderMap, name: &str) -> Result<Option<String>, Problem> {
    let mut values = headers.get_all(name).iter();
    let first = values.next();
    if values.any(|other| Some(other) != first) {
        return Err(Problem::invalid(format_args!("the header {name} is given twice")));
    }
    Ok(first.filter(|value| !value.is_empty()).map(|value| text(value).into_owned()))
}

/// A media type without its parameters, in lower case.
pub(super) fn essence(media_type: &str) -> String {
    media_type::essence(media_type).to_ascii_lowercase()
}

/// The media ranges of `Accept`, best first, less those with `q=0`.
pub(super) fn accepted(headers: &HeaderMap) -> Vec<String> {
    let mut ranges = Vec::new();
    for value in headers.get_all(header::ACCEPT) {
        for range in text(value).split(',').filter(|range| !range.trim().is_empty()) {
            let quality =
                range.split(';').find_map(|parameter| parameter.trim().strip_prefix("q=")?.parse().ok());
            ranges.push((quality.unwrap_or(1.0_f32), essence(range)));
        }
    }
    ranges.retain(|(quality, _)| *quality > 0.0);
    ranges.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.contains('*').cmp(&b.1.contains('*'))));
    ranges.into_iter().map(|(_, range)| range).collect()
}

/// Whether a request for events asks for them as a stream.
pub(super) fn wants_stream(headers: &HeaderMap) -> bool {
    accepted(headers).iter().any(|range| range == "text/event-stream")
}
