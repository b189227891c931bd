//! Functions of strings that stylesheets (as `tw:<name>`) and map schemas can call.
//!
//! Those that convert a value give "" for one that they cannot read, with a warning unless it was blank.

pub(crate) mod geometry;
mod hazard;
pub(super) mod html;
mod iri;
pub(super) mod lexical;
mod number;
mod pattern;
pub(super) mod time;

use std::ops::RangeInclusive;

/// A function by the name that mappings know it by.
pub(crate) struct Function {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    /// Takes as many arguments as `arity` allows, and a list to add warnings to.
    pub call: Call,
    /// Whether a map schema gives it an object as JSON. Other functions are not called for one.
    pub reads_objects: bool,
}

type Call = fn(&[&str], &mut Vec<String>) -> Output;

#[derive(Debug, PartialEq)]
pub(crate) enum Output {
    Text(String),
    Boolean(bool),
}

pub(crate) const FUNCTIONS: &[Function] = &[
    function("date-time", 1..=1, |args, warnings| convert(args[0], "a time", time::date_time, warnings)),
    function("date", 1..=1, |args, warnings| convert(args[0], "a date", time::date, warnings)),
    function("epoch-milliseconds", 1..=1, |args, warnings| {
        convert(args[0], "a count of milliseconds", time::epoch_milliseconds, warnings)
    }),
    function("decimal", 1..=2, |args, warnings| {
        let power = args.get(1).map_or(Some(0), |power| power.trim().parse().ok());
        convert(args[0], "a number", |text| number::decimal(text, power?), warnings)
    }),
    function("lexical", 2..=2, |args, warnings| {
        let unknown = lexical::datatype(args[1]).is_none();
        warnings.extend(unknown.then(|| format!("{:?} is no built-in type that `lexical` reads", args[1])));
        Output::Text(lexical::lexical(args[0], args[1]).unwrap_or_default().into_owned())
    }),
    function("lower-case", 1..=1, |args, _| Output::Text(args[0].to_lowercase())),
    function("upper-case", 1..=1, |args, _| Output::Text(args[0].to_uppercase())),
    function("normalize-space", 1..=1, |args, _| Output::Text(html::collapse_spaces(args[0]))),
    function("first", 1..=16, |args, _| {
        let first = args.iter().map(|text| text.trim()).find(|text| !text.is_empty());
        Output::Text(first.unwrap_or_default().to_owned())
    }),
    function("matches", 2..=2, |args, warnings| {
        Output::Boolean(pattern::matches(args[0], args[1], warnings))
    }),
    function("extract", 2..=2, |args, warnings| Output::Text(pattern::extract(args[0], args[1], warnings))),
    function("replace", 3..=3, |args, warnings| {
        Output::Text(pattern::replace(args[0], args[1], args[2], warnings))
    }),
    function("iri", 1..=8, |args, warnings| {
        convert(args[0], "an absolute IRI", |text| iri::resolve(text, &args[1..]), warnings)
    }),
    function("json-string", 1..=1, |args, _| Output::Text(serde_json::Value::from(args[0]).to_string())),
    function("html-text", 1..=1, |args, _| Output::Text(html::text(args[0]))),
    function("wkt-point", 1..=2, |args, warnings| {
        convert(&args.join(" "), "a latitude and a longitude", geometry::point, warnings)
    }),
    function("wkt-line", 1..=1, |args, warnings| convert(args[0], "a line", geometry::line, warnings)),
    function("wkt-polygon", 1..=1, |args, warnings| {
        convert(args[0], "a polygon", geometry::polygon, warnings)
    }),
    function("wkt-circle", 1..=1, |args, warnings| convert(args[0], "a circle", geometry::circle, warnings)),
    function("wkt-box", 1..=1, |args, warnings| convert(args[0], "a box", geometry::rectangle, warnings)),
    Function {
        name: "wkt-geojson",
        arity: 1..=1,
        call: |args, warnings| convert(args[0], "a GeoJSON geometry", geometry::geojson, warnings),
        reads_objects: true,
    },
    function("hazards-of-name", 1..=1, |args, _| Output::Text(hazard::of_name(args[0]).join(" "))),
    function("hazards-of-code", 2..=2, |args, _| Output::Text(hazard::of_code(args[0], args[1]).join(" "))),
];

const fn function(name: &'static str, arity: RangeInclusive<usize>, call: Call) -> Function {
    Function { name, arity, call, reads_objects: false }
}

fn convert(
    text: &str,
    expected: &str,
    read: impl FnOnce(&str) -> Option<String>,
    warnings: &mut Vec<String>,
) -> Output {
    const QUOTED_CHARACTERS: usize = 60;
    let text = text.trim();
    if text.is_empty() {
        return Output::Text(String::new());
    }
    Output::Text(read(text).unwrap_or_else(|| {
        let start: String = text.chars().take(QUOTED_CHARACTERS).collect();
        let rest = if start.len() < text.len() { "…" } else { "" };
        warnings.push(format!("{start:?}{rest} is not {expected}, so it was left out"));
        String::new()
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn call(name: &str, args: &[&str]) -> (Output, Vec<String>) {
        let function = FUNCTIONS.iter().find(|function| function.name == name).unwrap();
        let mut warnings = Vec::new();
        ((function.call)(args, &mut warnings), warnings)
    }

    #[test]
    fn an_unreadable_value_warns_and_a_blank_one_does_not() {
        let nothing = || Output::Text(String::new());
        let warning = "\"soon\" is not a time, so it was left out".to_owned();
        assert_eq!(call("date-time", &[" soon "]), (nothing(), vec![warning]));
        assert_eq!(call("date-time", &[" \n"]), (nothing(), vec![]));
        assert_eq!(call("wkt-point", &["", ""]), (nothing(), vec![]));
    }

    #[test]
    fn first_skips_blank_arguments() {
        assert_eq!(call("first", &["", " \n", " b ", "c"]).0, Output::Text("b".into()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_text_makes_a_function_panic(
            text in "([-+]?[0-9]{1,3}|[0-9]{4,20}|[-:.,/ TZe<>&#;%]| |é|年|Jan|pm|<p|GMT|inf|NaN){0,14}"
        ) {
            for function in FUNCTIONS {
                (function.call)(&vec![text.as_str(); *function.arity.start()], &mut Vec::new());
            }
        }
    }
}
