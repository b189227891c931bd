use super::*;

#[test]
fn expressions_have_exslt_our_functions_and_the_stylesheet_itself() {
    for (expression, expected) in [
        ("str:tokenize(., ',')[2]", "é"),
        ("tw:upper-case(.)", "A,É"),
        ("tw:first('', /doc/lost, 3)", "3"),
        ("not(tw:matches(., '^b'))", "true"),
        ("function-available('tw:date')", "true"),
        ("document('')/*/f:table", "own"),
    ] {
        let mappings = mapping(WHOLE, &format!("<f:table>own</f:table>{}", giving(expression)));
        assert_eq!(value(&mut lift(&mappings, "<doc>a,é</doc>").unwrap()), expected, "{expression}");
    }
}

#[test]
fn messages_and_unreadable_values_are_warnings() {
    let instructions = "<xsl:message>100% <xsl:value-of select='.'/></xsl:message>\
                        <f:v><xsl:value-of select='concat(tw:date(.), tw:date(.))'/></f:v>";
    let event = lift(&mapping(WHOLE, &describing(instructions)), "<doc>%s</doc>").unwrap();
    assert_eq!(event.warnings(), ["100% %s", "\"%s\" is not a date, so it was left out"]);
}

#[test]
fn a_fault_in_a_run_names_the_stylesheets_line() {
    for (expression, cause) in [
        ("tw:nothing(.)", "nothing"),
        ("tw:date(., .)", "tw:date() was given 2 arguments, and takes 1"),
        ("$lost", "lost"),
    ] {
        let error = lift(&mapping(WHOLE, &giving(expression)), "<doc/>").unwrap_err();
        assert_says(error, &["mapping `test`", "lift.xsl, line 2", cause]);
    }
}

#[test]
fn a_document_that_is_missing_is_an_error() {
    let error = lift(&mapping(WHOLE, &giving("document('lost.xml')")), "<doc/>").unwrap_err();
    assert_says(error, &["\"lost.xml\" is not among"]);
}

#[test]
fn no_triples_is_an_error_that_names_the_root_and_its_namespace() {
    let unprefixed = "<xsl:template match='doc'><f:Doc rdf:about=''/></xsl:template>";
    let wrapper = "<xsl:template match='/'><rdf:RDF><xsl:apply-templates/></rdf:RDF></xsl:template>";
    for templates in [unprefixed.to_owned(), format!("{wrapper}{unprefixed}")] {
        let mappings = mapping(WHOLE, &templates);
        assert_eq!(
            values(&mut lift(&mappings, "<doc/>").unwrap(), "tw:this a ?v"),
            ["urn:triplewire:field:Doc"]
        );
        for xml in ["<doc xmlns='urn:x'/>", "<doc xmlns='urn:x'><a>text</a></doc>"] {
            assert_says(lift(&mappings, xml).unwrap_err(), &["no triples", "`doc` in the namespace `urn:x`"]);
        }
    }
}

#[test]
fn all_of_rdf_xml_is_read_whatever_the_output_method() {
    let list = "<f:v rdf:parseType='Collection'><rdf:Description rdf:ID='a' f:name='A'/></f:v>";
    for method in ["xml", "html", "text"] {
        let output =
            format!("<xsl:output method='{method}' encoding='ISO-8859-1' cdata-section-elements='f:v'/>");
        let mut event = lift(&mapping(WHOLE, &format!("{output}{}", describing(list))), "<doc/>").unwrap();
        assert_eq!(values(&mut event, "tw:this f:v/rdf:first ?v . ?v f:name 'A'"), ["urn:triplewire:this#a"]);
        let mut event =
            lift(&mapping(WHOLE, &format!("{output}{}", giving("."))), "<doc>€]]&gt;</doc>").unwrap();
        assert_eq!(value(&mut event), "€]]>");
        let cut = describing("<f:v rdf:ID='s'>a<xsl:comment/>&lt;b</f:v>");
        assert_eq!(value(&mut lift(&mapping(WHOLE, &format!("{output}{cut}")), "<doc/>").unwrap()), "a<b");
    }
}

#[test]
fn output_that_is_not_rdf_is_an_error() {
    let error =
        lift(&mapping(WHOLE, &describing("<f:v rdf:resource='{.}'/>")), "<doc>no iri</doc>").unwrap_err();
    assert_says(error, &["not RDF/XML", "no iri"]);
}

#[test]
fn a_schema_is_applied_only_if_the_mapping_asks() {
    let schema =
        |content: &str| format!("<schema xmlns='http://www.w3.org/2001/XMLSchema'>{content}</schema>");
    let with = |validate: &str| {
        let files = [
            ("mapping.toml", format!("{WHOLE}schema = 'xsd/main.xsd'\n{validate}")),
            ("lift.xsl", stylesheet(&giving("."))),
            ("xsd/main.xsd", schema("<include schemaLocation='part.xsd'/>")),
            ("xsd/part.xsd", schema("<element name='doc' type='int'/>")),
        ];
        builder().files("test", files).unwrap().build().unwrap()
    };
    assert_eq!(value(&mut lift(&with(""), "<doc>x</doc>").unwrap()), "x");
    let strict = with("validate = true");
    assert_eq!(value(&mut lift(&strict, "<doc>1</doc>").unwrap()), "1");
    assert_says(lift(&strict, "\n<doc>x</doc>").unwrap_err(), &["line 2", "breaks the schema", "'x'"]);
}
