//! An entry point for fuzzing. It says whether the input was accepted.

use bytes::Bytes;
use rustls::pki_types::CertificateDer;

use super::card::{Card, Contents};
use super::certificates::Authorities;
use super::{Rules, now};

/// A card. Its chain is checked whether or not the card's signature holds, with its last certificate as
/// the authority.
pub(crate) fn mesh_card(input: &[u8]) -> bool {
    let contents = input.get(1..).and_then(|rest| postcard::from_bytes(rest).ok());
    let mut chain_holds = true;
    if let Some(Contents { keys, certified: Some(certified), .. }) = contents {
        let last = certified.chain.last().map(|der| CertificateDer::from(&der[..]));
        let anchors =
            last.iter().filter_map(|der| Some(webpki::anchor_from_trusted_cert(der).ok()?.to_owned()));
        chain_holds = Authorities(anchors.collect()).check(&certified, &keys, now()).is_ok();
    }
    let rules = Rules { key: None, authorities: None };
    rules.examine(&Card(Bytes::copy_from_slice(input)), now()).is_ok() && chain_holds
}
