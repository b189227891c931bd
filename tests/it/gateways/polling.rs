//! Polled feeds and alert indexes, against a web server on loopback.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use tokio::runtime::Runtime;

use super::*;

const XML: (&str, &str) = ("content-type", "application/xml");

#[derive(Clone)]
struct Page {
    status: u16,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

#[derive(Clone)]
struct Visit {
    path: String,
    query: Option<String>,
    headers: HeaderMap,
    status: u16,
    time: Instant,
}

#[derive(Default)]
struct Content {
    pages: HashMap<String, Page>,
    /// Each is served from the second visit on.
    late_pages: HashMap<String, Page>,
    visits: Vec<Visit>,
}

struct Web {
    address: String,
    content: Arc<Mutex<Content>>,
    runtime: Option<Runtime>,
}

async fn answer(State(content): State<Arc<Mutex<Content>>>, request: Request) -> axum::response::Response {
    let (mut content, uri, headers) = (content.lock().unwrap(), request.uri(), request.headers());
    let missing = Page { status: 404, headers: Vec::new(), body: Vec::new() };
    let mut page = content.pages.get(uri.path()).cloned().unwrap_or(missing);
    let is_known = |own: &str, asked: &str| {
        page.headers
            .iter()
            .any(|(name, value)| name == own && headers.get(asked).is_some_and(|it| it == value))
    };
    if is_known("etag", "if-none-match") || is_known("last-modified", "if-modified-since") {
        (page.status, page.body) = (304, Vec::new());
    }
    let (path, query) = (uri.path().to_owned(), uri.query().map(str::to_owned));
    if let Some(late) = content.late_pages.remove(&path) {
        content.pages.insert(path.clone(), late);
    }
    content.visits.push(Visit {
        path,
        query,
        headers: headers.clone(),
        status: page.status,
        time: Instant::now(),
    });
    let start = axum::response::Response::builder().status(page.status);
    let response =
        page.headers.into_iter().fold(start, |response, (name, value)| response.header(name, value));
    response.body(Body::from(page.body)).unwrap()
}

impl Web {
    fn start() -> Self {
        Self::at("127.0.0.1")
    }

    fn at(host: &str) -> Self {
        let mut web =
            Self { address: format!("{host}:{}", free_port()), content: Arc::default(), runtime: None };
        web.recover();
        web
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    fn source(&self, path: &str, keys: &str) -> String {
        let from = self.url(path);
        format!(
            "[[source]]\nfrom = '{from}'\ntopic = '/in{}'\ninterval = 0.02\n{keys}\n",
            path.split('?').next().unwrap()
        )
    }

    fn answer(&self, path: &str, status: u16, headers: Headers, body: impl Into<Vec<u8>>) {
        let headers = headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        self.content.lock().unwrap().pages.insert(path.into(), Page { status, headers, body: body.into() });
    }

    fn serve(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.answer(path, 200, &[XML], body);
    }

    fn serve_late(&self, path: &str, body: impl Into<Vec<u8>>) {
        let page = Page { status: 200, headers: Vec::new(), body: body.into() };
        self.content.lock().unwrap().late_pages.insert(path.into(), page);
    }

    fn visits(&self, path: &str) -> Vec<Visit> {
        self.content.lock().unwrap().visits.iter().filter(|visit| visit.path == path).cloned().collect()
    }

    /// Until a poll that began after this call has ended.
    fn await_poll(&self, path: &str) {
        let before = self.visits(path).len();
        eventually(&format!("{path} is polled"), || self.visits(path).len() >= before + 2);
    }
}

/// Its document is JSON Lines, whose items have no ids.
impl Remote for Web {
    fn put(&mut self, numbers: Range<u64>) {
        let lines: String = (0..numbers.end).map(|n| format!("{}\n", json!({"n": n}))).collect();
        self.answer("/lines", 200, &[LINES, ("etag", &format!("\"{}\"", numbers.end))], lines);
    }

    fn take(&mut self) -> Vec<u64> {
        unreachable!("nothing is sent to a feed")
    }

    fn crash(&mut self) {
        self.runtime = None;
    }

