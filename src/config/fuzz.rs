//! An entry point for fuzzing. It says whether the input was accepted.

use std::cell::RefCell;
use std::path::Path;

use serde::Deserialize;

use super::Config;
use super::environment::Variable;
use super::given::Given;
use super::layers::Layers;

/// A file, and after a line `---` its environment, as lines `NAME=value`.
pub(crate) fn config(input: &[u8]) -> bool {
    let end = memchr::memmem::find(input, b"\n---\n").unwrap_or(input.len());
    let environment = String::from_utf8_lossy(&input[end..]);
    let pairs = environment.lines().filter_map(|line| line.split_once('='));
    let variables = Variable::all(pairs.map(|(name, value)| (name.into(), value.into())));
    let (Ok(file), Ok(variables)) = (Given::document(Path::new("t.toml"), &input[..end]), variables) else {
        return false;
    };
    let config = Config::deserialize(Layers::top(Some(file), variables, &RefCell::default()));
    config.map(|config| config.settings()).is_ok()
}
