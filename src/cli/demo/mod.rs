//! `triplewire demo`: a real broker on a temporary folder, driven over HTTP with the sample events.

mod browser;
mod shop;

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::process::ExitCode;

use reqwest::Method;
use serde_json::{Value, json};

use super::Failure;
use super::client::{Client, call};
use super::runtime::{block_on, interruption};
use crate::config::{Config, parse_address};
use crate::graph::vocab::PREFIXES;
use crate::server::Server;

/// Each has an id, what it asks for in words, and its query.
const SUBSCRIPTIONS: [(&str, &str, &str); 5] = [
    (
        "big-quakes",
        "any geophysical hazard of magnitude 6 or more",
        "SELECT ?magnitude { tw:this hz:about [ a hz:GeophysicalHazard ; hz:magnitude ?magnitude ]\n\
         FILTER(?magnitude >= 6) }",
    ),
    (
        "water",
        "any kind of hydrological hazard, in any language",
        "SELECT ?kind ?headline { tw:this hz:about [ a ?kind ; hz:headline ?headline ]\n\
         GRAPH tw:ontology { ?kind rdfs:subClassOf hz:HydrologicalHazard } }",
    ),
    (
        "danish-invoices",
        "an invoice with a line over 500 from a Danish seller",
        "SELECT ?seller ?item ?amount { tw:this inv:seller [ inv:country \"DK\" ; inv:name ?seller ] ;\n\
         inv:line [ inv:itemName ?item ; inv:amount ?amount ] FILTER(?amount > 500) }",
    ),
    (
        "quake-news",
        "articles with \"earthquake\" in the headline",
        "SELECT ?headline { tw:this a schema:Article ; schema:headline ?headline\n\
         FILTER(CONTAINS(LCASE(?headline), \"earthquake\")) }",
    ),
    ("volcanoes", "any volcanic activity", "ASK { tw:this hz:about [ a hz:VolcanicActivity ] }"),
];

macro_rules! samples {
    ($($topic:literal $file:literal),* $(,)?) => {
        [$(($topic, $file, include_bytes!(concat!("../../../examples/events/", $file)))),*]
    };
}

/// Each has a topic, a file name and a body. The feed comes twice, as it would from a poller.
const EVENTS: [(&str, &str, &[u8]); 8] = samples![
    "/hazards/alerts" "quake.cap.xml",
    "/hazards/seismic" "quake.quakeml.xml",
    "/hazards/seismic" "quake.geojson",
    "/hazards/alerts" "flood.cap.xml",
    "/invoices" "invoice.ubl.xml",
    "/invoices" "invoice.cii.xml",
    "/news" "news.rss.xml",
    "/news" "news.rss.xml",
];

#[derive(clap::Args)]
pub(super) struct DemoArgs {
    /// Keep the broker and its traffic running until Ctrl-C, even with no terminal
    #[arg(long)]
    keep: bool,
    /// The loopback address and port to listen on; port 0 takes any free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0", value_parser = parse_address)]
    listen: SocketAddr,
}

macro_rules! say {
    ($($text:tt)*) => {
        writeln!(io::stdout(), $($text)*).map_err(Failure::output)?
    };
}

pub(super) fn run(args: DemoArgs) -> Result<ExitCode, Failure> {
    let folder = tempfile::Builder::new().prefix("triplewire-demo-").tempdir();
    let folder =
        folder.map_err(|error| Failure::runtime(format!("cannot make a temporary folder: {error}")))?;
    let is_watched = io::stdin().is_terminal() && io::stdout().is_terminal();
    let (keep, mut config) = (args.keep || is_watched, Config::default());
    if keep {
        config.delivery.allow_outbound.push(shop::CARRIER_ADDRESS.into());
    }
    block_on(async {
        let interrupted = interruption()?;
        let server = Server::builder(folder.path()).with_config(config).listen(args.listen);
        let server = server.bind().await.map_err(Failure::runtime)?;
        let url = format!("http://{}", server.address());
        let mut outcome = Ok(());
        let shown = async {
            tokio::select! {
                shown = show(&url, keep, is_watched) => outcome = shown,
                () = interrupted => {}
            }
        };
        server.run(shown).await.map_err(Failure::runtime)?;
        outcome.map(|()| ExitCode::SUCCESS)
    })
}

