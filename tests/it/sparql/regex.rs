use triplewire::Subscription;

use super::{asks, conditions, values};

#[test]
fn counted_classes_match() {
    for regex in [r"^\\w{2,30}$", r"^[\\w.-]{1,20}$", r"^\\d{1,200}$"] {
        assert!(asks("<> f:v '12' .", &format!("tw:this f:v ?v FILTER(REGEX(?v, '{regex}'))")), "{regex}");
    }
}

#[test]
fn what_would_always_be_an_error_is_refused() {
    for (call, cause) in [
        ("REGEX(?v, '(')", "unclosed group"),
        ("REGEX(?v, 'a', 'g')", "there is no flag 'g'"),
        (r"REGEX(?v, '(a)\\1')", "backreferences are not supported"),
        ("REGEX(?v, '((a{1000}){1000}){1000}')", "over the limit of 32 MiB"),
        ("REPLACE(?v, 'a*', 'b')", "matches the empty string"),
        ("REPLACE(?v, 'a', '$')", "for a dollar sign"),
    ] {
        let refusal =
            Subscription::sparql(format!("ASK {{ ?s ?p ?v FILTER({call}) }}")).pattern().unwrap_err();
        assert!(refusal.to_string().contains(cause), "{call}: {refusal}");
    }
}

#[test]
fn the_syntax_is_xpaths() {
    conditions(&[
        ("'e'", "REGEX(?v, '[a-z-[aeiou]]')", Some(false)),
        ("'f'", "REGEX(?v, '[a-z-[aeiou]]')", Some(true)),
        ("'1'", "REGEX(?v, '[^a-z-[0-9]]')", Some(false)),
        ("'A'", "REGEX(?v, '[^a-z-[0-9]]')", Some(true)),
        ("'&'", "REGEX(?v, '[a&&b]')", Some(true)),
        ("'abc'", r"REGEX(?v, '^\\p{IsBasicLatin}+$')", Some(true)),
        ("'é'", r"REGEX(?v, '\\P{IsBasicLatin}')", Some(true)),
        ("'a-1'", r"REGEX(?v, '^\\i\\c*$')", Some(true)),
        ("'1a'", r"REGEX(?v, '^[\\i]')", Some(false)),
        (r"'\u00A0'", r"REGEX(?v, '\\s')", Some(false)),
        ("'a#b c'", "REGEX(?v, '^a #b [ ] c$', 'x')", Some(true)),
        ("'a'", "REGEX(?v, 'a#b', 'x')", Some(false)),
        ("'^[0-9]+$'", "REGEX('12', ?v)", Some(true)),
        ("'('", "REGEX('12', ?v)", None),
    ]);
}

#[test]
fn dots_categories_and_hyphens_are_xpaths() {
    conditions(&[
        (r"'a\rc'", "REGEX(?v, 'a.c')", Some(false)),
        (r"'a\rc'", "REGEX(?v, 'a.c', 's')", Some(true)),
        ("'abc'", "REGEX(?v, 'A.C', 'i')", Some(true)),
        ("'abc'", r"REGEX(?v, 'a[.]c|a\\.c')", Some(false)),
        ("'a'", r"REGEX(?v, '\\p{Lu}', 'i')", Some(false)),
        ("'abC'", r"REGEX(?v, '^\\P{Lu}+c$', 'i')", Some(true)),
        (r"'\u212A'", r"REGEX(?v, '\\p{IsBasicLatin}', 'i')", Some(false)),
        ("'-'", "REGEX(?v, '[a--[c]]')", Some(true)),
        ("'b'", "REGEX(?v, '[a--[c]]')", Some(false)),
    ]);
}

#[test]
fn replacements_are_xpaths() {
    values(&[
        ("REPLACE('ab', '(a)', '$1x')", "axb"),
        ("REPLACE('ab', '(a)', '$10')", "a0b"),
        (r"REPLACE('ab', 'a', '\\$\\\\')", r"$\b"),
        ("REPLACE('abcd', '(ab)|(a)', '[1=$1][2=$2]')", "[1=ab][2=]cd"),
        ("REPLACE('a.b', '.', '$', 'q')", "a$b"),
        ("LANG(REPLACE('ab'@en, 'a', ''))", "en"),
    ]);
}
