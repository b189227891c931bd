//! The Common Alerting Protocol, alone and inside feeds.

use super::*;

const CAP_1_0: &str = "http://www.incident.com/cap/1.0";
const CAP_1_1: &str = "urn:oasis:names:tc:emergency:cap:1.1";
const CAP_1_2: &str = "urn:oasis:names:tc:emergency:cap:1.2";

fn alert(namespace: &str, content: &str) -> String {
    format!(
        "<alert xmlns='{namespace}'><identifier>a-3</identifier><sender>alerts@agency.example</sender>
           <sent>2026-03-14T09:31:00-00:00</sent><status>Actual</status><msgType>Alert</msgType>{content}</alert>"
    )
}

fn info(fields: &str) -> Event {
    lift(&alert(CAP_1_2, &format!("<info>{fields}</info>")))
}

fn pair(element: &str, name: &str, value: &str) -> String {
    format!("<{element}><valueName>{name}</valueName><value>{value}</value></{element}>")
}

#[test]
fn the_flood_example_gives_its_facts() {
    let mut event = lift(include_str!("../../../examples/events/flood.cap.xml"));
    assert_eq!(event.id(), Some("rhein-2026-017-2"));
    assert!(is_about(&mut event, "Flood") && is_about(&mut event, "NaturalHazard"));
    assert_facts(
        &mut event,
        &[
            ("a", "urn:triplewire:hazard:Alert|urn:triplewire:hazard:Report"),
            ("hz:issued", "2026-03-14T11:00:00+01:00"),
            ("hz:messageType", "update"),
            ("hz:references", "rhein-2026-017-1"),
            ("hz:about/hz:headline", "Hochwasser am Rhein bei Köln"),
            ("hz:about/hz:expires", "2026-03-16T12:00:00+01:00"),
            (
                "hz:about/hz:area/geo:asWKT",
                "POLYGON((6.9 50.85, 7.08 50.85, 7.02 51.05, 6.85 51.05, 6.9 50.85))",
            ),
            ("hz:about/hz:area/hz:geocode/(hz:scheme|hz:code)", "DEA23|NUTS3"),
        ],
    );
}

#[test]
fn every_version_gives_the_same_facts() {
    let block = |code: &str, geocode: &str| {
        format!("<info><event>Warning</event>{code}<area><polygon/>{geocode}</area></info>")
    };
    let paired = block(&pair("eventCode", "SAME", "TOR"), &pair("geocode", "FIPS6", "006109"));
    let oldest = block("<eventCode>SAME=TOR</eventCode>", "<geocode>FIPS6=006109</geocode>");
    for document in
        [alert(CAP_1_0, &oldest), alert(CAP_1_1, &paired), alert(CAP_1_2, &paired), alert("", &paired)]
    {
        let mut event = lift(&document);
        assert!(is_about(&mut event, "Tornado"), "{document}");
        assert_eq!(event.warnings(), [""; 0]);
        assert_facts(
            &mut event,
            &[
                ("hz:issued", "2026-03-14T09:31:00Z"),
                ("hz:about/hz:language", "en-us"),
                ("hz:about/hz:area/hz:geocode/hz:code", "006109"),
                ("hz:about/hz:area/geo:asWKT", ""),
            ],
        );
    }
}

#[test]
fn the_kind_comes_from_the_name_else_from_the_category() {
    for (category, name, is, is_not) in [
        ("Met", "Flash Flood Warning", "Flood", "Storm"),
        ("Met", "Vigilance orange inondation", "Flood", "Wind"),
        ("Geo", "Sismo", "Earthquake", "Tsunami"),
        ("Met", "Red Flag Warning", "FireWeather", "Fire"),
        ("Met", "Special Statement", "MeteorologicalHazard", "Flood"),
        ("Other", "Notice", "Hazard", "NaturalHazard"),
    ] {
        let mut event = info(&format!("<category>{category}</category><event>{name}</event>"));
        assert!(is_about(&mut event, is) && !is_about(&mut event, is_not), "{name}");
    }
}

#[test]
fn a_block_in_an_unknown_language_takes_the_kind_of_its_translation() {
    let mut event = lift(&alert(
        CAP_1_2,
        "<info><language>en</language><event>Flood</event></info><info><language>en</language><event>Fog</event></info>
         <info><language>zz</language><event>Aaa</event></info><info><language>zz</language><event>Bbb</event></info>",
    ));
    let names = select(&mut event, "SELECT ?v { ?h a hz:Flood ; hz:language 'zz' ; hz:event ?v }");
    assert_eq!((names.len(), names.value(0, "v")), (1, Some("Aaa")));
}

