//! A broker with a configuration file, and a log that can be read.

use std::fs::{self, File};

use tempfile::TempDir;

use super::*;

const COMMON: &str = "delivery.min_backoff = 0.05\ndelivery.max_backoff = 0.2\n";
const SUBSCRIPTIONS: &str =
    "\n[[subscription]]\nid = 'all'\ntopic = '/#'\n[[subscription]]\nid = 'errors'\ntopic = '/errors'\n";

/// It has the subscriptions `all` and `errors`. Subscribers may send to 127.0.0.1, and to no other address.
pub struct Site {
    broker: Option<Broker>,
    stopped: Option<TempDir>,
    /// The configuration is `config.toml` here.
    pub files: TempDir,
}

impl Site {
    /// Waits until each source is connected.
    pub fn start(config: &str) -> Self {
        let mut site = Self::new(config);
        site.resume();
        site.await_sources("connected");
        site
    }

    /// It is not running.
    pub fn new(config: &str) -> Self {
        let site =
            Self { broker: None, stopped: tempfile::tempdir().ok(), files: tempfile::tempdir().unwrap() };
        site.configure(config);
        site
    }

    /// For the next start.
    pub fn configure(&self, config: &str) {
        fs::write(self.files.path().join("config.toml"), [COMMON, config, SUBSCRIPTIONS].concat()).unwrap();
    }

    fn command(&self, data: &TempDir) -> std::process::Command {
        let mut command = serve(data.path(), &["--allow-outbound", "127.0.0.1"]);
        command.arg("--config").arg(self.files.path().join("config.toml"));
        command
    }

    pub fn resume(&mut self) {
        let data = self.stopped.take().unwrap();
        let (mut command, log) = (self.command(&data), self.files.path().join("log"));
        command
            .env("TRIPLEWIRE_LOG", "debug")
            .stderr(File::options().create(true).append(true).open(log).unwrap());
        self.broker = Some(Broker::launch(command, data));
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        let Broker { mut process, data, .. } = self.broker.take().unwrap();
        process.kill();
        self.stopped = Some(data);
    }

    /// Why a broker does not start with this configuration.
    pub fn refusal(config: &str) -> String {
        let site = Self::new(config);
        let mut command = site.command(site.stopped.as_ref().unwrap());
        let mut process =
            Process(command.stderr(File::create(site.files.path().join("log")).unwrap()).spawn().unwrap());
        assert_eq!(process.wait().code(), Some(2), "{}", site.log());
        assert!(!site.log().contains(PASSWORD), "{}", site.log());
        site.log()
    }

    pub fn process_id(&self) -> u32 {
        self.broker.as_ref().expect("the broker runs").process.0.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.files.path().join("log")).unwrap_or_default()).into_owned()
    }

    pub fn sources(&self) -> Vec<Value> {
        serde_json::from_value(self.get("/v1/gateways")["sources"].take()).unwrap()
    }

    pub fn await_sources(&self, state: &str) {
        eventually(&format!("each source is {state}"), || {
            self.sources().iter().all(|it| it["state"] == state)
        });
    }

    /// All the notifications of a subscription, once there are at least so many.
    pub fn notifications(&self, subscription: &str, count: usize) -> Vec<Value> {
        let mut all: Vec<Value> = Vec::new();
        eventually(&format!("{subscription} has {count} events"), || {
            let after =
                all.last().map_or_else(String::new, |last| format!("&after={}", text(&last["cursor"])));
            let mut page = self.get(&format!("/v1/subscriptions/{subscription}/events?limit=10000{after}"));
            all.append(page["events"].as_array_mut().unwrap());
            all.len() >= count
        });
        all
    }

    pub fn events(&self, count: usize) -> Vec<Value> {
        self.notifications("all", count)
    }

    /// The bodies of the error reports.
    pub fn reports(&self, count: usize) -> Vec<Value> {
        self.notifications("errors", count)
            .iter()
            .map(|it| serde_json::from_str(text(&it["body"])).unwrap())
            .collect()
    }

    pub fn shown(&self, subscription: &str) -> Value {
        self.get(&format!("/v1/subscriptions/{subscription}"))
    }

    pub fn await_delivery(&self, subscription: &str) {
        drains("all is delivered", || self.shown(subscription)["backlog"].as_u64().unwrap());
    }

    /// Waits until a subscription's last error names the cause.
    pub fn await_error(&self, subscription: &str, cause: &str) {
        let last = || self.shown(subscription)["last_error"]["detail"].take();
        eventually(&format!("{subscription} fails with {cause:?}"), || {
            last().as_str().is_some_and(|it| it.contains(cause))
        });
    }

    #[track_caller]
    pub fn assert_keeps_secrets(&self) {
        let paths = [
            "/v1/gateways",
            "/v1/subscriptions",
            "/v1/subscriptions/errors/events",
            "/v1/topics/",
            "/metrics",
        ];
        let shown = paths.map(|path| self.send(&format!("GET {path}"), &[], "").text());
        for shown in shown.into_iter().chain([self.log()]) {
            assert_eq!(shown.lines().find(|line| line.contains(PASSWORD)), None);
        }
    }
}

impl std::ops::Deref for Site {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.broker.as_ref().expect("the broker runs")
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.log()
                .lines()
                .filter(|line| !line.contains("DEBUG"))
                .take(60)
                .for_each(|line| eprintln!("{line}"));
        }
    }
}
