use std::fs;

use super::*;

fn refusal(manifest: &str, templates: &str) -> MappingError {
    load(manifest, templates, Limits::default())
        .err()
        .unwrap_or_else(|| panic!("{manifest}{templates} was accepted"))
}

#[test]
fn a_fault_in_the_manifest_has_its_place_and_cause() {
    const XML: &str = "[xml]\nstylesheet = 'lift.xsl'\n";
    for (manifest, place, cause) in [
        (format!("priorty = 1\n{XML}"), "line 1, column 1", "unknown key `priorty`"),
        (format!("{XML}[when]\nroots = 'a'"), "line 4, column 1", "`root`"),
        (format!("{XML}[when]\nroot = ['a', 'x:b']"), "line 4, column 14", "no element name"),
        (format!("{XML}[when]\nroot = 3"), "line 4, column 8", "a string or a list"),
        (format!("{XML}[when]\ntopic = '/a/#/b'"), "line 4, column 9", "last segment"),
        (format!("{XML}[when]\nmedia_type = 'xml'"), "line 4, column 14", "no media type"),
        (format!("{XML}[when]\nkeys = ['a']"), "line 4, column 9", "[map]"),
        (format!("{XML}[when]\nxpath = '/a['"), "line 4, column 9", "XPath is not valid"),
        (format!("{XML}[when]\nxpath = '/x:a'"), "line 4, column 9", "namespace prefix"),
        (format!("{XML}[split]\nid = '@id'"), "line 3", "needs `items`"),
        (format!("{XML}[split]\nitems = '*'\ncontext = 'partOf'"), "line 5, column 11", "full IRIs"),
        (format!("{XML}validate = true"), "line 3, column 12", "needs a `schema`"),
        ("[xml]\nstylesheet = 'lost.xsl'".into(), "line 2, column 14", "\"lost.xsl\" is not among"),
        ("[xml]\nstylesheet = '../lift.xsl'".into(), "line 2, column 14", "is not among"),
        ("priority = 1".into(), "line 1", "needs an [xml] or a [map]"),
        ("priority = ".into(), "line 1", ""),
    ] {
        assert_says(refusal(&manifest, &giving("1")), &["test/mapping.toml", place, cause]);
    }
}

#[test]
fn a_fault_in_a_stylesheet_has_its_place_and_cause() {
    for (templates, cause) in [
        ("\n<xsl:template match='*'></xsl:templat>", "mismatch"),
        ("\n<xsl:template match='*'><xsl:value-of select='1 +'/></xsl:template>", "1 +"),
        ("\n<xsl:template match='*'><xsl:value-of/></xsl:template>", "select is missing"),
        ("\n<xsl:template match='*'><xsl:for-each-group select='*'/></xsl:template>", "for-each-group"),
        ("\n<xsl:template match='x:a'/>", "prefix"),
        ("\n<xsl:include href='lost.xsl'/>", "\"lost.xsl\" is not among"),
        ("\n<xsl:include href='lift.xsl'/>", "recursion"),
    ] {
        assert_says(refusal(WHOLE, templates), &["test/lift.xsl, line 3", cause]);
    }
}

#[test]
fn a_file_that_is_no_stylesheet_or_no_schema_is_refused() {
    let refusal = |xslt: &str, schema: &str| {
        let manifest = format!("{WHOLE}schema = 'a.xsd'");
        let files = [("mapping.toml", manifest.as_str()), ("lift.xsl", xslt), ("a.xsd", schema)];
        builder().files("test", files).unwrap().build().err().expect("the mapping is refused")
    };
    let schema =
        |content: &str| format!("<schema xmlns='http://www.w3.org/2001/XMLSchema'>\n{content}</schema>");
    assert_says(refusal("<html/>", &schema("")), &["test/lift.xsl", "not a stylesheet"]);
    assert_says(refusal("", &schema("")), &["test/lift.xsl", "empty"]);
    let later_version = stylesheet("").replace("'1.0'", "'2.0'");
    assert_says(refusal(&later_version, &schema("")), &["test/lift.xsl, line 1", "version"]);
    let unknown_type = schema("<element name='a' type='nothing'/>");
    assert_says(refusal(&stylesheet(""), &unknown_type), &["test/a.xsd, line 2", "nothing"]);
}

#[test]
fn mappings_in_one_folder_share_files_however_those_were_saved() {
    let root = tempfile::tempdir().unwrap();
    let utf16 = |text: String| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (path, bytes) in [
        ("my shop/é/mapping.toml", format!("\u{feff}{}", WHOLE.replace('\n', "\r\n")).into_bytes()),
        ("my shop/é/lift.xsl", stylesheet("<xsl:import href='../../common/base.xsl'/>").into_bytes()),
        ("common/base.xsl", utf16(stylesheet(&giving("document('codes.xml')/codes/*[@id = current()]")))),
        ("common/codes.xml", "<codes><code id='1'>one</code><code id='2'>two</code></codes>".into()),
        (".git/mapping.toml", "not read".into()),
    ] {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let mappings = builder().folder(root.path()).unwrap().build().unwrap();
    let mut event = lift(&mappings, "<doc>2</doc>").unwrap();
    assert_eq!((value(&mut event).as_str(), event.mapping()), ("two", Some("é")));

    let alone = builder().folder(root.path().join("my shop/é")).unwrap().build();
    assert_says(alone.err().unwrap(), &["lift.xsl, line 2", "is not among the mapping's files"]);
}

#[test]
fn a_folder_must_hold_mappings_with_names_of_their_own() {
    let empty = tempfile::tempdir().unwrap();
    assert_says(builder().folder(empty.path()).err().unwrap(), &["no mapping.toml"]);
    assert_says(builder().folder(empty.path().join("lost")).err().unwrap(), &["lost"]);
    assert_says(
        builder().files("a", [("../mapping.toml", "")]).err().unwrap(),
        &["leaves the mapping's folder"],
    );
    let twice = builder().files("all", [("a/m/mapping.toml", WHOLE), ("b/m/mapping.toml", WHOLE)]).unwrap();
    assert_says(twice.build().err().unwrap(), &["all/a/m", "all/b/m", "named `m`"]);
}
