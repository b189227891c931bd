//! Real brokers that send to and follow one another.

mod arrivals;
mod crashes;
mod crossing;
mod formats;
mod sources;

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::service::harness::*;
use crate::service::values::with;

const SHIPMENT: &str = "application/vnd.triplewire.events+json";

/// An address that stays while the broker behind it comes and goes.
#[derive(Clone)]
struct Door {
    address: String,
    behind: Arc<Mutex<Option<String>>>,
}

impl Door {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let door = Self { address: listener.local_addr().unwrap().to_string(), behind: Arc::default() };
        let behind = door.behind.clone();
        std::thread::spawn(move || {
            for outer in listener.incoming().flatten() {
                // Under the lock, so that the port is still the broker's.
                let inner = behind.lock().unwrap().as_ref().map(TcpStream::connect);
                let Some(Ok(inner)) = inner else { continue };
                let copies = (inner.try_clone().unwrap(), outer.try_clone().unwrap());
                for (mut from, mut to) in [copies, (outer, inner)] {
                    std::thread::spawn(move || {
                        let _ = to.set_nodelay(true);
                        let _ = std::io::copy(&mut from, &mut to);
                        let _ = to.shutdown(Shutdown::Both);
                    });
                }
            }
        });
        door
    }

    fn url(&self, topic: &str) -> String {
        format!("http://{}/v1/topics{topic}", self.address)
    }

    fn source(&self, from: &str, topic: &str) -> String {
        format!("[[source]]\nfrom = '{}'\ntopic = '{topic}'\n", self.url(from))
    }
}

/// A broker with the subscriptions `all` and `errors`. Its log is a file.
struct Node {
    door: Door,
    broker: Option<Broker>,
}

impl Node {
    fn start(config: &str) -> Self {
        Self::behind(Door::new(), config)
    }

    fn behind(door: Door, config: &str) -> Self {
        let mut node = Self { door, broker: None };
        node.launch(tempfile::tempdir().unwrap(), config);
        node
    }

    fn launch(&mut self, folder: TempDir, config: &str) {
        let (file, log) = (folder.path().join("t.toml"), folder.path().join("log"));
        let declared =
            "[[subscription]]\nid = 'all'\ntopic = '/#'\n[[subscription]]\nid = 'errors'\ntopic = '/errors'";
        let delivery = "[delivery]\nmin_backoff = 0.01\nmax_backoff = 0.05";
        std::fs::write(&file, format!("{config}\n{delivery}\n{declared}")).unwrap();
        let flags = ["--config", file.to_str().unwrap(), "--allow-outbound", "127.0.0.1"];
        let mut command = serve(&folder.path().join("data"), &flags);
        command.stderr(std::fs::File::options().create(true).append(true).open(log).unwrap());
        let broker = Broker::launch(command, folder);
        *self.door.behind.lock().unwrap() = Some(broker.address.clone());
        self.broker = Some(broker);
    }

    /// With `kill -9`.
    fn kill(&mut self) -> TempDir {
        *self.door.behind.lock().unwrap() = None;
        let Broker { process, data, .. } = self.broker.take().unwrap();
        drop(process);
        data
    }

    fn restart(&mut self, config: &str) {
        let folder = self.kill();
        self.launch(folder, config);
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.broker.as_ref().unwrap().data.path().join("log")).unwrap()
    }

    fn backlog(&self, id: &str) -> u64 {
        self.get(&format!("/v1/subscriptions/{id}"))["backlog"].as_u64().unwrap()
    }

    /// The ids of its routes, and of the subscriptions that sources keep here.
    fn links(&self) -> Vec<String> {
        let listed = self.get("/v1/subscriptions");
        let ids = listed["subscriptions"].as_array().unwrap().iter().map(|one| text(&one["id"]).to_owned());
        ids.filter(|id| id.starts_with("source-") || id.starts_with("to-")).collect()
    }

    /// What a subscription holds once it has at least so many events, in the form that brokers exchange.
    fn shipped(&self, id: &str, count: usize) -> Vec<Value> {
        drains(&format!("{id} has {count} events"), || (count as u64).saturating_sub(self.backlog(id)));
        let (mut events, mut after) = (Vec::new(), String::new());
        loop {
            let request = format!("GET /v1/subscriptions/{id}/events?limit=10000{after}");
            let mut page = self.send(&request, &[("Accept", SHIPMENT)], "").json(200);
            after = format!("&after={}", text(&page["cursor"]));
            match page["events"].as_array_mut().unwrap() {
                more if more.is_empty() => return events,
                more => events.append(more),
            }
        }
    }

    /// The bodies of at least so many error reports.
    fn reports(&self, count: usize) -> Vec<Value> {
        let body = |report: &Value| serde_json::from_str(text(&report["body"])).unwrap();
        self.shipped("errors", count).iter().map(body).collect()
    }

    fn metric(&self, name: &str) -> u64 {
        let (all, name) = (self.send("GET /metrics", &[], "").text(), format!("triplewire_{name}"));
        let samples = all.lines().filter(|line| line.starts_with(&name));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    fn await_sources(&self, count: usize) {
        eventually("the sources are connected", || self.metric("source_connected") == count as u64);
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        *self.door.behind.lock().unwrap() = None;
    }
}