#[test]
fn an_alert_with_no_info_joins_the_incident_of_its_earliest_reference() {
    let references = "<references>s,a-2,2026-03-14T08:00:00Z\n s,a-1,2026-03-14T09:00:00+02:00</references>";
    assert_facts(
        &mut lift(&alert(CAP_1_2, references)),
        &[("hz:references", "a-1|a-2"), ("hz:incident", "a-1"), ("hz:about", "")],
    );
    assert_eq!(values(&mut lift(&alert(CAP_1_2, "")), "hz:incident"), "a-3");
}

#[test]
fn a_magnitude_is_read_from_parameters_and_headlines_of_earthquakes_alone() {
    for (name, field, expected) in [
        ("Earthquake", pair("parameter", "EventPreliminaryMagnitude", "7.1 Mwp"), "7.1"),
        ("Terremoto", pair("parameter", "magnitudo", "4,5"), "4.5"),
        ("Earthquake", "<headline>M5.2 earthquake, 10.5 km deep</headline>".to_owned(), "5.2"),
        ("Hail", pair("parameter", "Magnitude", "6.5"), ""),
    ] {
        let mut event = info(&format!("<event>{name}</event>{field}"));
        assert_eq!(values(&mut event, "hz:about/hz:magnitude"), expected, "{field}");
    }
}

#[test]
fn no_break_spaces_are_spaces() {
    let mut event =
        info("<event>Earthquake</event><description>Magnitude\u{a0}6.1,\nat\u{202f}sea</description>");
    assert_facts(
        &mut event,
        &[("hz:about/hz:magnitude", "6.1"), ("hz:about/hz:description", "Magnitude 6.1,\nat sea")],
    );
}

#[test]
fn a_tsunami_is_caused_by_its_earthquake() {
    let mut event = info(&format!("<event>Tsunami Warning</event>{}", pair("parameter", "Magnitude", "8.1")));
    assert!(is_about(&mut event, "Tsunami") && !is_about(&mut event, "Earthquake"));
    assert!(notifies(
        &mut event,
        "ASK { tw:this hz:about/hz:causedBy [ a hz:Earthquake ; hz:magnitude 8.1 ] }"
    ));
}

#[test]
fn a_bad_polygon_is_left_out_with_a_warning() {
    let mut event =
        info("<event>Flood</event><area><areaDesc>Here</areaDesc><polygon>north,east</polygon></area>");
    assert_facts(&mut event, &[("hz:about/hz:area/hz:place", "Here"), ("hz:about/hz:area/geo:asWKT", "")]);
    assert!(event.warnings()[0].contains("north,east"), "{:?}", event.warnings());
}

#[test]
fn a_feed_may_hold_alerts_entries_with_cap_fields_and_articles() {
    let mut events = lift_all(&format!(
        "<feed xmlns='http://www.w3.org/2005/Atom' xmlns:cap='{CAP_1_1}'>
           <entry><id>whole</id><content type='text/xml'>{}</content></entry>
           <entry><id>brief</id><title>Wind Advisory for Hurricane</title><updated>2026-03-14T10:00:00Z</updated>
             <cap:severity>Minor</cap:severity>
             <cap:geocode><valueName>UGC</valueName><value>UTZ019 UTZ020</value></cap:geocode></entry>
           <entry><id>plain</id><title>No other warnings</title></entry>
         </feed>",
        alert(CAP_1_2, "<info><event>Flood</event></info>"),
    ));
    let [whole, brief, plain] = &mut events[..] else { panic!("{} events", events.len()) };
    assert_eq!(values(whole, "hz:identifier"), "a-3");
    assert!(is_about(whole, "Flood"));
    assert!(is_about(brief, "Wind") && !is_about(brief, "TropicalCyclone"));
    assert_facts(
        brief,
        &[
            ("hz:identifier", "brief"),
            ("hz:issued", "2026-03-14T10:00:00Z"),
            ("hz:about/hz:severityRank", "1"),
            ("hz:about/hz:area/hz:geocode/hz:code", "UTZ019|UTZ020"),
        ],
    );
    assert_facts(plain, &[("schema:headline", "No other warnings"), ("hz:identifier", "")]);
}