    fn recover(&mut self) {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind(&self.address)).unwrap();
        let router = axum::Router::new().fallback(answer).with_state(self.content.clone());
        runtime.spawn(async { axum::serve(listener, router).await });
        self.runtime = Some(runtime);
    }
}

/// Each item is a guid and a title.
fn rss(built: &str, items: &[(&str, &str)]) -> String {
    let items =
        items.iter().map(|(guid, title)| format!("<item><guid>{guid}</guid><title>{title}</title></item>"));
    let items: String = items.collect();
    format!(
        "<rss version='2.0'><channel><title>News</title><lastBuildDate>{built}</lastBuildDate>{items}</channel></rss>"
    )
}

fn alert(id: &str, kind: &str) -> String {
    format!(
        "<alert xmlns='urn:oasis:names:tc:emergency:cap:1.2'><identifier>{id}</identifier><sender>s</sender>\
        <sent>2026-01-01T00:00:00+00:00</sent><status>Actual</status><msgType>{kind}</msgType><scope>Public</scope></alert>"
    )
}

/// Each entry is a link and the minute of its update.
fn index(entries: &[(&str, u64)]) -> String {
    let entry = |(link, minute): &(&str, u64)| {
        format!(
            "<entry><updated>2026-01-01T{:02}:{:02}:00Z</updated><link href='/page'/>\
            <link type='application/cap+xml' href='{link}'/></entry>",
            minute / 60,
            minute % 60
        )
    };
    let entries: String = entries.iter().map(entry).collect();
    format!("<feed xmlns='http://www.w3.org/2005/Atom' xml:base='/cap/'>{entries}</feed>")
}

fn all_of(events: &[Value], topic: &str, key: &str) -> Vec<String> {
    events.iter().filter(|event| event["topic"] == topic).map(|event| text(&event[key]).to_owned()).collect()
}

fn details(site: &Site, count: usize) -> Vec<String> {
    site.reports(count).iter().map(|report| text(&report["detail"]).to_owned()).collect()
}

#[test]
fn only_new_and_changed_items_come_and_the_validators_outlast_a_kill() {
    let (web, date) = (Web::start(), "Thu, 01 Jan 2026 00:00:00 GMT");
    web.answer("/tagged", 200, &[XML, ("etag", "W/\"1\"")], rss("1", &[("a", "A"), ("b", "B")]));
    web.answer(
        "/dated",
        200,
        &[("content-type", "text/html"), ("last-modified", date)],
        rss("1", &[("d", "D")]),
    );
    let mut site = Site::start(&(web.source("/tagged", "") + &web.source("/dated", "")));
    site.events(3);
    let wrong = ("content-type", "application/x-rss");
    web.answer("/tagged", 200, &[wrong, ("etag", "\"2\"")], rss("2", &[("c", "C"), ("a", "A"), ("b", "B2")]));
    web.await_poll("/tagged");
    web.await_poll("/dated");
    site.kill();
    site.resume();
    for (path, readings) in [("/tagged", 2), ("/dated", 1)] {
        web.await_poll(path);
        assert_eq!(web.visits(path).iter().filter(|visit| visit.status == 200).count(), readings);
    }
    let events = site.events(5);
    assert_eq!(all_of(&events, "/in/tagged", "id"), ["a", "b", "c", "b"]);
    assert_eq!(all_of(&events, "/in/dated", "id"), ["d"]);
    let source = &site.sources()[0];
    assert_eq!((text(&source["system"]), text(&source["follows"])), ("http", "/tagged"));
}

#[test]
fn what_has_no_id_is_known_by_its_content() {
    let web = Web::start();
    let show = |level: u8, rows: &str| {
        web.answer("/level", 200, &[JSON], json!({"level": level}).to_string());
        web.answer("/rows", 200, &[("content-type", "text/plain")], format!("site,level\n{rows}"));
        web.await_poll("/level");
        web.await_poll("/rows");
    };
    let mut site = Site::new(&(web.source("/level", "") + &web.source("/rows", "content_type = 'text/csv'")));
    site.resume();
    show(1, "north,1\nsouth,2\n");
    show(2, "west,3\nnorth,1\nsouth,2\n");
    show(1, "west,3\nsouth,4\n");
    let events = site.events(7);
    assert_eq!(all_of(&events, "/in/level", "body"), [r#"{"level":1}"#, r#"{"level":2}"#, r#"{"level":1}"#]);
    let rows = all_of(&events, "/in/rows", "body");
    let rows = Vec::from_iter(rows.iter().map(|body| body.lines().last().unwrap()));
    assert_eq!(rows, ["north,1", "south,2", "west,3", "south,4"]);
    assert_eq!(site.sources()[1]["events"], 4);
}

#[test]
fn each_broken_version_is_reported_once_and_a_broken_item_costs_no_other() {
    let web = Web::start();
    web.serve("/feed", "<rss><channel><item>");
    let mut site = Site::start(&format!("limits.request_bytes = 20000\n{}", web.source("/feed", "")));
    web.await_poll("/feed");
    site.kill();
    site.resume();
    web.await_poll("/feed");
    let filters = json!({"filters": [{"selector": "n = 4", "action": "deny"}]});
    assert!(site.send("PUT /v1/topics/in/feed", &[JSON], filters.to_string()).status < 300);
    for (headers, body) in [
        (XML, "<!DOCTYPE html><title>Back soon</title>".to_owned()),
        (XML, "x".repeat(20_001)),
        (LINES, "{\"n\": 1}\n{\"n\":\n{\"n\": 4}\n{\"n\": 3}\n".into()),
        (XML, rss("1", &[("a", "A")])),
    ] {
        web.answer("/feed", 200, &[headers], body);
        web.await_poll("/feed");
        web.await_poll("/feed");
    }
    let causes = details(&site, 4);
    assert_eq!(site.reports(4)[0]["event"]["body"], "<rss><channel><item>");
    assert_eq!(causes[1..3], ["the document is a web page", "the document is over the limit of 20000 bytes"]);
    assert!(causes[3].starts_with("2 of its items left out; event 2:") && causes.len() == 4, "{causes:?}");
    let events = site.events(3);
    assert_eq!((number(&events[0]), number(&events[1]), text(&events[2]["id"])), (1, 3, "a"));
}

#[test]
fn retry_after_is_obeyed_through_a_restart() {
    let web = Web::start();
    web.answer("/feed", 429, &[("retry-after", "2")], "");
    let mut site = Site::new(&web.source("/feed", ""));
    site.resume();
    site.await_sources("retrying");
    assert!(text(&site.sources()[0]["last_error"]["detail"]).contains("429"));
    site.kill();
    web.serve("/feed", rss("1", &[("a", "A")]));
    site.resume();
    site.events(1);
    let visits = web.visits("/feed");
    let is_patient = |pair: &[Visit]| pair[1].time - pair[0].time > Duration::from_millis(1990);
    assert!(visits.windows(2).filter(|pair| pair[0].status == 429).all(is_patient));
}

#[test]
fn a_failing_server_is_asked_ever_less_often() {
    let web = Web::start();
    web.answer("/feed", 429, &[], "");
    let mut site = Site::new(&web.source("/feed", "").replace("0.02", "3600"));
    site.resume();
    eventually("it has tried six times", || web.visits("/feed").len() >= 6);
    let times = Vec::from_iter(web.visits("/feed").iter().map(|visit| visit.time));
    assert!(times[5] - times[4] >= times[4] - times[1]);
}

#[test]
fn credentials_stay_with_their_origin_and_the_guard_binds_all_others() {
    // The guard passes only 127.0.0.1.
    let (home, other, private) = (Web::at("127.0.0.2"), Web::start(), Web::at("127.0.0.2"));
    let moved = |web: &Web, path: &str, to: &str| web.answer(path, 302, &[("location", to)], "");
    moved(&home, "/index", "/moved");
    let links =
        ["own", &other.url("/far"), &private.url(&format!("/a?key={PASSWORD}")), "out", &other.url("/back")];
    home.serve("/moved", index(&Vec::from_iter(links.into_iter().zip(0..))));
    home.serve("/cap/own", alert("own", "Alert"));
    other.serve("/far", alert("far", "Alert"));
    moved(&home, "/cap/out", &private.url("/a"));
    moved(&other, "/back", &home.url("/cap/own"));
    let keys = format!("follow_links = true\nheaders.X-Key = '{PASSWORD}'");
    let source = home.source(&format!("/index?key={PASSWORD}"), &keys);
    let site = Site::start(&source.replace("http://", &format!("http://ada:{PASSWORD}@")));

    let causes = details(&site, 3);
    assert!(causes.iter().all(|cause| cause.contains("127.0.0.2 is a loopback address")), "{causes:?}");
    assert_eq!(all_of(&site.events(2), "/in/index", "id"), ["own", "far"]);
    assert_eq!(home.visits("/index")[0].query, Some(format!("key={PASSWORD}")));
    let [own] = &home.visits("/cap/own")[..] else { panic!("it is fetched once") };
    assert_eq!(own.headers["authorization"], "Basic YWRhOnMzY3JldC13MHJk");
    assert_eq!(own.headers["x-key"], PASSWORD);
    let far = &other.visits("/far")[0].headers;
    assert!(["authorization", "x-key", "referer"].iter().all(|name| !far.contains_key(*name)), "{far:?}");
    assert!(private.visits("/a").is_empty());

    moved(&home, "/moved", &format!("/index?key={PASSWORD}"));
    let last_error = || site.sources()[0]["last_error"].to_string();
    eventually("the circle is seen", || last_error().contains("redirects more than 5 times"));
    site.assert_keeps_secrets();
}

#[test]
fn a_server_that_never_answers_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (web, link) = (Web::start(), format!("http://{}/", silent.local_addr().unwrap()));
    web.serve("/index", index(&[("a", 2), (&link, 1)]));
    web.serve("/cap/a", alert("a", "Alert"));
    let sources =
        web.source("/index", "follow_links = true") + &format!("[[source]]\nfrom = '{link}'\ntopic = '/t'");
    let mut site = Site::new(&format!("delivery.timeout = 1\n{sources}"));
    site.resume();
    assert_eq!(site.events(1)[0]["id"], "a");
    eventually("it is retrying", || site.sources()[1]["state"] == "retrying");
}

#[test]
fn an_index_s_new_alerts_come_oldest_first_and_a_failing_link_blocks_none() {
    let web = Web::start();
    ["a", "b", "c"].into_iter().for_each(|id| web.serve(&format!("/cap/{id}"), alert(id, "Alert")));
    web.serve_late("/cap/late", alert("late", "Alert"));
    let first = [("b", 3), ("gone", 0), ("a", 1), ("late", 2), ("a", 4)];
    web.answer("/index", 200, &[XML, ("etag", "\"1\"")], index(&first));
    let mut site = Site::start(&web.source("/index", "follow_links = true"));
    let gone = web.url("/cap/gone");
    assert_eq!(
        details(&site, 1),
        [format!("the link {gone} is given up after 8 tries: it answered 404 Not Found")]
    );
    web.await_poll("/index");

    site.kill();
    web.serve("/cap/b", alert("b", "Cancel"));
    web.serve("/index", index(&[("c", 6), ("b", 5), ("gone", 0), ("a", 1)]));
    site.resume();
    web.await_poll("/index");
    // As an outdated cache would.
    web.serve("/index", index(&first));
    web.await_poll("/index");
    assert_eq!(all_of(&site.events(5), "/in/index", "id"), ["a", "b", "late", "b", "c"]);
    let fetches = ["/cap/a", "/cap/b", "/cap/gone", "/page"].map(|path| web.visits(path).len());
    assert_eq!((fetches, site.reports(1).len()), ([1, 2, 8, 0], 1));
}

#[test]
fn no_item_is_lost_or_repeated_through_kills() {
    let mut web = Web::start();
    web.answer("/lines", 204, &[], "");
    let mut site = Site::start(&web.source("/lines", ""));
    assert_eq!(brings_all_through_kills(&mut site, &mut web, 100), 0);
}

#[test]
fn no_alert_is_lost_or_repeated_through_kills() {
    let (mut web, ids) = (Web::start(), Vec::from_iter((0..80).map(|n| n.to_string())));
    ids.iter().for_each(|id| web.serve(&format!("/cap/{id}"), alert(id, "Alert")));
    web.serve("/index", index(&Vec::from_iter(ids.iter().map(String::as_str).zip(0..))));
    let mut site = Site::start(&web.source("/index", "follow_links = true"));
    site.events(1);
    web.crash();
    site.await_sources("retrying");
    web.recover();
    site.events(30);
    site.kill();
    site.resume();
    site.events(ids.len());
    web.await_poll("/index");
    let mut arrived = all_of(&site.events(ids.len()), "/in/index", "id");
    arrived.sort_by_key(|id| id.parse::<u64>().unwrap());
    assert_eq!((arrived, site.reports(0).len()), (ids, 0));
}

#[test]
#[ignore = "needs TRIPLEWIRE_DATA"]
fn public_feeds_and_indexes_give_what_posting_them_gives_and_only_once() {
    let data = std::path::PathBuf::from(std::env::var_os("TRIPLEWIRE_DATA").expect("TRIPLEWIRE_DATA"));
    let web = Web::start();
    let mut feeds = Vec::from_iter(data.join("feeds").read_dir().unwrap().map(|file| file.unwrap().path()));
    feeds.sort();
    let serve_all = |ending: &[u8]| {
        for (number, file) in feeds.iter().enumerate() {
            let mut body = std::fs::read(file).unwrap();
            // A byte more would break UTF-16.
            body.extend(if body.contains(&0) { &[][..] } else { ending });
            let tag = format!("\"{}\"", ending.len());
            web.answer(&format!("/{number}"), 200, &[("content-type", "text/html"), ("etag", &tag)], body);
        }
    };
    serve_all(b"");
    let mut config: String = (0..feeds.len()).map(|number| web.source(&format!("/{number}"), "")).collect();
    let cap = std::fs::read(data.join("hazards/cap12-dwd-update.xml")).unwrap();
    let indexes = [
        ("atom-cap-nws-index.xml", "/alerts-beta/wwacapget.php"),
        ("atom-cap-meteoalarm-france-index.xml", "/api/v1/warnings/feeds-france/"),
        ("gdacs-rss.xml", "/contentdata/resources/"),
    ];
    let (link, mut links) =
        (regex::Regex::new(r#"(?:href=["']|cap>)https?://[^/"'<]+([^"'<?]*)"#).unwrap(), Vec::new());
    let host = regex::Regex::new(r#"(?i)https?://[^/?"'<\s]+"#).unwrap();
    for (name, start) in indexes {
        let index = std::fs::read_to_string(data.join("hazards").join(name)).unwrap();
        // Whichever URL the source takes for the link, it leads to this server.
        let local = host.replace_all(&index, web.url(""));
        let paths = link.captures_iter(&index).map(|found| found[1].to_owned());
        let paths = Vec::from_iter(paths.filter(|path| path.starts_with(start)));
        assert!(!paths.is_empty(), "{name}");
        paths.iter().for_each(|path| web.serve(path, cap.clone()));
        links.extend(paths);
        web.answer(&format!("/{name}"), 200, &[XML, ("etag", "\"0\"")], local.into_owned());
        config += &web.source(&format!("/{name}"), "follow_links = true");
    }
    let site = Site::start(&config.replace("interval = 0.02", "interval = 0.5"));
    let await_polls = || {
        let counts = || (0..feeds.len()).map(|number| web.visits(&format!("/{number}")).len());
        let before = Vec::from_iter(counts());
        drains("all are polled", || {
            counts().zip(&before).filter(|(now, before)| *now < *before + 2).count() as u64
        });
    };
    await_polls();
    serve_all(b"\n");
    await_polls();
    indexes.iter().for_each(|(name, _)| web.await_poll(&format!("/{name}")));
    let events = site.events(1);
    for (number, file) in feeds.iter().enumerate() {
        let posted =
            site.send(&format!("POST /v1/topics/posted/{number}"), &[], std::fs::read(file).unwrap());
        let posted = posted.json(200);
        let fresh =
            posted["events"].as_array().unwrap().iter().filter(|receipt| receipt["duplicate"] == false);
        assert_eq!(all_of(&events, &format!("/in/{number}"), "id").len(), fresh.count(), "{file:?}");
    }
    assert!(indexes.iter().all(|(name, _)| all_of(&events, &format!("/in/{name}"), "id").len() == 1));
    assert_eq!(links.iter().find(|path| web.visits(path).is_empty()), None);
    assert_eq!(site.reports(0), [] as [Value; 0]);
}
