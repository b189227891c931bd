//! A RabbitMQ on free loopback ports, and a client of it.

use std::fs;
use std::process::Command;

use lapin::message::Delivery;
use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Connection};
use tokio::runtime::Runtime;

use super::*;

pub const MOST_MESSAGE_BYTES: usize = 100_000;

/// It has `guest` in the virtual host `/`, and `ada`, with [`PASSWORD`], in `books`. TLS needs a client's certificate.
pub struct Rabbit {
    pub port: u16,
    pub tls_port: u16,
    pub certificates: Certificates,
    server: Daemon,
    /// Erlang's name server, which would otherwise be the machine's, and outlive the test.
    _epmd: Daemon,
    epmd_port: u16,
}

impl Rabbit {
    pub fn start() -> Self {
        let ([port, tls_port, epmd_port], mut epmd) = ([(); 3].map(|()| free_port()), Daemon::new());
        let mut command = Command::new("epmd");
        command.args(["-address", "127.0.0.1", "-port", &epmd_port.to_string()]);
        epmd.start(command, epmd_port);

        let (server, certificates) = (Daemon::new(), Certificates::new(&["127.0.0.1"]));
        let user = |name, password| json!({"name": name, "password": password, "tags": []});
        let may = |user, vhost| json!({"user": user, "vhost": vhost, "configure": ".*", "write": ".*", "read": ".*"});
        let definitions = json!({
            "vhosts": [{"name": "/"}, {"name": "books"}],
            "users": [user("guest", "guest"), user("ada", PASSWORD)],
            "permissions": [may("guest", "/"), may("ada", "books")],
        });
        fs::write(server.path("definitions.json"), definitions.to_string()).unwrap();
        let [authority, certificate, key] =
            ["authority.pem", "server.pem", "server.key"].map(|name| certificates.path(name));
        // In Erlang's terms, since translating the newer format costs seconds.
        let config = format!(
            r#"[{{rabbit, [{{tcp_listeners, [{{"127.0.0.1", {port}}}]}}, {{ssl_listeners, [{{"127.0.0.1", {tls_port}}}]}},
                {{ssl_options, [{{cacertfile, {authority:?}}}, {{certfile, {certificate:?}}}, {{keyfile, {key:?}}},
                                {{verify, verify_peer}}, {{fail_if_no_peer_cert, true}}]}},
                {{load_definitions, {:?}}}, {{max_message_size, {MOST_MESSAGE_BYTES}}},
                {{vm_memory_high_watermark, 1.0}}, {{disk_free_limit, 1000000}}]}}]."#,
            server.path("definitions.json")
        );
        fs::write(server.path("rabbitmq.config"), config).unwrap();
        fs::write(server.path("plugins"), "[].").unwrap();
        let mut rabbit = Self { port, tls_port, certificates, server, _epmd: epmd, epmd_port };
        rabbit.resume();
        rabbit
    }

    pub fn resume(&mut self) {
        let mut command = Command::new("/usr/lib/rabbitmq/bin/rabbitmq-server");
        let files = [
            ("CONFIG_FILE", "rabbitmq.config"),
            ("CONF_ENV_FILE", "none"),
            ("ADVANCED_CONFIG_FILE", "none.config"),
            ("ENABLED_PLUGINS_FILE", "plugins"),
            ("MNESIA_BASE", "data"),
            ("LOG_BASE", "logs"),
        ];
        let machine = "+S 1:1 +SDcpu 1:1 +SDio 2 +sbwt none +sbwtdcpu none +sbwtdio none \
                       -kernel inet_dist_use_interface {127,0,0,1}";
        command
            .envs(files.map(|(name, file)| (format!("RABBITMQ_{name}"), self.server.path(file))))
            .env("HOME", self.server.folder.path())
            .env("RABBITMQ_NODENAME", format!("rabbit{}@localhost", self.port))
            .env("RABBITMQ_DIST_PORT", free_port().to_string())
            .env("RABBITMQ_LOGS", "-")
            .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", machine)
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_EPMD_PORT", self.epmd_port.to_string())
            // The script then becomes the server, and does not stay as its parent.
            .env("RUNNING_UNDER_SYSTEMD", "true");
        self.server.start(command, self.port);
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.server.end("KILL");
    }

    pub fn signal(&self, name: &str) {
        self.server.signal(name);
    }

    /// For `guest`.
    pub fn url(&self, query: &str) -> String {
        format!("amqp://127.0.0.1:{}/?{query}", self.port)
    }

    pub fn client(&self) -> RabbitClient {
        RabbitClient::new(self.port)
    }
}

pub struct RabbitClient {
    pub channel: Channel,
    runtime: Runtime,
}

impl RabbitClient {
    pub fn new(port: u16) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let channel = runtime.block_on(async {
            let url = format!("amqp://127.0.0.1:{port}/%2f");
            let connection = Connection::connect(&url, Default::default()).await.unwrap();
            let channel = connection.create_channel().await.unwrap();
            channel.confirm_select(Default::default()).await.unwrap();
            channel
        });
        Self { channel, runtime }
    }

    #[track_caller]
    pub fn run<T>(&self, call: impl Future<Output = lapin::Result<T>>) -> T {
        self.runtime.block_on(call).unwrap()
    }

    pub fn declare(&self, queue: &str, arguments: FieldTable) {
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        self.run(self.channel.queue_declare(queue.into(), durable, arguments));
    }

    /// To `amq.topic`.
    pub fn bind(&self, queue: &str, key: &str) {
        self.declare(queue, FieldTable::default());
        let (options, none) = (Default::default(), FieldTable::default());
        self.run(self.channel.queue_bind(queue.into(), "amq.topic".into(), key.into(), options, none));
    }

    /// Returns once the server has them all on disk. With no exchange, the key names a queue.
    pub fn put(
        &self,
        (exchange, key): (&str, &str),
        bodies: &[impl AsRef<[u8]>],
        properties: BasicProperties,
    ) {
        let publish = |body: &[u8]| {
            let properties = properties.clone().with_delivery_mode(2);
            self.run(self.channel.basic_publish(
                exchange.into(),
                key.into(),
                Default::default(),
                body,
                properties,
            ))
        };
        let confirms: Vec<_> = bodies.iter().map(|body| publish(body.as_ref())).collect();
        assert!(confirms.into_iter().all(|confirm| self.run(confirm).is_ack()));
    }

    pub fn take(&self, queue: &str) -> Option<Delivery> {
        self.run(self.channel.basic_get(queue.into(), BasicGetOptions { no_ack: true })).map(|it| it.delivery)
    }

    pub fn next(&self, queue: &str) -> Delivery {
        let mut next = None;
        eventually(&format!("{queue} has a message"), || {
            next = self.take(queue);
            next.is_some()
        });
        next.unwrap()
    }
}
