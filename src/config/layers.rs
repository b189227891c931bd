//! Reads any `Deserialize` type from the file and the environment at once.
//!
//! The type says which keys there are and what each holds. So a new field needs no code here to get
//! its variable, its refusals with their places, and a path that is relative to the file.

use std::any::type_name;
use std::cell::RefCell;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::ConfigError;
use super::environment::Variable;
use super::given::{Given, Place, Value};

/// All that was said about one key.
pub(super) struct Layers<'a> {
    /// With its sections, as in `limits.nesting`. The top has none.
    key: String,
    given: Option<Given>,
    /// Those for keys inside this one.
    variables: Vec<Variable>,
    warnings: &'a RefCell<Vec<String>>,
}

impl<'a> Layers<'a> {
    pub(super) fn top(
        file: Option<Given>,
        variables: Vec<Variable>,
        warnings: &'a RefCell<Vec<String>>,
    ) -> Self {
        Self { key: String::new(), given: file, variables, warnings }
    }

    fn inner(&self, name: &str, given: Option<Given>) -> Self {
        let key = [&self.key, name].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".");
        Self { key, given, variables: Vec::new(), warnings: self.warnings }
    }

    fn place(&self) -> String {
        let place = self.given.as_ref().map(|given| given.place.clone());
        match place.or_else(|| self.variables.first().map(Variable::place)) {
            Some(place @ Place::Line(..)) => format!("{place}: `{}`", self.key),
            place => place.map(|place| place.to_string()).unwrap_or_default(),
        }
    }

    fn read<'de, T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, ConfigError> {
        let place = self.place();
        seed.deserialize(self).map_err(|error| error.at(place))
    }

    /// The value of a key that is no section.
    fn take(&mut self) -> Result<Given, ConfigError> {
        match self.variables.first() {
            Some(variable) => Err(variable.unknown(&[])),
            None => self.given.take().ok_or_else(|| ConfigError::new("it has no value")),
        }
    }

    fn with(self, value: Value, place: Place) -> Self {
        Self { given: Some(Given { value, place }), ..self }
    }

    /// The keys of a section, with each variable put over the file's value.
    fn section(mut self, keys: &[&str]) -> Result<Entries<'a>, ConfigError> {
        let given = match self.given.take() {
            Some(Given { value: Value::Untyped(text), place }) => Some(Given::inline(&text, &place)?),
            given => given,
        };
        let mut entries: Vec<_> = match given.map(|given| given.value) {
            None => Vec::new(),
            Some(Value::Table(table)) => {
                table.into_iter().map(|(name, given)| (self.inner(&name, Some(given)), name)).collect()
            }
            Some(_) => {
                return Err(ConfigError::new(format_args!("this must be a table, as [{}] is", self.key)));
            }
        };
        for variable in std::mem::take(&mut self.variables) {
            let Some(key) = variable.key(keys) else {
                if !self.key.is_empty() {
                    return Err(variable.unknown(keys));
                } else if variable.is_slip(keys) {
                    self.warnings.borrow_mut().push(variable.unknown(keys).to_string());
                }
                continue;
            };
            let at = entries.iter().position(|(_, name)| name == key).unwrap_or_else(|| {
                entries.push((self.inner(key, None), key.to_owned()));
                entries.len() - 1
            });
            match variable.enter(key) {
                Ok(given) => entries[at].0.given = Some(given),
                Err(variable) => entries[at].0.variables.push(variable),
            }
        }
        Ok(Entries { rest: entries.into_iter(), value: None })
    }
}

