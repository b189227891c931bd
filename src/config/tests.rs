use std::collections::BTreeMap;

use super::*;

/// Reads `text` as `etc/t.toml`, whose folder is left out of the refusal.
fn read<T>(text: &[u8], variables: &[(&str, &str)], read: Reader<T>) -> Result<T, String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("t.toml");
    std::fs::write(&file, text).unwrap();
    let variables = variables.iter().map(|(name, value)| (format!("TRIPLEWIRE_{name}").into(), value.into()));
    read(&file, variables.collect())
        .map_err(|error| error.to_string().replace(folder.path().to_str().unwrap(), ""))
}

type Reader<T> = fn(&Path, Vec<(OsString, OsString)>) -> Result<T, ConfigError>;

fn config(text: &str, variables: &[(&str, &str)]) -> Result<Config, String> {
    read(text.as_bytes(), variables, |file, variables| Config::read(Some(file), variables))
}

#[test]
fn refusals_give_the_line_and_the_nearest_key() {
    for (text, refusal) in [
        ("\nretension = 1", "t.toml:2: `retension`: unknown key; did you mean `retention`?"),
        ("[limits]\n\nevent-bytes = 1", ":3: `limits.event-bytes`: unknown key; did you mean `event_bytes`?"),
        ("[acess]", ":1: `acess`: unknown key; did you mean `access`?"),
        ("[[subscriptions]]\nid = 'a'", "did you mean `subscription`?"),
        ("retention = '1h'", ":1: `retention`: invalid type: string \"1h\", expected a number of seconds"),
        ("retention = -1", "cannot be negative"),
        ("retention = nan", "`retention`"),
        ("[limits]\nnesting = 0", ":2: `limits.nesting`: this must be at least 1"),
        ("[limits]\npattern_nesting = 65", "at most 64"),
        ("limits = 3", "must be a table"),
        ("listen = 'example.org:1'", "write an IP address"),
        ("[log]\nformat = 'xml'", "expected `text` or `json`"),
        ("[delivery]\nallow_outbound = [\n'10.0.0.0/8',\n'ten']", ":4: `delivery.allow_outbound`"),
        ("a = 1\nb = ", ":2: this is not valid TOML"),
        ("[topic]\npath = '/a'", "start each table with [[topic]]"),
        ("[[topic]]\nretention = 1", ":1: a [[topic]] needs a `path`"),
        ("[[topic]]\npath = '/a'\nretain = 1", ":3: `topic.retain`: unknown key; did you mean `retention`?"),
        ("[[topic]]\npath = '/a'\ndurability = 'no'", ":3: `topic.durability`: unknown variant"),
        ("[[topic]]\npath = '/a'\n[[topic]]\npath = 'a/'", ":3: this topic is also declared at"),
        ("[[subscription]]\ntopic = '/a'", ":1: a [[subscription]] needs an `id`"),
        ("[[subscription]]\nid = 'a'\nsparkl = ''", ":3: unknown key \"sparkl\"; did you mean `sparql`?"),
    ] {
        let given = config(text, &[]).err().unwrap_or_default();
        assert!(given.contains(refusal), "{text}: {given}");
    }
}

#[test]
fn files_from_windows_are_read() {
    let text = "\u{feff}retention = 7\r\n[[subscription]]\r\nid = 'a'\r\nsparql = '''ASK\r\n{}'''\r\n";
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &wide] {
        let config = read(bytes, &[], |file, _| Config::read(Some(file), [])).unwrap();
        assert_eq!(config.retention.as_secs(), 7);
        let json = config.declarations.unwrap().subscriptions[0].subscription.to_json();
        assert_eq!(json, r#"{"id":"a","sparql":"ASK\n{}"}"#);
    }
    let refusal = read(b"\n# caf\xe9", &[], |file, _| Config::read(Some(file), [])).err().unwrap();
    assert!(refusal.ends_with(":2: this is not valid UTF-8"), "{refusal}");
}

