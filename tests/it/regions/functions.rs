//! Answers that are known beforehand.

use super::*;

const RELATIONS: [&str; 8] =
    ["Equals", "Disjoint", "Intersects", "Touches", "Crosses", "Within", "Contains", "Overlaps"];
const SQUARE: &str = "POLYGON((0 0, 9 0, 9 9, 0 9, 0 0), (4 4, 6 4, 6 6, 4 6, 4 4))";
const FIJI: &str = "POLYGON((176 -20, 183 -20, 183 -15, 176 -15, 176 -20))";
const ARCTIC: &str = "POLYGON((-180 80, 180 80, 180 90, -180 90, -180 80))";

#[test]
fn relations_hold_on_the_globe() {
    for (shape, constant, expected) in [
        ("POINT(1 1)", SQUARE, "Intersects Within"),
        ("POINT(5 5)", SQUARE, "Disjoint"),
        ("POINT(4 5)", SQUARE, "Intersects Touches"),
        (SQUARE, "point z (1 1 30)", "Intersects Contains"),
        ("LINESTRING(-1 1, 1 1)", SQUARE, "Intersects Crosses"),
        ("POLYGON((3 3, 7 3, 7 7, 3 7, 3 3))", SQUARE, "Intersects Overlaps"),
        (SQUARE, SQUARE, "Equals Intersects Within Contains"),
        (
            "POINT(1 2)",
            "<http://www.opengis.net/def/crs/EPSG/0/4326> POINT(2 1)",
            "Equals Intersects Within Contains",
        ),
        ("POINT EMPTY", SQUARE, "Disjoint"),
        ("POINT(1)", SQUARE, ""),
        ("POINT(-178 -17)", FIJI, "Intersects Within"),
        ("POINT(180 -17)", FIJI, "Intersects Within"),
        ("POINT(-180 -15)", FIJI, "Intersects Touches"),
        ("POINT(0 -17)", FIJI, "Disjoint"),
        ("LINESTRING(179 -17, 181 -16)", FIJI, "Intersects Within"),
        ("POINT(180 3)", "POINT(-180 3)", "Equals Intersects Within Contains"),
        (
            "POLYGON((170 0, 180 0, 180 5, 170 0))",
            "POLYGON((-180 1, -170 1, -180 4, -180 1))",
            "Intersects Touches",
        ),
        (ARCTIC, "POINT(12 90)", "Intersects Contains"),
        ("POLYGON((0 80, 9 80, 9 90, 0 90, 0 80))", "POINT(100 90)", "Intersects Touches"),
        ("LINESTRING(0 80, 0 90)", "LINESTRING(90 80, 90 90)", "Intersects Touches"),
    ] {
        let query = |name| {
            format!("ASK {{ tw:this f:shape ?s FILTER(geof:sf{name}(?s, '{constant}'^^geo:wktLiteral)) }}")
        };
        let found = Engines::new(RELATIONS.map(query).into()).agreed(&mut with_shapes(&[shape]), &shape);
        let names: Vec<_> = found.into_iter().map(|number| RELATIONS[number as usize]).collect();
        assert_eq!(names.join(" "), expected, "{shape} and {constant}");
    }
}

#[test]
fn distances_are_on_the_ellipsoid() {
    // A degree of the equator, of a meridian there and at a pole, and a quarter of a meridian.
    let (equator, meridian, polar, quarter) = (111.319_491, 110.574_389, 111.693_865, 10_001.965_729);
    for (shape, constant, kilometres) in [
        ("POINT(179.5 0)", "POINT(-179.5 0)", equator),
        ("POINT(7 0)", "POINT(-50 90)", quarter),
        ("POINT(0 89)", "POINT(180 89)", 2.0 * polar),
        ("LINESTRING(-100 0, 0 0, 100 0)", "POINT(33.3 1)", meridian),
        ("LINESTRING(-180 89, 180 89)", "POINT(0 90)", polar),
        (SQUARE, "POINT(2.2 -1)", meridian),
        (SQUARE, "LINESTRING(2 -1, 3 -1)", meridian),
        (SQUARE, "POINT(1 1)", 0.0),
    ] {
        let (event, distance) =
            (&mut with_shapes(&[shape]), format!("geof:distance(?s, '{constant}', {KM})"));
        let found: f64 =
            column(event, &format!("tw:this f:shape ?s BIND({distance} AS ?x)"))[0].parse().unwrap();
        assert!((found - kilometres).abs() < 1e-5, "{found} from {shape} to {constant}");
        let query = |test| format!("ASK {{ tw:this f:shape ?s FILTER({distance} {test} {found:e}) }}");
        assert_eq!(
            Engines::new(["<", "<=", "=", "!=", ">=", ">"].map(query).into()).agreed(event, &shape),
            [1, 2, 4]
        );
    }
}

#[test]
fn units_and_notations_are_read() {
    let event = &mut with_shapes(&["POINT(0 0)"]);
    let east = r#"'{"type": "Point", "coordinates": [1, 0]}'^^geo:geoJSONLiteral"#;
    for (call, expected) in [
        (format!("metricDistance(?s, {east})"), "111319"),
        (
            format!("distance(?s, {east}, 'http://www.opengis.net/def/uom/OGC/1.0/metre'^^xsd:anyURI)"),
            "111319",
        ),
        (format!("distance(?s, {east}, <http://qudt.org/vocab/unit/MI>)"), "69"),
        (format!("distance(?s, {east}, <http://qudt.org/vocab/unit/MI_N>)"), "60"),
        (format!("distance(?s, {east}, <http://qudt.org/vocab/unit/FT>)"), "365221"),
    ] {
        assert_eq!(
            column(event, &format!("tw:this f:shape ?s BIND(xsd:integer(geof:{call}) AS ?x)")),
            [expected]
        );
    }
}

#[test]
fn work_on_geometries_counts_against_the_budget() {
    // Every edge of it passes close to every other.
    let corners: Vec<_> = (0..600).map(|at| format!("{} {}", at % 2 * 9, at * 37 % 89)).collect();
    let event = &mut with_shapes(&[format!("LINESTRING({})", corners.join(", "))]);
    let query = format!("ASK {{ tw:this f:shape ?s FILTER(geof:sfCrosses(?s, '{SQUARE}')) }}");
    for engine in [Engine::Index, Engine::Reference] {
        let (matcher, mut matches) = (matcher(engine).step_budget(500_000), Matches::default());
        matcher.insert(0, &Subscription::sparql(&query).pattern().unwrap());
        matcher.matches(event, &mut matches).unwrap();
        assert!(matches.failures()[0].1.to_string().contains("budget"), "{matches:?}");
    }
}
