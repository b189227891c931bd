//! Mapped XML, from bytes to graphs, beside libxml2 and libxslt alone. And splitting, as documents grow.

mod abreast;

use std::hint::black_box;

use triplewire::workload::libxslt_alone;
use triplewire::{Document, Event, Mappings};

use self::abreast::{Job, abreast};
use crate::timing::seconds;
use crate::{Choice, heading};

/// Each example with the mapping that takes it. `orders` is the plain stylesheet of the manual.
const EXAMPLES: [(&str, &str); 6] = [
    ("cap", include_str!("../../examples/events/quake.cap.xml")),
    ("quakeml", include_str!("../../examples/events/quake.quakeml.xml")),
    ("ubl", include_str!("../../examples/events/invoice.ubl.xml")),
    ("cii", include_str!("../../examples/events/invoice.cii.xml")),
    ("rss", include_str!("../../examples/events/news.rss.xml")),
    ("orders", include_str!("../../examples/mappings/orders.xml")),
];

/// A case's name, its mapping, and its document with some number of items.
type Generated = (&'static str, &'static str, fn(usize) -> String);

const GENERATED: [Generated; 8] = [
    ("rss", "rss", |count| rss(count, |n| format!("<link>https://news.example/{n}</link><guid>n{n}</guid>"))),
    ("rss-links", "rss", |count| rss(count, |n| format!("<link>https://news.example/{n}</link>"))),
    ("rss-one-link", "rss", |count| rss(count, |_| "<link>https://news.example/all</link>".into())),
    ("atom", "atom", atom),
    ("quakeml", "quakeml", |count| quakeml(count, false)),
    ("quakeml-real-time", "quakeml", |count| quakeml(count, true)),
    ("cap-list", "cap-collection", cap_list),
    ("siblings", "siblings", |count| format!("<list><title>T</title>{}</list>", "<item/>".repeat(count))),
];

/// A short document is passed over until it has given as many items as the long one.
const SHORT: usize = 100;
const LONG: usize = 10_000;
/// About how long each rival works on an example.
const EXAMPLE_SECONDS: f64 = 0.5;

pub fn run(choice: &Choice) {
    let mappings = mappings();

    heading("Document | Bytes | Events | libxslt, µs | Ours, µs | Ours / libxslt");
    for (name, text) in EXAMPLES.into_iter().filter(|(name, _)| choice.has(&format!("example-{name}"))) {
        let events = libxslt_alone(&mappings, name, text).unwrap();
        let case = Case { mappings: &mappings, mapping: name, text, events };
        let passes = (EXAMPLE_SECONDS / seconds(case.alone(100)) * 100.0) as usize;
        let [libxslt, ours] =
            abreast([case.alone(passes), case.ours(passes)]).map(|time| time * 1e6 / passes as f64);
        println!("| {name} | {} | {events} | {libxslt:.1} | {ours:.1} | {:.2} |", text.len(), ours / libxslt);
    }

    heading(
        "Document | Items | libxslt, µs an item | Ours, µs an item | Ours / libxslt | Ours / ours at 100",
    );
    for (name, mapping, make) in
        GENERATED.into_iter().filter(|(name, ..)| choice.has(&format!("split-{name}")))
    {
        let short = Case { mappings: &mappings, mapping, text: &make(SHORT), events: SHORT };
        let long = Case { text: &make(LONG), events: LONG, ..short };
        let times =
            abreast([short.alone(LONG / SHORT), short.ours(LONG / SHORT), long.alone(1), long.ours(1)])
                .map(|time| time * 1e6 / LONG as f64);
        for (count, libxslt, ours) in [(SHORT, times[0], times[1]), (LONG, times[2], times[3])] {
            let growth = ours / times[1];
            println!("| {name} | {count} | {libxslt:.1} | {ours:.1} | {:.2} | {growth:.2} |", ours / libxslt);
        }
    }
}

/// A document, with the mapping that must take it and the number of events that it must give.
#[derive(Clone, Copy)]
struct Case<'a> {
    mappings: &'a Mappings,
    mapping: &'a str,
    text: &'a str,
    events: usize,
}

impl<'a> Case<'a> {
    fn alone(self, passes: usize) -> Job<'a> {
        Box::new(move || {
            for _ in 0..passes {
                assert_eq!(
                    libxslt_alone(self.mappings, self.mapping, black_box(self.text)),
                    Some(self.events)
                );
            }
        })
    }

    fn ours(self, passes: usize) -> Job<'a> {
        Box::new(move || {
            let mut event = Event::default();
            for _ in 0..passes {
                let batch = self.mappings.read(&Document::new(black_box(self.text))).unwrap();
                (0..batch.len()).for_each(|index| batch.lift(index, &mut event).unwrap());
                assert_eq!((batch.len(), event.mapping()), (self.events, Some(self.mapping)));
            }
        })
    }
}

