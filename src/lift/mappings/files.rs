//! A tree of files held in memory: all that a mapping can ever read.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::MANIFEST;
use crate::lift::frozen::{self, Decoder};
use crate::lift::{LiftError, MappingError};

const BUILTIN: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/mappings.rs"));

/// What is read from a folder. Samples and notes may lie beside a mapping, and can be large.
const EXTENSIONS: [&str; 6] = ["toml", "xsl", "xslt", "xsd", "xml", "rdf"];

/// Files by their paths, which have `/` between their parts and none in front.
#[derive(Clone)]
pub(in crate::lift) struct Files {
    /// What stands before a path in messages.
    origin: PathBuf,
    /// The name of a mapping that lies at the top of the tree.
    name: String,
    contents: BTreeMap<String, Cow<'static, [u8]>>,
}

impl Files {
    pub(super) fn builtin() -> Self {
        let contents = BUILTIN.iter().map(|&(path, bytes)| (path.to_owned(), bytes.into())).collect();
        Self { origin: "built-in".into(), name: String::new(), contents }
    }

    pub(in crate::lift) fn in_memory(
        name: &str,
        files: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Vec<u8>>)>,
    ) -> Result<Self, MappingError> {
        let mut contents = BTreeMap::new();
        for (path, bytes) in files {
            let path = path.as_ref();
            let outside =
                || MappingError::new(name, None, format!("the path {path:?} leaves the mapping's folder"));
            contents.insert(join("", path).ok_or_else(outside)?, bytes.into().into());
        }
        Ok(Self { origin: name.into(), name: name.to_owned(), contents })
    }

    pub(super) fn read(folder: &Path) -> Result<Self, MappingError> {
        let real = folder.canonicalize().map_err(unreadable(folder))?;
        if !real.is_dir() {
            let cause = format!("this is a file; give the folder that holds {MANIFEST}");
            return Err(MappingError::new(folder.display(), None, cause));
        }
        // A link's own name counts, but `.` has none.
        let name = folder.file_name().or(real.file_name()).unwrap_or_default().to_string_lossy().into_owned();
        let mut files = Self { origin: folder.to_owned(), name, contents: BTreeMap::new() };
        files.read_under("", &mut Vec::new())?;
        Ok(files)
    }

    /// `above` holds the real paths of the folders that led here, so that a loop of links ends.
    fn read_under(&mut self, prefix: &str, above: &mut Vec<PathBuf>) -> Result<(), MappingError> {
        let folder = self.origin.join(prefix);
        let real = folder.canonicalize().map_err(unreadable(&folder))?;
        if above.contains(&real) {
            return Ok(());
        }
        above.push(real);
        for entry in fs::read_dir(&folder).map_err(unreadable(&folder))? {
            let entry = entry.map_err(unreadable(&folder))?;
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            let extension = path.extension().unwrap_or_default();
            if name.starts_with('.') {
                continue;
            } else if path.is_dir() {
                self.read_under(&format!("{prefix}{name}/"), above)?;
            } else if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
                let bytes = fs::read(&path).map_err(unreadable(&path))?;
                self.contents.insert(format!("{prefix}{name}"), bytes.into());
            }
        }
        above.pop();
        Ok(())
    }

    pub(super) fn pack(&self, out: &mut Vec<u8>) {
        frozen::write_text(out, &self.origin.to_string_lossy());
        frozen::write_text(out, &self.name);
        frozen::write_number(out, self.contents.len());
        for (path, bytes) in &self.contents {
            frozen::write_text(out, path);
            frozen::write_bytes(out, bytes);
        }
    }

    pub(super) fn unpack(decoder: &mut Decoder<'_>) -> Result<Self, LiftError> {
        let (origin, name, count) = (decoder.text()?.into(), decoder.text()?.into(), decoder.number()?);
        let file = |_| Ok((decoder.text()?.to_owned(), decoder.bytes()?.to_vec().into()));
        Ok(Self { origin, name, contents: (0..count).map(file).collect::<Result<_, LiftError>>()? })
    }

    pub(in crate::lift) fn get(&self, path: &str) -> Option<&[u8]> {
        self.contents.get(path).map(|bytes| &**bytes)
    }

    /// The path as its owner knows it.
    pub(in crate::lift) fn display(&self, path: &str) -> String {
        if path.is_empty() { self.origin.clone() } else { self.origin.join(path) }.display().to_string()
    }

    /// Its other files stay, since its neighbours may import them.
    pub(super) fn forget(&mut self, name: &str) {
        let folder = self.mappings().find(|(own, _)| *own == name).map(|(_, folder)| folder.to_owned());
        folder.and_then(|folder| self.contents.remove(&(folder + MANIFEST)));
    }

    /// The name and the folder of each mapping.
    pub(super) fn mappings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.contents.keys().filter_map(|path| match path.strip_suffix(MANIFEST)? {
            "" => Some((self.name.as_str(), "")),
            folder => Some((folder.strip_suffix('/')?.rsplit('/').next()?, folder)),
        })
    }
}

/// The path that `relative` leads to from `folder`, unless it leaves the tree.
pub(in crate::lift) fn join(folder: &str, relative: &str) -> Option<String> {
    if relative.starts_with('/') {
        return None;
    }
    let mut parts = Vec::new();
    for part in folder.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            part => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> MappingError {
    move |error| MappingError::new(path.display(), None, error)
}
