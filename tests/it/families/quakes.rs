//! Earthquakes in CAP, QuakeML, GeoJSON and GDACS.

use super::*;

const CAP: &str = include_str!("../../../examples/events/quake.cap.xml");
const QUAKEML: &str = include_str!("../../../examples/events/quake.quakeml.xml");
const GEOJSON: &str = include_str!("../../../examples/events/quake.geojson");

fn quakeml(events: &str) -> String {
    format!(
        "<quakeml xmlns='http://quakeml.org/xmlns/quakeml/1.0'><eventParameters>{events}</eventParameters></quakeml>"
    )
}

fn magnitude(id: &str, value: &str, scale: &str) -> String {
    format!("<magnitude publicID='{id}'><mag><value>{value}</value></mag><type>{scale}</type></magnitude>")
}

fn gdacs(fields: &str) -> String {
    format!(
        "<rss version='2.0' xmlns:gdacs='http://www.gdacs.org' xmlns:georss='http://www.georss.org/georss'>
           <channel><item><title>An alert</title><pubDate>Sat, 14 Mar 2026 09:31:00 GMT</pubDate>
             <gdacs:eventid>17</gdacs:eventid><georss:point>-33.12 -72.41</georss:point>{fields}
           </item></channel></rss>"
    )
}

#[test]
fn one_subscription_finds_a_strong_quake_in_each_format() {
    let subscription = documented("Hazards");
    for document in [CAP, QUAKEML, GEOJSON] {
        assert!(notifies(&mut lift(document), subscription), "{document}");
        assert!(notifies(&mut lift(&document.replace("6.8", "6")), subscription), "{document}");
        assert!(!notifies(&mut lift(&document.replace("6.8", "5.9")), subscription), "{document}");
    }
    assert!(!notifies(&mut lift(&CAP.replace("Actual", "Exercise")), subscription));
}

#[test]
fn the_formats_give_the_same_bindings() {
    let pattern = "tw:this a hz:Report ; hz:issued ?issued ; hz:about [ a hz:GeophysicalHazard ;
        hz:magnitude ?size ; hz:magnitudeType ?scale ; hz:depth ?depth ; hz:onset ?onset ; hz:headline ?headline ;
        hz:latitude ?north ; hz:longitude ?east ; hz:area [ hz:place ?place ; geo:asWKT ?shape ] ]";
    let variables =
        ["issued", "size", "scale", "depth", "onset", "headline", "north", "east", "place", "shape"];
    let [cap, quakeml, geojson] =
        [CAP, QUAKEML, GEOJSON].map(|text| typed_rows(&mut lift(text), pattern, &variables));
    assert_eq!(cap.len(), 1);
    assert_eq!(cap, quakeml);
    assert_eq!(cap, geojson);
    assert_facts(
        &mut lift(QUAKEML),
        &[("hz:about/hz:depth", "24.5"), ("hz:about/hz:area/geo:asWKT", "POINT(-72.41 -33.12)")],
    );
}

#[test]
fn the_preferred_magnitude_wins_then_a_moment_magnitude_then_the_largest() {
    let (body, surface, moment) =
        (magnitude("b", "5.8", "mb"), magnitude("s", "6.4", "Ms"), magnitude("w", "6.1", "Mw"));
    for (content, expected) in [
        (format!("<preferredMagnitudeID>b</preferredMagnitudeID>{surface}{body}{moment}"), "5.8"),
        (format!("<preferredMagnitudeID>gone</preferredMagnitudeID>{surface}{body}{moment}"), "6.1"),
        (format!("{body}{surface}"), "6.4"),
        (String::new(), ""),
    ] {
        let mut event = lift(&quakeml(&format!("<event publicID='e'>{content}</event>")));
        assert_eq!(values(&mut event, "hz:about/hz:magnitude"), expected, "{content}");
    }
}

#[test]
fn a_catalogue_gives_one_event_a_quake_and_blasts_are_no_earthquakes() {
    let mut events = lift_all(&quakeml(
        "<event publicID='a'><origin publicID='o'><time><value>2026-03-14T09:26:53.5</value></time></origin></event>
         <event publicID='b'><type>quarry blast</type></event>
         <event publicID='c'><type>not existing</type></event>",
    ));
    assert_eq!(events.iter().map(Event::id).collect::<Vec<_>>(), [Some("a"), Some("b"), Some("c")]);
    assert_eq!(values(&mut events[0], "hz:issued"), "2026-03-14T09:26:53.5Z");
    assert!(is_about(&mut events[0], "Earthquake"));
    assert!(!is_about(&mut events[1], "Earthquake"));
    assert_eq!(values(&mut events[2], "hz:messageType"), "cancel");
    assert!(lift_all(&quakeml("")).is_empty());
}

#[test]
fn real_time_quakeml_has_its_magnitudes_beside_the_event() {
    let event = "<event publicID='e'><preferredMagnitudeID>m</preferredMagnitudeID></event>";
    let document = quakeml(&[&magnitude("other", "7", "Mw"), &magnitude("m", "4.4", "ML"), event].concat());
    assert_eq!(values(&mut lift(&document), "hz:about/hz:magnitude"), "4.4");
}

#[test]
fn a_lone_feature_may_have_null_values() {
    let mut event = lift(
        r#"{"type": "Feature", "id": "ex1", "geometry": null, "properties":
            {"mag": null, "place": "At sea", "time": 1773480413000, "alert": null, "status": "deleted"}}"#,
    );
    assert_facts(
        &mut event,
        &[
            ("hz:issued", "2026-03-14T09:26:53Z"),
            ("hz:messageType", "cancel"),
            ("hz:about/hz:magnitude", ""),
            ("hz:about/hz:severityRank", "0"),
        ],
    );
}

#[test]
fn other_geojson_is_no_earthquake() {
    let event = lift(r#"{"type": "Feature", "geometry": null, "properties": {"place": "A park"}}"#);
    assert_eq!(event.mapping(), Some("geojson"));
}

#[test]
fn cap_gdacs_and_pager_share_one_scale_of_severity() {
    for (word, colour, rank) in [
        ("Minor", "green", "1"),
        ("Moderate", "yellow", "2"),
        ("Severe", "orange", "3"),
        ("Extreme", "red", "4"),
    ] {
        let level =
            format!("<gdacs:eventtype>EQ</gdacs:eventtype><gdacs:alertlevel>{colour}</gdacs:alertlevel>");
        for document in [CAP.replace("Severe", word), GEOJSON.replace("orange", colour), gdacs(&level)] {
            let severity = format!("urn:triplewire:hazard:{word}");
            let facts = [("hz:about/hz:severityRank", rank), ("hz:about/hz:severity", &severity)];
            assert_facts(&mut lift(&document), &facts);
        }
    }
}

#[test]
fn only_an_earthquake_in_gdacs_has_a_magnitude() {
    let severity = "<gdacs:severity unit='M' value='6.8'>Magnitude 6.8M, Depth:24.5km</gdacs:severity>";
    let mut quake = lift(&gdacs(&format!("<gdacs:eventtype>EQ</gdacs:eventtype>{severity}")));
    assert!(notifies(&mut quake, documented("Hazards")));
    assert_facts(&mut quake, &[("hz:incident", "EQ17"), ("hz:about/hz:depth", "24.5")]);

    let mut flood = lift(&gdacs(&format!("<gdacs:eventtype>FL</gdacs:eventtype>{severity}")));
    assert!(is_about(&mut flood, "Flood"));
    assert_eq!(values(&mut flood, "hz:about/hz:magnitude"), "");
}
