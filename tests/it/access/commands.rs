use std::fs::{self, File};
use std::process::Stdio;

use tempfile::TempDir;

use super::*;
use crate::program::{Run, command_in, folder};

/// The line is split at spaces.
pub(super) fn run(folder: &TempDir, environment: Headers, line: &str, input: &str) -> Run {
    let path = folder.path().join("input");
    fs::write(&path, input).unwrap();
    let mut command = command_in(folder);
    command.args(line.split(' ')).envs(environment.iter().copied());
    command.stdin(Stdio::from(File::open(path).unwrap())).output().unwrap().into()
}

impl Run {
    #[track_caller]
    pub(super) fn succeeded(self) -> String {
        assert_eq!(self.status, 0, "{}", self.diagnostics);
        self.output
    }

    #[track_caller]
    pub(super) fn failed(self, status: i32, cause: &str) {
        assert!(
            self.status == status && self.diagnostics.contains(cause),
            "{}: {}",
            self.status,
            self.diagnostics
        );
    }
}

#[test]
fn a_stopped_brokers_folder_takes_users_and_gives_them_up() {
    let files = folder(&[]);
    let here = |line: &str, input: &str| run(&files, &[], &format!("{line} --data data"), input);
    here("user list", "").failed(2, "no data folder");
    here("user add root --admin", "").failed(2, "standard input");
    here("user add root --admin", &format!("{PASSWORD}\r\n")).succeeded();
    let token = here("token add root laptop", "").succeeded();

    let broker = Broker::launch(serve(&files.path().join("data"), &[]), folder(&[]));
    broker.send("GET /v1/me", &[], "").problem(401, "needs a password");
    Caller::basic(&broker, "root", PASSWORD).subscribe(json!({"id": "s", "topic": "/t"}));
    assert_eq!(Caller::bearer(&broker, token.trim()).get("/v1/me")["name"], "root");
    here("user delete root", "").failed(1, "--url");

    drop(broker);
    here("user delete root", "").failed(0, "no user is left");
    let broker = Broker::launch(serve(&files.path().join("data"), &[]), folder(&[]));
    assert_eq!(broker.publish("/t", 1)["matched"], 0);
}

#[test]
fn commands_manage_a_running_broker_and_sign_in_to_it() {
    let (broker, files) = (Broker::start(&[]), folder(&[("password", "correct horse\n")]));
    let url = ("TRIPLEWIRE_URL", &*broker.address);
    let anyone = |line: &str, input: &str| run(&files, &[url], line, input);
    let signed_in = [url, ("TRIPLEWIRE_USER", "root"), ("TRIPLEWIRE_PASSWORD", PASSWORD)];
    let root = |line: &str| run(&files, &signed_in, line, "").succeeded();
    anyone("user add root --admin", PASSWORD).succeeded();
    anyone("user list", "").failed(1, "--token-file");

    root("user add ada/ü --no-password --publish /t --create /t --publish /u");
    root("user grant ada/ü --subscribe /t");
    root("user revoke ada/ü --publish /u");
    root("user quota ada/ü --subscriptions 5");
    let users: Vec<Value> =
        root("user list").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let permissions = json!({"publish": ["/t"], "subscribe": ["/t"], "create": ["/t"], "administer": []});
    assert_eq!((users.len(), &users[0]["permissions"]), (2, &permissions));
    assert_eq!(users[0]["quotas"]["subscriptions"], 5);

    let token = root("token add ada/ü script");
    fs::write(files.path().join("token"), &token).unwrap();
    Caller::bearer(&broker, token.trim()).subscribe(json!({"id": "s", "topic": "/t"}));
    anyone("pub /t --token-file token", r#"{"n": 1}"#).succeeded();
    anyone("pub /t --user root --password-file password", r#"{"n": 2}"#).succeeded();
    anyone("pub /u --token-file token", "{}").failed(1, "`publish` on /u");
    anyone("pub /t --user root", "{}").failed(2, "TRIPLEWIRE_PASSWORD");
    let read =
        run(&files, &[url, ("TRIPLEWIRE_TOKEN", token.trim())], "sub --id s --count 2", "").succeeded();
    assert_eq!(
        read.lines().map(|line| number(&serde_json::from_str(line).unwrap())).collect::<Vec<_>>(),
        [1, 2]
    );
    root("ontology list");

    root("token delete ada/ü script");
    anyone("sub /t --token-file token", "").failed(1, "revoked");
}
