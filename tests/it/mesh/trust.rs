//! Who is admitted to a mesh, who signed, and who can read.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::*;
use crate::cluster::metric;
use crate::service::harness::{JSON, in_repository};

/// An authority and its certificates, made by the commands of the manual.
struct Authority(TempDir);

impl Authority {
    fn new() -> Self {
        let authority = Self(tempfile::tempdir().unwrap());
        authority.run(1, str::to_owned);
        authority
    }

    fn run(&self, block: usize, edit: impl Fn(&str) -> String) {
        let page = fs::read_to_string(in_repository("docs/mesh-trust.md")).unwrap();
        let script = edit(page.split("```sh").nth(block).unwrap().split("```").next().unwrap());
        let output = Command::new("sh").args(["-ec", &script]).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Each start has a new certificate.
    fn command(&self, organisation: &str, kind_of_key: &str, data: &Path, join: Option<&Client>) -> Command {
        self.run(2, |script| script.replace("Acme", organisation).replace("ed25519", kind_of_key));
        let mut command =
            serve_as_given(data, &["--mesh-share", "/shared/#", "--mesh-authority", "authority.pem"]);
        command
            .args(["--mesh-certificate", "acme.pem", "--mesh-private-key", "acme.key"])
            .current_dir(&self.0);
        command.args(join.map(|join| format!("--mesh-join={}", address(join))));
        quiet(command)
    }

    fn broker(&self, organisation: &str, kind_of_key: &str, join: Option<&Client>) -> Broker {
        let data = tempfile::tempdir().unwrap();
        Broker::launch(self.command(organisation, kind_of_key, data.path(), join), data)
    }
}

fn has_text(folder: &Path, wanted: &str) -> bool {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).any(|path| match path.is_dir() {
        true => has_text(&path, wanted),
        false => memchr::memmem::find(&fs::read(path).unwrap(), wanted.as_bytes()).is_some(),
    })
}

