use rcgen::{DnType, ExtendedKeyUsagePurpose, KeyPair, date_time_ymd};

use super::fixtures::*;
use super::*;

const DAY: u64 = 86_400;
/// As OpenSSL 3.0 issues one that is given no extension.
const VERSION_1: &str = "-----BEGIN CERTIFICATE-----
MIHSMIGFAhR8nur9P6jQsBut4PeF092JGf1HTDAFBgMrZXAwDDEKMAgGA1UEAwwB
UjAeFw0yNjEyMzEwNjM2MDNaFw0yNzAxMzAwNjM2MDNaMAwxCjAIBgNVBAoMAUEw
KjAFBgMrZXADIQBU8QAj94wAtql4Lc+2Sc3V48hDzuByZeI2Rhbk8VofUDAFBgMr
ZXADQQBxMfKs8DzAWSn3pSG/cbrNhWH5hnaO2VyL6qxwd/D9Wb0SL8q9AoK01MRe
Q8v9W7lfO/Jpv0hZ44IHAsb+uTYD
-----END CERTIFICATE-----";

fn refusal(settings: &MeshSettings) -> String {
    Trust::new(settings, [1; 32]).err().unwrap_or_default()
}

#[track_caller]
fn assert_refused<T>(result: Result<T, String>, cause: &str) {
    let given = result.err().unwrap_or_default();
    assert!(given.contains(cause), "{given:?} lacks {cause:?}");
}

#[test]
fn a_key_admits_those_who_have_it() {
    let files = Files::new();
    let (a, b) = (trust(&files.keyed(KEY), 1), trust(&files.keyed(KEY), 2));
    let member = a.check(b.card()).unwrap();
    assert_eq!((member.peer, &member.organisation), (b.keypair().public().to_peer_id(), &None));
    assert_refused(a.check(trust(&files.keyed("another key"), 2).card()), "keys (--mesh-key) differ");
    let certified = trust(&files.certified(&authority("Root"), subject("Acme")), 2);
    assert_refused(a.check(certified.card()), "a shared key (--mesh-key) is needed");
    assert_refused(certified.check(a.card()), "a certificate (--mesh-certificate) is needed");
    assert_eq!(certified.me().peer, b.me().peer, "the peer id comes of the seed alone");
}

#[test]
fn a_key_is_the_same_however_it_was_saved() {
    let utf_16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let saved: [Vec<u8>; 7] = [
        "tú y\nyo\n".into(),
        "tú y\r\nyo\r\n\r\n".into(),
        "\u{feff}tú y\nyo ".into(),
        utf_16("\u{feff}tú y\r\nyo\r\n", u16::to_le_bytes),
        utf_16("\u{feff}tú y\nyo", u16::to_be_bytes),
        utf_16("tú y\nyo\n", u16::to_le_bytes),
        utf_16("tú y\nyo\n", u16::to_be_bytes),
    ];
    for bytes in saved {
        assert_eq!(shared_key::plain_text(&bytes), "tú y\nyo".as_bytes(), "{bytes:?}");
    }
    assert_eq!(shared_key::plain_text(b"\xe9\xff\x80\n"), b"\xe9\xff\x80");
    assert_eq!(shared_key::plain_text(b"k"), b"k");
    let files = Files::new();
    assert_eq!(
        trust(&files.keyed(KEY), 1).card(),
        trust(&files.keyed(format!("\u{feff}{KEY}\r\n")), 1).card()
    );
    for empty in [&b""[..], b" \r\n", b"\xef\xbb\xbf\n", b"\xff\xfe\r\0\n\0"] {
        assert!(refusal(&files.keyed(empty)).contains("is empty"), "{empty:?}");
    }
}

#[test]
fn no_byte_of_a_card_can_change() {
    let judge = trust(&Files::new().keyed(KEY), 1);
    let card = &judge.card().0;
    judge.check(judge.card()).unwrap();
    for at in 0..card.len() {
        let mut altered = card.to_vec();
        altered[at] ^= 1;
        assert!(judge.check(&Card(altered.into())).is_err(), "{at}");
        assert!(judge.check(&Card(card.slice(..at))).is_err(), "{at}");
    }
    assert_refused(judge.check(&Card(vec![1; Card::MOST_BYTES + 1].into())), "the limit is");
}

