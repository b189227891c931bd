//! Checking the IRIs of a result. Each event repeats them, and a full parse of each outweighs reading it.

use oxiri::Iri;

const SCHEME: u8 = 1;
const HOST: u8 = 2;
const PATH: u8 = 4;

/// For each byte, the parts of an IRI that it may always stand in.
const PARTS: [u8; 256] = {
    let (mut parts, mut byte) = ([0; 256], 0);
    while byte < 128 {
        parts[byte as usize] = match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'+' => SCHEME | HOST | PATH,
            b'/' | b':' | b'_' | b'~' | b'?' | b'=' | b'&' | b'@' | b',' | b';' => PATH,
            _ => 0,
        };
        byte += 1;
    }
    parts
};

pub(super) fn is_absolute(text: &str) -> bool {
    is_plain(text.as_bytes()) || Iri::parse(text).is_ok()
}

/// True only of IRIs, though not of all: none with a port, a user, an escape or a letter outside ASCII.
fn is_plain(text: &[u8]) -> bool {
    let [b':', rest @ ..] = skip(text, SCHEME) else { return false };
    let path = match rest.strip_prefix(b"//").map(|host| skip(host, HOST)) {
        Some(path @ ([] | [b'/' | b'?' | b'#', ..])) => path,
        Some(_) => return false,
        None => rest,
    };
    let rest = skip(path, PATH);
    text[0].is_ascii_alphabetic() && rest.strip_prefix(b"#").map_or(rest, |name| skip(name, PATH)).is_empty()
}

fn skip(text: &[u8], part: u8) -> &[u8] {
    &text[text.iter().position(|&byte| PARTS[usize::from(byte)] & part == 0).unwrap_or(text.len())..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_usual_names_need_no_parser() {
        for iri in ["https://schema.org/name", "urn:triplewire:hazard:Flood", "http://a.example/ns#b"] {
            assert!(is_plain(iri.as_bytes()), "{iri}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..ProptestConfig::default() })]

        #[test]
        fn it_agrees_with_the_parser(text in "(a:|a://|[-1+]:)?([a1.:/?#@]|[ -~é]){0,6}") {
            prop_assert_eq!(is_absolute(&text), Iri::parse(text.as_str()).is_ok());
        }
    }
}
