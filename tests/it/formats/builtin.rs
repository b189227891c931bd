//! The built-in map schemas.

use serde_json::{Value, json};

use super::*;

fn lifted(document: &Value) -> Vec<Event> {
    let events = events(&builtin(), Document::new(&document.to_string()));
    assert!(events.iter().all(|event| event.warnings().is_empty()), "{document}");
    events
}

#[test]
fn a_usgs_feature_is_an_observation_alone_or_in_a_collection() {
    let collection: Value =
        serde_json::from_str(include_str!("../../../examples/events/quake.geojson")).unwrap();
    for mut event in [lifted(&collection), lifted(&collection["features"][0])].concat() {
        assert_eq!(event.id(), Some("ex2026abcd"));
        assert_says(
            &mut event,
            "tw:this a hz:Observation ; hz:issued '2026-03-14T09:31:00Z'^^xsd:dateTime ; hz:messageType 'alert' ;
             hz:about [ a hz:Earthquake ; hz:magnitude 6.8 ; hz:depth 24.5 ; hz:severity hz:Severe ;
                 hz:severityRank 3 ; hz:area/geo:asWKT 'POINT(-72.41 -33.12)'^^geo:wktLiteral ]",
        );
    }
}

#[test]
fn a_usgs_feature_may_be_sparse_deleted_or_no_earthquake() {
    let properties = json!({"mag": null, "place": null, "net": "ex", "code": "1", "status": "deleted", "type": "quarry blast"});
    let mut event = lifted(&json!({"type": "Feature", "properties": properties, "geometry": null})).remove(0);
    assert_eq!(event.id(), Some("ex1"));
    assert_says(
        &mut event,
        "tw:this hz:messageType 'cancel' ; hz:about [ a hz:Explosion ; hz:severityRank 0 ]",
    );
    assert!(!says(&mut event, "{ ?h a hz:Earthquake } UNION { ?h hz:magnitude|hz:area|hz:reviewStatus ?o }"));
}

#[test]
fn an_empty_feed_has_no_events_and_other_json_is_left_alone() {
    let metadata = json!({"generated": 1, "url": "https://earthquake.usgs.gov/fdsnws/event/1/query"});
    assert!(lifted(&json!({"type": "FeatureCollection", "metadata": metadata, "features": []})).is_empty());
    assert!(lifted(&json!({"version": "https://jsonfeed.org/version/1", "items": []})).is_empty());
    for other in [
        json!({"type": "FeatureCollection", "features": [{"properties": {"place": "Park"}}]}),
        json!({"version": "2", "items": [1, 2]}),
    ] {
        assert_eq!(lifted(&other).iter().map(Event::mapping).collect::<Vec<_>>(), [None]);
    }
}

#[test]
fn json_feed_items_inherit_from_their_feed() {
    let [mut first, mut second] = lifted(&json!({
        "version": "https://jsonfeed.org/version/1.1", "title": "News", "home_page_url": "https://news.example/",
        "language": "en-GB", "authors": [{"name": "Desk"}],
        "items": [
            {"id": 1, "url": "/1", "title": "Vec<T> &#8211; why", "content_html": "<p>A</p><p>B &amp; C</p>",
             "date_modified": "2026-03-14T09:00:00Z", "tags": ["a", "b"],
             "attachments": [{"url": "1.mp3", "mime_type": "audio/mpeg"}]},
            {"id": "https://news.example/2", "author": {"name": "Night desk"}, "language": "de"},
        ],
    }))
    .try_into()
    .unwrap();
    assert_eq!(first.id(), Some("1"));
    assert_says(
        &mut first,
        "tw:this a schema:Article ; schema:headline 'Vec<T> – why' ; schema:url <https://news.example/1> ;
         schema:articleBody 'A B & C' ; schema:datePublished '2026-03-14T09:00:00Z'^^xsd:dateTime ;
         schema:author 'Desk' ; schema:keywords 'a', 'b' ; schema:inLanguage 'en-gb' ;
         schema:associatedMedia/schema:contentUrl <https://news.example/1.mp3> ; schema:isPartOf/schema:name 'News'",
    );
    assert_says(
        &mut second,
        "tw:this schema:url <https://news.example/2> ; schema:author 'Night desk' ; schema:inLanguage 'de'",
    );
    assert!(!says(&mut second, "?s schema:author 'Desk'"));
}

#[test]
#[ignore = "reads the public data folder"]
fn public_files_give_the_facts_that_serde_json_finds() {
    let (data, mappings) =
        (std::path::PathBuf::from(std::env::var_os("TRIPLEWIRE_DATA").unwrap()), builtin());
    let files = ["hazards", "feeds"].into_iter().flat_map(|family| data.join(family).read_dir().unwrap());
    let mut checked = 0;
    for path in
        files.map(|file| file.unwrap().path()).filter(|path| path.extension() == Some("json".as_ref()))
    {
        let bytes = std::fs::read(&path).unwrap();
        let document: Value = serde_json::from_slice(&bytes).unwrap();
        let items = document.get("features").or(document.get("items")).and_then(Value::as_array);
        let (items, events) = (
            items.map_or(std::slice::from_ref(&document), Vec::as_slice),
            events(&mappings, Document::new(&bytes)),
        );
        assert_eq!(events.len(), items.len(), "{path:?}");
        for (mut event, item) in events.into_iter().zip(items) {
            assert_eq!(
                (event.id(), event.warnings()),
                (item["id"].as_str().or(item["url"].as_str()), &[][..]),
                "{path:?}"
            );
            let (point, mut pattern) =
                (&item["geometry"]["coordinates"], String::from("tw:this a schema:Article"));
            if point.is_array() {
                pattern = format!(
                    "tw:this hz:issued ?t ; hz:about [ hz:magnitude ?m ; hz:longitude ?x ; hz:depth ?z ]
                     FILTER(?m = {} && ?x = {} && ?z = {})",
                    item["properties"]["mag"], point[0], point[2]
                );
            } else if item["date_published"].is_string() {
                pattern +=
                    &format!(" ; schema:datePublished ?t ; schema:url ?u FILTER(STR(?u) = {})", item["url"]);
            }
            assert_says(&mut event, &pattern);
            checked += 1;
        }
    }
    assert!(checked > 0);
}
