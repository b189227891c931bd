use std::fs::{self, File};
use std::path::Path;

use super::*;

#[test]
fn the_first_user_must_administer_and_closes_the_broker() {
    let broker = Broker::start(&[]);
    assert_eq!(broker.get("/v1/me")["name"], Value::Null);
    broker.send("POST /v1/users", &[], r#"{"name": "ada"}"#).problem(409, "must be an administrator");
    let stream = broker.stream("/v1/topics/t", &[]);

    let Guarded { broker, root } = Guarded::of(broker);
    root.publish("/t", 1);
    assert_ends(stream);
    let refusal = broker.send("GET /v1/me", &[], "");
    refusal.problem(401, "needs a password, a token or a client certificate");
    assert!(refusal.header("www-authenticate").starts_with("Basic realm="));
    root.ask("DELETE /v1/users/root").problem(409, "last administrator");
    root.call("PATCH /v1/users/root", json!({"permissions": {}})).problem(409, "last administrator");
}

#[test]
fn users_and_revocations_outlive_a_crash() {
    let site = Guarded::start();
    let ada = site.user("ada", json!({"publish": ["t/#"], "create": ["/t/#"]}));
    let revoked = Caller::bearer(&site.broker, &ada.token("ada", "second"));
    assert_eq!(ada.ask("DELETE /v1/users/ada/tokens/second").status, 204);

    let broker = site.broker.restart(&[]);
    assert_eq!(ada.at(&broker).get("/v1/me")["permissions"]["publish"], json!(["/t/#"]));
    revoked.at(&broker).ask("GET /v1/me").problem(401, "unknown or revoked");
    broker.send("GET /v1/me", &[], "").problem(401, "needs a password");
    let root = Caller::basic(&broker, "root", PASSWORD);
    let query = r#"ASK { GRAPH tw:envelope { tw:this tw:publisher "ada" } }"#;
    root.subscribe(json!({"id": "hers", "sparql": query}));
    ada.at(&broker).publish("/t", 1);
    root.publish("/t", 2);
    assert_eq!(numbers(&root.pull("hers")), [1]);
}

#[test]
fn bad_credentials_and_bad_users_are_refused_with_the_cause() {
    let Guarded { broker, root } = Guarded::start();
    for name in ["root", "nobody", "", "@guest"] {
        Caller::basic(&broker, name, "wrong").ask("GET /v1/me").problem(401, "name or the password is wrong");
    }
    for (header, cause) in
        [("Basic !", "base64"), ("Digest x", "`Basic` or `Bearer`"), ("Bearer x", "unknown")]
    {
        broker.send("GET /v1/me", &[("Authorization", header)], "").problem(401, cause);
    }
    for (user, status, cause) in [
        (json!({"name": "root"}), 409, "exists"),
        (json!({"name": ""}), 400, "cannot name a user"),
        (json!({"name": "@guest"}), 400, "cannot name a user"),
        (json!({"name": "a\nb"}), 400, "cannot name a user"),
        (json!({"name": "a:b", "password": PASSWORD}), 400, "colon"),
        (json!({"name": "a", "password": "short"}), 400, "8 to 1024 bytes"),
        (json!({"name": "a", "password": 12345678}), 400, "`password` a string"),
        (json!({"name": "a", "permissions": {"publish": ["/#/a"]}}), 400, "`publish`"),
        (json!({"name": "a", "permissions": {"read": []}}), 400, "unknown field `read`"),
        (json!({"name": "a", "quotas": {"event_rate": 0}}), 400, "nonzero"),
    ] {
        root.call("POST /v1/users", user).problem(status, cause);
    }
    root.call("PATCH /v1/users/root", json!({"revoke": {"publish": ["/a"]}}))
        .problem(400, "no filter \"/a\"");
    let lasting = json!({"name": "lasting", "expires_in": u64::MAX});
    let token = root.call("POST /v1/users/root/tokens", lasting).json(201);
    Caller::bearer(&broker, text(&token["token"])).get("/v1/me");
}

#[test]
fn a_user_manages_their_own_credentials_and_gains_nothing_by_it() {
    let site = Guarded::start();
    let by_token = site.user("ada", json!({}));
    site.change("ada", json!({"password": PASSWORD}));
    let ada = Caller::basic(&site.broker, "ada", PASSWORD);
    let new = json!({"password": "battery staple"});

    ada.call("PATCH /v1/users/ada", json!({"grant": {"publish": ["/#"]}})).problem(403, "`administer`");
    ada.call("PATCH /v1/users/ada", json!({"quotas": {}})).problem(403, "`administer`");
    by_token.call("PATCH /v1/users/ada", new.clone()).problem(403, "`administer`");
    ada.send("GET /v1/me", &[("Act-As", "root")], "").problem(403, "`administer`");
    ada.call("PATCH /v1/users/ada", new).json(200);
    ada.ask("GET /v1/me").problem(401, "wrong");
    assert_eq!(Caller::basic(&site.broker, "ada", "battery staple").get("/v1/me")["name"], "ada");

    let brief =
        by_token.call("POST /v1/users/ada/tokens", json!({"name": "brief", "expires_in": 600})).json(201);
    let heir = Caller::bearer(&site.broker, text(&brief["token"]));
    let heir = heir.call("POST /v1/users/ada/tokens", json!({"name": "heir"})).json(201);
    assert_eq!(text(&heir["expires"]), text(&brief["expires"]));
}

#[test]
fn a_namesake_inherits_nothing() {
    let site = Guarded::start();
    let ada = site.user("ada", json!({"subscribe": ["/#"]}));
    ada.subscribe(json!({"id": "s", "topic": "/t"}));
    assert_eq!(site.root.ask("DELETE /v1/users/ada").status, 204);
    assert_eq!(site.root.try_publish("/t", 1).json(200)["events"][0]["matched"], 0);
    site.user("ada", json!({"subscribe": ["/#"]}))
        .ask("GET /v1/subscriptions/s")
        .problem(404, "no subscription");
    ada.ask("GET /v1/me").problem(401, "revoked");
}

#[test]
fn guessing_is_slowed_and_others_go_on() {
    let Guarded { broker, root } = Guarded::start();
    let guess = |name: &str| Caller::basic(&broker, name, "a guess").ask("GET /v1/me");
    eventually("one name's guesses are refused", || guess("ada").status == 429);
    let (mut names, mut last) = (0.., None);
    eventually("guesses at new names are refused", || {
        last.insert(guess(&format!("user{}", names.next().unwrap()))).status == 429
    });
    assert!(last.unwrap().header("retry-after").parse::<u32>().is_ok());
    root.publish("/t", 1);
    // Only a password that needs no hash can pass now.
    Caller::basic(&broker, "root", PASSWORD).publish("/t", 2);
}

fn contents(folder: &Path) -> Vec<u8> {
    let read = |path: &Path| if path.is_dir() { contents(path) } else { fs::read(path).unwrap_or_default() };
    fs::read_dir(folder).unwrap().flat_map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn no_secret_reaches_the_log_the_store_or_a_subscriber() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = serve(&folder.path().join("data"), &[]);
    command.env("TRIPLEWIRE_LOG", "trace").stderr(File::create(folder.path().join("log")).unwrap());
    let Guarded { mut broker, root } = Guarded::of(Broker::launch(command, folder));
    let (basic, wrong) = (Caller::basic(&broker, "root", PASSWORD), Caller::bearer(&broker, "tw_mistyped"));
    let ticket = root.ask("POST /v1/tickets").json(201)["ticket"].take();

    root.subscribe(json!({"id": "s", "topic": "/t"}));
    basic.send("POST /v1/topics/t", &[JSON, ("Cookie", "session=crumbs")], r#"{"n": 1}"#).json(200);
    root.publish("/t", 2);
    let mut shown = Vec::new();
    for (secret, status) in [(root.secret(), 200), (text(&ticket), 200), (wrong.secret(), 401)] {
        let answer = broker.send(&format!("GET /v1/subscriptions/s/events?access_token={secret}"), &[], "");
        assert_eq!(answer.status, status);
        shown.extend(answer.body);
    }
    for path in ["/v1/users", "/v1/users/root/tokens", "/metrics"] {
        shown.extend(root.ask(&format!("GET {path}")).body);
    }
    let holds = |bytes: &[u8], part: &str| memchr::memmem::find(bytes, part.as_bytes()).is_some();
    assert!(!holds(&shown, "$argon2"));

    broker.process.kill();
    let all = [contents(broker.data.path()), shown].concat();
    assert!(holds(&all, "$argon2id$") && holds(&all, r#"made the token "first" of "root""#));
    for secret in [PASSWORD, basic.secret(), root.secret(), text(&ticket), wrong.secret(), "crumbs"] {
        assert!(!holds(&all, secret), "{secret}");
    }
}
