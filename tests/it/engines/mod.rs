//! The index against the reference engine. `TRIPLEWIRE_SEEDS=100..5000` runs other seeds, or more.

pub mod generate;
mod keys;
mod texts;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use generate::Generator;
use triplewire::{Document, Engine, Event, Mappings, Matcher, Matches, Ontology, Subscription};

pub fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("TRIPLEWIRE_SEEDS") else { return usual };
    let (start, end) = range.split_once("..").expect("a range such as 0..100");
    start.parse().unwrap()..end.parse().unwrap()
}

/// Both engines, kept in step.
struct Pair {
    ontology: String,
    matchers: [Matcher; 2],
    mappings: Mappings,
    subscriptions: BTreeMap<u64, Subscription>,
    event: Event,
    matches: Matches,
}

impl Pair {
    fn new(turtle: String) -> Self {
        let ontology = Arc::new(Ontology::builder().builtin(false).turtle(&turtle).unwrap().build());
        Self {
            ontology: turtle,
            matchers: [Engine::Index, Engine::Reference]
                .map(|engine| Matcher::with_engine(ontology.clone(), engine)),
            mappings: Mappings::builder().builtin(false).build().unwrap(),
            subscriptions: BTreeMap::new(),
            event: Event::default(),
            matches: Matches::default(),
        }
    }

    fn insert(&mut self, number: u64, subscription: Subscription) -> bool {
        let Ok(pattern) = subscription.pattern() else { return false };
        self.matchers.iter().for_each(|matcher| matcher.insert(number, &pattern));
        self.subscriptions.insert(number, subscription);
        true
    }

    fn remove(&mut self, number: u64) {
        let was_there = self.subscriptions.remove(&number).is_some();
        for matcher in &self.matchers {
            assert_eq!(matcher.remove(number), was_there);
            assert_eq!(matcher.len(), self.subscriptions.len());
        }
    }

    /// The numbers that both engines match.
    fn agreed(&mut self, triples: &str, topic: Option<&str>) -> Vec<u64> {
        let document = Document::new(triples).content_type("application/n-triples").topic(topic);
        let [index, reference] = self.matchers.each_ref().map(|matcher| {
            self.mappings.read(&document).unwrap().lift(0, &mut self.event).unwrap();
            matcher.matches(&mut self.event, &mut self.matches).unwrap();
            assert_eq!(self.matches.failures(), []);
            let mut ids = self.matches.ids().to_vec();
            ids.sort_unstable();
            ids
        });
        for (number, subscription) in &self.subscriptions {
            assert!(
                index.binary_search(number).is_ok() == reference.binary_search(number).is_ok(),
                "the index says {} to\n{}\non {topic:?}\n{triples}under\n{}",
                index.contains(number),
                subscription.to_json(),
                self.ontology,
            );
        }
        assert_eq!(index, reference);
        index
    }
}

/// Changes `numbers` subscriptions at random between events. Gives the share of tries that matched.
fn churn(seeds: Range<u64>, numbers: usize, query: fn(&mut Generator) -> String) -> f64 {
    let (mut matched, mut tried) = (0, 0);
    for seed in seeds {
        println!("seed {seed}");
        let mut random = Generator::new(seed);
        let mut pair = Pair::new(random.ontology());
        for round in 0..6 {
            for _ in 0..if round == 0 { 2 * numbers } else { numbers / 3 } {
                let number = random.below(numbers) as u64;
                let mut subscription = match random.below(12) {
                    0..3 if round > 0 => {
                        pair.remove(number);
                        continue;
                    }
                    3 => pair.subscriptions.values().next().cloned().unwrap_or(Subscription::topic("/a/#")),
                    _ => Subscription::sparql(query(&mut random)),
                };
                if let Some(filter) = random.topic_filter() {
                    subscription = subscription.with_topic(filter);
                }
                pair.insert(number, subscription);
            }
            for _ in 0..3 {
                matched += pair.agreed(&random.event(), random.topic()).len();
                tried += pair.subscriptions.len();
            }
        }
        // In a debug build, the index checks that its last pattern leaves nothing behind.
        (0..numbers as u64).for_each(|number| pair.remove(number));
    }
    matched as f64 / tried as f64
}

#[test]
fn engines_agree_on_queries_of_every_shape() {
    let share = churn(seeds(0..25), 60, Generator::query);
    assert!((0.1..0.9).contains(&share), "{share} of all tries matched, which tests little");
}

#[test]
fn engines_agree_on_crowds_of_like_queries() {
    let share = churn(seeds(0..3), 600, Generator::crowded_query);
    assert!((0.02..0.9).contains(&share), "{share} of all tries matched, which tests little");
}

#[test]
fn engines_agree_on_conditions_on_the_ontology() {
    let share = churn(seeds(0..6), 40, Generator::ontology_query);
    assert!((0.1..0.9).contains(&share), "{share} of all tries matched, which tests little");
}

#[test]
fn engines_agree_on_paths_of_every_kind() {
    let share = churn(seeds(0..4), 40, Generator::path_query);
    assert!((0.1..0.9).contains(&share), "{share} of all tries matched, which tests little");
}

