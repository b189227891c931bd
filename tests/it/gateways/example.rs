//! `examples/gateways`, with its file as it is but for the ports.

use std::fs;
use std::process::Command;

use lapin::BasicProperties;

use super::mqtt::server::Mosquitto;
use super::rabbit::Rabbit;
use super::*;

pub fn large_invoices_go_from_mail_and_amqp_to_mqtt(rabbit: &mut Rabbit) {
    let (mosquitto, smtp_port) = (Mosquitto::start(""), free_port());
    let mut config = fs::read_to_string(in_repository("examples/gateways/triplewire.toml")).unwrap();
    for (usual, port) in [(2525, smtp_port), (5672, rabbit.port), (1883, mosquitto.port)] {
        config = config.replace(&format!(":{usual}\""), &format!(":{port}\""));
        config = config.replace(&format!(":{usual}/"), &format!(":{port}/"));
    }
    let (site, mut watcher) = (Site::start(&config), mosquitto.subscriber("invoices/large/#"));
    let small_and_large = |syntax: &str| {
        let large =
            fs::read_to_string(in_repository(&format!("examples/events/invoice.{syntax}.xml"))).unwrap();
        [large.replace("1248.75", "248.75"), large]
    };

    for invoice in small_and_large("ubl") {
        fs::write(site.files.path().join("invoice.xml"), invoice).unwrap();
        let mut curl = Command::new("curl");
        curl.current_dir(&site.files).args([
            "-sS",
            "--noproxy",
            "*",
            &format!("smtp://127.0.0.1:{smtp_port}"),
        ]);
        curl.args(["--mail-from", "billing@example.org", "--mail-rcpt", "invoices@example.org"]);
        curl.args(["-F", "=Our invoice is attached.", "-F", "=@invoice.xml;encoder=base64"]);
        assert!(curl.status().unwrap().success());
    }
    rabbit.client().put(("", "invoices"), &small_and_large("cii"), BasicProperties::default());

    let topics = Vec::from_iter(site.events(4).into_iter().map(|mut event| event["topic"].take()));
    assert_eq!(topics, ["/invoices/mailed", "/invoices/mailed", "/invoices/queued", "/invoices/queued"]);
    let messages = [watcher.receive(), watcher.receive()];
    let readme = fs::read_to_string(in_repository("examples/gateways/README.md")).unwrap();
    for message in messages {
        let line =
            [message.topic, message.payload].map(|part| String::from_utf8(part.into()).unwrap()).join(" ");
        assert!(readme.lines().any(|shown| shown == line), "{line}");
    }
    site.await_delivery("large-invoices");
    assert_eq!(watcher.take(), []);
}
