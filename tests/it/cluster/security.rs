//! Signing in to NATS, TLS, and the servers that a cluster cannot live on.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nkeys::KeyPair;
use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Variables;
use super::nats::Nats;
use crate::program::{Run, command_in, folder};
use crate::service::harness::*;

const CREDENTIALS: &str = "TRIPLEWIRE_CLUSTER_CREDENTIALS";
const AUTHORITIES: &str = "TRIPLEWIRE_CLUSTER_AUTHORITIES";

/// Tries brokers in a folder of files, and looks for secrets in all that they print.
struct Site {
    files: TempDir,
    secrets: Vec<String>,
}

impl Site {
    fn with(secrets: &[&str]) -> Self {
        Self { files: folder(&[]), secrets: secrets.iter().map(|secret| (*secret).into()).collect() }
    }

    fn write(&self, name: &str, text: &str) -> String {
        let path = self.files.path().join(name);
        fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    fn command(&self, url: &str, variables: Variables) -> Command {
        let mut command = serve_as_given(&self.files.path().join("data"), &["--nats", url]);
        command.current_dir(&self.files).env("TRIPLEWIRE_LOG", "trace").envs(variables.iter().copied());
        command.stderr(fs::File::create(self.files.path().join("log")).unwrap());
        command
    }

    #[track_caller]
    fn assert_discreet(&self, shown: &str) {
        assert!(!self.secrets.iter().any(|secret| shown.contains(secret)), "a secret is in: {shown}");
    }

    #[track_caller]
    fn log(&self) -> String {
        let log = fs::read_to_string(self.files.path().join("log")).unwrap();
        self.assert_discreet(&log);
        log
    }

    #[track_caller]
    fn admits(&self, url: &str, variables: Variables) {
        let mut broker = Broker::launch(self.command(url, variables), folder(&[]));
        assert_eq!(broker.publish("/t", 1)["duplicate"], false);
        self.assert_discreet(&broker.send("GET /metrics", &[], "").text());
        assert!(broker.process.terminate().success());
        assert!(self.log().contains("started"));
    }

    #[track_caller]
    fn refuses(&self, url: &str, variables: Variables, cause: &str) {
        let status = Process(self.command(url, variables).spawn().unwrap()).wait();
        let log = self.log();
        // The connection's task may log its end after the error.
        let error = log.lines().rfind(|line| line.starts_with("error: "));
        assert!(!status.success() && error.is_some_and(|error| error.contains(cause)), "{log}");
        assert!(!log.contains(" yet: "), "it has waited: {log}");
    }
}

fn signed_in(nats: &Nats, who: &str) -> String {
    nats.urls().replace("://", &format!("://{who}@"))
}

#[test]
fn a_password_in_the_url_signs_in_again_after_a_restart_of_nats() {
    let mut nats = Nats::with(r#"authorization { user: ann, password: "sesame/,@é" }"#);
    let (site, url) =
        (Site::with(&["sesame", "barley"]), signed_in(&nats, &format!("ann:{}", escape("sesame/,@é"))));
    site.refuses(&nats.urls(), &[], "authorization violation");
    site.refuses(&signed_in(&nats, "ann:barley"), &[], "check the user and password");
    site.refuses(&signed_in(&nats, "ann:sesame/,@é"), &[], "%2F");
    site.refuses(&signed_in(&nats, "sesame/x"), &[], "%2F");

    let broker = Broker::launch(site.command(&url, &[]), folder(&[]));
    nats.servers[0].process.kill();
    eventually("the broker misses NATS", || !super::is_ready(&broker));
    site.assert_discreet(&broker.send("POST /v1/topics/t", &[JSON], "{}").text());
    nats.servers[0].restart();
    eventually("it takes events again", || broker.send("POST /v1/topics/t", &[JSON], "{}").status == 200);
    assert!(site.log().contains("the connection to NATS is lost"));
    drop(broker);
    nats.servers[0].process.kill();
    site.refuses(&url, &[], "cannot connect to 127.0.0.1:");
}

#[test]
fn a_token_in_the_url_signs_in() {
    let (nats, site) = (Nats::with("authorization { token: sesame }"), Site::with(&["sesame", "barley"]));
    site.refuses(&signed_in(&nats, "barley"), &[], "authorization violation");
    site.admits(&signed_in(&nats, "sesame"), &[]);
}

#[test]
fn help_and_faults_in_the_settings_show_no_url() {
    let (nats, site) = (Nats::start(), Site::with(&["sesame"]));
    let url = signed_in(&nats, "ann:sesame");
    for command in ["serve", "migrate"] {
        let mut help = command_in(&site.files);
        help.args([command, "--help"]).env("TRIPLEWIRE_CLUSTER_NATS", &url);
        let help = Run::from(help.output().unwrap()).output;
        assert!(help.contains("--nats"));
        site.assert_discreet(&help);
    }
    for settings in
        ["[cluster]\nnats = ['URL']", "[cluster]\nnats = URL", "[cluster]\nurl = 'URL'", "cluster = 'URL'"]
    {
        site.write("settings.toml", &settings.replace("URL", &url));
        site.refuses(&url, &[("TRIPLEWIRE_CONFIG", "settings.toml")], "settings.toml:");
    }
    site.refuses(&url, &[("TRIPLEWIRE_CLUSTER", &url)], "TRIPLEWIRE_CLUSTER");
    site.refuses(&url.replace("nats://", "http://"), &[], "is not of the form");
}

#[test]
fn an_nkey_s_seed_signs_in() {
    let keys = [KeyPair::new_user(), KeyPair::new_user()];
    let [seed, stranger] = keys.each_ref().map(|key| key.seed().unwrap());
    let nats = Nats::with(&format!("authorization {{ users: [{{ nkey: {} }}] }}", keys[0].public_key()));
    let site = Site::with(&[&seed[4..24], &stranger[4..24]]);
    for (text, cause) in [
        (&*stranger, "authorization violation"),
        (&seed[..40], "is not valid"),
        (&seed[2..], "cannot read the credentials"),
    ] {
        site.refuses(&nats.urls(), &[(CREDENTIALS, &site.write("seed", text))], cause);
    }
    site.refuses(&nats.urls(), &[(CREDENTIALS, "absent")], "cannot read the credentials in absent");
    site.refuses(&nats.urls(), &[(CREDENTIALS, &seed)], "names a file");
    site.admits(&nats.urls(), &[(CREDENTIALS, &site.write("seed", &format!("{seed}\n")))]);
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, kind: &str, mut nats: Value) -> String {
    (nats["type"], nats["version"]) = (kind.into(), 2.into());
    let claims = json!({"iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "name": kind, "nats": nats});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
fn a_creds_file_signs_in_to_an_account_that_has_jetstream() {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let [system, plain, streams, unknown] = [(); 4].map(|()| KeyPair::new_account());
    let preload = [(&system, 0), (&plain, 0), (&streams, -1)].map(|(account, storage)| {
        let limits = json!({
            "subs": -1, "data": -1, "payload": -1, "conn": -1, "imports": -1, "exports": -1, "wildcards": true,
            "mem_storage": storage, "disk_storage": storage, "streams": storage, "consumer": storage,
        });
        format!("{}: {:?}", account.public_key(), jwt(&operator, account, "account", json!({"limits": limits})))
    });
    let nats = Nats::with(&format!(
        "operator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{\n{}\n}}",
        jwt(&operator, &operator, "operator", json!({})),
        system.public_key(),
        preload.join("\n")
    ));
    let seed = user.seed().unwrap();
    let site = Site::with(&[&seed]);
    let creds = |account| {
        let jwt = jwt(account, &user, "user", json!({"subs": -1, "data": -1, "payload": -1}));
        let blocks = [("NATS USER JWT", &jwt), ("USER NKEY SEED", &seed)]
            .map(|(name, text)| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n"));
        site.write("user.creds", &blocks.join("\n"))
    };
    site.refuses(&nats.urls(), &[(CREDENTIALS, &creds(&unknown))], "authorization violation");
    site.refuses(&nats.urls(), &[(CREDENTIALS, &creds(&plain))], "not enabled for this user's account");
    site.admits(&nats.urls(), &[(CREDENTIALS, &creds(&streams))]);
}

/// Writes an authority's certificate, and one that it issues with its key. Gives their paths.
fn certificates(site: &Site, name: &str) -> [String; 3] {
    let [own, key] = [(); 2].map(|()| rcgen::KeyPair::generate().unwrap());
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(rcgen::DnType::CommonName, name);
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let root = authority.self_signed(&own).unwrap().pem();
    let issued = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let issued = issued.signed_by(&key, &Issuer::new(authority, own)).unwrap().pem();
    [("authority", root), ("certificate", issued), ("key", key.serialize_pem())]
        .map(|(part, pem)| site.write(&format!("{name}-{part}.pem"), &pem))
}

#[test]
fn tls_checks_the_server_and_shows_it_a_certificate() {
    let site = Site::with(&["PRIVATE KEY"]);
    let ([authority, certificate, key], strange) =
        (certificates(&site, "ours"), certificates(&site, "strange"));
    let tls = format!("cert_file: {certificate:?}, key_file: {key:?}, timeout: 30");
    let nats = Nats::with(&format!("tls {{ {tls} }}"));
    let url = nats.urls().replace("nats://", "tls://");
    site.refuses(&url, &[], "cluster.authorities");
    site.refuses(&url, &[(AUTHORITIES, &strange[0])], "cluster.authorities");
    site.refuses(&url, &[(AUTHORITIES, "absent")], "cannot read cluster.authorities");
    site.admits(&url, &[(AUTHORITIES, &authority)]);
    site.refuses(&Nats::start().urls(), &[(AUTHORITIES, &authority)], "cannot connect");

    let nats = Nats::with(&format!("tls {{ {tls}, ca_file: {authority:?}, verify: true }}"));
    let showing = |certificate, key| {
        [
            (AUTHORITIES, &*authority),
            ("TRIPLEWIRE_CLUSTER_CERTIFICATE", certificate),
            ("TRIPLEWIRE_CLUSTER_KEY", key),
        ]
    };
    site.refuses(&nats.urls(), &[(AUTHORITIES, &authority)], "cluster.certificate");
    site.refuses(&nats.urls(), &showing(&*strange[1], &*strange[2]), "cluster.certificate");
    site.refuses(&nats.urls(), &showing(&certificate, ""), "go together");
    site.admits(&nats.urls(), &showing(&certificate, &key));
}

#[test]
fn a_server_without_jetstream_or_with_too_few_peers_is_named_as_the_cause() {
    let site = Site::with(&[]);
    site.refuses(&Nats::with("jetstream: false").urls(), &[], "JetStream turned off");
    site.refuses(
        &Nats::start().urls(),
        &[("TRIPLEWIRE_CLUSTER_REPLICAS", "3")],
        "3 replicas (cluster.replicas)",
    );

    // More servers may be on their way, so this one waits for a while.
    let nats = Nats::cluster(2);
    let mut waiting = Process(quiet(site.command(&nats.urls(), &[])).stderr(Stdio::piped()).spawn().unwrap());
    let warning = BufReader::new(waiting.0.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(warning.contains("3 replicas (cluster.replicas) yet"), "{warning}");
}

#[test]
fn streams_that_are_not_ours_are_refused() {
    let (nats, site) = (Nats::start(), Site::with(&[]));
    for (cluster, stream, subject, cause) in [
        ("a", "a-log", "one", "the stream a-log is not Triplewire's"),
        ("b", "b-brokers", "two", "the stream b-brokers is not Triplewire's"),
        ("c", "OBJ_c-snapshots", "three", "the stream OBJ_c-snapshots is not Triplewire's"),
        ("d", "other", "d.>", "overlap"),
    ] {
        let config = json!({"name": stream, "subjects": [subject]}).to_string();
        super::request(&nats, [(format!("$JS.API.STREAM.CREATE.{stream}"), config.into())]);
        site.refuses(&nats.urls(), &[("TRIPLEWIRE_CLUSTER_NAME", cluster)], cause);
    }
}
