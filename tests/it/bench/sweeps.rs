//! Generated workloads: their parameters, the engines, and the forms of the report.

use serde_json::{Value, json};

use super::{Folder, ONCE};

#[test]
fn the_engines_agree_on_every_workload() {
    for workload in ["exact", "flat", "orders", "graphs"] {
        let run = Folder::with(&[])
            .bench(&format!(
                "{workload} --subscriptions 60 --events 6 --match-rate 0.1 --skew 2 --engine index,reference,backtracking"
            ))
            .ok();
        assert_eq!(run.column("differences"), json!([null, 0, 0]));
        assert_eq!(run.column("delegated"), json!([0, 0, 0]));
        assert_eq!(run.column("events_measured"), json!([6, 6, 6]));
        let matches = run.column("matches_per_event");
        assert!(matches[0].as_f64().unwrap() > 3.0 && matches[0] == matches[1] && matches[0] == matches[2]);
        let candidates = run.column("candidates_per_event");
        assert!(candidates[0].as_f64().unwrap() < 60.0 && candidates[1] == 60, "{candidates}");
    }
}

#[test]
fn every_combination_is_measured() {
    let run = Folder::with(&[])
        .bench(
            "graphs --events 2 --match-rate 1 --event-vertices 20,30 --subscriptions 5..20x4 --threads 1..2",
        )
        .ok();
    assert_eq!(run.column("event_vertices"), json!([20, 20, 20, 20, 30, 30, 30, 30]));
    assert_eq!(run.column("event_arcs"), json!([22, 22, 22, 22, 33, 33, 33, 33]));
    assert_eq!(run.column("matches_per_event"), json!([5, 5, 20, 20, 5, 5, 20, 20]));
    assert_eq!(run.column("threads"), json!([1, 2, 1, 2, 1, 2, 1, 2]));
}

#[test]
fn each_flag_reaches_its_parameter() {
    let flags = json!({
        "seed": 9, "events": 2, "event_vertices": 12, "event_arcs": 15, "pattern_vertices": 4, "pattern_arcs": 5,
        "classes": 7, "properties": 6, "depth": 3, "match_rate": 0.25, "overlap": 0.5, "skew": 1.5, "subscriptions": 8,
    });
    let flags = flags.as_object().unwrap();
    let words: Vec<_> =
        flags.iter().map(|(key, value)| format!("--{} {value}", key.replace('_', "-"))).collect();
    let run = Folder::with(&[]).bench(&format!("graphs {}", words.join(" "))).ok();
    flags.iter().for_each(|(key, value)| assert_eq!(run.column(key), json!([value]), "{key}"));
}

#[test]
fn a_parameter_that_cannot_be_had_is_refused_before_anything_runs() {
    let cases = [
        ("graphs,flat --depth 2", "the workload flat has no parameter depth; it has events, event-arcs,"),
        ("graphs --event-arcs 60,10", "event-arcs must be at least 49 to connect 50 event-vertices, not 10"),
        ("graphs --depth 10", "classes must be at least 11 for a depth of 10"),
        ("orders --match-rate 5", "match-rate must be a number from 0 to 1, not 5"),
        ("exact --subscriptions 1.5", "subscriptions must be a whole number"),
        ("exact --threads 0", "threads must be a whole number from 1"),
        ("exact --subscriptions 9..1", "a range must rise"),
        ("exact --subscriptions 1..200 --seed 1..200", "more than 10000 combinations"),
        ("exact --threads 2 --external cat", "--threads must be 1"),
        ("--ontology mine.ttl", "--subscriptions-file"),
        ("exact --ontology mine.ttl", "cannot be used with"),
        ("trees", "possible values: exact, flat, orders, graphs"),
    ];
    for (arguments, message) in cases {
        let run = Folder::with(&[]).bench(arguments);
        run.fails(2, message);
        assert_eq!(run.output, "");
    }
}

#[test]
fn a_time_limit_cuts_the_events_short_and_says_so() {
    let run = Folder::with(&[])
        .run("bench exact --subscriptions 5 --events 9 --time-limit 0 --min-time 0 --format json");
    let run = run.ok();
    assert_eq!([run.column("events"), run.column("events_measured")], [json!([9]), json!([1])]);
    assert_eq!(run.column("each_repeat")[0].as_array().unwrap().len(), 5);
}

#[test]
fn the_preset_gives_way_to_flags() {
    let run = Folder::with(&[]).bench("--preset ops --subscriptions 2").ok();
    assert_eq!(run.column("engine"), json!(["index", "backtracking"]));
    assert_eq!(run.column("workload"), json!(["graphs", "graphs"]));
    assert_eq!(run.column("events"), json!([100, 100]));
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_point_does_not_hide_the_memory_of_the_next() {
    let run = Folder::with(&[]).bench("flat --events 1 --subscriptions 1600,800 --engine reference").ok();
    let [large, small] = [0, 1].map(|row| run.column("memory_mb")[row].as_f64().unwrap());
    assert!(small > 1.0 && (1.5..2.5).contains(&(large / small)), "{large} and {small}");
}

#[test]
fn the_table_csv_json_and_plots_tell_of_the_same_rows() {
    let folder = Folder::with(&[]);
    let arguments = "exact,flat --events 3 --subscriptions 10,1000 --match-rate 1 --seed 4 --plot out";
    let table = folder.run(&format!("bench {arguments} {ONCE}")).ok().output;
    assert!(table.starts_with(concat!("triplewire ", env!("CARGO_PKG_VERSION"))), "{table}");
    assert!(table.contains("\nflat: seed 4, events 3,"), "{table}");
    let last: Vec<_> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!((&last[..3], last[last.len() - 4]), (&["flat", "index", "1000"][..], "1,000"));

    let (csv, report) = (folder.read("out/results.csv"), folder.read("out/results.json"));
    let report: Value = serde_json::from_str(&report).unwrap();
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let keys = reader.headers().unwrap().clone();
    let records: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(records.len(), 4);
    for (row, record) in records.iter().enumerate() {
        for (key, cell) in keys.iter().zip(record) {
            let value = report["results"][row].get(key).unwrap_or(&report[key]);
            let cell = serde_json::from_str(cell).unwrap_or(json!((!cell.is_empty()).then_some(cell)));
            assert_eq!(cell, *value, "{key}");
        }
    }

    for measure in ["events_per_s", "p50_us", "p99_us", "load_s", "candidates_per_match"] {
        let svg = folder.read(&format!("out/{measure}-by-subscriptions.svg"));
        assert!(
            ["exact: index", "flat: index", "subscriptions, log scale"].iter().all(|text| svg.contains(text))
        );
        // Two series, each with two points and one in the legend.
        assert_eq!(svg.matches("<circle").count(), 6);
    }
}

#[test]
fn the_table_shows_a_default_that_follows_a_sweep() {
    let arguments = format!("bench graphs --events 1 --subscriptions 1 --event-vertices 10,20 {ONCE}");
    let table = Folder::with(&[]).run(&arguments).ok().output;
    let columns = table.lines().skip(3).map(|line| line.split_whitespace().skip(2).take(2).collect());
    assert_eq!(
        columns.collect::<Vec<Vec<_>>>(),
        [["event-vertices", "event-arcs"], ["10", "11"], ["20", "22"]]
    );
}
