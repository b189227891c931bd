//! Content under a key of its own, and that key wrapped for each recipient by HPKE (RFC 9180).

use std::sync::Arc;

use bytes::Bytes;
use hpke::aead::ChaCha20Poly1305;
use hpke::kdf::HkdfSha256;
use hpke::{Deserializable, HpkeError, OpModeR, OpModeS, Serializable};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

use crate::mesh::trust::Member;

pub(in crate::mesh) type Kem = hpke::kem::X25519HkdfSha256;
pub(in crate::mesh) type SealingKey = <Kem as hpke::Kem>::PublicKey;
pub(in crate::mesh) type OpeningKey = <Kem as hpke::Kem>::PrivateKey;
type Encapsulated = <Kem as hpke::Kem>::EncappedKey;

const DOMAIN: &[u8] = b"triplewire mesh 1 content key";
const KEY_BYTES: usize = 32;
const TAG_BYTES: usize = 16;
/// The recipient's sealing key, HPKE's encapsulated key, and the content's key with its tag.
const ENTRY_BYTES: usize = 3 * KEY_BYTES + TAG_BYTES;

/// Refuses a point that nothing can be sealed for, which would stop each event for its organisation.
pub(in crate::mesh) fn read_key(bytes: &[u8; KEY_BYTES]) -> Result<SealingKey, String> {
    let key = SealingKey::from_bytes(bytes).and_then(|key| wrap(&[], &[], &key).map(|_| key));
    key.map_err(|_| "the card's sealing key is not valid".into())
}

/// Both layers authenticate this, so a ciphertext opens under no other signer's name and no other label.
pub(super) fn binding(card_digest: &blake3::Hash, label: &[u8]) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new_derive_key("triplewire mesh 1 seal");
    hasher.update(card_digest.as_bytes()).update(label).finalize().into()
}

/// Gives the wrapped keys and the ciphertext.
pub(super) fn seal(
    content: &[u8],
    binding: &[u8],
    recipients: &[Arc<Member>],
) -> Result<(Bytes, Bytes), String> {
    if recipients.is_empty() {
        return Err("there is no broker to seal it for".into());
    }
    let mut key = [0; KEY_BYTES];
    getrandom::fill(&mut key).map_err(|error| format!("the system gives no random numbers: {error}"))?;
    let mut entries = Vec::with_capacity(recipients.len() * ENTRY_BYTES);
    for Member { peer, sealing_key, .. } in recipients.iter().map(Arc::as_ref) {
        let (encapsulated, wrapped) = wrap(&key, binding, sealing_key)
            .map_err(|error| format!("cannot seal it for {peer}: {error}"))?;
        entries.extend_from_slice(&sealing_key.to_bytes());
        entries.extend_from_slice(&encapsulated.to_bytes());
        entries.extend(wrapped);
    }
    let mut text = Vec::with_capacity(content.len() + TAG_BYTES);
    text.extend_from_slice(content);
    cipher(&key)
        .and_then(|(cipher, nonce)| {
            cipher.seal_in_place_append_tag(nonce, Aad::from(binding), &mut text).ok()
        })
        .ok_or("it is too long to seal")?;
    Ok((entries.into(), text.into()))
}

/// None if no entry is for this recipient.
pub(super) fn open(
    entries: &[u8],
    ciphertext: &[u8],
    binding: &[u8],
    recipient: &SealingKey,
    opening_key: &OpeningKey,
) -> Result<Option<Bytes>, String> {
    const BROKEN: &str = "its seal does not open: it was made by another signer or for another label";
    let recipient = recipient.to_bytes();
    let mut entries = entries.chunks_exact(ENTRY_BYTES);
    let Some(entry) = entries.find_map(|entry| entry.strip_prefix(&recipient[..])) else { return Ok(None) };
    let (encapsulated, wrapped) = entry.split_at(KEY_BYTES);
    let key = Encapsulated::from_bytes(encapsulated).and_then(|encapsulated| {
        let open = hpke::single_shot_open::<ChaCha20Poly1305, HkdfSha256, Kem>;
        open(&OpModeR::Base, opening_key, &encapsulated, DOMAIN, wrapped, binding)
    });
    let (cipher, nonce) = key.ok().and_then(|key| cipher(&key)).ok_or(BROKEN)?;
    let mut text = ciphertext.to_vec();
    let length = cipher.open_in_place(nonce, Aad::from(binding), &mut text).map_err(|_| BROKEN)?.len();
    text.truncate(length);
    Ok(Some(text.into()))
}

fn wrap(key: &[u8], binding: &[u8], recipient: &SealingKey) -> Result<(Encapsulated, Vec<u8>), HpkeError> {
    hpke::single_shot_seal::<ChaCha20Poly1305, HkdfSha256, Kem>(
        &OpModeS::Base,
        recipient,
        DOMAIN,
        key,
        binding,
    )
}

/// A key seals one content, so one nonce serves all.
fn cipher(key: &[u8]) -> Option<(LessSafeKey, Nonce)> {
    let key = UnboundKey::new(&CHACHA20_POLY1305, key).ok()?;
    Some((LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12])))
}