async fn show(url: &str, keep: bool, is_watched: bool) -> Result<(), Failure> {
    let client = Client::new(url)?;
    say!("A broker is listening on {url}, with its data in a temporary folder.");
    subscribe(&client).await?;
    let files = publish(&client).await?;
    report(&client, &files).await?;
    if !keep {
        say!("\n`triplewire demo --keep` leaves this broker running; `triplewire serve` starts your own.");
        return Ok(());
    }
    shop::open(&client).await?;
    say!("\nIt runs until Ctrl-C. Try:");
    say!("  curl {url}/v1/subscriptions/big-quakes/events");
    say!("  triplewire sub --url {url} --id big-quakes");
    say!(r#"  curl {url}/v1/topics/orders -d '{{"order": "mine", "total": 900, "postcode": "1234"}}'"#);
    say!("\nOrders now flow through two routes, a rule and a webhook that refuses some. See the console:");
    say!("  {url}/#/topics");
    if is_watched {
        browser::open(&format!("{url}/#/topics"));
    }
    shop::trade(&client).await
}

async fn subscribe(client: &Client) -> Result<(), Failure> {
    say!("\nSubscribers say what they mean:");
    for (id, meaning, sparql) in SUBSCRIPTIONS {
        call::<Value>(client.request(Method::PUT, ["subscriptions", id])?.json(&json!({"sparql": sparql})))
            .await?;
        say!("\n  {id}: {meaning}\n      {}", sparql.replace('\n', "\n        "));
    }
    Ok(())
}

/// Gives the file that each uid came from.
async fn publish(client: &Client) -> Result<HashMap<String, &'static str>, Failure> {
    say!("\nPublishers post the files that they have, with no media type:\n");
    let mut files = HashMap::new();
    for (topic, file, body) in EVENTS {
        let answer: Value = call(client.topic(Method::POST, topic)?.body(body)).await?;
        let events = list(&answer["events"]);
        let repeats = events.iter().filter(|event| event["duplicate"] == true).count();
        let mapping = answer["events"][0]["mapping"].as_str().unwrap_or("none");
        let seen = if repeats > 0 { format!(", {repeats} seen before") } else { String::new() };
        say!("  {file:<18} to {topic:<17} mapping {mapping:<21} {} new{seen}", events.len() - repeats);
        files.extend(events.iter().map(|event| (text(&event["uid"]).to_owned(), file)));
    }
    Ok(files)
}

async fn report(client: &Client, files: &HashMap<String, &str>) -> Result<(), Failure> {
    say!("\nWho got what, and the values that made it match:");
    for (id, meaning, _) in SUBSCRIPTIONS {
        say!("\n  {id}: {meaning}");
        let page: Value = call(client.request(Method::GET, ["subscriptions", id, "events"])?).await?;
        if list(&page["events"]).is_empty() {
            say!("      nothing, as no event says that");
        }
        for notification in list(&page["events"]) {
            let file = files.get(text(&notification["uid"])).unwrap_or(&"(another event)");
            let rows: Vec<_> = list(&notification["bindings"]).iter().map(describe_row).collect();
            say!("      {file:<18} {}", rows.join("; "));
        }
    }
    Ok(())
}

fn describe_row(row: &Value) -> String {
    let cells = row.as_object().into_iter().flatten().map(|(variable, term)| {
        let value = text(&term["value"]);
        let prefixed = PREFIXES
            .into_iter()
            .filter_map(|(prefix, iri)| Some(format!("{prefix}:{}", value.strip_prefix(iri)?)));
        match prefixed.min_by_key(String::len).filter(|_| term["type"] == "uri") {
            Some(name) => format!("{variable} = {name}"),
            None => format!("{variable} = {value}"),
        }
    });
    cells.collect::<Vec<_>>().join(", ")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