/// A mapping that does what the manual warns of: it searches an item's siblings, once for each item.
const SIBLINGS: [(&str, &str); 2] = [
    ("mapping.toml", "[when]\nroot = 'list'\n[xml]\nstylesheet = 'lift.xsl'\n[split]\nitems = '/list/item'"),
    (
        "lift.xsl",
        "<xsl:stylesheet version='1.0' xmlns:xsl='http://www.w3.org/1999/XSL/Transform' \
           xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns:schema='https://schema.org/'>\
         <xsl:template match='item'><rdf:Description rdf:about=''>\
           <schema:isPartOf><xsl:value-of select='../title'/></schema:isPartOf>\
         </rdf:Description></xsl:template></xsl:stylesheet>",
    ),
];

/// The built-in mappings, [`SIBLINGS`], and the manual's without its validation, which is no part of a transform.
fn mappings() -> Mappings {
    let manifest = include_str!("../../examples/mappings/orders/mapping.toml").replace("validate = true", "");
    let files = [
        ("mapping.toml", manifest.as_str()),
        ("lift.xsl", include_str!("../../examples/mappings/orders/lift.xsl")),
        ("orders.xsd", include_str!("../../examples/mappings/orders/orders.xsd")),
    ];
    Mappings::builder().files("orders", files).unwrap().files("siblings", SIBLINGS).unwrap().build().unwrap()
}

fn repeat(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(|n| item(n) + "\n").collect()
}

fn rss(count: usize, identity: fn(usize) -> String) -> String {
    let items = repeat(count, |n| {
        format!(
            "<item><title>Story {n}</title>{}<pubDate>Sat, 14 Mar 2026 10:05:00 GMT</pubDate>\
             <category>World</category><description>&lt;p>What happened in story {n}.&lt;/p></description></item>",
            identity(n)
        )
    });
    format!(
        "<rss version='2.0'><channel><title>News</title><link>https://news.example/</link>{items}</channel></rss>"
    )
}

fn atom(count: usize) -> String {
    let entries = repeat(count, |n| {
        format!(
            "<entry><id>urn:example:{n}</id><title>Story {n}</title><link href='/{n}'/><category term='World'/>\
             <updated>2026-03-14T10:05:00Z</updated><summary>What happened in story {n}.</summary></entry>"
        )
    });
    format!(
        "<feed xmlns='http://www.w3.org/2005/Atom'><title>News</title><link href='https://news.example/'/>\
         <author><name>World desk</name></author>{entries}</feed>"
    )
}

/// In the real-time variant, an event's origin and magnitude stand beside it.
fn quakeml(count: usize, is_real_time: bool) -> String {
    let events = repeat(count, |n| {
        let parts = format!(
            "<origin publicID='smi:x/o/{n}'><time><value>2026-03-14T09:26:53Z</value></time>\
             <latitude><value>-33.12</value></latitude><longitude><value>-72.41</value></longitude></origin>\
             <magnitude publicID='smi:x/m/{n}'><mag><value>4.2</value></mag><type>mb</type></magnitude>"
        );
        let (inside, beside) = if is_real_time { ("", &*parts) } else { (&*parts, "") };
        format!(
            "<event publicID='smi:x/e/{n}'><preferredOriginID>smi:x/o/{n}</preferredOriginID>\
             <preferredMagnitudeID>smi:x/m/{n}</preferredMagnitudeID><type>earthquake</type>{inside}</event>{beside}"
        )
    });
    format!(
        "<q:quakeml xmlns:q='http://quakeml.org/xmlns/quakeml/1.2' xmlns='http://quakeml.org/xmlns/bed/1.2'>\
         <eventParameters publicID='smi:x/all'>{events}</eventParameters></q:quakeml>"
    )
}

fn cap_list(count: usize) -> String {
    let alerts = repeat(count, |n| {
        format!(
            "<alert xmlns='urn:oasis:names:tc:emergency:cap:1.2'><identifier>a{n}</identifier><sender>x</sender>\
             <sent>2026-03-14T10:05:00-00:00</sent><msgType>Alert</msgType><info><event>Flood</event></info></alert>"
        )
    });
    format!("<alerts>{alerts}</alerts>")
}
