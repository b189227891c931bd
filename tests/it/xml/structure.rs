use triplewire::LiftErrorKind;

use super::*;

fn plain(xml: &(impl AsRef<[u8]> + ?Sized)) -> Result<Event, LiftError> {
    lift(&Mappings::default(), xml)
}

#[test]
fn elements_and_attributes_are_properties_that_keep_their_namespaces() {
    let xml = "<order id='7' xmlns:a='http://a.example/ns' xmlns:b='http://b.example/' xmlns:c='no iri'>
        <a:note> one </a:note><a:note/><b:price unit='EUR'>3</b:price><c:odd>x</c:odd>
        <line><sku>s</sku><n>1</n></line><line><sku>t</sku><n>2</n></line>
        <p xml:lang='en'>a <i>b</i> c</p></order>";
    let mut event = plain(xml).unwrap();
    for (pattern, expected) in [
        ("tw:this a f:order ; f:id ?v", &["7"][..]),
        ("tw:this <http://a.example/ns#note> ?v", &["", "one"]),
        ("tw:this <http://b.example/price> [ f:unit 'EUR' ; rdf:value ?v ]", &["3"]),
        ("tw:this <urn:triplewire:field:no%20iri#odd> ?v", &["x"]),
        ("tw:this f:line [ f:sku 't' ; f:n ?v ]", &["2"]),
        (
            "tw:this f:p [ <http://www.w3.org/XML/1998/namespace#lang> 'en' ; f:i 'b' ; rdf:value ?v ]",
            &["a  c"],
        ),
    ] {
        assert_eq!(values(&mut event, pattern), expected, "{pattern}");
        assert_eq!(values(&mut event, &format!("GRAPH tw:source {{ {pattern} }}")), expected, "{pattern}");
    }
}

#[test]
fn a_file_gives_the_same_value_however_it_was_saved() {
    let mappings = mapping(WHOLE, &giving("concat(*, */@a)"));
    let utf16 = "\u{feff}<?xml version='1.0' encoding='UTF-16'?><doc><v>é&amp;</v></doc>".encode_utf16();
    let utf16: Vec<_> = utf16.flat_map(u16::to_be_bytes).collect();
    let files: [&[u8]; 13] = [
        &utf16,
        b"<?xml version='1.0' encoding='ISO-8859-1'?>\r\n<doc>\r\n<v>\xe9&amp;</v></doc>\r\n",
        b"\xef\xbb\xbf\n\n  <?xml version='1.0'\nencoding='UTF-8'?><doc><v>\xc3\xa9&#38;</v></doc>",
        b"<!-- cached --><?xml version='1.0'?><doc><v>&#xe9;<![CDATA[&]]></v></doc>",
        b"<?xml version='1.1'?><p:doc xmlns:p='urn:x'><v>&#xe9;<!-- c -->&amp;</v></p:doc>",
        b"<doc><v>&eacute;&AMP;</v></doc>",
        b"<doc><v a='&eacute;&amp;'/></doc>",
        b"<!DOCTYPE doc PUBLIC '-//Example//EN' 'doc.dtd'><doc><v>&eacute;&amp;</v></doc>",
        b"<!DOCTYPE doc [<!ENTITY % latin SYSTEM 'latin.ent'> %latin;]><doc><v>&eacute;&amp;</v></doc>",
        b"<!DOCTYPE doc [<!ENTITY copy '&eacute;'>]><doc><v>&copy;&amp;</v></doc>",
        b"<!DOCTYPE doc [<!ENTITY v '<v>&#233;&amp;</v>'>]><doc>&v;</doc>",
        b"<!DOCTYPE doc [<!ATTLIST v a CDATA '&#233;&amp;'>]><doc><v/></doc>",
        b"<doc xml:id='1'><v>&#233;&amp;</v><w xml:id='1'/></doc>",
    ];
    for file in files {
        let text = String::from_utf8_lossy(file);
        let mut event = lift(&mappings, file).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(value(&mut event), "é&", "{text}");
        assert_eq!(
            values(&mut event, "GRAPH tw:source { tw:this f:v/f:a? ?v FILTER isLiteral(?v) }"),
            ["é&"],
            "{text}"
        );
        assert_eq!(event.body(), file);
    }
    assert_eq!(value(&mut plain("<doc><v><![CDATA[&eacute;]]></v></doc>").unwrap()), "&eacute;");
}

#[test]
fn a_fault_has_its_line_and_cause() {
    for (xml, cause) in [
        ("\n<?xml version='1.0'?>\n<a>&nbsp;<b></a>", "mismatch"),
        ("<a>\n\n&unheard;</a>", "unheard"),
        ("<!DOCTYPE a SYSTEM 'a.dtd'>\n<a>\n&unheard;</a>", "unheard"),
        ("<a>\n\n<p:b/></a>", "prefix p"),
        ("<a>\n\n<b>cut off", "Premature end"),
        ("<a>\n\nthis & that</a>", "&amp;"),
        ("<a/>\n\n<b/>", "Extra content"),
        ("<a/>\n\n\0<b/>", "NUL"),
    ] {
        let error = plain(xml).unwrap_err();
        assert_eq!(error.kind(), LiftErrorKind::Syntax, "{xml}");
        assert_says(error, &["line 3, column", cause]);
    }
    assert_says(plain(" ").unwrap_err(), &["empty"]);
}

#[test]
fn an_attachment_may_fill_the_body() {
    let xml = format!("<doc>{}</doc>", "QUJD".repeat(3 << 20));
    let mut event = lift(&mapping(WHOLE, &giving("string-length()")), &xml).unwrap();
    assert_eq!(value(&mut event), (12 << 20).to_string());
}