impl<'de> Deserializer<'de> for Layers<'_> {
    type Error = ConfigError;

    fn deserialize_any<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, ConfigError> {
        let Given { value, place } = self.take()?;
        match value {
            Value::Untyped(text) => match Given::inline(&text, &place) {
                Ok(given) => self.with(given.value, place).deserialize_any(visitor),
                Err(_) => visitor.visit_string(text),
            },
            Value::String(text) => visitor.visit_string(text),
            Value::Integer(number) => visitor.visit_i64(number),
            Value::Float(number) => visitor.visit_f64(number),
            Value::Boolean(truth) => visitor.visit_bool(truth),
            Value::List(items) => {
                visitor.visit_seq(Items(items.into_iter().map(|item| self.inner("", Some(item)))))
            }
            Value::Table(_) => visitor.visit_map(self.with(value, place).section(&[])?),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, ConfigError> {
        let Given { value, place } = self.take()?;
        let Value::Untyped(text) = value else { return self.with(value, place).deserialize_any(visitor) };
        match text.trim().to_lowercase().as_str() {
            "true" | "1" => visitor.visit_bool(true),
            "false" | "0" => visitor.visit_bool(false),
            _ => Err(ConfigError::new("this must be true or false")),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, ConfigError> {
        let Given { value, place } = self.take()?;
        let (Value::Untyped(text) | Value::String(text)) = value else {
            return self.with(value, place).deserialize_any(visitor);
        };
        let wanted = type_name::<V::Value>();
        if let (true, Place::Line(file, _)) = (wanted == type_name::<PathBuf>(), &place) {
            let path = file.parent().unwrap_or(Path::new("")).join(text);
            return visitor.visit_bytes(path.as_os_str().as_encoded_bytes());
        }
        match text.parse::<IpAddr>() {
            Ok(address) if wanted == type_name::<IpNet>() => {
                visitor.visit_string(IpNet::from(address).to_string())
            }
            _ => visitor.visit_string(text),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        self.deserialize_str(visitor)
    }

    /// A variable holds a list with commas, or as TOML has it. One string is a list of one.
    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, ConfigError> {
        let Given { value, place } = self.take()?;
        let item = |value| Given { value, place: place.clone() };
        let list = match value {
            Value::Untyped(text) if !text.trim_start().starts_with('[') => {
                let items = text.split(',').map(str::trim).filter(|text| !text.is_empty());
                Value::List(items.map(|text| item(Value::Untyped(text.into()))).collect())
            }
            Value::Untyped(text) => Given::inline(&text, &place)?.value,
            Value::String(_) => Value::List(vec![item(value)]),
            Value::Table(_) => {
                let key = &self.key;
                return Err(ConfigError::new(format_args!(
                    "this is a list; start each table with [[{key}]]"
                )));
            }
            value => value,
        };
        self.with(list, place).deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        visitor.visit_map(self.section(keys)?)
    }

    /// [`Placed`](super::Placed) is the one such struct that a configuration has.
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        mut self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        let given = self.take()?;
        let place = Given { value: Value::String(given.place.to_string()), place: given.place.clone() };
        visitor.visit_seq(Items([place, given].into_iter().map(|item| self.inner("", Some(item)))))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        let Given { value, place } = self.take()?;
        match value {
            Value::Untyped(text) | Value::String(text) => visitor.visit_enum(text.into_deserializer()),
            Value::Table(_) => {
                visitor.visit_enum(MapAccessDeserializer::new(self.with(value, place).section(&[])?))
            }
            value => self.with(value, place).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple map identifier ignored_any
    }
}

struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = Layers<'a>>> SeqAccess<'de> for Items<I> {
    type Error = ConfigError;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, ConfigError> {
        self.0.next().map(|item| item.read(seed)).transpose()
    }
}

struct Entries<'a> {
    rest: std::vec::IntoIter<(Layers<'a>, String)>,
    value: Option<Layers<'a>>,
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = ConfigError;

    fn next_key_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, ConfigError> {
        let Some((value, name)) = self.rest.next() else { return Ok(None) };
        let key =
            seed.deserialize(name.into_deserializer()).map_err(|error: ConfigError| error.at(value.place()));
        self.value = Some(value);
        key.map(Some)
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value, ConfigError> {
        self.value.take().expect("serde asks for a key first").read(seed)
    }
}
