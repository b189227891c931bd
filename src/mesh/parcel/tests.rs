use super::*;
use crate::mesh::trust::fixtures::*;

const CONTENT: &[u8] = b"the price is 500";

fn members<const N: usize>() -> [Arc<Trust>; N] {
    let (files, root) = (Files::new(), authority("Root"));
    std::array::from_fn(|n| trust(&files.certified(&root, subject(&format!("Firm {n}"))), n as u8))
}

#[test]
fn a_parcel_names_its_signer_and_comes_back_from_the_store() {
    let [origin, other] = members();
    let parcel = origin.sign(b"label", CONTENT, None).unwrap();
    let stored = Parcel::from_bytes(&parcel.to_bytes()).unwrap();
    assert_eq!(other.verify(&stored).unwrap().organisation.as_deref(), Some("Firm 0"));
    assert_eq!((stored.label(), stored.is_sealed()), (&b"label"[..], false));
    assert_eq!(other.open(&stored).unwrap().unwrap(), CONTENT);
    assert!(parcel.to_bytes().len() <= parcel.size());
    let [stranger] = members();
    assert!(stranger.verify(&parcel).unwrap_err().contains("no member"));
}

#[test]
fn no_byte_of_a_parcel_can_change() {
    let origin = trust(&Files::new().keyed(KEY), 1);
    for recipients in [None, Some(&[origin.me().clone()][..])] {
        let bytes = origin.sign(b"label", CONTENT, recipients).unwrap().to_bytes();
        let passes =
            |bytes: &[u8]| Parcel::from_bytes(bytes).and_then(|parcel| origin.verify(&parcel)).is_ok();
        assert!(passes(&bytes) && !passes(&[&bytes[..], &[0]].concat()));
        for at in 0..bytes.len() {
            let mut altered = bytes.clone();
            altered[at] ^= 1;
            assert!(!passes(&altered) && !passes(&bytes[..at]), "{at}");
        }
    }
}

#[test]
fn parts_cannot_be_moved_nor_the_signer_changed() {
    let [origin, other] = members();
    let Parcel { card, signed } = origin.sign(b"ab", b"c", None).unwrap();
    for (card, signed) in [
        (card.clone(), Signed { label: "a".into(), content: "bc".into(), ..signed.clone() }),
        (card.clone(), Signed { keys: Some(Bytes::new()), ..signed.clone() }),
        (card, other.sign(b"ab", b"c", None).unwrap().signed),
        (other.card().clone(), signed),
    ] {
        assert!(other.verify(&Parcel { card, signed }).unwrap_err().contains("the signature is wrong"));
    }
}

#[test]
fn only_its_recipients_open_a_sealed_parcel() {
    let [origin, first, second, relay] = members();
    let recipients = [&first, &second].map(|to| origin.check(to.card()).unwrap());
    let parcel = origin.sign(b"label", CONTENT, Some(&recipients)).unwrap();
    assert!(parcel.is_sealed() && memchr::memmem::find(&parcel.to_bytes(), CONTENT).is_none());
    assert_eq!(relay.verify(&parcel).unwrap().peer, origin.me().peer);
    let opened = [&origin, &first, &second, &relay].map(|by| by.open(&parcel).unwrap());
    assert_eq!(opened, [None, Some(CONTENT.into()), Some(CONTENT.into()), None]);
    let again = origin.sign(b"label", CONTENT, Some(&recipients)).unwrap();
    assert_ne!(again.signed.content, parcel.signed.content, "each has a key of its own");
    assert!(origin.sign(b"label", CONTENT, Some(&[])).is_err());
}

#[test]
fn a_ciphertext_opens_under_no_other_signer_or_label() {
    let [origin, recipient, thief] = members();
    let Parcel { signed, .. } = origin.sign(b"label", CONTENT, Some(&[recipient.me().clone()])).unwrap();
    let relabelled = origin.sign_as_it_is(Signed { label: "other".into(), ..signed.clone() });
    for parcel in [thief.sign_as_it_is(signed), relabelled] {
        recipient.verify(&parcel).unwrap();
        assert!(recipient.open(&parcel).unwrap_err().contains("seal does not open"));
    }
}

#[test]
fn parcels_travel_with_each_card_once() {
    let origins = members::<2>();
    let parcels = Parcels((0..10).map(|n| origins[n % 2].sign(&[n as u8], CONTENT, None).unwrap()).collect());
    let bytes = postcard::to_stdvec(&parcels).unwrap();
    for origin in &origins {
        assert_eq!(memchr::memmem::find_iter(&bytes, &origin.card().0).count(), 1);
    }
    assert_eq!(postcard::from_bytes::<Parcels>(&bytes).unwrap(), parcels);
    let cardless = postcard::to_stdvec(&(Vec::<Card>::new(), vec![(0_usize, &parcels.0[0].signed)])).unwrap();
    assert!(postcard::from_bytes::<Parcels>(&cardless).is_err());
}
