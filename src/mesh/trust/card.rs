//! The bytes of a card: a version, its contents, and the peer key's signature of both.

use bytes::Bytes;
use libp2p::identity::ed25519;
use serde::{Deserialize, Serialize};

use super::certificates::Certified;

const VERSION: u8 = 1;
const DOMAIN: &[u8] = b"triplewire mesh 1 card\0";
const SIGNATURE_BYTES: usize = 64;

/// The proof that a peer id and a sealing key belong to the mesh. It is no secret among members.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Card(pub(crate) Bytes);

#[derive(Serialize, Deserialize)]
pub(super) struct Contents {
    pub(super) keys: Keys,
    /// Of the keys, under the shared key.
    pub(super) mac: Option<[u8; 32]>,
    pub(super) certified: Option<Certified>,
}

/// A broker's public keys.
#[derive(Serialize, Deserialize)]
pub(super) struct Keys {
    pub(super) peer: [u8; 32],
    pub(super) sealing: [u8; 32],
}

impl Keys {
    /// What is signed to vouch for them.
    pub(super) fn message(&self, domain: &[u8]) -> Vec<u8> {
        [domain, &self.peer, &self.sealing].concat()
    }
}

impl Contents {
    pub(super) fn sign(&self, identity: &ed25519::Keypair) -> Card {
        let mut bytes = postcard::to_extend(self, vec![VERSION]).expect("a vector takes any length");
        bytes.extend(identity.sign(&[DOMAIN, &bytes].concat()));
        Card(bytes.into())
    }
}

impl Card {
    pub(in crate::mesh) const MOST_BYTES: usize = 16 << 10;

    pub(in crate::mesh) fn digest(&self) -> Result<blake3::Hash, String> {
        match self.0.len() {
            ..=Self::MOST_BYTES => Ok(blake3::hash(&self.0)),
            size => Err(format!("the card has {size} bytes, and the limit is {}", Self::MOST_BYTES)),
        }
    }

    /// The contents, if the peer key in them has signed them, and that key.
    pub(super) fn read(&self) -> Result<(Contents, ed25519::PublicKey), String> {
        const DAMAGED: &str = "the card is damaged";
        let (signed, signature) = self.0.split_last_chunk::<SIGNATURE_BYTES>().ok_or(DAMAGED)?;
        let contents: Contents = match signed.split_first().ok_or(DAMAGED)? {
            (&VERSION, rest) => postcard::from_bytes(rest).map_err(|_| DAMAGED)?,
            (other, _) => return Err(format!("the card has version {other}, and only {VERSION} is known")),
        };
        let key = ed25519::PublicKey::try_from_bytes(&contents.keys.peer).map_err(|_| DAMAGED)?;
        if !key.verify(&[DOMAIN, signed].concat(), signature) {
            return Err("the card is not signed by the peer that it names".into());
        }
        Ok((contents, key))
    }
}
