//! Admission by a text that all brokers have.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use argon2::{Algorithm, Argon2, Params, Version};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::card::Keys;

const MOST_FILE_BYTES: usize = 1 << 20;
const SHORT_BYTES: usize = 20;
/// Brokers must agree on the key before they have spoken, so the salt is fixed.
const SALT: &[u8] = b"triplewire mesh 1 shared key";
const DOMAIN: &[u8] = b"triplewire mesh 1 member\0";
/// Part of the protocol, so they do not follow the crate's defaults.
const MEMORY_KIB: u32 = 19 << 10;
const PASSES: u32 = 2;

pub(super) struct SharedKey {
    key: [u8; 32],
    pub(super) is_short: bool,
}

impl SharedKey {
    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let (name, mut bytes) = (path.display(), Vec::new());
        File::open(path)
            .and_then(|file| file.take(MOST_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                // It may be the key itself, given by mistake.
                format!("cannot read the file that --mesh-key (mesh.key) names: {error}")
            })?;
        if bytes.len() > MOST_FILE_BYTES {
            return Err(format!("the mesh's key {name} has more than {MOST_FILE_BYTES} bytes"));
        }
        let text = plain_text(&bytes);
        if text.is_empty() {
            return Err(format!("the mesh's key {name} is empty; `openssl rand -hex 32` makes a good one"));
        }
        let mut key = [0; 32];
        Params::new(MEMORY_KIB, PASSES, 1, None)
            .map(|params| Argon2::new(Algorithm::Argon2id, Version::V0x13, params))
            .and_then(|argon2| argon2.hash_password_into(&text, SALT, &mut key))
            .map_err(|error| format!("cannot use the mesh's key {name}: {error}"))?;
        Ok(Self { key, is_short: text.len() < SHORT_BYTES })
    }

    pub(super) fn mac(&self, keys: &Keys) -> blake3::Hash {
        blake3::keyed_hash(&self.key, &keys.message(DOMAIN))
    }
}

/// The same bytes whichever editor saved the text. Bytes that are no Unicode are kept, not replaced.
pub(super) fn plain_text(bytes: &[u8]) -> Vec<u8> {
    let has_zeros_from =
        |start| bytes.len() > 1 && bytes.iter().skip(start).step_by(2).all(|byte| *byte == 0);
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(|| match () {
        () if has_zeros_from(1) => (UTF_16LE, 0),
        () if has_zeros_from(0) => (UTF_16BE, 0),
        () => (UTF_8, 0),
    });
    let decoded = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
    let text = decoded.as_deref().map_or(&bytes[mark..], str::as_bytes).trim_ascii();
    let lines = text.split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    lines.collect::<Vec<_>>().join(&b'\n')
}
