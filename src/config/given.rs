//! Values as the operator wrote them, each with its place.

use std::fmt;
use std::path::Path;
use std::rc::Rc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::ConfigError;

#[derive(Clone)]
pub(super) enum Place {
    Line(Rc<Path>, usize),
    Variable(Rc<str>),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(file, line) => write!(f, "{}:{line}", file.display()),
            Self::Variable(name) => f.write_str(name),
        }
    }
}

pub(super) enum Value {
    /// From a variable: what it means depends on the type of its setting.
    Untyped(String),
    String(String),
    Integer(i64),
    Float(f64),
    Boolean(bool),
    List(Vec<Given>),
    Table(Vec<(String, Given)>),
}

pub(super) struct Given {
    pub(super) value: Value,
    pub(super) place: Place,
}

impl Given {
    pub(super) fn file(path: &Path) -> Result<Self, ConfigError> {
        let bytes = std::fs::read(path).map_err(|error| {
            ConfigError::new(format_args!("cannot read the configuration: {error}")).at(path.display())
        })?;
        Self::document(path, &bytes)
    }

    pub(super) fn document(path: &Path, bytes: &[u8]) -> Result<Self, ConfigError> {
        // This goes by a byte-order mark, and drops it.
        let (text, encoding, is_flawed) = encoding_rs::UTF_8.decode(bytes);
        let text = text.replace("\r\n", "\n");
        let (file, breaks) = (Rc::<Path>::from(path), memchr::memchr_iter(b'\n', text.as_bytes()));
        let breaks: Vec<_> = breaks.collect();
        let place = |offset| Place::Line(file.clone(), 1 + breaks.partition_point(|at| *at < offset));
        if is_flawed {
            let error = ConfigError::new(format_args!("this is not valid {}", encoding.name()));
            return Err(error.at(place(text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0))));
        }
        let table = DeTable::parse(&text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            ConfigError::new(format_args!("this is not valid TOML: {}", error.message())).at(place(offset))
        })?;
        Self::from_toml(Spanned::new(0..0, DeValue::Table(table.into_inner())), &place)
    }

    /// One TOML value, such as `["a", "b"]`.
    pub(super) fn inline(text: &str, place: &Place) -> Result<Self, ConfigError> {
        let value = DeValue::parse(text.trim()).map_err(|error| ConfigError::new(error.message()))?;
        Self::from_toml(value, &|_| place.clone())
    }

    fn from_toml(
        value: Spanned<DeValue<'_>>,
        place_of: &dyn Fn(usize) -> Place,
    ) -> Result<Self, ConfigError> {
        let place = place_of(value.span().start);
        let out_of_range = || ConfigError::new("the number is out of range").at(&place);
        let value = match value.into_inner() {
            DeValue::String(text) => Value::String(text.into_owned()),
            DeValue::Datetime(time) => Value::String(time.to_string()),
            DeValue::Boolean(truth) => Value::Boolean(truth),
            DeValue::Integer(number) => Value::Integer(
                i64::from_str_radix(number.as_str(), number.radix()).map_err(|_| out_of_range())?,
            ),
            DeValue::Float(number) => Value::Float(number.as_str().parse().map_err(|_| out_of_range())?),
            DeValue::Array(items) => Value::List(
                items.into_iter().map(|item| Self::from_toml(item, place_of)).collect::<Result<_, _>>()?,
            ),
            DeValue::Table(table) => {
                let entry = |(key, value): (Spanned<std::borrow::Cow<'_, str>>, _)| {
                    Ok((key.into_inner().into_owned(), Self::from_toml(value, place_of)?))
                };
                Value::Table(table.into_iter().map(entry).collect::<Result<_, ConfigError>>()?)
            }
        };
        Ok(Self { value, place })
    }
}
