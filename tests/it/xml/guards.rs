use std::net::TcpListener;
use std::time::Duration;
use std::{fs, io};

use triplewire::LiftErrorKind;

use super::*;

#[track_caller]
fn assert_limit(outcome: Result<Event, LiftError>, cause: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), LiftErrorKind::Limit, "{error}");
    assert_says(error, &[cause]);
}

#[test]
fn nothing_outside_the_mapping_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("outside.xml");
    fs::write(&file, stylesheet("")).unwrap();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let (path, address) = (file.display(), server.local_addr().unwrap());

    for url in [format!("{path}"), format!("file://{path}"), format!("http://{address}/outside.xml")] {
        let entity = format!("<!DOCTYPE doc [<!ENTITY e SYSTEM '{url}'>]><doc>&e;</doc>");
        assert_eq!(lift(&Mappings::default(), &entity).unwrap_err().kind(), LiftErrorKind::Unsupported);
        // The file is no DTD, so reading it would be an error.
        let dtd =
            format!("<!DOCTYPE doc SYSTEM '{url}' [<!ENTITY % e SYSTEM '{url}'>%e;]><doc><v>1</v></doc>");
        assert_eq!(value(&mut lift(&Mappings::default(), &dtd).unwrap()), "1");

        for expression in ["document(.)".to_owned(), format!("document('{url}')")] {
            let error =
                lift(&mapping(WHOLE, &giving(&expression)), &format!("<doc>{url}</doc>")).unwrap_err();
            assert_says(error, &["is not among the mapping's files"]);
        }
        let import = load(WHOLE, &format!("<xsl:import href='{url}'/>"), Limits::default());
        assert_says(import.err().unwrap(), &["is not among the mapping's files"]);
        let files = [
            ("mapping.toml", format!("{WHOLE}schema = 'a.xsd'")),
            ("lift.xsl", stylesheet("")),
            (
                "a.xsd",
                format!(
                    "<schema xmlns='http://www.w3.org/2001/XMLSchema'><include schemaLocation='{url}'/></schema>"
                ),
            ),
        ];
        assert_says(builder().files("test", files).unwrap().build().err().unwrap(), &["is not among"]);
    }
    assert_eq!(server.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
}

#[test]
fn nothing_is_written() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["out.xml", "new/out.xml"] {
        let write =
            format!("<exsl:document href='{}/{name}'><a/></exsl:document><f:v/>", folder.path().display());
        assert_says(lift(&mapping(WHOLE, &describing(&write)), "<doc/>").unwrap_err(), &["refused"]);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn nesting_is_allowed_up_to_the_limit() {
    let nested = |levels: usize| "<doc>".repeat(levels) + &"</doc>".repeat(levels);
    for limit in [3, 256, 1024] {
        let limits = Limits::default().nesting(limit);
        let unmapped = builder().limits(limits).build().unwrap();
        for mappings in [unmapped, load(WHOLE, &giving("count(//*)"), limits).unwrap()] {
            lift(&mappings, &nested(limit)).unwrap();
            assert_limit(lift(&mappings, &nested(limit + 1)), &format!("limit of {limit} levels"));
            assert_limit(lift(&mappings, &nested(100_000)), &format!("limit of {limit} levels"));
        }
    }
    let by_entity = format!("<!DOCTYPE a [<!ENTITY e '{}'>]><a>&e;<a>&e;</a></a>", nested(2));
    let shallow = builder().limits(Limits::default().nesting(3)).build().unwrap();
    assert_limit(lift(&shallow, &by_entity), "limit of 3 levels");
}

#[test]
fn a_small_document_cannot_grow_large_or_slow() {
    let doubling: String = (1..40).map(|n| format!("<!ENTITY e{n} '&e{0};&e{0};'>", n - 1)).collect();
    let long = "x".repeat(50_000);
    let attributes: String = (0..2000).map(|n| format!(" a{n}=''")).collect();
    let namespaces: String = (0..600).map(|n| format!(" xmlns:p{n}='urn:x'")).collect();
    for (xml, cause) in [
        (format!("<!DOCTYPE a [<!ENTITY e0 'x'>{doubling}]><a>&e39;</a>"), "expand too far"),
        (format!("<!DOCTYPE a [<!ENTITY e0 'x'>{doubling}]><a b='&e39;'/>"), "expand too far"),
        (
            format!("<!DOCTYPE a [<!ENTITY e '{long}'>]><a>{}</a>", "<b>&e;</b>".repeat(50_000)),
            "expand too far",
        ),
        (
            format!("<!DOCTYPE a [<!ATTLIST b c CDATA '{long}'>]><a>{}</a>", "<b/>".repeat(50_000)),
            "expand too far",
        ),
        (format!("<a{attributes}/>"), "1024 attributes"),
        (format!("<a{namespaces}><b{}/></a>", namespaces.replace(":p", ":q")), "1024 namespace"),
        (format!("<a xmlns='urn:{long}'/>"), "2048 bytes"),
    ] {
        assert_limit(lift(&Mappings::default(), &xml), cause);
    }
}

#[test]
fn endless_recursion_is_an_error() {
    let template = "<xsl:template match='*'><f:a><xsl:apply-templates select='.'/></f:a></xsl:template>";
    let function =
        "<func:function name='f:f'><func:result select='1 + (1 + (1 + count(/*[f:f()])))'/></func:function>";
    let function = function.to_owned() + &giving("f:f()");
    for templates in [template, &function] {
        assert_limit(lift(&mapping(WHOLE, templates), "<doc/>"), "limit of 3000 levels");
    }
}

#[test]
fn endless_work_meets_the_deadline() {
    const SLOW: &str = "//*[count(//*[count(//*[count(//*[count(//*)])])])]";
    let loops = "<xsl:for-each select='//*'>".repeat(6) + &"</xsl:for-each>".repeat(6);
    let xml = format!("<doc>{}</doc>", "<a/>".repeat(300));
    for (manifest, templates) in [
        (WHOLE.to_owned(), giving(SLOW)),
        (WHOLE.to_owned(), describing(&loops)),
        (format!("{WHOLE}[split]\nitems = '{SLOW}'"), giving("1")),
        (WHOLE.replace("[xml]", &format!("xpath = '{SLOW}'\n[xml]")), giving("1")),
    ] {
        let mappings =
            load(&manifest, &templates, Limits::default().xslt_time(Duration::from_millis(20))).unwrap();
        assert_limit(lift(&mappings, &xml), "time limit of 20ms");
    }
}

#[test]
fn triples_are_counted_with_a_mapping_and_without() {
    let limits = Limits::default().triples(3);
    let each = describing("<xsl:for-each select='*'><f:v><xsl:number/></f:v></xsl:for-each>");
    for mappings in [builder().limits(limits).build().unwrap(), load(WHOLE, &each, limits).unwrap()] {
        assert_limit(lift(&mappings, "<doc><a/><b/><c/><d/></doc>"), "limit of 3 triples");
    }
}
