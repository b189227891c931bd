use super::*;

/// Adds mappings, each a name and what stands before its `[xml]`.
fn with(builder: MappingsBuilder, mappings: &[(&str, &str)]) -> Mappings {
    let add = |builder: MappingsBuilder, (name, head): &(&str, &str)| {
        let manifest = format!("{head}\n[xml]\nstylesheet = 'lift.xsl'");
        builder.files(name, [("mapping.toml", manifest), ("lift.xsl", stylesheet(&giving("1")))]).unwrap()
    };
    mappings.iter().fold(builder, add).build().unwrap()
}

fn chosen(mappings: &Mappings, document: Document<'_>) -> String {
    lift_all(mappings, document).unwrap()[0].mapping().unwrap_or("none").to_owned()
}

#[test]
fn the_root_is_told_by_namespace_and_not_by_prefix() {
    let roots =
        [("bare", "when.root = 'a'"), ("one", "when.root = '{urn:x}a'"), ("any", "when.root = '{*}b'")];
    let mappings = with(builder(), &roots);
    for (xml, expected) in [
        ("<a/>", "bare"),
        ("<a xmlns='urn:x'/>", "one"),
        ("<p:a xmlns:p='urn:x'/>", "one"),
        ("<a xmlns='urn:y'/>", "none"),
        ("<b xmlns='urn:y'/>", "any"),
        ("<!DOCTYPE b [<!-- it's <c> ]> --><!ENTITY e '<c/>]>'>]><?c <c>?><b\n/>", "any"),
        ("<c><a/></c>", "none"),
    ] {
        assert_eq!(chosen(&mappings, Document::new(xml)), expected, "{xml}");
    }
}

#[test]
fn every_condition_must_hold() {
    let when =
        "[when]\ntopic = '/shop/+'\nmedia_type = 'application/shop+xml'\nxpath = \"tw:lower-case(/*) = 'x'\"";
    let mappings = with(builder(), &[("shop", when)]);
    let document =
        |xml| Document::new(xml).topic("/shop/eu").content_type("Application/Shop+XML; charset=utf-8");
    assert_eq!(chosen(&mappings, document("<a>X</a>")), "shop");
    assert_eq!(chosen(&mappings, document("<a>Y</a>")), "none");
    assert_eq!(chosen(&mappings, document("<a>X</a>").topic("/shop")), "none");
    assert_eq!(chosen(&mappings, document("<a>X</a>").content_type("text/xml")), "none");
}

#[test]
fn the_highest_priority_wins_and_a_tie_is_an_error_unless_one_is_named() {
    let special = "priority = 1\nwhen.xpath = '/a/b'";
    let all =
        [("first", "when.root = 'a'"), ("second", "when.root = 'a'"), ("special", special), ("manual", "")];
    let mappings = with(builder(), &all);
    assert_eq!(chosen(&mappings, Document::new("<a><b/></a>")), "special");
    assert_says(lift(&mappings, "<a/>").unwrap_err(), &["`first` and `second`", "priority 0"]);
    assert_eq!(chosen(&mappings, Document::new("<a/>").mapping("second")), "second");
    assert_eq!(chosen(&mappings, Document::new("<z/>")), "none");
    assert_eq!(chosen(&mappings, Document::new("<z/>").mapping("manual")), "manual");
    let unknown = lift_all(&mappings, Document::new("<a/>").mapping("third")).unwrap_err();
    assert_says(unknown, &["no mapping named \"third\"", "first, manual, second, special"]);
}

#[test]
fn a_users_mapping_outranks_the_built_in_ones() {
    let mappings = with(Mappings::builder(), &[("mine", "priority = -5\nwhen.root = '{*}alert'")]);
    let alert = Document::new(include_bytes!("../../../examples/events/quake.cap.xml"));
    assert_eq!(chosen(&mappings, alert), "mine");
}
