//! An event as it crosses the mesh: signed by its origin, and perhaps sealed.

pub(super) mod sealing;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::trust::{Card, Member, Trust};

/// Of the stored form.
const VERSION: u8 = 1;
const DOMAIN: &[u8] = b"triplewire mesh 1 parcel\0";

/// Nothing in it can be believed until [`Trust::verify`] has passed it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parcel {
    card: Card,
    signed: Signed,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Signed {
    label: Bytes,
    /// The content's key, wrapped for each recipient, if it is sealed.
    keys: Option<Bytes>,
    content: Bytes,
    signature: Bytes,
}

impl Signed {
    /// What the signature is of: all else in the parcel, with the lengths that keep the parts apart.
    fn message(&self, signer: &Member) -> Vec<u8> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(signer.card_digest.as_bytes()).update(&[u8::from(self.keys.is_some())]);
        for part in [&self.label[..], self.keys.as_deref().unwrap_or_default(), &self.content] {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        [DOMAIN, hasher.finalize().as_bytes()].concat()
    }
}

impl Parcel {
    /// The part that every relay can read.
    pub(crate) fn label(&self) -> &[u8] {
        &self.signed.label
    }

    pub(crate) fn is_sealed(&self) -> bool {
        self.signed.keys.is_some()
    }

    /// No less than its bytes, stored or sent.
    pub(crate) fn size(&self) -> usize {
        const LENGTHS: usize = 32;
        let Signed { label, keys, content, signature } = &self.signed;
        LENGTHS
            + [&self.card.0, label, content, signature].into_iter().chain(keys).map(Bytes::len).sum::<usize>()
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.size());
        bytes.push(VERSION);
        postcard::to_io(self, bytes).expect("a vector takes any length")
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        match bytes.split_first() {
            Some((&VERSION, rest)) => match postcard::take_from_bytes(rest) {
                Ok((parcel, [])) => Ok(parcel),
                _ => Err("the parcel is damaged".into()),
            },
            Some((other, _)) => Err(format!("the parcel has version {other}, and only {VERSION} is known")),
            None => Err("the parcel is empty".into()),
        }
    }
}

/// Leaves the content out, which may be confidential.
impl std::fmt::Debug for Parcel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Parcel").field("size", &self.size()).field("is_sealed", &self.is_sealed()).finish()
    }
}

impl Trust {
    /// With `sealed_for`, only those members can read the content: this broker too only if it is among them.
    pub(crate) fn sign(
        &self,
        label: &[u8],
        content: &[u8],
        sealed_for: Option<&[Arc<Member>]>,
    ) -> Result<Parcel, String> {
        let (keys, content) = match sealed_for {
            None => (None, Bytes::copy_from_slice(content)),
            Some(recipients) => {
                let binding = sealing::binding(&self.me().card_digest, label);
                let (keys, ciphertext) = sealing::seal(content, &binding, recipients)?;
                (Some(keys), ciphertext)
            }
        };
        let label = Bytes::copy_from_slice(label);
        Ok(self.sign_as_it_is(Signed { label, keys, content, signature: Bytes::new() }))
    }

    fn sign_as_it_is(&self, mut signed: Signed) -> Parcel {
        signed.signature = self.identity.sign(&signed.message(self.me())).into();
        Parcel { card: self.card().clone(), signed }
    }

    /// The member that signed the parcel, as it is.
    pub(crate) fn verify(&self, parcel: &Parcel) -> Result<Arc<Member>, String> {
        let signer =
            self.check_signer(&parcel.card).map_err(|cause| format!("its signer is no member: {cause}"))?;
        if !signer.peer_key.verify(&parcel.signed.message(&signer), &parcel.signed.signature) {
            return Err(format!("it was altered, or is not from {}: the signature is wrong", signer.peer));
        }
        Ok(signer)
    }

    /// The content of a parcel that [`Self::verify`] has passed. None if it is sealed for others.
    pub(crate) fn open(&self, parcel: &Parcel) -> Result<Option<Bytes>, String> {
        let Signed { label, keys, content, .. } = &parcel.signed;
        let Some(keys) = keys else { return Ok(Some(content.clone())) };
        let binding = sealing::binding(&parcel.card.digest()?, label);
        sealing::open(keys, content, &binding, &self.me().sealing_key, &self.opening_key)
    }
}

/// Parcels that travel together, with each card once.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Parcels(pub(crate) Vec<Parcel>);

impl Serialize for Parcels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut cards, mut numbers) = (Vec::new(), HashMap::new());
        let numbered = self.0.iter().map(|Parcel { card, signed }| {
            let number = numbers.entry(card).or_insert_with(|| {
                cards.push(card);
                cards.len() - 1
            });
            (*number, signed)
        });
        let numbered: Vec<_> = numbered.collect();
        (cards, numbered).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Parcels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (cards, numbered) = <(Vec<Card>, Vec<(usize, Signed)>)>::deserialize(deserializer)?;
        let parcels = numbered.into_iter().map(|(number, signed)| match cards.get(number) {
            Some(card) => Ok(Parcel { card: card.clone(), signed }),
            None => Err(D::Error::custom("a parcel names a card that is not there")),
        });
        parcels.collect::<Result<_, _>>().map(Self)
    }
}
