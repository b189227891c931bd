//! A broker process, and a client that speaks plain HTTP/1.0 to it.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_triplewire");
pub const JSON: (&str, &str) = ("Content-Type", "application/json");
pub const LINES: (&str, &str) = ("Content-Type", "application/x-ndjson");
/// A budget that a costly pattern uses up at once. `budgets` tries the default.
pub const FEW_STEPS: (&str, &str) = ("LIMITS_STEPS", "100000");
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub type Headers<'a> = &'a [(&'a str, &'a str)];

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// For a backlog, which takes as long as the machine needs: the patience starts anew whenever less is left than ever.
pub fn drains(what: &str, mut left: impl FnMut() -> u64) {
    let mut least = u64::MAX;
    while least > 0 {
        let before = least;
        eventually(what, || {
            least = left().min(before);
            least < before
        });
    }
}

/// A child that is killed when a test ends, however it ends.
pub struct Process(pub Child);

impl Process {
    pub fn kill(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process ended", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }

    pub fn terminate(&mut self) -> ExitStatus {
        let sent = Command::new("sh").args(["-c", r#"kill -TERM "$0""#, &self.0.id().to_string()]).status();
        assert!(sent.unwrap().success());
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// On the [back end](super::back_end) that the tests are run on.
pub fn serve(data: &Path, flags: &[&str]) -> Command {
    let mut command = serve_as_given(data, flags);
    command.args(super::back_end::nats_for(data).map(|url| format!("--nats={url}")));
    command
}

pub fn serve_as_given(data: &Path, flags: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(["serve", "--listen", "127.0.0.1:0", "--data"]).arg(data).args(flags);
    command
}

/// Keeps a broker's routine log out of the tests' output.
pub fn quiet(mut command: Command) -> Command {
    command.env("TRIPLEWIRE_LOG", "warn");
    command
}

pub struct Broker {
    pub process: Process,
    pub client: Client,
    pub data: TempDir,
}

impl Broker {
    pub fn start(flags: &[&str]) -> Self {
        let data = tempfile::tempdir().unwrap();
        Self::launch(quiet(serve(data.path(), flags)), data)
    }

    /// With settings as variables, less `TRIPLEWIRE_`.
    pub fn start_with(settings: Headers) -> Self {
        let data = tempfile::tempdir().unwrap();
        let mut command = quiet(serve(data.path(), &[]));
        command.envs(settings.iter().map(|(name, value)| (format!("TRIPLEWIRE_{name}"), value)));
        Self::launch(command, data)
    }

    pub fn launch(mut command: Command, data: TempDir) -> Self {
        let mut process = Process(command.stdout(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("listening on http://").expect("the broker starts");
        Self { process, client: Client { address: address.into() }, data }
    }

    /// The folder that has its SQLite files.
    pub fn store(&self) -> PathBuf {
        Some(self.data.path().join("views/1")).filter(|view| view.exists()).unwrap_or(self.data.path().into())
    }

    /// `kill -9`, and a new start on the same folder.
    pub fn restart(self, flags: &[&str]) -> Self {
        drop(self.process);
        Self::launch(quiet(serve(self.data.path(), flags)), self.data)
    }
}

impl std::ops::Deref for Broker {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

#[derive(Clone)]
pub struct Client {
    pub address: String,
}

impl Client {
    /// Sends a request, and leaves its response unread.
    pub fn begin(&self, request: &str, headers: Headers, body: &[u8]) -> io::Result<Connection> {
        self.connect()?.request(request, headers, body)
    }

    pub fn connect(&self) -> io::Result<Connection> {
        let socket = TcpStream::connect(&self.address)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Connection(BufReader::new(socket)))
    }

    pub fn send(&self, request: &str, headers: Headers, body: impl AsRef<[u8]>) -> Response {
        self.begin(request, headers, body.as_ref()).and_then(Connection::response).unwrap()
    }

    pub fn get(&self, path: &str) -> Value {
        self.send(&format!("GET {path}"), &[], "").json(200)
    }

    pub fn subscribe(&self, subscription: Value) {
        self.send("POST /v1/subscriptions", &[JSON], subscription.to_string()).json(201);
    }

    /// Publishes `{"n": n}`, and gives its receipt.
    pub fn publish(&self, topic: &str, n: u64) -> Value {
        self.send(&format!("POST /v1/topics{topic}"), &[JSON], json!({"n": n}).to_string()).json(200)["events"][0].take()
    }

    pub fn pull(&self, id: &str) -> Value {
        self.get(&format!("/v1/subscriptions/{id}/events?limit=10000"))
    }

    /// `verb` is `pause` or `resume`.
    pub fn steer(&self, id: &str, verb: &str) {
        assert_eq!(self.send(&format!("POST /v1/subscriptions/{id}/{verb}"), &[], "").status, 204);
    }

    pub fn is_kept(&self, uid: &Value) -> bool {
        self.send(&format!("GET /v1/events/{}", text(uid)), &[], "").status == 200
    }

    pub fn acknowledge(&self, id: &str, cursor: &Value) -> Response {
        self.send(&format!("POST /v1/subscriptions/{id}/ack"), &[], json!({"cursor": cursor}).to_string())
    }

    pub fn stream(&self, path: &str, headers: Headers) -> Connection {
        let headers = [&[("Accept", "text/event-stream")], headers].concat();
        let mut connection = self.begin(&format!("GET {path}"), &headers, b"").unwrap();
        let head = connection.head().unwrap();
        assert_eq!((head.status, head.header("content-type")), (200, "text/event-stream"));
        assert_eq!(head.header("x-accel-buffering"), "no");
        connection
    }
}

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    /// For a client that gives up sooner.
    pub fn within(self, patience: Duration) -> io::Result<Self> {
        self.0.get_ref().set_read_timeout(Some(patience)).map(|()| self)
    }

    pub fn request(mut self, request: &str, headers: Headers, body: &[u8]) -> io::Result<Self> {
        let mut head = format!("{request} HTTP/1.0\r\n");
        head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        if !body.is_empty() {
            head += &format!("Content-Length: {}\r\n", body.len());
        }
        self.0.get_mut().write_all(&[head.as_bytes(), b"\r\n", body].concat())?;
        Ok(self)
    }

    /// The lines up to the next empty one.
    fn block(&mut self) -> io::Result<Vec<String>> {
        (&mut self.0).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty)).collect()
    }

    fn head(&mut self) -> io::Result<Response> {
        let lines = self.block()?;
        let status = lines.first().and_then(|line| line.split(' ').nth(1)?.parse().ok());
        Ok(Response {
            status: status.ok_or(io::ErrorKind::UnexpectedEof)?,
            headers: fields(&lines),
            body: Vec::new(),
        })
    }

    pub fn response(mut self) -> io::Result<Response> {
        let mut response = self.head()?;
        self.0.read_to_end(&mut response.body)?;
        Ok(response)
    }

    /// The fields of the stream's next frame, of which there are none once it has ended.
    pub fn frame(&mut self) -> BTreeMap<String, String> {
        let start = Instant::now();
        loop {
            let lines = self.block().unwrap();
            if lines != [":"] {
                return fields(&lines);
            }
            assert!(start.elapsed() < PATIENCE, "the stream has only heartbeats");
        }
    }

    /// The data of the next frame, which must be of this kind; a notification has none.
    pub fn event(&mut self, kind: Option<&str>) -> Value {
        let frame = self.frame();
        assert_eq!(frame.get("event").map(String::as_str), kind, "{frame:?}");
        let data: Value = serde_json::from_str(&frame["data"]).unwrap();
        assert_eq!(frame.get("id").map(String::as_str), data["cursor"].as_str());
        data
    }
}

fn fields(lines: &[String]) -> BTreeMap<String, String> {
    lines
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

pub struct Response {
    pub status: u16,
    headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Asserts that this is a problem whose detail names `cause`.
    #[track_caller]
    pub fn problem(&self, status: u16, cause: &str) -> Value {
        let problem = self.json(status);
        assert_eq!(self.header("content-type"), "application/problem+json");
        assert_eq!(problem["status"], status);
        assert!(problem["detail"].as_str().unwrap().contains(cause), "{problem} does not name {cause:?}");
        problem
    }
}

/// The `n` in a notification's body.
pub fn number(notification: &Value) -> u64 {
    serde_json::from_str::<Value>(text(&notification["body"])).unwrap()["n"].as_u64().unwrap()
}

pub fn numbers(page: &Value) -> Vec<u64> {
    page["events"].as_array().unwrap().iter().map(number).collect()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

pub fn escape(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}
