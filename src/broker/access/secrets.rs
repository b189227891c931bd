//! Making and checking passwords and tokens, at a bounded cost.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use argon2::password_hash::SaltString;
use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::rate::{Bucket, Rate};
use crate::broker::BrokerError;

const PASSWORD_BYTES: std::ops::RangeInclusive<usize> = 8..=1024;
/// A hash takes a core and 19 MiB, and the other cores stay the broker's.
const CORES_FOR_EACH_HASH: usize = 4;
const HASHES_WAITING: usize = 256;
/// Wrong passwords for one name from one address.
const GUESSES: Rate = Rate { per_second: 0.5, burst: 10.0 };
/// Wrong passwords from one address, whatever the names, that are worth a hash.
const WASTED_HASHES: Rate = Rate { per_second: 0.5, burst: 20.0 };
/// Guessers share a fixed table, so that they cannot fill memory.
const GUESS_BUCKETS: usize = 1 << 14;

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system gives random numbers");
    bytes
}

pub(super) fn new_secret(prefix: &str) -> String {
    format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(random::<32>()))
}

/// Stands for secrets in memory. Its key is this process's, and it compares in constant time.
pub(super) fn fingerprint(parts: &[&[u8]]) -> blake3::Hash {
    static KEY: LazyLock<[u8; 32]> = LazyLock::new(random);
    let mut hasher = blake3::Hasher::new_keyed(&KEY);
    for part in parts {
        hasher.update(&part.len().to_le_bytes()).update(part);
    }
    hasher.finalize()
}

pub(super) fn hash_password(password: &str) -> Result<String, BrokerError> {
    if !PASSWORD_BYTES.contains(&password.len()) {
        let (least, most) = PASSWORD_BYTES.into_inner();
        return Err(BrokerError::Invalid(format!("a password must have {least} to {most} bytes")));
    }
    Ok(hash(password))
}

fn hash(password: &str) -> String {
    let salt = SaltString::encode_b64(&random::<16>()).expect("16 bytes are a salt");
    let hash = Argon2::default().hash_password(password.as_bytes(), &salt);
    hash.expect("a password is under 4 GiB").to_string()
}

/// With no hash it takes as long, so that the time does not tell who is a user.
pub(super) fn verify_password(password: &str, stored: Option<&str>) -> bool {
    match stored.and_then(|stored| PasswordHash::new(stored).ok()) {
        Some(stored) => Argon2::default().verify_password(password.as_bytes(), &stored).is_ok(),
        None => {
            std::hint::black_box(hash(password));
            false
        }
    }
}

pub(super) struct Hashing {
    waiting: Semaphore,
    running: Arc<Semaphore>,
    guesses: Box<[Bucket]>,
    wasted: Box<[Bucket]>,
    /// Keyed, so that nobody can aim at another's bucket.
    places: RandomState,
}

/// The wrong passwords that one address has given.
pub(super) struct Guesses<'a> {
    for_name: &'a Bucket,
    for_any: &'a Bucket,
}

impl Hashing {
    pub(super) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let table = || (0..GUESS_BUCKETS).map(|_| Bucket::default()).collect();
        Self {
            waiting: Semaphore::new(HASHES_WAITING),
            running: Arc::new(Semaphore::new(cores.div_ceil(CORES_FOR_EACH_HASH))),
            guesses: table(),
            wasted: table(),
            places: RandomState::new(),
        }
    }

    pub(super) async fn turn(&self) -> Result<OwnedSemaphorePermit, BrokerError> {
        let busy = || BrokerError::TooFast {
            detail: "too many passwords are waiting to be checked".into(),
            wait: Duration::from_secs(1),
        };
        let _place = self.waiting.try_acquire().map_err(|_| busy())?;
        self.running.clone().acquire_owned().await.map_err(|_| busy())
    }

    pub(super) fn guesses(&self, peer: IpAddr, name: &str) -> Guesses<'_> {
        // One IPv6 host commonly has a whole /64.
        let network = match peer.to_canonical() {
            IpAddr::V4(address) => u128::from(address.to_bits()),
            IpAddr::V6(address) => address.to_bits() >> 64 << 64,
        };
        Guesses {
            for_name: &self.guesses[self.places.hash_one((network, name)) as usize % GUESS_BUCKETS],
            for_any: &self.wasted[self.places.hash_one(network) as usize % GUESS_BUCKETS],
        }
    }
}

impl Guesses<'_> {
    /// Comes before any cache, which would otherwise answer guesses at full speed.
    pub(super) fn attempt(&self) -> Result<Attempt<'_>, BrokerError> {
        check_room(self.for_name, GUESSES).map(|()| Attempt(self.for_name))
    }

    pub(super) fn check_worth_a_hash(&self) -> Result<(), BrokerError> {
        check_room(self.for_name, GUESSES).and_then(|()| check_room(self.for_any, WASTED_HASHES))
    }

    /// Runs `verify` in the turn. Its cost counts against the address unless it says yes, even if the
    /// caller hangs up meanwhile.
    pub(super) async fn hash(
        &self,
        turn: OwnedSemaphorePermit,
        verify: impl FnOnce() -> bool + Send + 'static,
    ) {
        let _ = self.for_any.take(WASTED_HASHES, 1, Instant::now());
        if let Ok((true, _turn)) = tokio::task::spawn_blocking(move || (verify(), turn)).await {
            self.for_any.give_back(1);
        }
    }
}

fn check_room(bucket: &Bucket, rate: Rate) -> Result<(), BrokerError> {
    let detail = || "too many wrong passwords came from this address".into();
    bucket.peek(rate, Instant::now()).map_err(|wait| BrokerError::TooFast { detail: detail(), wait })
}

/// Counts as wrong when dropped: a caller who hangs up on a slow answer has learnt as much.
pub(super) struct Attempt<'a>(&'a Bucket);

impl Attempt<'_> {
    pub(super) fn acquit(self) {
        std::mem::forget(self);
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let _ = self.0.take(GUESSES, 1, Instant::now());
    }
}
