//! Entry points for fuzzing. Each says whether the input was accepted.

use std::sync::LazyLock;

use super::calls::{Answer, Call};
use super::network::Address;
use super::parcel::{Parcel, Parcels};
use super::routing::{Contact, Id, Range, Table};
use super::trust::Trust;
pub(crate) use super::trust::fuzz::mesh_card;
use crate::config::mesh::MeshSettings;

/// The broker that signed the seeds, which so also hold the keys' derivation and the formats still.
static TRUST: LazyLock<Trust> = LazyLock::new(|| {
    let key = Some(concat!(env!("CARGO_MANIFEST_DIR"), "/.fuzz/mesh-key.txt").into());
    Trust::new(&MeshSettings { key, ..MeshSettings::default() }, [1; 32]).unwrap()
});

/// A stored parcel, and the same bytes as parcels in a call. Only the seeds' label and content can be genuine.
pub(crate) fn mesh_parcel(input: &[u8]) -> bool {
    if let Ok(parcels) = postcard::from_bytes::<Parcels>(input) {
        assert_eq!(
            postcard::from_bytes::<Parcels>(&postcard::to_stdvec(&parcels).unwrap()).unwrap(),
            parcels
        );
    }
    let Ok(parcel) = Parcel::from_bytes(input) else { return false };
    assert_eq!(Parcel::from_bytes(&parcel.to_bytes()).unwrap(), parcel);
    let (content, is_genuine) = (TRUST.open(&parcel), TRUST.verify(&parcel).is_ok());
    if is_genuine {
        assert_eq!((parcel.label(), &content.unwrap().unwrap()[..]), (&b"label"[..], &b"content"[..]));
    }
    is_genuine
}

/// A broker's address, which must come back the same.
pub(crate) fn mesh_address(input: &[u8]) -> bool {
    let Ok(address) = Address::from_bytes(input) else { return false };
    assert_eq!(Address::from_bytes(&address.to_bytes()).unwrap(), address);
    address.at.iter().for_each(|place| assert_eq!(place.to_string().parse().ok().as_ref(), Some(place)));
    true
}

/// A call, an answer, or a stored table. Whatever a table is told, the ranges that it routes to stay disjoint.
pub(crate) fn mesh_call(input: &[u8]) -> bool {
    let (me, now) = (Contact { id: Id(u64::MAX), address: Default::default() }, 1_000_000);
    let mut table = Table::new(me, Default::default(), 60_000, false, Default::default(), now);
    let (call, answer, saved) = (Call::decode(input), Answer::decode(input), postcard::from_bytes(input));
    let is_accepted = call.is_ok() || answer.is_ok() || saved.is_ok();
    if let Ok(Call::Hello(hello)) = call {
        table.answer(hello, now);
    }
    if let Ok(Answer::Report(report)) = answer {
        table.hear(Id(u64::MAX - 1), &[], Some(report), now);
    }
    saved.into_iter().for_each(|saved| table.restore(saved, now));
    table.errands(now);
    table.plan(Range::ALL, now);
    let legs = table.legs(Range::ALL, now);
    for leg in &legs {
        assert_eq!(legs.iter().filter(|other| other.range.covers(leg.range)).count(), 1);
        assert!(leg.via.iter().all(|contact| leg.range.has(contact.id)));
    }
    is_accepted
}