#[test]
fn engines_agree_on_awkward_values() {
    let (mut matched, mut tried) = (0, 0);
    for seed in seeds(0..2) {
        println!("seed {seed}");
        let (mut random, mut pair) = (Generator::new(seed), Pair::new(String::new()));
        for number in 0..150 {
            pair.insert(number, Subscription::sparql(random.filter_query()));
        }
        for _ in 0..25 {
            matched += pair.agreed(&random.two_fields(), None).len();
            tried += pair.subscriptions.len();
        }
    }
    assert!(
        (10..90).contains(&(100 * matched / tried)),
        "{matched} of {tried} tries matched, which tests little"
    );
}

/// Each seed has one of the twelve comparisons for each constant, so twelve in a row have them all.
#[test]
fn engines_agree_on_each_pair_of_awkward_values() {
    let values = generate::typed_literals();
    for seed in seeds(0..2) {
        let mut pair = Pair::new(String::new());
        for (number, value) in values.iter().enumerate() {
            let turn = 7 * seed as usize + number;
            let (not, operator) = (["", "!"][turn / 6 % 2], generate::OPERATORS[turn % 6]);
            let query = format!("ASK {{ tw:this <urn:x:p> ?v FILTER({not}(?v {operator} {value})) }}");
            assert!(pair.insert(number as u64, Subscription::sparql(query)));
        }
        let matches =
            |value| pair.agreed(&format!("<urn:triplewire:this> <urn:x:p> {value} .\n"), None).len();
        assert!(values.iter().map(matches).sum::<usize>() > values.len());
    }
}

#[test]
fn engines_agree_where_every_vertex_leads_to_one_hub() {
    let mut pair = Pair::new(String::new());
    let spoke = |n| {
        format!(
            "<urn:x:s{n}> <urn:x:in> _:hub .\n_:hub <urn:x:out> \"{n}\" .\n<urn:x:s{n}> <urn:x:n> \"{n}\" .\n"
        )
    };
    let event: String = (0..400).map(spoke).collect();
    for (number, pattern) in [
        "?s <urn:x:in>/<urn:x:out> '7' ; <urn:x:n> '399'",
        "?s <urn:x:in>/<urn:x:out> '400' ; <urn:x:n> '399'",
        "?s <urn:x:n> '398' , '399'",
        "?s <urn:x:n> '0'",
    ]
    .into_iter()
    .enumerate()
    {
        assert!(pair.insert(number as u64, Subscription::sparql(format!("ASK {{ {pattern} }}"))));
    }
    assert_eq!(pair.agreed(&event, None), [0, 3]);
}

#[test]
fn engines_agree_past_the_limits_of_trees_and_keys() {
    let mut pair = Pair::new(String::new());
    let link = |n: usize| {
        format!("<urn:x:v{n}> <urn:x:next> <urn:x:v{}> .\n<urn:x:v0> <urn:x:p{n}> \"{n}\" .\n", n + 1)
    };
    let event: String = (0..70).map(link).collect();
    let chain =
        |length: usize| (0..length).map(|n| format!("?v{n} <urn:x:next> ?v{} . ", n + 1)).collect::<String>();
    let star = |wrong: usize| {
        (0..40).map(|n| format!("?s <urn:x:p{n}> '{}' . ", n + usize::from(n == wrong))).collect()
    };
    let list = |from: usize| {
        format!(
            "?s <urn:x:p9> ?x FILTER(?x IN ({}'x'))",
            (from..3000).map(|n| format!("'{n}', ")).collect::<String>()
        )
    };
    let patterns = [
        chain(70),
        chain(71),
        chain(12) + "FILTER(?v12 = <urn:x:v70>)",
        star(40),
        star(39),
        list(0),
        list(10),
    ];
    for (number, pattern) in patterns.into_iter().enumerate() {
        assert!(pair.insert(number as u64, Subscription::sparql(format!("ASK {{ {pattern} }}"))));
    }
    assert_eq!(pair.agreed(&event, None), [0, 2, 3, 5]);
}

#[test]
fn a_pattern_over_its_budget_is_a_failure_and_costs_no_other() {
    let event: String = (0..60).map(|n| format!("_:s <urn:x:p> \"{n}\" .\n")).collect();
    let costly = "ASK { ?s <urn:x:p> ?a, ?b, ?c, ?d FILTER(CONCAT(?a, ?b, ?c, ?d) = 'none') }";
    for engine in [Engine::Index, Engine::Reference] {
        let matcher = Matcher::with_engine(Ontology::default(), engine).step_budget(10_000);
        matcher.insert(1, &Subscription::sparql(costly).pattern().unwrap());
        matcher.insert(2, &Subscription::sparql("ASK { ?s <urn:x:p> '59' }").pattern().unwrap());
        let (mappings, mut lifted) = (Mappings::builder().builtin(false).build().unwrap(), Event::default());
        mappings
            .read(&Document::new(&event).content_type("application/n-triples"))
            .unwrap()
            .lift(0, &mut lifted)
            .unwrap();
        let mut matches = Matches::default();
        matcher.matches(&mut lifted, &mut matches).unwrap();
        assert_eq!(matches.ids(), [2]);
        let [(1, error)] = matches.failures() else { panic!("{matches:?}") };
        assert!(error.to_string().contains("over its budget of 2"), "{error}");
    }
}
