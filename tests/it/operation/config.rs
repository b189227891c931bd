use serde_json::json;

use super::*;

#[test]
fn flags_override_variables_and_those_the_file() {
    for (variable, flag, expected) in [(None, None, 10), (Some("20"), None, 20), (Some("20"), Some("30"), 30)]
    {
        let folder = tempfile::tempdir().unwrap();
        let mut command = configured(folder.path(), "retention = 10");
        command.envs(variable.map(|seconds| ("TRIPLEWIRE_RETENTION", seconds)));
        command.args(flag.map(|seconds| format!("--retention={seconds}")));
        let broker = Broker::launch(command, folder);
        assert_eq!(broker.get("/v1/topics/")["settings"]["retention"], expected);
    }
}

#[test]
fn paths_are_relative_to_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let etc = folder.path().join("etc");
    std::fs::create_dir(&etc).unwrap();
    std::fs::write(etc.join("o.ttl"), "<urn:a> <urn:b> <urn:c> .").unwrap();
    std::fs::write(etc.join("t.toml"), "listen = 'localhost:0'\ndata = 'kept'\nontologies = ['o.ttl']")
        .unwrap();
    let mut command = Command::new(PROGRAM);
    command
        .arg("serve")
        .current_dir(&folder)
        .env("TRIPLEWIRE_CONFIG", "etc/t.toml")
        .env("TRIPLEWIRE_DATA", "x");
    let broker = Broker::launch(command, folder);
    broker.subscribe(json!({"id": "s", "sparql": "ASK { GRAPH tw:ontology { <urn:a> ?p ?o } }"}));
    assert_eq!(broker.publish("/t", 1)["matched"], 1);
    assert!(etc.join("kept").is_dir());
}

#[test]
fn a_bad_setting_stops_the_start_before_the_folder_is_made() {
    let folder = tempfile::tempdir().unwrap();
    for (text, cause) in [
        ("\n[limits]\nstep = 1", "t.toml:3: `limits.step`: unknown key; did you mean `steps`?"),
        ("ontologies = ['absent.ttl']", "absent.ttl"),
        ("mappings = ['absent']", "absent"),
        ("[log]\nfilter = 'verbose'", "the levels are"),
    ] {
        assert_refused(configured(folder.path(), text), cause);
    }
    assert_refused(
        serve(&folder.path().join("data"), &["--config", "absent.toml"]),
        "absent.toml: cannot read",
    );
    assert_refused(serve(&folder.path().join("data"), &["--allow-outbound", "ten"]), "such as 10.0.0.0/8");
    assert!(!folder.path().join("data").exists());
}

#[tokio::test]
async fn an_embedded_server_runs_the_example() {
    let data = tempfile::tempdir().unwrap();
    let builder = triplewire::Server::builder(data.path()).config(in_repository("examples/triplewire.toml"));
    let server = builder.unwrap().listen(([127, 0, 0, 1], 0).into()).bind().await.unwrap();
    let client = Client { address: server.address().to_string() };
    let order = move || {
        let orders = std::fs::read(in_repository("examples/mappings/orders.xml")).unwrap();
        client.send("POST /v1/topics/shop/orders", &[], orders).json(200);
        client.pull("costly")["events"][0]["bindings"][0]["name"]["value"].take()
    };
    let mut name = None;
    server.run(async { name = tokio::task::spawn_blocking(order).await.ok() }).await.unwrap();
    assert_eq!(name.unwrap(), "Espresso machine");
}

#[test]
fn the_table_of_settings_has_the_flags_of_serve() {
    let flags = |text: &str| -> std::collections::BTreeSet<_> {
        text.split([' ', '`', '\n']).filter(|word| word.starts_with("--")).map(str::to_owned).collect()
    };
    let help = Command::new(PROGRAM).args(["serve", "--help"]).output().unwrap().stdout;
    let page = std::fs::read_to_string(in_repository("docs/operations.md")).unwrap();
    let table = page.split_once("| Key | Default | Flag |").unwrap().1.split_once("\n\n").unwrap().0;
    assert_eq!(flags(&String::from_utf8(help).unwrap()), flags(&format!("{table} --config --help")));
}
