//! What each kind of transform makes of an event.

use serde_json::{Value, json};

use crate::service::harness::*;
use crate::service::values::body;

/// The settings are given by their variables' names, less the prefix.
pub(super) fn start(settings: Headers) -> Broker {
    let data = tempfile::tempdir().unwrap();
    let mut command = serve(data.path(), &["--allow-outbound", "127.0.0.1"]);
    command.env("TRIPLEWIRE_LOG", "error");
    command.envs(settings.iter().map(|(name, value)| (format!("TRIPLEWIRE_{name}"), value)));
    Broker::launch(command, data)
}

/// With these declarations, and a template for the root.
pub(super) fn xslt(declarations: &str, template: &str) -> Value {
    json!({"xslt": format!(
        "<xsl:stylesheet version='1.0' xmlns:xsl='http://www.w3.org/1999/XSL/Transform' xmlns:tw='urn:triplewire:' \
         xmlns:str='http://exslt.org/strings' xmlns:exsl='http://exslt.org/common' \
         extension-element-prefixes='exsl' exclude-result-prefixes='tw str'>\n\
         {declarations}\n<xsl:template match='/'>{template}</xsl:template></xsl:stylesheet>"
    )})
}

/// Waits until a subscription has so many notifications.
pub(super) fn awaited(broker: &Client, id: &str, count: usize) -> Vec<Value> {
    let mut events = Vec::new();
    eventually(&format!("{id} has {count} events"), || {
        events = serde_json::from_value(broker.pull(id)["events"].take()).unwrap();
        events.len() >= count
    });
    assert_eq!(events.len(), count, "{events:?}");
    events
}

/// The notification that a subscription with these keys gets for one document.
fn shaped(broker: &Client, mut keys: Value, headers: Headers, document: impl AsRef<[u8]>) -> Value {
    (keys["id"], keys["topic"]) = ("shaped".into(), "/t".into());
    broker.subscribe(keys);
    broker.send("POST /v1/topics/t", headers, document).json(200);
    let notification = awaited(broker, "shaped", 1).remove(0);
    assert_eq!(broker.send("DELETE /v1/subscriptions/shaped", &[], "").status, 204);
    notification
}

fn made(notification: &Value) -> (&str, &str) {
    assert_eq!(notification["error"], Value::Null);
    (text(&notification["content_type"]), text(&notification["body"]).trim())
}

const PLAIN: &str = "text/plain; charset=utf-8";
const AS_TEXT: &str = "<xsl:output method='text'/>";
const AWKWARD: &str = "'\"<&>]]> {.} \\ $x\n\té";

