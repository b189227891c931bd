//! Entry points for fuzzing. Each says whether the input was accepted.

use super::Cursor;
use super::library::archive;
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

/// No path may lead out of the mapping.
pub(crate) fn tar(input: &[u8]) -> bool {
    let Ok(files) = archive::unpack(input) else { return false };
    assert!(files.keys().flat_map(|path| path.split('/')).all(|part| !["", ".", ".."].contains(&part)));
    if let Ok(packed) = archive::pack(&files) {
        assert_eq!(archive::unpack(&packed).unwrap(), files);
    }
    true
}
