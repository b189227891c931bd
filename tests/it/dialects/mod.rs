//! Each filter language against a direct evaluator of it, through both engines.

mod event_patterns;
mod regexes;
mod selectors;
#[cfg(feature = "cli")]
mod together;

use rand::Rng;
use rand::rngs::StdRng;
use serde_json::Value;
use triplewire::{Document, Engine, Event, Mappings, Matcher, Matches, Ontology, Pattern, Subscription};

#[derive(Debug)]
struct Sample {
    content_type: &'static str,
    body: Vec<u8>,
    headers: Vec<(String, String)>,
}

impl Sample {
    fn new(content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        Self { content_type, body: body.into(), headers: Vec::new() }
    }

    fn json(body: impl ToString) -> Self {
        Self::new("application/json", body.to_string())
    }

    fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}

fn pattern(subscription: &Value) -> Result<Pattern, String> {
    let read = Subscription::from_json(subscription.to_string().as_bytes());
    read.and_then(|read| read.pattern()).map_err(|error| error.to_string())
}

fn assert_refused(subscription: Value, cause: &str) {
    let refusal = pattern(&subscription).err().unwrap_or_else(|| panic!("{subscription} is accepted"));
    assert!(refusal.contains(cause), "{subscription}: {refusal}");
}

/// Each case is a subscription, and whether it matches each sample. Gives the share that did.
fn assert_matches(samples: &[Sample], cases: &[(Value, Vec<bool>)]) -> f64 {
    let mappings = Mappings::builder().build().unwrap();
    let (mut event, mut matches) = (Event::default(), Matches::default());
    for engine in [Engine::Index, Engine::Reference] {
        let matcher = Matcher::with_engine(Ontology::default(), engine);
        for ((subscription, _), number) in cases.iter().zip(0..) {
            let pattern = pattern(subscription).unwrap_or_else(|cause| panic!("{subscription}: {cause}"));
            matcher.insert(number, &pattern);
        }
        for (at, sample) in samples.iter().enumerate() {
            let document =
                Document::new(&sample.body).content_type(sample.content_type).headers(&sample.headers);
            mappings.read(&document).unwrap().lift(0, &mut event).unwrap();
            matcher.matches(&mut event, &mut matches).unwrap();
            assert_eq!(matches.failures(), []);
            for ((subscription, expected), number) in cases.iter().zip(0..) {
                let (body, headers) = (String::from_utf8_lossy(&sample.body), &sample.headers);
                let is_found = matches.ids().contains(&number);
                assert_eq!(is_found, expected[at], "{engine:?}: {subscription} on {body} with {headers:?}");
            }
        }
        (0..cases.len() as u64).for_each(|number| assert!(matcher.remove(number)));
    }
    let all = || cases.iter().flat_map(|(_, expected)| expected);
    all().filter(|is_match| **is_match).count() as f64 / all().count() as f64
}

/// The values of one key that match a sample, and those that do not.
fn assert_sorts<T: Into<Value> + Clone>(key: &str, sample: Sample, matching: &[T], missing: &[T]) {
    let all = matching.iter().map(|it| (it, true)).chain(missing.iter().map(|it| (it, false)));
    let case =
        |(value, is_match): (&T, bool)| (Value::from_iter([(key, value.clone().into())]), vec![is_match]);
    assert_matches(&[sample], &all.map(case).collect::<Vec<_>>());
}

fn pick<T: Clone>(random: &mut StdRng, choices: &[T]) -> T {
    choices[random.random_range(0..choices.len())].clone()
}

/// `None` stands for any run of characters, and `Some(None)` for any one.
fn fits(glob: &[Option<Option<char>>], text: &[char]) -> bool {
    match (glob.split_first(), text.split_first()) {
        (None, _) => text.is_empty(),
        (Some((None, rest)), _) => (0..=text.len()).any(|skipped| fits(rest, &text[skipped..])),
        (Some((Some(wanted), rest)), Some((c, more))) => wanted.is_none_or(|it| it == *c) && fits(rest, more),
        (Some(_), None) => false,
    }
}