#[test]
fn a_member_cannot_vouch_for_another_peer_or_borrow_its_certificate() {
    let (files, root) = (Files::new(), authority("Root"));
    let settings = files.certified(&root, subject("Mallet"));
    let (honest, liar) = (trust(&files.certified(&root, subject("Acme")), 1), trust(&settings, 2));
    let keys_of = |trust: &Trust| trust.card().read().unwrap().0.keys;
    let card_for = |keys: Keys| {
        let (chain, key) = (settings.certificate.as_ref().unwrap(), settings.private_key.as_ref().unwrap());
        let certified = Some(Certified::make(chain, key, &keys).unwrap());
        Contents { keys, mac: None, certified }.sign(&liar.identity)
    };
    honest.check(&card_for(keys_of(&liar))).unwrap();
    let pinned = card_for(Keys { peer: keys_of(&honest).peer, ..keys_of(&liar) });
    assert_refused(honest.check(&pinned), "not signed by the peer that it names");
    assert_refused(honest.check(&card_for(Keys { sealing: [0; 32], ..keys_of(&liar) })), "sealing key");
    let borrowed = Contents { keys: keys_of(&liar), ..honest.card().read().unwrap().0 };
    assert_refused(honest.check(&borrowed.sign(&liar.identity)), "not that of the first certificate");
}

#[test]
fn certificates_of_each_kind_give_the_organisation() {
    use ExtendedKeyUsagePurpose::{ClientAuth, CodeSigning, ServerAuth};
    let (files, root) = (Files::new(), authority("Root"));
    let judge = trust(&files.certified(&root, subject("Judge")), 1);
    for (algorithm, usages) in [
        (&rcgen::PKCS_ED25519, vec![]),
        (&rcgen::PKCS_ECDSA_P256_SHA256, vec![ClientAuth]),
        (&rcgen::PKCS_ECDSA_P384_SHA384, vec![CodeSigning, ServerAuth]),
    ] {
        let mut subject = subject("Ærø Færge, A/S");
        subject.extended_key_usages = usages;
        let other = trust(&files.certified_with(&root, subject, algorithm), 2);
        assert_eq!(judge.check(other.card()).unwrap().organisation.as_deref(), Some("Ærø Færge, A/S"));
    }
    for name in ["Other", "Root"] {
        let stranger = trust(&files.certified(&authority(name), subject("Judge")), 2);
        assert_refused(judge.check(stranger.card()), "none of the authorities");
    }
}

#[test]
fn a_key_and_a_certificate_must_both_hold() {
    let (files, root) = (Files::new(), authority("Root"));
    let both = |key, by| {
        trust(&MeshSettings { key: Some(files.write(key)), ..files.certified(by, subject("A")) }, 1)
    };
    let (judge, other) = (both(KEY, &root), authority("Other"));
    judge.check(both(KEY, &root).card()).unwrap();
    assert_refused(judge.check(both("another key", &root).card()), "differ");
    assert_refused(judge.check(both(KEY, &other).card()), "none of the authorities");
}

#[test]
fn a_chain_ends_with_its_first_certificate_to_expire_and_parcels_a_week_later() {
    let (files, root) = (Files::new(), authority("Root"));
    let mut branch = issuing("Branch");
    branch.not_after = date_time_ymd(3000, 1, 1);
    let end = branch.not_after.unix_timestamp() as u64;
    let branch = Issuer::signed_by(branch, KeyPair::generate().unwrap(), &root).unwrap();
    let settings = files.certified(&root, subject("Judge"));
    let authorities = settings.authorities.clone();
    let other = trust(&MeshSettings { authorities, ..files.certified(&branch, subject("Acme")) }, 2);
    let warm = trust(&settings, 1);
    for (time, grace, passes) in [
        (end, 0, true),
        (end + 1, 0, false),
        (end + 7 * DAY, GRACE_SECONDS, true),
        (end + 7 * DAY + 1, GRACE_SECONDS, false),
        (end + 1, 0, false),
    ] {
        for judge in [&warm, &trust(&settings, 1)] {
            match judge.check_at(other.card(), time, grace) {
                Ok(_) => assert!(passes, "{time}"),
                Err(cause) => assert!(!passes && cause.contains("expired at 3000-01-01"), "{time}: {cause}"),
            }
        }
    }
}

