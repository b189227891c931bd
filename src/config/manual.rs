//! Holds the table of settings in `docs/operations.md` to the code.

use std::collections::BTreeSet;

use serde::de::{DeserializeOwned, Error, Visitor, value};
use serde::{Deserializer, forward_to_deserialize_any};

use super::*;

const PAGE: &str = include_str!("../../docs/operations.md");

/// Fails with the names of a struct's fields.
struct FieldNames;

impl<'de> Deserializer<'de> for FieldNames {
    type Error = value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, value::Error> {
        unreachable!("a section is a struct")
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, value::Error> {
        Err(Error::custom(fields.join(" ")))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

fn fields<T: DeserializeOwned>() -> Vec<String> {
    T::deserialize(FieldNames).err().unwrap().to_string().split(' ').map(str::to_owned).collect()
}

fn keys() -> BTreeSet<String> {
    let keys_of = |name: String| {
        let inner = match name.as_str() {
            "limits" => fields::<Limits>(),
            "log" => fields::<Log>(),
            "workers" => fields::<WorkerSettings>(),
            "access" => fields::<access::Settings>(),
            "delivery" => fields::<delivery::Settings>(),
            "knownow" => fields::<knownow::Settings>(),
            "cluster" => fields::<jetstream::Settings>(),
            "mesh" => fields::<MeshSettings>(),
            "mail" => fields::<MailSettings>(),
            "topic" | "subscription" | "source" => Vec::new(),
            _ => return vec![name],
        };
        inner.iter().map(|key| format!("{name}.{key}")).collect()
    };
    fields::<Config>().into_iter().flat_map(keys_of).collect()
}

/// The key, the default and the flag of each.
fn rows() -> impl Iterator<Item = [&'static str; 3]> {
    let lines = PAGE.lines().skip_while(|line| !line.starts_with("| Key | Default | Flag |")).skip(2);
    lines.take_while(|line| !line.is_empty()).map(|line| {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        [cells[1].trim_matches('`'), cells[2], cells[3].trim_matches('`')]
    })
}

#[test]
fn the_table_has_every_setting_and_no_other() {
    let (listed, keys) = (rows().map(|[key, ..]| key.to_owned()).collect::<BTreeSet<_>>(), keys());
    let differing: Vec<_> = listed.symmetric_difference(&keys).collect();
    assert!(differing.is_empty(), "only docs/operations.md or only the code has {differing:?}");
}

#[test]
fn setting_a_listed_default_changes_nothing() {
    let values = |config: Config| {
        let Config { ontologies, mappings, builtin, limits, log, workers, cluster, mesh, mail, .. } = &config;
        format!(
            "{:?}",
            (config.settings(), ontologies, mappings, builtin, limits, log, workers, cluster, mesh, mail)
        )
    };
    let defaults = values(Config::default());
    for [key, default, _] in rows() {
        if default == "None" {
            let name = key.rsplit('.').next().unwrap();
            assert!(defaults.contains(&format!(" {name}: None")), "{key} has a default");
        } else if default.starts_with('`') {
            let variable = format!("TRIPLEWIRE_{}", key.replace('.', "_").to_uppercase());
            let config = Config::read(None, [(variable.into(), default.trim_matches(['`', '"']).into())]);
            assert_eq!(values(config.unwrap()), defaults, "{key}");
        }
    }
}

#[test]
fn the_examples_are_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = PAGE.split("```toml").skip(1).map(|rest| {
        std::fs::write(&file, rest.split("```").next().unwrap()).unwrap();
        Config::read(Some(file.path()), []).unwrap().declarations.unwrap().subscriptions
    });
    let patterns: Vec<_> = read.flatten().map(|declared| declared.subscription.pattern().unwrap()).collect();
    assert!(!patterns.is_empty());
}