#[test]
fn a_stylesheet_s_output_has_the_media_type_of_its_method() {
    let broker = start(&[]);
    let latin = [("Content-Type", "application/xml; charset=iso-8859-1")];
    let value = "<xsl:value-of select='/a'/>";
    for (output, template, expected) in [
        (
            "omit-xml-declaration='yes' encoding='UTF-16'",
            format!("<b>{value}</b>"),
            ("application/xml", "<b>é&lt;</b>"),
        ),
        ("method='text'", value.into(), (PLAIN, "é<")),
        (
            "method='html' indent='no'",
            format!("<p>{value}<br/></p>"),
            ("text/html; charset=utf-8", "<p>é&lt;<br></p>"),
        ),
        (
            "method='text' media-type='application/json'",
            r#"[<xsl:value-of select="tw:json-string(concat(/a, '&quot;'))"/>]"#.into(),
            ("application/json", r#"["é<\""]"#),
        ),
        ("method='text'", "<xsl:value-of select=\"str:padding(3, '-')\"/>".into(), (PLAIN, "---")),
    ] {
        let keys = json!({"transform": xslt(&format!("<xsl:output {output}/>"), &template)});
        assert_eq!(made(&shaped(&broker, keys, &latin, b"<a>\xe9&lt;</a>")), expected);
    }
    let declared =
        format!("<?xml version='1.0' encoding='ISO-8859-1'?>\n{}", text(&xslt(AS_TEXT, "ü")["xslt"]));
    assert_eq!(made(&shaped(&broker, json!({"transform": {"xslt": declared}}), &[], "<a/>")), (PLAIN, "ü"));
}

#[test]
fn a_body_of_any_format_is_a_source() {
    let broker = start(&[]);
    let cases: [(&str, &[u8], &str, &str); 8] = [
        ("application/json", br#"{"a": [1, {"b c": "d"}]}"#, "/json/a/item[2]/_[@key='b c']", "d"),
        ("application/json", b"[1.50, 2]", "/json/item[1][@type='number']", "1.50"),
        ("application/x-www-form-urlencoded", b"a=1&a=%3C", "/json/a[2]", "<"),
        ("text/csv", b"a,b,c\nx,,z\n", "concat(count(/json/*), /json/c)", "3z"),
        ("text/turtle", b"<urn:s> <urn:p> 'o'@en .", "//triple[predicate='urn:p']/object[lang('en')]", "o"),
        ("text/plain", b"a < b\x07", "/text", "a < b\u{fffd}"),
        ("application/octet-stream", b"\xff\x00\x01", "/binary", "/wAB"),
        ("application/xml", b"<!DOCTYPE a [<!ENTITY e 'v'>]><a>&e;</a>", "concat(count(/node()), /a)", "1v"),
    ];
    for (content_type, document, path, expected) in cases {
        let keys = json!({"transform": xslt(AS_TEXT, &format!("<xsl:value-of select=\"{path}\"/>"))});
        assert_eq!(made(&shaped(&broker, keys, &[("Content-Type", content_type)], document)).1, expected);
    }
    let keys = json!({
        "sparql": "CONSTRUCT { tw:this f:m ?n } WHERE { tw:this f:n ?n }",
        "transform": xslt(AS_TEXT, "<xsl:value-of select='concat(//predicate, //object)'/>"),
    });
    assert_eq!(made(&shaped(&broker, keys, &[JSON], r#"{"n": 7}"#)).1, "urn:triplewire:field:m7");
}

#[test]
fn json_comes_back_from_its_elements() {
    let broker = start(&[]);
    let keys =
        json!({"transform": xslt("", "<tw:json><xsl:copy-of select='/json/@type|/json/node()'/></tw:json>")});
    let object = json!({"": {}, "a b": [[], [null, true, -1.5e30]], "_": AWKWARD, "x:y": " ", AWKWARD: {"key": "", "type": 0}});
    for value in [object, json!([{"item": []}]), json!(AWKWARD)] {
        let notification = shaped(&broker, keys.clone(), &[JSON], value.to_string());
        assert_eq!((made(&notification).0, body(&notification)), ("application/json", value));
    }
}

#[test]
fn parameters_hold_the_rows_and_the_envelope_as_text() {
    let broker = start(&[]);
    let declarations = "<xsl:param name='v'/><xsl:param name='unbound' select='7'/><xsl:param name='tw:rows'/>\
                        <xsl:param name='tw:event'/><xsl:variable name='n' select='0'/>\
                        <xsl:key name='by-n' match='row' use='n'/>";
    let template = "<tw:json><first><xsl:value-of select='concat($v, $unbound, $n)'/></first>\
        <rows type='array'><xsl:copy-of select='$tw:rows'/></rows>\
        <xsl:for-each select='$tw:rows[1]'><keyed><xsl:value-of select=\"key('by-n', 2)/v\"/></keyed></xsl:for-each>\
        <event><xsl:value-of select=\"concat($tw:event/@topic, $tw:event/@id, $tw:event/header[@name='h'])\"/></event>\
        </tw:json>";
    let keys = json!({
        "sparql": "SELECT ?n ?v ?unbound { tw:this f:a [ f:n ?n; f:v ?v ] } ORDER BY ?n",
        "transform": xslt(declarations, template),
    });
    let rows = json!([{"n": 1, "v": AWKWARD}, {"n": 2, "v": "2 + 2"}]);
    let headers = [JSON, ("Event-Id", "<'>"), ("Event-Header-h", "\"&")];
    assert_eq!(
        body(&shaped(&broker, keys, &headers, json!({"a": rows}).to_string())),
        json!({"first": format!("{AWKWARD}70"), "rows": rows, "keyed": "2 + 2", "event": "/t<'>\"&"})
    );
}

#[test]
fn a_header_sets_the_parameter_of_its_name_that_is_free_and_has_no_default() {
    let declarations = "<xsl:output method='text'/><xsl:param name='Region'/><xsl:param name='missing'/>\
        <xsl:param name='correlation-id' select=\"''\"/><xsl:param name='m'/><xsl:param name='unbound'/>\
        <xsl:param name='limit' select='7'/><xsl:param name='tree'>8</xsl:param><xsl:variable name='fixed'/>";
    let all =
        "concat($Region, '|', $missing, '|', $correlation-id, '|', $m, $unbound, $limit, $tree, $fixed)";
    let keys = json!({
        "sparql": "SELECT ?m ?unbound { tw:this f:m ?m }",
        "transform": xslt(declarations, &format!("<xsl:value-of select=\"{all}\"/>")),
    });
    let names = ["region", "correlation-id", "m", "unbound", "limit", "tree", "fixed"];
    let names = names.map(|name| format!("Event-Header-{name}"));
    let headers = Vec::from_iter(names.iter().map(|name| (name.as_str(), "'\"<")).chain([JSON]));
    assert_eq!(made(&shaped(&start(&[]), keys, &headers, r#"{"m": 6}"#)).1, "'\"<||'\"<|678");
}

#[test]
fn a_slice_needs_no_prefix() {
    let broker = start(&[]);
    let declarations = "<xsl:output method='text'/><xsl:param name='slice' select='/..'/>";
    broker.subscribe(json!({
        "id": "sum", "topic": "/t", "slice": {"key": "SELECT ?k { BIND(1 AS ?k) }"},
        "transform": xslt(declarations, "<xsl:value-of select='sum($slice//n)'/>"),
    }));
    broker.publish("/t", 2);
    broker.publish("/t", 3);
    assert_eq!(Vec::from_iter(awaited(&broker, "sum", 2).iter().map(body)), [2, 5]);
}

#[test]
fn a_slice_is_a_node_set_of_members_with_their_bodies() {
    let broker = start(&[]);
    let template = "<tw:outputs><xsl:for-each select='$tw:parts'><tw:output id='{@id}'>\
                    <xsl:value-of select=\"concat(header[@name='k'], body/json/n, body/*[namespace-uri() = 'urn:p'])\"/>\
                    </tw:output></xsl:for-each></tw:outputs>";
    let key = "SELECT ?k { GRAPH tw:envelope { tw:this h:k ?k } }";
    let rule = |name: &str| {
        json!({
            "topic": "/go", "to": "/out", "slices": {name: {"topic": "/parts", "key": key}},
            "transform": xslt("<xsl:param name='tw:parts'/>", template),
        })
    };
    broker
        .send("POST /v1/subscriptions", &[JSON], rule("rows").to_string())
        .problem(400, "no slice can have");
    broker.subscribe(rule("parts"));
    broker.subscribe(json!({"id": "out", "topic": "/out"}));
    for (topic, id, key, document) in [
        ("parts", "a", "x", r#"{"n": "</body>"}"#),
        ("parts", "b", "y", r#"{"n": 2}"#),
        ("parts", "c", "x", "<?xml version='1.0'?><!DOCTYPE p [<!ENTITY e '3'>]><p xmlns='urn:p'>&e;</p>"),
        ("go", "d", "x", "{}"),
    ] {
        broker
            .send(&format!("POST /v1/topics/{topic}"), &[("Event-Id", id), ("Event-Header-k", key)], document)
            .json(200);
    }
    let outputs = awaited(&broker, "out", 2).into_iter().map(|it| json!([it["id"], it["body"]]));
    assert_eq!(Value::from_iter(outputs), json!([["a", "x</body>"], ["c", "x3"]]));
}

#[test]
fn a_transform_that_cannot_work_is_refused_with_its_cause() {
    let broker = start(&[]);
    for (keys, cause) in [
        (json!({"transform": {"xslt": "<a>\n<b></a>"}}), "not valid at line 2, column"),
        (json!({"transform": {"xslt": "<a/>"}}), "not a stylesheet"),
        (json!({"transform": {"xslt": ""}}), "not valid"),
        (json!({"transform": xslt("", "<xsl:value-of select='1 +'/>")}), "not valid at line 3"),
        (json!({"transform": xslt("", "<xsl:fetch/>")}), "not valid at line 3"),
        (json!({"transform": xslt("<xsl:include href='other.xsl'/>", "")}), "can read no file"),
        (json!({"transform": xslt("<xsl:param name='tw:slice'/>", "")}), "has no `slice`"),
        (json!({"transform": xslt("<xsl:param name='slice'/>", "")}), "has no `slice`"),
        (json!({"transform": xslt("<xsl:param name='headers'/>", "")}), "are $tw:event/header"),
        (json!({"transform": xslt("<xsl:param name='tw:bindings'/>", "")}), "parameter $tw:bindings"),
        (json!({"transform": {"xslt": "<a/>", "content_type": "a/b"}}), "xsl:output"),
        (json!({"transform": {"xslt": "<a/>", "template": ""}}), "needs one of"),
        (json!({"transform": {"template": "", "each": true}}), "needs a SELECT"),
        (json!({"transform": {"replace": "$2"}, "regex": "(a)"}), "no group $2"),
        (json!({"transform": {"replace": "$x"}, "regex": "(a)"}), "for a dollar sign"),
        (json!({"transform": {"replace": "", "content_type": "a\nb"}, "regex": "a"}), "not a media type"),
        (
            json!({"to": "/b", "filters": [{"action": "transform", "transform": {"xslt": "<"}}]}),
            "filter 1: in `transform`",
        ),
    ] {
        let mut keys = keys;
        keys["topic"] = "/t".into();
        broker.send("POST /v1/subscriptions", &[JSON], keys.to_string()).problem(400, cause);
    }
    let filters = json!({"filters": [{"action": "transform", "transform": {"xslt": "<"}}]});
    broker.send("PUT /v1/topics/t", &[JSON], filters.to_string()).problem(400, "the stylesheet is not valid");
}

#[test]
fn a_result_that_cannot_be_used_fails_its_event_with_the_cause() {
    let broker = start(&[]);
    let listed = |output: &str| format!("<tw:outputs><tw:output>fine</tw:output>{output}</tw:outputs>");
    for (template, cause) in [
        ("<xsl:message terminate='yes'>no such order</xsl:message>".into(), "no such order"),
        ("<a><xsl:value-of select='$missing'/></a>".into(), "stopped at line 3"),
        (String::new(), "not one XML element"),
        ("<tw:output/>".into(), "only in tw:outputs"),
        ("<tw:outputs/><a/>".into(), "must be all of it"),
        (listed("<a/>"), "nothing but tw:output"),
        (listed("<tw:output to='/a'/>"), "output 2: tw:output has no attribute"),
        (listed("<tw:output><a/>b</tw:output>"), "text or one element"),
        (listed("<tw:output topic='a'/>"), "output 2: `topic` must start with /"),
        (listed("<tw:output topic='/a/#'/>"), "output 2: the topic"),
        (listed("<tw:output id=''/>"), "`id` must have"),
        (listed("<tw:output delay='NaN'/>"), "`delay` must be"),
        (listed("<tw:output content-type='a/b&#10;c: d'/>"), "not a media type"),
        (listed("<tw:output><tw:header name='a: b'/></tw:output>"), "no header with the name"),
        ("<tw:json><a type='number'>1,\"b\":2</a></tw:json>".into(), "is no number in JSON"),
        ("<tw:json><a/><a/></tw:json>".into(), "stands twice"),
        ("<tw:json>a<b/></tw:json>".into(), "text of its own"),
    ] {
        let notification = shaped(&broker, json!({"transform": xslt("", &template)}), &[JSON], "{}");
        assert!(notification["error"].to_string().contains(cause), "{template}: {notification}");
    }
}

#[test]
fn a_stylesheet_reaches_no_file_and_no_server() {
    let (broker, folder) = (start(&[]), tempfile::tempdir().unwrap());
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (read, written) = (folder.path().join("read.xml"), folder.path().join("written.xml"));
    std::fs::write(&read, "<a>private</a>").unwrap();
    for template in [
        format!("<xsl:copy-of select=\"document('file://{}')\"/>", read.display()),
        format!("<xsl:copy-of select=\"document('{}')\"/>", read.display()),
        format!("<xsl:copy-of select=\"document('http://{}/')\"/>", listener.local_addr().unwrap()),
        format!("<exsl:document href='{}'><a/></exsl:document>", written.display()),
    ] {
        let keys = json!({"transform": xslt("", &format!("<b>{template}</b>"))});
        let notification = shaped(&broker, keys, &[JSON], "{}");
        assert!(notification["error"].to_string().contains("the stylesheet stopped"), "{notification}");
        assert!(!notification.to_string().contains("private"));
    }
    assert!(!written.exists() && listener.accept().is_err());
}

#[cfg(target_os = "linux")]
#[test]
fn a_runaway_stylesheet_costs_one_event() {
    let declarations = "<xsl:output method='text'/>\
        <xsl:template name='grow'><xsl:param name='s'/><xsl:call-template name='grow'>\
          <xsl:with-param name='s' select='concat($s, $s)'/></xsl:call-template></xsl:template>\
        <xsl:template name='spin'><xsl:param name='n'/><xsl:for-each select='(/ | /*)[$n > 0]'>\
          <xsl:call-template name='spin'><xsl:with-param name='n' select='$n - 1'/></xsl:call-template>\
        </xsl:for-each></xsl:template>";
    for (setting, call, cause) in [
        (
            ("WORKERS_MEMORY_BYTES", "67108864"),
            "name='grow'><xsl:with-param name='s' select='1'/>",
            "memory limit",
        ),
        (("LIMITS_XSLT_TIME", "1"), "name='spin'><xsl:with-param name='n' select='60'/>", "time limit"),
    ] {
        let broker = start(&[setting]);
        let template =
            format!("<xsl:if test='/json/n = 1'><xsl:call-template {call}</xsl:call-template></xsl:if>fine");
        broker.subscribe(json!({"topic": "/t", "to": "/out", "transform": xslt(declarations, &template)}));
        broker.subscribe(json!({"id": "out", "topic": "/out"}));
        broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
        broker.publish("/t", 1);
        let second = broker.publish("/t", 2);
        let report = body(&awaited(&broker, "errors", 1)[0]);
        assert!(report["stage"] == "transform" && text(&report["detail"]).contains(cause), "{report}");
        assert_eq!(awaited(&broker, "out", 1)[0]["cause"], second["uid"]);
    }
}

/// Only a worker has a limit on memory. The text is small enough to be made where there is none.
#[cfg(target_os = "linux")]
#[test]
fn a_stylesheet_runs_in_a_worker_wherever_it_is_used() {
    let broker = start(&[("WORKERS_MEMORY_BYTES", "16777216")]);
    let declarations = "<xsl:output method='text'/><xsl:template name='grow'><xsl:param name='s' select='1'/>\
        <xsl:if test='string-length($s) &lt; 100000000'><xsl:call-template name='grow'>\
          <xsl:with-param name='s' select='concat($s, $s)'/></xsl:call-template></xsl:if></xsl:template>";
    let transform = xslt(declarations, "<xsl:call-template name='grow'/>");
    let filters = json!([{"action": "transform", "transform": transform}]);
    let is_confined = |shown: &Value| assert!(shown.to_string().contains("memory limit"), "{shown}");

    let slice = json!({"key": "SELECT ?n { tw:this f:n ?n }"});
    for keys in [json!({"transform": transform}), json!({"transform": transform, "slice": slice})] {
        is_confined(&shaped(&broker, keys.clone(), &[JSON], r#"{"n": 1}"#)["error"]);
        let mut keys = keys;
        keys["topic"] = "/t".into();
        let request = json!({"subscription": keys, "event": {"topic": "/t", "body": r#"{"n": 1}"#}});
        is_confined(&broker.send("POST /v1/explain", &[JSON], request.to_string()).json(200));
    }

    let endpoint = crate::delivery::endpoint::Endpoint::start();
    broker.subscribe(json!({"id": "errors", "topic": "/errors"}));
    broker.subscribe(json!({"topic": "/sent", "to": "/out", "filters": filters}));
    broker.subscribe(json!({"topic": "/sent", "to": endpoint.url, "transform": transform}));
    broker.publish("/sent", 1);
    awaited(&broker, "errors", 2).iter().for_each(|report| is_confined(&body(report)["detail"]));

    assert!(broker.send("PUT /v1/topics/f", &[JSON], json!({"filters": filters}).to_string()).status < 300);
    broker.send("POST /v1/topics/f", &[JSON], "{}").problem(422, "memory limit");
}

#[test]
fn replace_rewrites_each_match_of_the_regex() {
    let broker = start(&[]);
    let latin = [("Content-Type", "text/plain; charset=iso-8859-1")];
    for (regex, transform, expected) in [
        (r"(\d+)-(\d+)", json!({"replace": r"$2\$$1"}), (PLAIN, "É 2$1, 4$3")),
        (
            "(?i)é",
            json!({"replace": "[$0]", "content_type": "text/markdown"}),
            ("text/markdown", "[É] 1-2, 3-4"),
        ),
        ("^(.*)$", json!({"replace": "<$1>"}), (PLAIN, "<É 1-2, 3-4>")),
        (r"[^É]*", json!({"replace": "."}), (PLAIN, ".É.")),
    ] {
        let keys = json!({"regex": regex, "transform": transform});
        assert_eq!(made(&shaped(&broker, keys, &latin, b"\xc9 1-2, 3-4")), expected, "{regex}");
    }
    let keys = json!({"regex": r"\d{4}", "transform": {"replace": "****"}});
    let masked = shaped(&broker, keys, &[JSON], r#"{"pin": "1234"}"#);
    assert_eq!(made(&masked), ("application/json", r#"{"pin": "****"}"#));

    let keys = json!({"regex": "a", "transform": {"replace": "b".repeat(1 << 16)}});
    let grown = shaped(&broker, keys, &latin, "a".repeat(1000));
    assert!(text(&grown["error"]).contains("over the limit"), "{}", grown["error"]);
}

#[test]
fn a_replace_that_searches_the_whole_text_for_each_match_is_cut_off() {
    let keys = json!({"regex": ".*z|a", "transform": {"replace": "b"}});
    let cut = shaped(&start(&[FEW_STEPS]), keys, &[("Content-Type", "text/plain")], "a".repeat(20_000));
    assert!(text(&cut["error"]).contains("budget"), "{}", cut["error"]);
}

#[test]
fn a_construct_s_this_is_the_home_of_the_new_event() {
    let broker = start(&[]);
    let sparql = "CONSTRUCT { tw:this f:part [ f:double ?d ] } WHERE { tw:this f:n ?n BIND(2 * ?n AS ?d) }";
    broker.subscribe(json!({"topic": "/t", "to": "/out", "sparql": sparql}));
    broker.subscribe(
        json!({"id": "out", "topic": "/out", "sparql": "SELECT ?d { tw:this f:part/f:double ?d }"}),
    );
    let receipt = broker.publish("/t", 21);
    let output = &awaited(&broker, "out", 1)[0];
    assert_eq!((&output["bindings"][0]["d"]["value"], &output["cause"]), (&json!("42"), &receipt["uid"]));
}

#[test]
fn a_filter_s_stylesheet_makes_exactly_one_output() {
    let broker = start(&[]);
    let template = "<tw:outputs><xsl:for-each select='/json/item'><tw:output>\
                    <tw:header name='Kept'>yes</tw:header><n><xsl:value-of select='.'/></n>\
                    </tw:output></xsl:for-each></tw:outputs>";
    let filters = json!({"filters": [{"action": "transform", "transform": xslt("", template)}]});
    assert!(broker.send("PUT /v1/topics/t", &[JSON], filters.to_string()).status < 300);
    let kept = shaped(&broker, json!({}), &[JSON], "[1]");
    assert_eq!((made(&kept), &kept["headers"]), (("application/xml", "<n>1</n>"), &json!({"kept": "yes"})));
    broker.send("POST /v1/topics/t", &[JSON], "[1, 2]").problem(422, "2 outputs, not one");
    broker.send("POST /v1/topics/t", &[JSON], "[]").problem(422, "0 outputs, not one");
}
