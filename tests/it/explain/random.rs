//! Explanations of generated queries, against the matcher and the entailed event.
//! `TRIPLEWIRE_SEEDS=100..500` runs other seeds, or more.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use triplewire::{Document, Event, Mappings, Matcher, Matches, Ontology, Subscription};

use super::{Folder, items};
use crate::engines::generate::Generator;
use crate::engines::seeds;

const KINDS: [fn(&mut Generator) -> String; 6] = [
    Generator::query,
    Generator::query,
    Generator::ontology_query,
    Generator::path_query,
    Generator::filter_query,
    Generator::crowded_query,
];

/// As a line of N-Triples.
fn line(statement: &Value) -> String {
    items(&statement["triple"]).iter().map(|term| format!("{} ", term.as_str().unwrap())).collect::<String>()
        + "."
}

fn lifted(folder: &Folder, graph: &str, file: &str) -> BTreeSet<String> {
    let run = folder.run(&[
        "lift",
        "--no-builtin",
        "--ontology",
        "o.ttl",
        "--format",
        "nquads",
        "--graph",
        graph,
        file,
    ]);
    assert_eq!(run.status, 0, "{}", run.diagnostics);
    run.output.lines().map(str::to_owned).collect()
}

fn matched(matcher: &Matcher, triples: &str, topic: &str) -> Vec<u64> {
    let (mut event, mut matches) = (Event::default(), Matches::default());
    let document = Document::new(triples).content_type("application/n-triples").topic(topic);
    Mappings::builder().builtin(false).build().unwrap().read(&document).unwrap().lift(0, &mut event).unwrap();
    matcher.matches(&mut event, &mut matches).unwrap();
    assert_eq!(matches.failures(), []);
    matches.ids().to_vec()
}

/// Each step starts from what is known, by an axiom that is stated, and each arc is known in the end.
fn assert_sound(explanation: &Value, [entailed, asserted, axioms]: [&BTreeSet<String>; 3], case: &str) {
    let mut known = asserted.clone();
    for step in items(&explanation["steps"]) {
        assert!(items(&step["premises"]).iter().all(|premise| known.contains(&line(premise))), "{case}");
        assert!(axioms.contains(&line(&step["axiom"])), "{case}");
        assert!(entailed.contains(&line(&step["conclusion"])), "{case}");
        known.insert(line(&step["conclusion"]));
    }
    for arc in items(&explanation["arcs"]) {
        match arc["graph"].as_str().unwrap() {
            "default" => {
                assert!(entailed.contains(&line(arc)) && known.contains(&line(arc)), "{case}");
                assert_eq!(arc["entailed"], !asserted.contains(&line(arc)), "{case}");
            }
            "source" => assert!(asserted.contains(&line(arc)), "{case}"),
            _ => {}
        }
    }
}

#[test]
fn explanations_agree_with_the_matcher_and_the_entailed_event() {
    let (mut tried, mut matches, mut arcs, mut steps, mut stopped) = (0, 0, 0, 0, 0);
    for seed in seeds(0..6) {
        let mut random = Generator::new(seed);
        let turtle = random.ontology();
        let matcher = Matcher::new(Ontology::builder().builtin(false).turtle(&turtle).unwrap().build());
        let mut all = Vec::new();
        for kind in KINDS.repeat(8) {
            let given = json!({"sparql": kind(&mut random), "topic": random.topic_filter()}).to_string();
            if let Ok(pattern) = Subscription::from_json(given.as_bytes()).unwrap().pattern() {
                matcher.insert(all.len() as u64, &pattern);
                all.push(given);
            }
        }
        for round in 0..3 {
            let triples = random.event() + &if round == 0 { random.two_fields() } else { String::new() };
            let topic = random.topic().unwrap_or("/");
            let folder = Folder::new(&[("o.ttl", &turtle), ("s.jsonl", &all.join("\n")), ("e.nt", &triples)]);
            let flags = [
                "--no-builtin",
                "--ontology",
                "o.ttl",
                "--subscriptions",
                "s.jsonl",
                "--topic",
                topic,
                "e.nt",
            ];
            let (explanations, expected) = (folder.explain(&flags), matched(&matcher, &triples, topic));
            let [entailed, asserted, axioms] =
                [("default", "e.nt"), ("asserted", "e.nt"), ("asserted", "o.ttl")]
                    .map(|(graph, file)| lifted(&folder, graph, file));
            assert_eq!(explanations.len(), all.len());
            for (number, explanation) in explanations.iter().enumerate() {
                let case =
                    format!("seed {seed}: {}\n{explanation}\non\n{triples}under\n{turtle}", all[number]);
                let is_match = expected.contains(&(number as u64));
                assert_eq!(explanation["verdict"], if is_match { "match" } else { "miss" }, "{case}");
                tried += 1;
                if let Some(cause) = explanation["incomplete"].as_str() {
                    assert!(cause.contains("over its budget"), "{case}");
                    stopped += 1;
                    continue;
                }
                let mut failed =
                    items(&explanation["conditions"]).iter().filter(|it| it["outcome"] == "fails");
                assert_eq!(failed.clone().count() == 0, is_match, "{case}");
                assert!(failed.all(|it| it["reasons"].is_array() || it["branches"].is_array()), "{case}");
                assert_sound(explanation, [&entailed, &asserted, &axioms], &case);
                matches += usize::from(is_match);
                arcs += items(&explanation["arcs"]).len();
                steps += items(&explanation["steps"]).len();
            }
        }
    }
    assert!(stopped <= tried / 200, "{stopped} of {tried} explanations went over their budget");
    assert!(
        (10..90).contains(&(100 * matches / tried)) && arcs >= matches / 2 && steps > 0,
        "{matches} of {tried} tries matched, with {arcs} arcs and {steps} steps, which tests little"
    );
}