impl std::ops::Deref for Node {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.broker.as_ref().unwrap()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Push,
    Raw,
    Pull,
    /// To `/kn`, with no format.
    KnowNow,
    Format(&'static str),
}

/// A broker for each of `settings`, and for each edge a link from one's `/t` to another's. It gives their files too.
fn network(settings: &[&str], edges: &[(usize, usize, Way)]) -> (Vec<Node>, Vec<String>) {
    let doors: Vec<_> = settings.iter().map(|_| Door::new()).collect();
    let mut configs: Vec<_> = settings.iter().map(|own| format!("{own}\n")).collect();
    for &(from, to, way) in edges {
        let route =
            format!("[[subscription]]\nid = 'to-{to}'\ntopic = '/t'\nto = '{}'\n", doors[to].url("/t"));
        match way {
            Way::Push => configs[from] += &route,
            Way::Raw => configs[from] += &(route + "format = 'raw'\n"),
            Way::KnowNow => configs[from] += &route.replace("/v1/topics", "/kn"),
            Way::Format(format) => configs[from] += &format!("{route}format = '{format}'\n"),
            Way::Pull => configs[to] += &doors[from].source("/t", "/t"),
        }
    }
    let nodes: Vec<_> =
        doors.into_iter().zip(&configs).map(|(door, config)| Node::behind(door, config)).collect();
    for (node, config) in nodes.iter().zip(&configs) {
        node.await_sources(config.matches("[[source]]").count());
    }
    (nodes, configs)
}

fn circle(way: Way, settings: [&str; 2]) -> Vec<Node> {
    network(&settings, &[(0, 1, way), (1, 0, way)]).0
}

/// Returns once no event is on its way, so that what is not there by then never comes.
fn settle(nodes: &[Node]) {
    let heads = || nodes.iter().map(|node| node.metric("store_head")).collect::<Vec<_>>();
    let owed = |node: &Node| node.links().iter().map(|id| node.backlog(id)).sum::<u64>();
    drains("the links are idle", || {
        let before = heads();
        nodes.iter().map(owed).sum::<u64>() + u64::from(heads() != before)
    });
}

/// An event as a broker would send it, with `{"n": n}` for its body and a uid that ends in `n`.
fn event(n: u64) -> Value {
    let uid = format!("01a2ac500000{n:028x}");
    json!({"uid": uid, "id": uid, "origin": "far", "hops": 1, "content_type": JSON.1, "body": json!({"n": n}).to_string()})
}

/// Gives the refusals.
fn ship(to: &Client, topic: &str, events: &[Value]) -> Vec<Value> {
    let (request, body) = (format!("POST /v1/topics{topic}"), json!({"events": events}).to_string());
    to.send(&request, &[("Content-Type", SHIPMENT)], body).json(200)["refused"].as_array().unwrap().clone()
}

fn numbers_of(events: &[Value]) -> Vec<u64> {
    events.iter().map(number).collect()
}

/// Closes an open broker, with an administrator and the user `far`. It gives what authorizes each.
fn close(node: &Client, permissions: Value) -> [String; 2] {
    use base64::Engine;
    let root = json!({"name": "root", "password": "correct horse", "permissions": {"administer": ["/#"]}});
    node.send("POST /v1/users", &[], root.to_string()).json(201);
    let basic = format!("Basic {}", base64::prelude::BASE64_STANDARD.encode("root:correct horse"));
    let call = |request: &str, body: Value| {
        node.send(request, &[("Authorization", &basic), JSON], body.to_string()).json(201)
    };
    call("POST /v1/users", json!({"name": "far", "permissions": permissions}));
    ["root", "far"].map(|user| {
        format!(
            "Bearer {}",
            text(&call(&format!("POST /v1/users/{user}/tokens"), json!({"name": "test"}))["token"])
        )
    })
}