/// Starts the stranger that `command` describes, which joins through `a`.
fn assert_is_refused([a, b]: [&Broker; 2], command: impl FnOnce(&Path) -> Command, cause: &str) {
    let (data, logs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut command = command(data.path());
    command.stderr(File::create(logs.path().join("log")).unwrap());
    let stranger = Broker::launch(command, data);
    for broker in [a, b, &stranger] {
        broker.subscribe(json!({"id": "all", "topic": "/shared/a"}));
    }
    stranger.publish("/shared/a", 666);
    await_effect(&[a], b);
    a.publish("/shared/a", 1);
    let tries = metric(a, "mesh_strangers_total");
    eventually("it has tried again", || metric(a, "mesh_strangers_total") > tries);
    eventually("all have left", || is_done(a));
    let got = [a, b, &stranger].map(|broker| numbers(&broker.pull("all")));
    assert_eq!(got, [[1], [1], [666]]);
    assert_eq!(stranger.get("/v1/mesh")["peers"], json!([]));
    assert!(!a.get("/v1/mesh").to_string().contains(text(&id(&stranger))));
    eventually("its log has the cause", || has_text(logs.path(), cause));
}

#[test]
fn a_stranger_with_another_key_gets_and_gives_nothing() {
    let ([a, b], key) = (Mesh::new().brokers(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&key, "the key of some other mesh").unwrap();
    let command = |data: &Path| {
        let mut command =
            serve_as_given(data, &["--mesh-share", "/#", "--mesh-join", &address(&a), "--mesh-key"]);
        command.arg(key.path());
        command
    };
    assert_is_refused([&a, &b], command, "the shared keys (--mesh-key) differ");
}

#[test]
fn certificates_name_the_signer_and_keep_out_a_stranger() {
    let (ours, theirs) = (Authority::new(), Authority::new());
    let a = ours.broker("Færge A\\/S", "rsa:2048", None);
    let b = ours.broker("Acme", "ec -pkeyopt ec_paramgen_curve:P-384", Some(&a));
    let command = |data: &Path| theirs.command("Acme", "ed25519", data, Some(&a));
    assert_is_refused([&a, &b], command, "from none of the authorities");
    assert_eq!(b.pull("all")["events"][0]["signer"], json!({"broker": id(&a), "organisation": "Færge A/S"}));
    assert_eq!(a.pull("all")["events"][0].get("signer"), None);
}

#[test]
fn a_sealed_event_waits_for_its_organisation_at_a_relay_that_cannot_read_it() {
    let authority = Authority::new();
    let first = authority.broker("First", "ed25519", None);
    let [second, third] = ["Second", "Third"].map(|name| authority.broker(name, "ed25519", Some(&first)));
    // The two whose positions are nearest are one range to the third, so each relays for the other.
    let position =
        |broker: &Broker| u64::from_str_radix(text(&broker.get("/v1/mesh")["position"]), 2).unwrap();
    let mut brokers = [first, second, third];
    let all = brokers.iter().map(position).fold(0, |all, position| all ^ position);
    brokers.sort_by_cached_key(|broker| all ^ position(broker));
    let [origin, relay, recipient] = brokers;
    let organisation = text(&recipient.get("/v1/mesh")["organisation"]).to_owned();
    let publish = |to: &str, n: u64, secret: &str| {
        let headers =
            [JSON, ("Event-Header-Mesh-To", to), ("Event-Header-Note", secret), ("Event-Id", secret)];
        origin
            .send("POST /v1/topics/shared/a", &headers, json!({"n": n, "secret": secret}).to_string())
            .json(200);
    };
    origin.subscribe(json!({"id": "errors", "topic": "/errors"}));
    relay.subscribe(json!({"id": "all", "topic": "/#", "selector": "n > 100"}));
    recipient.subscribe(json!({"id": "large", "topic": "/shared/a", "selector": "n > 100"}));
    await_effect(&[&origin], &relay);
    await_effect(&[&origin, &relay], &recipient);

    publish(&organisation, 101, "confidential: while it is there");
    publish(&organisation, 1, "confidential: not wanted");
    publish("Nobody", 102, "confidential: for nobody");
    origin.send("POST /v1/topics/shared/a", &[JSON], r#"{"n": 103, "open": "for all to see"}"#).json(200);
    eventually("all have left", || is_done(&origin) && is_done(&relay));
    assert_eq!((numbers(&recipient.pull("large")), numbers(&relay.pull("all"))), (vec![101, 103], vec![103]));
    assert!(awaited(&origin, "errors", 1).to_string().contains("no broker of the organisation"));

    let away = kill(recipient);
    publish(&organisation, 104, "confidential: while it is away");
    eventually("the relay holds it", || relay.get("/v1/mesh")["held"] != json!([]));
    let signer = id(&origin);
    let origin = kill(origin);
    let recipient =
        Broker::launch(authority.command(&organisation, "ed25519", away.path(), Some(&relay)), away);
    let page = awaited(&recipient, "large", 3);
    assert_eq!((numbers(&page), &page["events"][2]["signer"]["broker"]), (vec![101, 103, 104], &signer));
    assert_eq!(numbers(&relay.pull("all")), [103]);

    let (relay, recipient) = (kill(relay), kill(recipient));
    let has = |wanted| [&origin, &relay, &recipient].map(|data| has_text(data.path(), wanted));
    assert_eq!(has("for all to see"), [true, true, true]);
    assert_eq!(has("confidential: while it is away"), [true, false, true]);
    assert_eq!(has("confidential: for nobody"), [true, false, false]);
    assert_eq!(has("confidential"), [true, false, true]);
}

#[test]
fn bad_settings_end_the_start_with_their_cause_and_make_no_folder() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("key"), "a key that is long enough to pass").unwrap();
    fs::write(folder.path().join("empty"), "\r\n").unwrap();
    for (flags, cause) in [
        ("--mesh-share /a", "give --mesh-key, or"),
        ("--mesh-key absent", "cannot read"),
        ("--mesh-key empty", "is empty"),
        ("--mesh-key key --mesh-listen 127.0.0.1:7421", "/ip4/127.0.0.1/tcp/7421"),
        ("--mesh-certificate key --mesh-private-key key --mesh-authority key", "holds no certificate"),
    ] {
        let mut command = serve_as_given(Path::new("data"), &Vec::from_iter(flags.split(' ')));
        let output = command.current_dir(&folder).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && said.contains(cause),
            "{flags}: {}: {said}",
            output.status
        );
        assert!(!folder.path().join("data").exists(), "{flags}");
    }
}
