//! An outbox in and rows out, against PostgreSQL.

use std::fs;
use std::io::{Read, Write};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use super::*;

const NUMBERS: &str = "SELECT ?n { tw:this f:n ?n }";

/// Its user `app` has [`PASSWORD`] and owns the database `app`. The user `client` signs in there with a certificate.
pub struct Postgres {
    daemon: Daemon,
    port: u16,
    certificates: Certificates,
    /// The user and the group that it runs as, if the tests run as root.
    account: Option<(u32, u32)>,
}

fn program(name: &str) -> Command {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let found =
        versions.map(|version| version.unwrap().path().join("bin").join(name)).filter(|it| it.exists());
    let mut command = Command::new(found.max().unwrap_or_else(|| PathBuf::from(name)));
    command.env("LC_ALL", "C");
    command
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

impl Postgres {
    pub fn start() -> Self {
        let daemon = Daemon::new();
        let id =
            |flag| printed(Command::new("id").args([flag, "postgres"]).output().unwrap()).parse().unwrap();
        let account = (daemon.folder.path().metadata().unwrap().uid() == 0).then(|| (id("-u"), id("-g")));
        let mut server =
            Self { daemon, port: free_port(), certificates: Certificates::new(&["127.0.0.1"]), account };
        let mut initdb = server.command("initdb");
        initdb.args(["--no-sync", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--wal-segsize=1"]);
        printed(initdb.output().expect("scripts/test installs PostgreSQL"));

        // It takes only a key that is its own alone.
        let key = server.daemon.path("server.key");
        fs::copy(server.certificates.path("server.key"), &key).unwrap();
        fs::set_permissions(&key, PermissionsExt::from_mode(0o600)).unwrap();
        std::os::unix::fs::chown(&key, account.map(|(user, _)| user), None).unwrap();
        let [certificate, authority] =
            ["server.pem", "authority.pem"].map(|name| server.certificates.path(name));
        let settings = format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = ''\nfsync = off\nshared_buffers = 16MB\n\
            max_prepared_transactions = 1\nssl = on\nssl_key_file = '{key}'\nssl_cert_file = '{certificate}'\n\
            ssl_ca_file = '{authority}'\n",
            server.port
        );
        fs::write(server.daemon.path("data/postgresql.conf"), settings).unwrap();
        let rules =
            "host all postgres all trust\nhostssl all client all cert\nhost all app all scram-sha-256\n";
        fs::write(server.daemon.path("data/pg_hba.conf"), rules).unwrap();
        server.recover();
        let users = format!("CREATE USER app PASSWORD '{PASSWORD}'; CREATE USER client IN ROLE app");
        printed(server.psql("postgres", &[&users, "CREATE DATABASE app OWNER app STRATEGY file_copy"]));
        server
    }

    fn command(&self, name: &str) -> Command {
        let mut command = program(name);
        command.arg("-D").arg(self.daemon.path("data")).current_dir(self.daemon.folder.path());
        if let Some((user, group)) = self.account {
            command.uid(user).gid(group);
        }
        command
    }

    fn psql(&self, database: &str, commands: &[&str]) -> Output {
        let server =
            format!("host=127.0.0.1 port={} user=postgres dbname={database} sslmode=disable", self.port);
        let mut psql = program("psql");
        psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", &server]).env("PGCLIENTENCODING", "UTF8");
        psql.args(commands.iter().flat_map(|command| ["-c", *command])).output().unwrap()
    }

    /// Runs it as `app`, and gives a line for each row, with `|` between the columns.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        printed(self.psql("app", &["SET ROLE app", statements]))
    }

    pub fn url(&self, query: &str) -> String {
        format!("postgres://app:{PASSWORD}@127.0.0.1:{}/app?{query}", self.port)
    }

    fn source(&self, table: &str, keys: &str) -> String {
        format!("[[source]]\nfrom = '{}'\ntopic = '/in'\n{keys}\n", self.url(&format!("table={table}")))
    }

    fn await_rows(&self, query: &str, rows: &str) {
        eventually(&format!("{query} gives {rows}"), || self.sql(query) == rows);
    }
}

/// Its processes leave the group, and only this signal makes it end them and free their shared memory.
impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

impl Remote for Postgres {
    fn put(&mut self, Range { start, end }: Range<u64>) {
        let rows = format!("SELECT jsonb_build_object('n', n) FROM generate_series({start}, {end} - 1) n");
        self.sql(&format!("INSERT INTO outbox (payload) {rows}"));
    }

    fn take(&mut self) -> Vec<u64> {
        let rows = self.sql("WITH taken AS (UPDATE sent SET is_taken = true WHERE NOT is_taken RETURNING *) SELECT n FROM taken ORDER BY id");
        rows.lines().map(|line| line.parse().unwrap()).collect()
    }

    /// Each process ends where it is, and the next start recovers from the log.
    fn crash(&mut self) {
        self.daemon.end("QUIT");
    }

    fn recover(&mut self) {
        let command = self.command("postgres");
        self.daemon.start(command, self.port);
        eventually("it has recovered", || self.psql("postgres", &["SELECT 1"]).status.success());
    }
}

fn refused(site: &Site, subscription: Value, cause: &str) {
    let answer = site.send("POST /v1/subscriptions", &[JSON], subscription.to_string());
    assert!(answer.status == 400 && answer.text().contains(cause), "{}", answer.text());
    assert!(!answer.text().contains(PASSWORD));
}

fn publish(site: &Site, topic: &str, events: &[Value]) {
    let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
    site.send(&format!("POST /v1/topics{topic}"), &[LINES], lines).json(200);
}

#[test]
fn nothing_is_lost_or_repeated_through_kills() {
    let mut server = Postgres::start();
    server.sql("CREATE TABLE outbox (id serial PRIMARY KEY, payload jsonb)");
    let mut site = Site::start(&server.source("outbox", "interval = 0.02"));
    assert_eq!(brings_all_through_kills(&mut site, &mut server, 200), 0);
    server.await_rows("SELECT count(*) FROM outbox", "0");

    server.sql("CREATE TABLE sent (id serial, n int, uid text UNIQUE, is_taken bool DEFAULT false)");
    let mut site = Site::start("");
    let to = server.url("table=sent&uid_column=uid&on_conflict=ignore");
    site.subscribe(json!({"id": "out", "topic": "/out", "sparql": NUMBERS, "to": to}));
    assert_eq!(sends_all_through_kills(&mut site, &mut server, 200), 0);
}

/// One server does for all, since it is costly to make.
#[test]
fn an_outbox_comes_in_and_bindings_go_out() {
    let server = Postgres::start();
    late_commits_and_keys_used_again_come_at_once_on_notify(&server);
    a_row_that_was_not_cleared_comes_once(&server);
    columns_become_the_event_and_a_bad_row_blocks_nothing(&server);
    values_stay_values_and_a_bad_event_is_refused_alone(&server);
    what_the_owner_can_mend_is_retried(&server);
    tls_and_credentials_are_checked(&server);
}

fn late_commits_and_keys_used_again_come_at_once_on_notify(server: &Postgres) {
    server.sql("CREATE TABLE woken (id int PRIMARY KEY, n int)");
    let site = Site::start(&server.source("woken", "interval = 3600"));
    server.sql("BEGIN; INSERT INTO woken VALUES (1, 1); PREPARE TRANSACTION 'late'");
    server.sql("INSERT INTO woken VALUES (10, 10), (2, 2); NOTIFY woken");
    site.events(2);
    server.sql("COMMIT PREPARED 'late'");
    server.sql("NOTIFY woken");
    server.await_rows("SELECT count(*) FROM woken", "0");
    server.sql("INSERT INTO woken VALUES (1, 1); NOTIFY woken");
    let events = site.events(4);
    assert_eq!(Vec::from_iter(events.iter().map(number)), [2, 10, 1, 1]);
    assert_eq!(events[0]["body"], r#"{"id":2,"n":2}"#);

    let looping =
        json!({"sparql": NUMBERS, "to": server.url("table=public.woken").replace("127.0.0.1", "localhost")});
    refused(&site, looping, "a source of this broker reads that table");
}

fn a_row_that_was_not_cleared_comes_once(server: &Postgres) {
    server.sql(
        "CREATE TABLE kept (id int PRIMARY KEY, payload json, sent timestamptz CONSTRAINT stuck CHECK (sent IS NULL));
        INSERT INTO kept VALUES (1, '{\"n\": 1}')",
    );
    let mut site = Site::new(&server.source("kept", "done_column = 'sent'\ninterval = 0.02"));
    site.resume();
    eventually("it has read the row twice", || site.sources()[0]["retries"].as_u64() > Some(1));
    server.sql("ALTER TABLE kept DROP CONSTRAINT stuck; INSERT INTO kept VALUES (2, '{\"n\": 2}')");
    server.await_rows("SELECT count(sent) FROM kept", "2");
    assert_eq!(Vec::from_iter(site.events(2).iter().map(number)), [1, 2]);
}

fn columns_become_the_event_and_a_bad_row_blocks_nothing(server: &Postgres) {
    server.sql(
        r#"CREATE SCHEMA "Shop";
        CREATE TABLE "Shop"."Out box" (a uuid DEFAULT gen_random_uuid(), b int DEFAULT 0, at serial, body bytea, name text,
            kind text, labels jsonb, done bool, PRIMARY KEY (b, a));
        INSERT INTO "Shop"."Out box" (body, name, kind, labels) VALUES
            ('<order/>', 'o-1', 'text/xml', '{"tenant": "north", "try": 2, "none": null}'),
            ('{"n":', 'broken', 'application/json', NULL),
            (convert_to(repeat('x', 3000000), 'UTF8'), 'huge', NULL, NULL),
            (NULL, 'null', NULL, NULL),
            ('{}', 'listed', NULL, '[]'),
            ('<order/>', 'o-1', 'text/xml', '{"tenant": "north", "try": 2}'),
            ('\x00ff', NULL, 'image/png', NULL);
        CREATE TABLE letters (id int PRIMARY KEY, payload text);
        INSERT INTO letters VALUES (1, '<?xml version="1.0" encoding="ISO-8859-1"?><a>é</a>')"#,
    );
    let keys = "payload_column = 'body'\nid_column = 'name'\ncontent_type_column = 'kind'\n\
        headers_column = 'labels'\norder_column = 'at'\ndone_column = 'done'";
    let sources =
        server.source("Shop.Out%20box", keys) + &server.source("letters", "").replace("/in", "/letters");
    let site = Site::start(&format!("limits.request_bytes = 1000000\n{sources}"));
    server.await_rows(r#"SELECT count(*) FROM "Shop"."Out box" WHERE done"#, "7");
    let (events, letters): (Vec<_>, Vec<_>) =
        site.events(3).into_iter().partition(|event| event["topic"] == "/in");
    assert_eq!((text(&events[0]["id"]), text(&events[0]["content_type"])), ("o-1", "text/xml"));
    assert_eq!(
        events[0]["headers"],
        json!({"tenant": "north", "try": "2", "postgres-table": "Shop.Out box"})
    );
    assert_eq!((text(&events[1]["body_base64"]), events.len()), ("AP8=", 2));
    assert_eq!(letters[0]["content_type"], "application/xml; charset=utf-8");
    let reports = site.reports(4);
    let causes =
        [("broken", "line 1"), ("huge", "over the limit"), ("null", "is null"), ("listed", "no JSON object")];
    for (report, (id, cause)) in reports.iter().zip(causes) {
        assert!(report["event"]["id"] == id && text(&report["detail"]).contains(cause), "{report}");
    }
}

fn values_stay_values_and_a_bad_event_is_refused_alone(server: &Postgres) {
    server.sql(
        r#"CREATE TYPE mood AS ENUM ('calm');
        CREATE TABLE "Shop"."li""nes" (id serial, "order" text, "Price" numeric CHECK ("Price" > 0), due date, mood mood,
            UNIQUE ("order", "Price") DEFERRABLE INITIALLY DEFERRED)"#,
    );
    let site = Site::start("");
    let sparql = "SELECT ?order ?Price ?due ?mood { tw:this f:order ?order ; f:price ?Price \
        OPTIONAL { tw:this f:due ?due ; f:mood ?mood } }";
    let to = server.url("table=Shop.li%22nes");
    site.subscribe(json!({"id": "out", "topic": "/out", "sparql": sparql, "to": to}));
    let hostile = "'); DROP TABLE woken; -- $1 \\ é";
    let events = [
        json!({"order": "a", "price": [1.5, 2], "due": "2026-03-01", "mood": "calm"}),
        json!({"order": "half", "price": [3, -1]}),
        json!({"order": hostile, "price": 4, "due": null, "mood": null}),
        json!({"order": "wordy", "price": "five"}),
        json!({"order": "a", "price": 2}),
        json!({"order": "nul\u{0}", "price": 6}),
        json!({"order": "many", "price": Vec::from_iter(1..=2600)}),
    ];
    publish(&site, "/out", &events);
    site.await_delivery("out");
    let rows = server.sql(r#"SELECT "order", "Price", due, mood IS NULL FROM "Shop"."li""nes" WHERE "order" <> 'many' ORDER BY 2"#);
    assert_eq!(rows, format!("a|1.5|2026-03-01|f\na|2|2026-03-01|f\n{hostile}|4||t"));
    assert_eq!(server.sql(r#"SELECT count(*) FROM "Shop"."li""nes""#), "2603");
    for (report, state) in site.reports(4).iter().zip(["23514", "22P02", "23505", "22021"]) {
        assert!(text(&report["detail"]).contains(state), "{report}");
    }

    // The server quotes it, which is more than it may otherwise say.
    publish(&site, "/out", &[json!({"order": "long", "price": "x".repeat(9 << 20)})]);
    site.await_delivery("out");
    assert_eq!(site.shown("out")["counts"]["failed"], 5);

    refused(&site, json!({"topic": "/out", "to": to}), "needs a `SELECT`");
    refused(&site, json!({"sparql": "ASK {}", "to": to}), "needs a `SELECT`");
    refused(&site, json!({"sparql": NUMBERS, "to": to.clone() + "&uid_column=n"}), "`uid_column`");
    refused(
        &site,
        json!({"sparql": NUMBERS, "to": to.replace("127.0.0.1", "127.0.0.2")}),
        "a loopback address",
    );
}

fn what_the_owner_can_mend_is_retried(server: &Postgres) {
    let mut site = Site::new(&server.source("keyless", ""));
    site.resume();
    let to = server.url("table=later&uid_column=uid");
    site.subscribe(json!({"id": "out", "topic": "/out", "sparql": NUMBERS, "to": to}));
    site.publish("/out", 1);
    site.await_error("out", "relation \"later\" does not exist");
    server.sql("CREATE TABLE later (uid uuid); CREATE TABLE keyless (n int)");
    site.await_error("out", "column \"n\"");
    server.sql("ALTER TABLE later ADD n int");
    site.await_error("out", "the column \"uid\" must be `text`");
    server.sql("ALTER TABLE later ALTER uid TYPE varchar(40); REVOKE INSERT ON later FROM app");
    site.await_error("out", "permission denied");
    server.sql("GRANT INSERT ON later TO app");
    server.await_rows("SELECT n FROM later", "1");
    eventually("the source says why", || {
        site.sources()[0]["last_error"].to_string().contains("no primary key")
    });
    assert_eq!(site.reports(0), [] as [Value; 0]);

    // With a column that fits, a row's own fault is the event's.
    publish(&site, "/out", &[json!({"n": "two"})]);
    assert!(text(&site.reports(1)[0]["detail"]).contains("22P02"));
}

fn tls_and_credentials_are_checked(server: &Postgres) {
    server.sql("CREATE TABLE private (n int); CREATE TABLE sealed (n int PRIMARY KEY); INSERT INTO sealed VALUES (7)");
    let files = &server.certificates;
    let site =
        Site::start(&server.source("sealed", &format!("authorities = '{}'", files.path("authority.pem"))));
    assert_eq!(number(&site.events(1)[0]), 7);
    let is_tls = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE query LIKE '%\"sealed\"%' AND usename = 'app'";
    assert_eq!(server.sql(is_tls), "t");

    let (to, trusting) =
        (server.url("table=private&sslmode=require"), json!({"authorities": files.pem("authority.pem")}));
    let mut certified = trusting.clone();
    (certified["certificate"], certified["key"]) =
        (files.pem("client.pem").into(), files.pem("client.key").into());
    let cases = [
        ("right", to.clone(), trusting.clone(), None),
        ("certified", to.replace(&format!("app:{PASSWORD}"), "client"), certified, None),
        ("untrusted", to.clone(), json!({}), Some("UnknownIssuer")),
        ("misnamed", to.replace("127.0.0.1", "localhost"), trusting.clone(), Some("not valid for name")),
        (
            "wrong",
            to.replace(PASSWORD, &format!("{PASSWORD}2")),
            trusting,
            Some("password authentication failed"),
        ),
    ];
    for (id, to, login, _) in &cases {
        site.subscribe(json!({"id": id, "topic": "/out", "sparql": NUMBERS, "to": to, "login": login}));
    }
    site.publish("/out", 1);
    for (id, _, _, cause) in cases {
        cause.map_or_else(|| site.await_delivery(id), |cause| site.await_error(id, cause));
    }
    assert_eq!(server.sql("SELECT count(*) FROM private"), "2");
    site.assert_keeps_secrets();
}

#[test]
fn a_server_that_talks_without_end_is_cut_off() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (site, address) = (Site::start(""), listener.local_addr().unwrap());
    site.subscribe(
        json!({"id": "out", "sparql": NUMBERS, "to": format!("postgres://app@{address}?table=t")}),
    );
    site.publish("/out", 1);
    let (mut socket, _) = listener.accept().unwrap();
    socket.read_exact(&mut [0; 8]).unwrap();
    // A notice that claims to have 2 GiB.
    socket.write_all(b"N\x7f\xff\xff\xff").unwrap();
    let megabyte = vec![b'x'; 1 << 20];
    assert!((0..128).any(|_| socket.write_all(&megabyte).is_err()));
    site.await_error("out", "error communicating with the server");
}
