//! Who belongs to the mesh, and the keys with which this broker shows that it does.

mod card;
mod certificates;
#[cfg(test)]
pub(super) mod fixtures;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod shared_key;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use hashlink::LruCache;
use hpke::{Kem as _, Serializable};
use libp2p::PeerId;
use libp2p::identity::{Keypair, PublicKey, ed25519};
use parking_lot::Mutex;

pub(crate) use self::card::Card;
use self::card::{Contents, Keys};
use self::certificates::{Authorities, Certified};
use self::shared_key::SharedKey;
use super::network::Places;
use super::parcel::sealing::{self, Kem, OpeningKey, SealingKey};
use crate::config::mesh::MeshSettings;

const CACHED_CARDS: usize = 4096;
/// How long after a certificate's end the parcels that it signed are still taken: as long as a journal
/// holds them by default.
const GRACE_SECONDS: u64 = 7 * 86_400;

/// A broker whose card has passed.
#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) peer: PeerId,
    pub(crate) organisation: Option<String>,
    pub(super) peer_key: ed25519::PublicKey,
    pub(super) sealing_key: SealingKey,
    pub(super) card_digest: blake3::Hash,
    /// The last second of its chain of certificates.
    expires: Option<u64>,
}

impl Member {
    pub(super) fn has_expired(&self) -> bool {
        self.check_at(now).is_err()
    }

    fn check_at(&self, time: impl FnOnce() -> u64) -> Result<(), String> {
        match self.expires {
            Some(end) if end < time() => Err(format!("the certificate expired at {}", date(end))),
            _ => Ok(()),
        }
    }
}

pub(crate) struct Trust {
    pub(super) identity: ed25519::Keypair,
    pub(super) opening_key: OpeningKey,
    rules: Rules,
    card: Card,
    me: Arc<Member>,
    /// What a card proves never changes, so only the time is checked again.
    passed: Mutex<LruCache<blake3::Hash, Arc<Member>>>,
}

/// Each that is there must hold.
struct Rules {
    key: Option<SharedKey>,
    authorities: Option<Authorities>,
}

impl Trust {
    /// Blocks. It finds what [`Self::new`] would, before there is a seed.
    pub(crate) fn check_settings(settings: &MeshSettings) -> Result<(), String> {
        settings.check_sets()?;
        settings.shares()?;
        Places::new(settings)?;
        let MeshSettings { key, certificate, private_key, authorities, .. } = settings;
        let mut paths = key.iter().chain(certificate).chain(private_key).chain(authorities);
        // A pipe can be read only once.
        if paths.any(|path| path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())) {
            return Ok(());
        }
        Self::read(settings, [0; 32]).map(drop)
    }

    /// Blocks, to read the files and stretch the shared key. All of the broker's own keys come from `seed`.
    pub(crate) fn new(settings: &MeshSettings, seed: [u8; 32]) -> Result<Self, String> {
        let trust = Self::read(settings, seed)?;
        if trust.rules.key.as_ref().is_some_and(|key| key.is_short) {
            tracing::warn!(
                "the mesh's key is short, and may be guessed; `openssl rand -hex 32` makes a good one"
            );
        }
        if let Some(end) = trust.me.expires.filter(|end| *end < now() + GRACE_SECONDS) {
            tracing::warn!(
                "the mesh's certificate expires at {}; renew it and restart the broker",
                date(end)
            );
        }
        Ok(trust)
    }

    fn read(settings: &MeshSettings, seed: [u8; 32]) -> Result<Self, String> {
        settings.check_sets()?;
        let secret = blake3::derive_key("triplewire mesh 1 peer key", &seed);
        let secret = ed25519::SecretKey::try_from_bytes(secret).map_err(|error| error.to_string())?;
        let identity = ed25519::Keypair::from(secret);
        let (opening_key, sealing_key) =
            Kem::derive_keypair(&blake3::derive_key("triplewire mesh 1 sealing key", &seed));
        let keys = Keys { peer: identity.public().to_bytes(), sealing: sealing_key.to_bytes().into() };

        let rules = Rules {
            key: settings.key.as_deref().map(SharedKey::read).transpose()?,
            authorities: Authorities::read(&settings.authorities)?,
        };
        let files = settings.certificate.as_deref().zip(settings.private_key.as_deref());
        let certified = files.map(|(chain, key)| Certified::make(chain, key, &keys)).transpose()?;
        let mac = rules.key.as_ref().map(|key| key.mac(&keys).into());
        let card = Contents { keys, mac, certified }.sign(&identity);

        let me = rules.examine(&card, now()).and_then(|me| me.check_at(now).map(|()| me));
        let me = me.map_err(|cause| match files {
            Some((chain, _)) => format!("cannot use {} in the mesh: {cause}", chain.display()),
            None => cause,
        })?;
        let passed = Mutex::new(LruCache::new(CACHED_CARDS));
        Ok(Self { identity, opening_key, rules, card, me: Arc::new(me), passed })
    }

    pub(crate) fn me(&self) -> &Arc<Member> {
        &self.me
    }

    pub(crate) fn card(&self) -> &Card {
        &self.card
    }

    pub(super) fn keypair(&self) -> Keypair {
        self.identity.clone().into()
    }

    /// The member that the card names, if it is one now. Whoever shows a card need not be its holder.
    pub(crate) fn check(&self, card: &Card) -> Result<Arc<Member>, String> {
        self.check_at(card, now(), 0)
    }

    /// The same for the signer of a parcel, which may have waited past the end of its certificate.
    pub(super) fn check_signer(&self, card: &Card) -> Result<Arc<Member>, String> {
        self.check_at(card, now(), GRACE_SECONDS)
    }

    fn check_at(&self, card: &Card, now: u64, grace: u64) -> Result<Arc<Member>, String> {
        let digest = card.digest()?;
        let known = self.passed.lock().get(&digest).cloned();
        let member = match known {
            Some(member) => member,
            None => {
                let member = Arc::new(self.rules.examine(card, now)?);
                self.passed.lock().insert(digest, member.clone());
                member
            }
        };
        member.check_at(|| now.saturating_sub(grace))?;
        Ok(member)
    }
}

impl Rules {
    /// A card whose certificate has run out passes too, with its end in the past.
    fn examine(&self, card: &Card, now: u64) -> Result<Member, String> {
        let (Contents { keys, mac, certified }, peer_key) = card.read()?;
        if let Some(key) = &self.key {
            let mac = mac.ok_or("a shared key (--mesh-key) is needed, and the card was made with none")?;
            // This comparison takes constant time.
            if key.mac(&keys) != blake3::Hash::from(mac) {
                return Err("the shared keys (--mesh-key) differ".into());
            }
        }
        let (mut organisation, mut expires) = (None, None);
        if let Some(authorities) = &self.authorities {
            let certified =
                certified.ok_or("a certificate (--mesh-certificate) is needed, and the card has none")?;
            let subject = authorities.check(&certified, &keys, now)?;
            (organisation, expires) = (subject.organisation, Some(subject.expires));
        }
        Ok(Member {
            peer: PublicKey::from(peer_key.clone()).to_peer_id(),
            organisation,
            peer_key,
            sealing_key: sealing::read_key(&keys.sealing)?,
            card_digest: card.digest()?,
            expires,
        })
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

fn date(seconds: u64) -> String {
    let time = i64::try_from(seconds).ok().and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
    time.unwrap_or(jiff::Timestamp::MAX).to_string()
}