#[test]
fn a_broker_does_not_start_with_a_certificate_that_others_would_refuse() {
    let (files, root) = (Files::new(), authority("Root"));
    let with = |change: fn(&mut rcgen::CertificateParams)| {
        let mut subject = subject("Acme");
        change(&mut subject);
        files.certified(&root, subject)
    };
    let good = || with(|_| ());
    let secret = "-----BEGIN PRIVATE KEY----- s3cret\n";
    for (settings, cause) in [
        (with(|it| it.not_after = date_time_ymd(2001, 2, 3)), "expired at 2001-02-03"),
        (with(|it| it.not_before = date_time_ymd(3001, 2, 3)), "not valid until 3001-02-03"),
        (
            with(|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::CodeSigning]),
            "neither clientAuth",
        ),
        (with(|it| it.distinguished_name.push(DnType::OrganizationName, "a\nb")), "one line of text"),
        (
            with(|it| it.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 10]), "Other")),
            "several organisations",
        ),
        (files.certified(&root, issuing("Acme")), "CA:TRUE"),
        (MeshSettings { certificate: Some(files.write(VERSION_1)), ..good() }, "of X.509 version 1"),
        (MeshSettings { private_key: good().private_key, ..good() }, "not that of the first certificate"),
        (MeshSettings { private_key: good().certificate, ..good() }, "holds no unencrypted private key"),
        (MeshSettings { private_key: Some(files.write(secret)), ..good() }, "is not valid PEM"),
        (MeshSettings { authorities: vec![files.write(authority("Other").pem())], ..good() }, "none of the"),
        (MeshSettings { authorities: Vec::new(), ..good() }, "also needs --mesh-authority"),
    ] {
        let given = refusal(&settings);
        assert!(given.contains(cause) && !given.contains("s3cret"), "{given:?} lacks {cause:?}");
    }
}

#[test]
fn settings_are_refused_with_their_flag() {
    let keyed = MeshSettings { key: Some(file!().into()), ..MeshSettings::default() };
    let listen = |text: &str| MeshSettings { listen: Some(text.into()), ..keyed.clone() };
    let join = |text: &str| MeshSettings { join: vec![text.into()], ..keyed.clone() };
    for good in [keyed.clone(), listen("/ip6/::/tcp/0"), join("/ip6/::1/tcp/1"), join("/dns/localhost/tcp/1")]
    {
        Trust::check_settings(&good).unwrap();
    }
    for (settings, cause) in [
        (MeshSettings { key: None, ..listen("/ip4/127.0.0.1/tcp/0") }, "give --mesh-key, or"),
        (
            MeshSettings { key: Some("absent".into()), ..keyed.clone() },
            "cannot read the file that --mesh-key",
        ),
        (MeshSettings { share: vec!["/a/#/b".into()], ..keyed.clone() }, "--mesh-share"),
        (
            MeshSettings { advertise: vec!["/dns/a.example/tcp/1".into()], ..keyed.clone() },
            "--mesh-listen is needed",
        ),
        (listen("0.0.0.0:7421"), "write one such as /ip4/0.0.0.0/tcp/7421"),
        (listen("/ip4/127.0.0.1/udp/1/quic-v1"), "--mesh-listen: \"/ip4"),
        (listen("/dns/localhost/tcp/1"), "must be an IP address"),
        (join("/ip4/192.0.2.7/tcp/7421"), "--mesh-listen is needed"),
        (join("/ip4/0.0.0.0/tcp/7421"), "cannot be dialled"),
        (join("/ip4/127.0.0.1/tcp/0"), "cannot be dialled"),
        (join(""), "--mesh-join: \"\" is not"),
    ] {
        assert_refused(Trust::check_settings(&settings), cause);
    }
}
