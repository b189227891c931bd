//! A broker's stylesheets and documents reach no file and no network.

use std::io::ErrorKind;
use std::net::TcpListener;

use super::*;

const MARK: &str = "seen-outside";

#[test]
fn nothing_outside_is_read_or_written() {
    let outside = tempfile::tempdir().unwrap();
    let (file, target) = (outside.path().join("in.xml"), outside.path().join("out.xml"));
    fs::write(&file, stylesheet(&format!("<xsl:variable name='v'>{MARK}</xsl:variable>"))).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (path, web) = (file.display(), format!("http://{}/in.xml", listener.local_addr().unwrap()));
    let broker = start(&[]);

    for url in [format!("{path}"), format!("file://{path}"), format!("../../../..{path}"), web.clone()] {
        run(&broker, &format!("<read>{url}</read>")).problem(422, "is not among the mapping's files");
        let lift = |document: String| broker.send("POST /v1/lift?graph=source", &[XML], document);
        lift(format!("<!DOCTYPE a [<!ENTITY e SYSTEM '{url}'>]><a>&e;</a>")).problem(415, "external entity");
        let include = format!("<include xmlns='http://www.w3.org/2001/XInclude' href='{url}'/>");
        let hint = "xmlns:i='http://www.w3.org/2001/XMLSchema-instance' i:noNamespaceSchemaLocation";
        for document in [
            format!("<!DOCTYPE jobs SYSTEM '{url}' [<!ENTITY % e SYSTEM '{url}'>%e;]><jobs><good/></jobs>"),
            format!("<jobs><good>{include}</good></jobs>"),
            format!("<?xml-stylesheet type='text/xsl' href='{url}'?><jobs {hint}='{url}'><good/></jobs>"),
        ] {
            let graph = lift(document);
            assert!(graph.status == 200 && !graph.text().contains(MARK), "{}", graph.text());
        }

        let with_schema = MANIFEST.replace("[split]", "schema = 'a.xsd'\n[split]");
        let schema = |part| {
            format!(
                "<schema xmlns='http://www.w3.org/2001/XMLSchema'><{part} schemaLocation='{url}'/></schema>"
            )
        };
        for (manifest, name, text) in [
            (MANIFEST, "lift.xsl", stylesheet(&format!("<xsl:import href='{url}'/>"))),
            (MANIFEST, "lift.xsl", stylesheet(&format!("<xsl:include href='{url}'/>"))),
            (&with_schema, "a.xsd", schema("include")),
            (&with_schema, "a.xsd", schema("import namespace='urn:x'")),
        ] {
            let (mut command, _folder) =
                serving(Command::new(PROGRAM), &[("mapping.toml", manifest), (name, &text)]);
            let mut refused = Process(command.stderr(std::process::Stdio::piped()).spawn().unwrap());
            assert!(!refused.wait().success());
            let said = std::io::read_to_string(refused.0.stderr.take().unwrap()).unwrap();
            assert!(said.contains("is not among the mapping's files"), "{text}: {said}");
        }
    }
    for url in [target.display().to_string(), web] {
        run(&broker, &format!("<write>{url}</write>")).problem(422, "refused");
    }
    assert!(!target.exists());
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
