use super::*;

#[test]
fn names_mean_the_same_in_many_languages() {
    for name in
        ["River Flood Warning", "INONDATIONS", "Hochwasserwarnung", "Inundación", "Паводок", "洪水警報"]
    {
        assert_eq!(of_name(name), ["Flood"], "{name}");
    }
    for name in ["EARTHQUAKE", "Séisme", "Se\u{301}isme", "Erdbeben", "Sismo", "Gempabumi", "緊急地震速報"]
    {
        assert_eq!(of_name(name), ["Earthquake"], "{name}");
    }
    assert_eq!(of_name("Vigilance orange pluie-inondation"), ["Flood", "Rain"]);
    assert_eq!(of_name("SCHWERES GEWITTER mit ORKANBÖEN und HAGEL"), ["Hail", "Thunderstorm", "Wind"]);
}

#[test]
fn a_longer_phrase_hides_its_words() {
    for (name, class) in [
        ("Fire Weather Watch", "FireWeather"),
        ("Waldbrandgefahr", "FireWeather"),
        ("Wind Chill Advisory", "Cold"),
        ("Hurricane Force Wind Warning", "Wind"),
        ("Storm Surge Warning", "StormSurge"),
        ("Geomagnetic Storm", "SpaceWeather"),
        ("Freezing Rain", "Ice"),
        ("Tormenta tropical", "TropicalCyclone"),
        ("Tsunami Warning", "Tsunami"),
        ("지진해일", "Tsunami"),
    ] {
        assert_eq!(of_name(name), [class], "{name}");
    }
}

#[test]
fn parts_of_words_and_chance_words_mean_nothing() {
    for name in [
        "Snowdon path closed",
        "Police notice",
        "Training event",
        "Floodlight failure",
        "Fire drill",
        "Amber alert",
        "Sierra Nevada travel notice",
        "Theatre window",
    ] {
        assert_eq!(of_name(name), [""; 0], "{name}");
    }
}

#[test]
fn codes_are_read_in_their_own_list() {
    for (scheme, value, classes) in [
        ("same", " eqw ", "Earthquake"),
        ("SAME", "FL", ""),
        ("GDACS", "FL", "Flood"),
        ("VTEC", "/O.CAN.KXYZ.WS.A.0001.0-0/\n/O.NEW.KXYZ.BZ.W.0002.0-0/", "Blizzard WinterStorm"),
        ("profile:CAP-CP:Event:0.4", "forestFire", "Wildfire"),
        ("profile:CAP-CP:Event:0.4", "freezeRain", "Ice"),
        ("awareness_type", "13; rain-flood", "Flood Rain"),
        ("awareness_type", "8; forest-fire", "FireWeather"),
        ("GROUP", "SNOWFALL", "Snow"),
        ("QuakeML", "quarry blast", "Explosion"),
        ("QuakeML", "ice quake", ""),
        ("FuelType", "forest fire", ""),
    ] {
        assert_eq!(of_code(scheme, value).join(" "), classes, "{scheme} {value}");
    }
}

#[test]
fn every_class_is_in_the_ontology() {
    let ontology = include_str!("../../../../ontologies/hazards.ttl");
    let coded = SCHEMES.iter().flat_map(|scheme| scheme.classes.values());
    for class in distinct(NAMES.classes.iter().chain(coded).flatten()) {
        assert!(ontology.contains(&format!("\nhz:{class} rdfs:subClassOf ")), "{class}");
    }
}
