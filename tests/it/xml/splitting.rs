use std::thread;

use triplewire::LiftErrorKind;

use super::*;

fn split(items: &str) -> String {
    format!("{WHOLE}[split]\nitems = \"{items}\"\nid = ['@id', '@name']\n")
}

#[test]
fn each_item_is_an_event_that_can_read_the_document_around_it() {
    let mappings = mapping(&split("/doc/item"), &giving("concat(/doc/title, ' ', ., ' ', position())"));
    let xml = "<doc><title>T</title><item id=' a '>1</item><item id='' name='b'>2</item><item>3</item></doc>";
    let mut events = lift_all(&mappings, Document::new(xml).id("feed")).unwrap();
    assert_eq!(events.iter_mut().map(value).collect::<Vec<_>>(), ["T 1 1", "T 2 1", "T 3 1"]);
    assert_eq!(events.iter().map(|event| event.id().unwrap()).collect::<Vec<_>>(), ["a", "b", "feed#3"]);
    assert!(lift_all(&mappings, Document::new("<doc/>")).unwrap().is_empty());
}

#[test]
fn an_items_body_stands_alone() {
    let xml = b"<?xml version='1.0' encoding='ISO-8859-1'?><!DOCTYPE doc [<!ENTITY e 'caf\xe9'>]>\
        <doc xmlns='urn:a' xmlns:p='urn:outer' xml:lang='fr' xml:base='http://a.example/x/'>\
        <list xmlns:p='urn:p' xml:base='y/'><item type='p:\xe9'>&e; &lt;<p:b/></item></list></doc>";
    let mut event = lift(&mapping(&split("/*/*/*"), &giving(".")), xml).unwrap();
    assert_eq!(
        str::from_utf8(event.body()).unwrap(),
        "<item xmlns=\"urn:a\" xmlns:p=\"urn:p\" type=\"p:é\" xml:lang=\"fr\" \
         xml:base=\"http://a.example/x/y/\">café &lt;<p:b/></item>"
    );
    assert_eq!(values(&mut event, "GRAPH tw:source { tw:this a <urn:a#item> ; rdf:value ?v }"), ["café <"]);
}

#[test]
fn a_namespace_is_escaped_in_an_items_body() {
    let xml = "<doc xmlns='http://a.example/?b&amp;c#'><item/></doc>";
    let mut event = lift(&mapping(&split("/*/*"), &giving(".")), xml).unwrap();
    assert_eq!(values(&mut event, "GRAPH tw:source { tw:this a ?v }"), ["http://a.example/?b&c#item"]);
}

#[test]
fn an_id_can_call_functions_that_make_trees_in_every_document() {
    let manifest = format!(
        "{WHOLE}[namespaces]\nf = 'urn:triplewire:field:'\n\
         [split]\nitems = '/doc/item'\nid = 'concat(f:words(.)[last()], f:first())'\n"
    );
    let functions = "<xsl:variable name='letters' select=\"str:tokenize('x y')\"/>\
        <func:function name='f:words'><xsl:param name='text'/><func:result select='str:tokenize($text)'/></func:function>\
        <func:function name='f:first'><func:result select='$letters[1]'/></func:function>";
    let mappings = mapping(&manifest, &format!("{functions}{}", giving("$letters[2]")));
    for _ in 0..2 {
        let xml = "<doc><item>a b</item><item>c</item><item>d e f</item></doc>";
        let mut events = lift_all(&mappings, Document::new(xml)).unwrap();
        assert_eq!(events.iter().map(|event| event.id().unwrap()).collect::<Vec<_>>(), ["bx", "cx", "fx"]);
        assert_eq!(events.iter_mut().map(value).collect::<Vec<_>>(), ["y"; 3]);
    }
}

#[test]
fn an_item_in_no_namespace_stays_in_none() {
    let xml = "<doc xmlns='urn:a'><list xmlns=''><item/></list></doc>";
    let mut event = lift(&mapping(&split("/*/*/*"), &giving(".")), xml).unwrap();
    assert_eq!(values(&mut event, "GRAPH tw:source { tw:this a ?v }"), ["urn:triplewire:field:item"]);
}

#[test]
fn a_root_that_is_the_only_item_keeps_the_documents_bytes() {
    let xml = "<?xml version='1.0'?>\r\n<doc  id='a'/><!-- signed -->";
    let mappings = mapping(&split("/*"), &giving("1"));
    assert!(!mappings.read(&Document::new(xml)).unwrap().is_split());
    let event = lift(&mappings, xml).unwrap();
    assert_eq!((event.id(), event.body()), (Some("a"), xml.as_bytes()));
}