#[test]
fn variables_that_mean_something_else_are_passed_over() {
    let others =
        ["DATA", "URL", "SEEDS", "TOKEN", "CONFIG", "SUBSCRIPTIONS", "TOPIC", "PORT", "SERVICE_HOST"];
    let clients = ["USER", "PASSWORD", "CA", "CERT", "KEY"];
    let others: Vec<_> = others.into_iter().chain(clients).map(|name| (name, "x")).collect();
    let read = config("", &others).unwrap();
    assert_eq!((read.data, read.warnings), (None, Vec::new()));

    let read =
        config("", &[("LOG", "debug"), ("DATA_DIR", "d"), ("RETENSION", "1"), ("LISTEN", "")]).unwrap();
    assert_eq!((read.log.filter.as_deref(), read.data, read.listen), (Some("debug"), Some("d".into()), None));
    assert!(read.warnings[0].ends_with("did you mean TRIPLEWIRE_RETENTION?"), "{:?}", read.warnings);

    let refusal = config("", &[("LIMITS_NEST", "1")]).err().unwrap();
    assert!(refusal.ends_with("did you mean TRIPLEWIRE_LIMITS_NESTING?"), "{refusal}");
    assert!(config("", &[("LIMITS_NESTING", "x")]).err().unwrap().starts_with("TRIPLEWIRE_LIMITS_NESTING: "));
}

#[test]
fn any_type_is_read_from_both_layers() {
    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Section {
        tls: Option<String>,
        tls_key: Option<PathBuf>,
        files: Vec<PathBuf>,
        networks: Vec<ipnet::IpNet>,
        names: Vec<String>,
        word: String,
        rate: Option<f64>,
        is_on: bool,
        headers: BTreeMap<String, String>,
        inner: Option<Box<Section>>,
    }
    let text = b"files = ['a', '/b']\nword = 'file'\nnetworks = '::1'\n[inner]\nis_on = true\nrate = 1";
    let variables = [
        ("TLS_KEY", "k"),
        ("WORD", "007"),
        ("NAMES", "1, true"),
        ("HEADERS", "{a = 'b'}"),
        ("INNER_RATE", "2"),
        ("INNER_INNER_IS_ON", "1"),
        ("INNER_NAMES", "['a,b']"),
    ];
    let (mut section, folder) = read(text, &variables, |file, variables| {
        let warnings = RefCell::default();
        let layers = Layers::top(Some(Given::file(file)?), Variable::all(variables)?, &warnings);
        Ok((Section::deserialize(layers)?, file.parent().unwrap().to_owned()))
    })
    .unwrap();
    let inner = section.inner.take().unwrap();
    let expected = Section {
        tls_key: Some("k".into()),
        files: vec![folder.join("a"), "/b".into()],
        networks: vec!["::1/128".parse().unwrap()],
        names: vec!["1".into(), "true".into()],
        word: "007".into(),
        headers: [("a".into(), "b".into())].into(),
        ..Section::default()
    };
    assert_eq!(section, expected);
    assert_eq!((inner.is_on, inner.rate, inner.names), (true, Some(2.0), vec!["a,b".to_owned()]));
    assert!(inner.inner.unwrap().is_on);
}

#[test]
fn the_example_is_good() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/triplewire.toml");
    let config = Config::read(Some(&file), []).unwrap();
    config.read_mappings().unwrap().build().unwrap();
    for declared in config.declarations.unwrap().subscriptions {
        declared.subscription.pattern().unwrap();
    }
}

#[test]
fn a_mesh_is_set_like_any_section_and_half_of_one_is_refused() {
    let text = "[mesh]\nkey = 'mesh.key'\nshare = ['b/#', '/a/', '/b/#']";
    let mesh = config(text, &[("MESH_JOIN", "/ip4/127.0.0.1/tcp/1, /dns/localhost/tcp/2")]).unwrap().mesh;
    assert_eq!((mesh.join.len(), mesh.shares().unwrap()), (2, vec!["/a".into(), "/b/#".into()]));
    assert!(mesh.is_on() && mesh.key.unwrap().is_absolute() && !config("", &[]).unwrap().mesh.is_on());
    for (text, refusal) in [
        ("[mesh]\nshare = '/a'", "give --mesh-key, or --mesh-certificate"),
        ("[mesh]\nkey = 'k'\ncertificate = 'c'", "also needs --mesh-private-key and --mesh-authority"),
        ("[mesh]\nkey = 'k'\n[cluster]\nnats = 'nats://localhost'", "(--nats) cannot be in a mesh"),
    ] {
        let given = config(text, &[]).unwrap().check_mesh().unwrap_err();
        assert!(given.contains(if cfg!(feature = "mesh") { refusal } else { "built without" }), "{given}");
    }
}
