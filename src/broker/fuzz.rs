//! Entry points for fuzzing. Each says whether the input was accepted.

use super::Cursor;
pub(crate) use super::cluster::fuzz::log_message;
use super::library::archive;
use super::peers::Transit;
use crate::lift::{Document, Event, Mappings};
use crate::store::Uid;

/// A cursor or a uid. Only a journal's own cursors resolve, each in one spelling.
pub(crate) fn cursor(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let end = Cursor { store: 9, journal: 4, position: 300 };
    let position = end.resolve(text).inspect(|&position| {
        assert!(position <= 300 && text == format!("0000000000000009-4-{position:x}"));
    });
    let uid = text.parse::<Uid>().inspect(|uid| assert!(uid.to_string().eq_ignore_ascii_case(text)));
    position.is_some() || uid.is_ok()
}

/// An event of another broker, as JSON. One that is adopted comes back the same from the store.
pub(crate) fn peer_event(input: &[u8]) -> bool {
    let Ok(transit) = serde_json::from_slice::<Transit>(input) else { return false };
    let Ok(body) = transit.checked_body() else { return false };
    let (mappings, document) =
        (Mappings::default(), Document::new(&body).content_type(&*transit.content_type));
    let (mut event, mut thawed) = (Event::default(), Event::default());
    if event.adopt(&mappings, &document, transit.mapping.as_ref()).is_err() {
        return false;
    }
    thawed.thaw(event.freeze(&mut Vec::new()), &document).unwrap();
    assert_eq!((thawed.mapped(), thawed.fingerprint()), (event.mapped(), event.fingerprint()));
    true
}

/// No path may lead out of the mapping.
pub(crate) fn tar(input: &[u8]) -> bool {
    let Ok(files) = archive::unpack(input) else { return false };
    assert!(files.keys().flat_map(|path| path.split('/')).all(|part| !["", ".", ".."].contains(&part)));
    if let Ok(packed) = archive::pack(&files) {
        assert_eq!(archive::unpack(&packed).unwrap(), files);
    }
    true
}
