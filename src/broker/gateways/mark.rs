//! What a message carries through another system, so that it is known if it comes back.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use crate::store::{Trail, Uid};

const MOST_TEXT_BYTES: usize = 8 << 10;

/// Later versions may add keys, so unknown ones are passed over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// The event's, if the body is the event's own.
    pub(super) uid: Uid,
    pub(super) origin: String,
    /// This one included.
    pub(super) hops: u8,
    /// Of the body. A service may copy a message's headers to its answer, which is another event.
    pub(super) digest: String,
    /// It ends with the subscription that sent the message.
    pub(super) trail: Trail,
}

impl Mark {
    pub(crate) fn read(text: &str) -> Option<Self> {
        // A mail server may fold a header.
        let text: String = text.split_whitespace().collect();
        let json = BASE64_URL_SAFE_NO_PAD.decode(Some(text).filter(|text| text.len() <= MOST_TEXT_BYTES)?);
        serde_json::from_slice::<Self>(&json.ok()?).ok().filter(|mark| mark.uid.time() > 0)
    }

    pub(crate) fn text(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).expect("all keys are strings"))
    }

    pub(super) fn digest_of(body: &[u8]) -> String {
        blake3::hash(body).to_hex()[..32].to_owned()
    }
}
