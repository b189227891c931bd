use serde_json::Value;
use tar::{EntryType, Header};

use super::*;

const MANIFEST: &str = "[when]\nroot = 'note'\n[xml]\nstylesheet = 'lift.xsl'\n";

/// It says that a note is a `urn:<kind>`.
fn stylesheet(kind: &str) -> String {
    format!(
        "<xsl:stylesheet version='1.0' xmlns:xsl='http://www.w3.org/1999/XSL/Transform' \
         xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#'><xsl:template match='/'><rdf:RDF>\
         <rdf:Description rdf:about=''><rdf:type rdf:resource='urn:{kind}'/></rdf:Description>\
         </rdf:RDF></xsl:template></xsl:stylesheet>"
    )
}

/// The paths go in as they are, where the crate would tidy or refuse them.
fn archive(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, kind, contents) in entries {
        let mut header = Header::new_ustar();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(contents.len() as u64);
        header.set_cksum();
        builder.append(&header, contents.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn notes(top: &str, stylesheet: &str) -> Vec<u8> {
    archive(&[
        ("./", EntryType::Directory, ""),
        (&format!("{top}mapping.toml"), EntryType::Regular, MANIFEST),
        (&format!("{top}._mapping.toml"), EntryType::Regular, "\0\u{5}"),
        (&format!("{top}lift.xsl"), EntryType::Regular, stylesheet),
        ("__MACOSX/x/mapping.toml", EntryType::Regular, ""),
    ])
}

fn put(broker: &Client, body: impl AsRef<[u8]>) -> Response {
    broker.send("PUT /v1/mappings/notes", &[], body)
}

fn mapping_of(broker: &Client, body: impl AsRef<[u8]>) -> Value {
    broker.send("POST /v1/topics/t", &[], body).json(200)["events"][0]["mapping"].take()
}

#[track_caller]
fn assert_notes_are(broker: &Client, kind: &str) {
    let graph = broker.send("POST /v1/lift", &[], "<note/>").text();
    assert!(graph.contains(&format!("<urn:{kind}>")), "{graph}");
    assert_eq!(mapping_of(broker, "<note/>"), "notes");
}

#[test]
fn a_mapping_is_in_force_at_once_and_after_a_restart() {
    let broker = Broker::start(&[]);
    assert_eq!(mapping_of(&broker, "<note/>"), Value::Null);
    for (top, kind, status) in [("", "A", 201), ("./", "B", 200), ("other/", "C", 200), ("./a/b/", "D", 200)]
    {
        put(&broker, notes(top, &stylesheet(kind))).json(status);
        assert_notes_are(&broker, kind);
    }
    let broker = broker.restart(&[]);
    assert_notes_are(&broker, "D");
    assert_eq!(
        mapping_of(&broker, std::fs::read(in_repository("examples/events/quake.cap.xml")).unwrap()),
        "cap"
    );
    assert_eq!(broker.get("/v1/mappings")["mappings"][0]["name"], "notes");

    let saved = broker.send("GET /v1/mappings/notes", &[], "").body;
    assert_eq!(broker.send("DELETE /v1/mappings/notes", &[], "").status, 204);
    assert_eq!(mapping_of(&broker, "<note/>"), Value::Null);
    put(&broker, saved).json(201);
    assert_notes_are(&broker, "D");
}

#[test]
fn a_bad_mapping_is_refused_and_the_old_one_stays() {
    let broker = Broker::start(&[]);
    let good = notes("", &stylesheet("Good"));
    put(&broker, &good).json(201);
    for (body, cause) in [
        (notes("", "<xsl:stylesheet"), "lift.xsl"),
        (archive(&[("mapping.toml", EntryType::Regular, MANIFEST)]), "lift.xsl"),
        (archive(&[("mapping.toml", EntryType::Regular, "[xml")]), "mapping.toml"),
        (archive(&[("lift.xsl", EntryType::Regular, "")]), "no mapping.toml"),
        (archive(&[("lift.xsl", EntryType::Symlink, "")]), "is a link"),
        (archive(&[("lift.xsl", EntryType::Link, "")]), "is a link"),
        (archive(&[("lift.xsl", EntryType::Fifo, "")]), "not a plain file"),
        (notes("a/../../", ""), "leaves the mapping's folder"),
        (notes("/a/", ""), "leaves the mapping's folder"),
        (good[..1040].to_vec(), "not a whole"),
        (MANIFEST.into(), "tar -c"),
        (b"\x1f\x8b\x08\x00".to_vec(), "gzip"),
    ] {
        put(&broker, body).problem(400, cause);
    }
    assert_notes_are(&broker, "Good");
    assert_notes_are(&broker.restart(&[]), "Good");
}

#[test]
fn one_that_is_put_hides_a_folder_of_its_name_until_it_is_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let own = folder.path().join("notes");
    std::fs::create_dir(&own).unwrap();
    std::fs::write(own.join("mapping.toml"), MANIFEST).unwrap();
    std::fs::write(own.join("lift.xsl"), stylesheet("File")).unwrap();
    let text = "mappings = ['notes']\n[[topic]]\npath = '/notes'\nmapping = 'notes'";
    let broker = start_in(folder, text);
    put(&broker, notes("", &stylesheet("Put"))).json(201);
    let broker = start_in(stop(broker), text);
    assert_notes_are(&broker, "Put");
    assert!(run(&broker, &["mapping", "delete", "notes"]).status.success());
    assert_notes_are(&broker, "File");
}

#[test]
fn the_command_sends_a_folder_and_a_topic_holds_on_to_its_mapping() {
    let broker = Broker::start(&[]);
    let folder = in_repository("examples/mappings/orders");
    assert!(run(&broker, &["mapping", "put", "shop", folder.to_str().unwrap()]).status.success());
    assert_eq!(mapping_of(&broker, std::fs::read(folder.with_extension("xml")).unwrap()), "shop");
    let saved = run(&broker, &["mapping", "get", "shop"]).stdout;
    let mut saved = tar::Archive::new(saved.as_slice());
    let paths: Vec<_> =
        saved.entries().unwrap().map(|entry| entry.unwrap().path().unwrap().into_owned()).collect();
    assert_eq!(paths, ["lift.xsl", "mapping.toml", "orders.xsd"].map(Path::new));

    broker.send("PUT /v1/topics/shop", &[JSON], r#"{"mapping": "shop"}"#).json(201);
    broker.send("DELETE /v1/mappings/shop", &[], "").problem(409, "/shop");
}

#[test]
fn one_that_is_put_is_bound_by_the_limits() {
    let broker = start("[limits]\nevent_bytes = 100\n[workers]\nmemory_bytes = 67_108_864");
    let doubling = "<xsl:stylesheet version='1.0' xmlns:xsl='http://www.w3.org/1999/XSL/Transform'>\
        <xsl:template match='/' name='double'><xsl:param name='text' select='1'/>\
        <xsl:call-template name='double'><xsl:with-param name='text' select='concat($text, $text)'/>\
        </xsl:call-template></xsl:template></xsl:stylesheet>";
    put(&broker, notes("", doubling)).json(201);
    let post = |body: &str| broker.send("POST /v1/topics/t", &[], body);
    post(&format!("<note>{}</note>", "x".repeat(100))).problem(413, "`limits.event_bytes`");
    if cfg!(target_os = "linux") {
        post("<note/>").problem(422, "64 MiB (`workers.memory_bytes`)");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn one_that_no_longer_loads_is_deleted_in_the_stopped_folder() {
    const SMALL_WORKERS: &str = "[workers]\nmemory_bytes = 16_777_216";
    let broker = start("");
    let unused = format!("<xsl:template name='x'>{}</xsl:template>", "<a b='c'/>".repeat(300_000));
    let large = stylesheet("A").replace("</xsl:stylesheet>", &(unused + "</xsl:stylesheet>"));
    put(&broker, notes("", &large)).json(201);
    let archive = broker.send("GET /v1/mappings/notes", &[], "").body;
    let folder = stop(broker);
    let refusal = configured(folder.path(), SMALL_WORKERS).stderr(Stdio::piped()).spawn().unwrap();
    let mut refusal = Process(refusal);
    assert_eq!(refusal.wait().code(), Some(1));
    let message = std::io::read_to_string(refusal.0.stderr.take().unwrap()).unwrap();
    assert!(message.contains("no longer loads") && message.contains("--data"), "{message}");

    let offline = |words: &str, data: &str| {
        let mut command = Command::new(PROGRAM);
        command.args(words.split(' ')).arg("--data").arg(folder.path().join(data)).output().unwrap()
    };
    assert!(offline("mapping list", "data").stdout.starts_with(br#"{"name":"notes""#));
    assert!(offline("mapping get notes", "data").stdout == archive);
    for (words, data, status) in [
        ("mapping delete notes", ".", 2),
        ("user list", ".", 2),
        ("ontology delete notes", "data", 2),
        ("mapping delete notes", "data", 0),
    ] {
        assert_eq!(offline(words, data).status.code(), Some(status), "{words}");
    }
    assert!(!folder.path().join("triplewire.db").exists());
    assert_eq!(mapping_of(&start_in(folder, SMALL_WORKERS), "<note/>"), Value::Null);
}

#[test]
fn stored_events_keep_the_graph_and_bindings_of_their_mapping() {
    let broker = Broker::start(&[]);
    broker.subscribe(serde_json::json!({"id": "s", "sparql": "SELECT ?kind { tw:this a ?kind }"}));
    for (kind, status) in [("A", 201), ("B", 200)] {
        put(&broker, notes("", &stylesheet(kind))).json(status);
        assert_eq!(mapping_of(&broker, "<note/>"), "notes");
    }
    assert_eq!(broker.send("DELETE /v1/mappings/notes", &[], "").status, 204);
    let broker = broker.restart(&[]);
    let page = broker.pull("s");
    for (at, kind) in ["urn:A", "urn:B"].into_iter().enumerate() {
        let event = &page["events"][at];
        assert_eq!(event["bindings"][0]["kind"]["value"], kind);
        let request = format!("GET /v1/events/{}", text(&event["uid"]));
        assert!(broker.send(&request, &[("Accept", "application/n-triples")], "").text().contains(kind));
    }
}
