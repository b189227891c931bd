//! Geometries in subscriptions, on both engines, and in the formats that have them.

mod crowds;
mod functions;
mod lifting;
mod random;
mod subscribing;

use std::sync::LazyLock;

use triplewire::{Answer, Document, Engine, Event, Mappings, Matcher, Matches, Ontology, Subscription};

static MAPPINGS: LazyLock<Mappings> = LazyLock::new(|| Mappings::builder().build().unwrap());
const KM: &str = "<http://www.opengis.net/def/uom/OGC/1.0/kilometre>";

fn lift_all(document: &Document<'_>) -> Vec<Event> {
    crate::lifting::lift_all(&MAPPINGS, *document).unwrap()
}

/// An event whose `f:shape`s are these.
fn with_shapes(shapes: &[impl AsRef<str>]) -> Event {
    let triple = |shape: &str| {
        format!(
            "<> <urn:triplewire:field:shape> {shape:?}^^<http://www.opengis.net/ont/geosparql#wktLiteral> .\n"
        )
    };
    let turtle: String = shapes.iter().map(|shape| triple(shape.as_ref())).collect();
    lift_all(&Document::new(&turtle).content_type("text/turtle")).remove(0)
}

fn matcher(engine: Engine) -> Matcher {
    Matcher::with_engine(Ontology::builder().builtin(false).build(), engine)
}

/// The index and the reference engine, with the same queries.
struct Engines([Matcher; 2], Vec<String>);

impl Engines {
    fn new(queries: Vec<String>) -> Self {
        let matchers = [Engine::Index, Engine::Reference].map(matcher);
        for (number, query) in (0..).zip(&queries) {
            let pattern =
                Subscription::sparql(query).pattern().unwrap_or_else(|error| panic!("{query}: {error}"));
            matchers.iter().for_each(|matcher| matcher.insert(number, &pattern));
        }
        Self(matchers, queries)
    }

    /// The numbers of the queries that both match.
    #[track_caller]
    fn agreed(&self, event: &mut Event, name: &dyn std::fmt::Debug) -> Vec<u64> {
        let [index, reference] = self.0.each_ref().map(|matcher| {
            let mut matches = Matches::default();
            matcher.matches(event, &mut matches).unwrap();
            assert_eq!(matches.failures(), [], "{name:?}");
            let mut ids = matches.ids().to_vec();
            ids.sort_unstable();
            ids
        });
        for (number, query) in (0..).zip(&self.1) {
            assert_eq!(index.contains(&number), reference.contains(&number), "{query} on {name:?}");
        }
        index
    }
}

/// The values of `?x`, sorted.
fn column(event: &mut Event, pattern: &str) -> Vec<String> {
    let pattern = Subscription::sparql(format!("SELECT ?x {{ {pattern} }}")).pattern().unwrap();
    let Answer::Rows(rows) = matcher(Engine::Index).answer(&pattern, event).unwrap() else {
        panic!("no rows")
    };
    let mut values: Vec<_> =
        (0..rows.len()).filter_map(|row| Some(rows.value(row, "x")?.to_owned())).collect();
    values.sort();
    values
}