#[test]
fn a_bad_item_costs_no_other() {
    let refuse =
        "<xsl:template match='bad'><xsl:message terminate='yes'>no good</xsl:message></xsl:template>";
    let limits = Limits::default().body_bytes(50);
    let mappings = load(&split("/doc/*"), &format!("{refuse}{}", giving(".")), limits).unwrap();
    let xml = format!("<doc>\n<bad/>\n<big>{}</big>\n<good>1</good></doc>", "x".repeat(50));
    let (batch, mut event) = (mappings.read(&Document::new(&xml)).unwrap(), Event::default());
    assert_says(batch.lift(0, &mut event).unwrap_err(), &["line 2: mapping `test`", "no good"]);
    assert_eq!(batch.lift(1, &mut event).unwrap_err().kind(), LiftErrorKind::TooLarge);
    batch.lift(2, &mut event).unwrap();
    assert_eq!(value(&mut event), "1");
}

#[test]
fn items_must_be_elements() {
    for items in ["/doc/@id", "count(*)", "/", "/doc/namespace::*"] {
        let error = lift(&mapping(&split(items), &giving("1")), "<doc id='a'/>").unwrap_err();
        assert_says(error, &["`items`", "must select elements"]);
    }
}

#[test]
fn threads_share_a_stylesheet_and_a_document() {
    let templates = format!(
        "<xsl:strip-space elements='*'/><xsl:key name='group' match='item' use='@id mod 7'/>\
         <func:function name='f:twice'><xsl:param name='n'/><func:result select='2 * $n'/></func:function>{}",
        giving("concat(f:twice(@id), tw:upper-case(.), count(key('group', @id mod 7)))")
    );
    let mappings = mapping(&split("/doc/item"), &templates);
    let xml: String = (0..70).map(|n| format!("<item id='{n}'> <b>x</b> </item>")).collect();
    let xml = format!("<doc>{xml}</doc>");
    let batch = mappings.read(&Document::new(&xml)).unwrap();
    let lift_every_item = || {
        let mut event = Event::default();
        for n in 0..70 {
            batch.lift(n, &mut event).unwrap();
            assert_eq!(value(&mut event), format!("{}X10", 2 * n));
            assert_eq!(event.body(), format!("<item id=\"{n}\"><b>x</b></item>").as_bytes());
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(lift_every_item)));
}

#[test]
fn keys_and_global_variables_serve_every_item_and_its_id() {
    let manifest = format!("{WHOLE}[split]\nitems = '/doc/item'\nid = \"key('kinds', @kind)/@name\"\n");
    let top = "<xsl:strip-space elements='*'/><xsl:key name='kinds' match='kind' use='@code'/>\
        <xsl:variable name='all' select='concat(count(/doc/node()), tw:date(/doc/@day))'/>\
        <xsl:template match=\"key('kinds', 'a')\" mode='m'>first</xsl:template>";
    let body = describing(
        "<f:v><xsl:value-of select='$all'/><xsl:apply-templates select=\"key('kinds', @kind)\" mode='m'/></f:v>",
    );
    let xml = "<doc day='soon'> <item kind='b'/> <item kind='a'/> <item kind='a'/> \
        <kind code='a' name='A'>x</kind> <kind code='b' name='B'>y</kind> </doc>";
    let mut events = lift_all(&mapping(&manifest, &format!("{top}{body}")), Document::new(xml)).unwrap();
    assert_eq!(events.iter_mut().map(value).collect::<Vec<_>>(), ["5y", "5first", "5first"]);
    assert_eq!(events.iter().map(|event| event.id().unwrap()).collect::<Vec<_>>(), ["B", "A", "A"]);
    assert!(events.iter().all(|event| event.warnings().len() == 1));
}

#[test]
fn an_item_that_is_stopped_midway_leaves_nothing_behind() {
    let templates = "<xsl:key name='all' match='*' use='name()'/>\
        <func:function name='f:down'><xsl:variable name='v'><a/></xsl:variable><func:result select='f:down()'/></func:function>\
        <xsl:template match='calls'><a><xsl:value-of select=\"concat(key('all', 'good'), f:down())\"/></a></xsl:template>\
        <xsl:template match='loops'><xsl:variable name='v'>a<xsl:apply-templates select='.'/></xsl:variable></xsl:template>\
        <xsl:template match='asks'><xsl:for-each select='exsl:node-set(1)'><xsl:value-of select='$none'/></xsl:for-each></xsl:template>";
    let mappings = mapping(&split("/doc/*"), &format!("{templates}{}", giving("count(key('all', 'good'))")));
    let xml = "<doc><calls/><good/><loops/><good/><asks/><good/></doc>";
    let (batch, mut event) = (mappings.read(&Document::new(xml)).unwrap(), Event::default());
    for bad in [0, 2, 4, 0] {
        assert!(batch.lift(bad, &mut event).is_err(), "{bad}");
        batch.lift(bad + 1, &mut event).unwrap();
        assert_eq!(value(&mut event), "3");
    }
}

#[test]
fn a_global_variable_that_fails_fails_every_item() {
    let global = "<xsl:variable name='v'><xsl:message terminate='yes'>no title</xsl:message></xsl:variable>";
    let mappings = mapping(&split("/doc/*"), &format!("{global}{}", giving("1")));
    let batch = mappings.read(&Document::new("<doc><a/><b/></doc>")).unwrap();
    for index in 0..2 {
        assert_says(batch.lift(index, &mut Event::default()).unwrap_err(), &["no title"]);
    }
}
