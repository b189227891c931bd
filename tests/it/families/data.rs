//! Public files from real publishers. Run with `TRIPLEWIRE_DATA=<folder> cargo test -- --ignored`.

use std::path::PathBuf;
use std::{env, fs};

use super::*;

/// The name and events of each file of a family, in the order of their names.
fn family(name: &str) -> Vec<(String, Vec<Event>)> {
    let data = PathBuf::from(env::var_os("TRIPLEWIRE_DATA").expect("TRIPLEWIRE_DATA names the data folder"));
    let read = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry.unwrap();
        (entry.file_name().into_string().unwrap(), lift_all(&fs::read(entry.path()).unwrap()))
    };
    let mut files: Vec<_> = fs::read_dir(data.join(name)).unwrap().map(read).collect();
    files.sort_by(|a, b| a.0.cmp(&b.0));
    files
}

fn assert_all_match(name: &str, count: usize, subscription: &str) {
    let mut files = family(name);
    for (file, events) in &mut files {
        for event in events {
            assert!(notifies(event, subscription), "{file}, {:?}", event.id());
        }
    }
    assert_eq!(files.iter().map(|(_, events)| events.len()).sum::<usize>(), count);
}

#[test]
#[ignore = "needs TRIPLEWIRE_DATA"]
fn every_hazard_file_gives_reports() {
    // One QuakeML event states no time at all.
    let subscription = "ASK { tw:this a hz:Report ; hz:identifier [] ; hz:incident [] ; hz:status [] ;
        hz:messageType [] FILTER(EXISTS { tw:this hz:issued [] } || NOT EXISTS { tw:this hz:about/hz:onset [] })
        FILTER NOT EXISTS { tw:this hz:about ?h FILTER NOT EXISTS { ?h hz:severityRank [] ; hz:headline [] } } }";
    assert_all_match("hazards", 335, subscription);
}

#[test]
#[ignore = "needs TRIPLEWIRE_DATA"]
fn strong_quakes_are_found_in_every_format() {
    let mut found = Vec::new();
    for (file, mut events) in family("hazards") {
        events.retain_mut(|event| notifies(event, documented("Hazards")));
        if !events.is_empty() {
            found.push(format!("{file} {}", events.len()));
        }
    }
    assert_eq!(
        found,
        [
            "cap11-usgs-earthquake.xml 1",
            "geojson-usgs-week-magnitude-2.5.json 4",
            "quakeml-2004-12-26-magnitude-6-catalogue.xml 22",
            "quakeml-nepal-2015-gcmt.xml 1",
            "quakeml-usgs-two-events.xml 1",
        ]
    );
}

#[test]
#[ignore = "needs TRIPLEWIRE_DATA"]
fn every_invoice_adds_up() {
    let subscription = "ASK { tw:this a inv:Document ; inv:number [] ; inv:issued [] ; inv:currency [] ;
        inv:payable [] ; inv:net ?net ; inv:tax ?tax ; inv:total ?total ;
        inv:seller [ inv:name [] ; inv:country [] ] ; inv:buyer [ inv:name [] ] ;
        inv:line [ inv:amount [] ; inv:quantity [] ; inv:itemName [] ] FILTER(?net + ?tax = ?total) }";
    assert_all_match("invoices", 49, subscription);
}

#[test]
#[ignore = "needs TRIPLEWIRE_DATA"]
fn both_forms_of_an_invoice_agree_unless_the_files_differ() {
    let pattern =
        "tw:this inv:number ?number ; inv:issued ?issued ; inv:currency ?currency ; inv:payable ?payable ;
        inv:tax ?tax ; inv:signedTotal ?total ; inv:seller/inv:name ?seller ; inv:buyer/inv:name ?buyer ;
        inv:line [ inv:amount ?amount ; inv:quantity ?quantity ]";
    let variables =
        ["number", "issued", "currency", "payable", "tax", "total", "seller", "buyer", "amount", "quantity"];
    let mut files = family("invoices");
    files.retain(|(file, _)| !file.starts_with("single-"));
    assert_eq!(files.len(), 44);
    let mut different = Vec::new();
    for pair in files.chunks_mut(2) {
        let [(name, cii), (_, ubl)] = pair else { panic!("a file has no partner") };
        if typed_rows(&mut cii[0], pattern, &variables) != typed_rows(&mut ubl[0], pattern, &variables) {
            different.push(name.replace(".cii.xml", ""));
        }
    }
    assert_eq!(different, ["cen-example3", "cen-example7", "xrechnung-comprehensive-01.02"]);
}

#[test]
#[ignore = "needs TRIPLEWIRE_DATA"]
fn every_feed_gives_articles_with_readable_text() {
    let subscription = r"ASK { tw:this a schema:Article ; schema:isPartOf [] ;
        schema:headline|schema:description|schema:identifier []
        FILTER NOT EXISTS { tw:this schema:headline ?headline FILTER(REGEX(?headline, '\uFFFD|Ã[©£§]|&#?\\w+;')) } }";
    assert_all_match("feeds", 539, subscription);
}
