//! Standard Webhooks' secrets and signatures.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;

const PREFIX: &str = "whsec_";

pub(in crate::broker) fn new_secret() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the system provides random bytes");
    format!("{PREFIX}{}", BASE64_STANDARD.encode(bytes))
}

pub(super) struct Signer(hmac::Key);

impl Signer {
    pub(super) fn new(secret: &str) -> Result<Self, String> {
        let bytes = secret.strip_prefix(PREFIX).and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
        match bytes {
            Some(bytes) if (24..=64).contains(&bytes.len()) => {
                Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
            }
            _ => Err(format!("`secret` must be {PREFIX} and then 24 to 64 bytes in base64")),
        }
    }

    /// The value of `webhook-signature`.
    pub(super) fn sign(&self, id: &str, seconds: i64, body: &[u8]) -> String {
        let mut context = hmac::Context::with_key(&self.0);
        context.update(format!("{id}.{seconds}.").as_bytes());
        context.update(body);
        format!("v1,{}", BASE64_STANDARD.encode(context.sign()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_is_that_of_another_implementation() {
        // From Python's hmac module.
        let signer = Signer::new("whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX").unwrap();
        assert_eq!(
            signer.sign("abc", 1_700_000_000, br#"{"n":1}"#),
            "v1,QKFYsHusv6bi3RG9u+vPe3fjXHxIWSMZOE4VEhEqjbc="
        );
    }
}
