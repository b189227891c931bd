//! XPath subscriptions on invoices, beside libxml2 evaluating each of them.
//!
//! libxml2 has every expression compiled and the tree parsed before its clock starts. Ours starts with a
//! lifted event, and includes parsing its XML and making the views of it.

mod subscriptions;

use std::path::PathBuf;
use std::{env, fs};

use triplewire::workload::Libxml2Alone;
use triplewire::{Document, Event, Mappings, Matcher, Matches, Ontology, Subscription};

use self::subscriptions::Corpus;
use crate::timing::{quantile, seconds};
use crate::{Choice, heading, most_subscriptions};

const EXAMPLES: [&str; 2] = [
    include_str!("../../examples/events/invoice.ubl.xml"),
    include_str!("../../examples/events/invoice.cii.xml"),
];
/// One subscription in so many asks for a value that some invoice has.
const CASES: [(&str, u32); 2] = [("narrow", 1000), ("wide", 100)];
const ROUNDS: usize = 9;

pub fn run(choice: &Choice) {
    let (invoices, count) = (invoices(), most_subscriptions().min(100_000));
    let (corpus, mappings) = (Corpus::of(&invoices), Mappings::builder().build().unwrap());
    heading(
        "Case | Subscriptions | Invoices | Matches an event | libxml2, ms | Ours, µs | libxml2 / ours \
         | On the median invoice | On the worst",
    );
    for (name, one_in) in CASES.into_iter().filter(|(name, _)| choice.has(name)) {
        let expressions = corpus.expressions(count, one_in);
        let matcher = Matcher::new(Ontology::builder().build());
        for (number, xpath) in (0..).zip(&expressions) {
            let json = serde_json::json!({"xpath": xpath, "namespaces": corpus.namespaces}).to_string();
            matcher.insert(number, &Subscription::from_json(json.as_bytes()).unwrap().pattern().unwrap());
        }
        let libxml2 = Libxml2Alone::new(&expressions, &corpus.namespaces).unwrap();

        let (mut event, mut matches) = (Event::default(), Matches::default());
        let mut ours = vec![Vec::new(); invoices.len()];
        let mut found = vec![Vec::new(); invoices.len()];
        for (at, invoice) in (0..ROUNDS).flat_map(|_| invoices.iter().enumerate()) {
            mappings.read(&Document::new(invoice)).unwrap().lift(0, &mut event).unwrap();
            ours[at].push(seconds(|| matcher.matches(&mut event, &mut matches).unwrap()));
            assert_eq!(matches.failures(), []);
            found[at] = matches.ids().to_vec();
            found[at].sort_unstable();
        }
        let ours = Vec::from_iter(ours.into_iter().map(|rounds| quantile(rounds, 0.5)));
        let theirs = Vec::from_iter(invoices.iter().zip(&found).map(|(invoice, found)| {
            let (expected, time) = libxml2.matches(invoice).unwrap();
            assert_eq!(*found, expected);
            time.as_secs_f64()
        }));

        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let ratios = Vec::from_iter(theirs.iter().zip(&ours).map(|(theirs, ours)| theirs / ours));
        println!(
            "| {name} | {count} | {} | {:.1} | {:.0} | {:.0} | {:.0} | {:.0} | {:.0} |",
            invoices.len(),
            found.concat().len() as f64 / invoices.len() as f64,
            mean(&theirs) * 1e3,
            mean(&ours) * 1e6,
            mean(&theirs) / mean(&ours),
            quantile(ratios.clone(), 0.5),
            quantile(ratios, 0.0),
        );
    }
}

/// Those of `TRIPLEWIRE_DATA`, or else the two examples.
fn invoices() -> Vec<String> {
    let Some(data) = env::var_os("TRIPLEWIRE_DATA") else { return EXAMPLES.map(String::from).into() };
    let folder = fs::read_dir(PathBuf::from(data).join("invoices")).unwrap();
    let mut paths = Vec::from_iter(folder.map(|entry| entry.unwrap().path()));
    paths.sort();
    paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}
