//! Copies of a schema and of the files that it includes and imports, for the mapping's own folder.

use std::collections::btree_map::Entry;
use std::fs;
use std::path::{Path, PathBuf};

use super::Folder;
use crate::lift::xml::schema::{locations, resolve};

const FOLDER: &str = "schema/";

/// The files, laid out as they were, and the path of the first.
pub(super) fn gather(schema: &Path) -> Result<(Folder, String), String> {
    let unreadable = |error| format!("cannot read {}: {error}", schema.display());
    let real = schema.canonicalize().map_err(unreadable)?;
    let top = real.ancestors().last().unwrap_or(&real);
    let parts = real.strip_prefix(top).unwrap_or(&real).iter().map(|part| part.to_string_lossy());
    let first = Vec::from_iter(parts).join("/");
    let (mut files, mut pending) = (Folder::new(), vec![first.clone()]);
    while let Some(path) = pending.pop() {
        if let Entry::Vacant(file) = files.entry(path) {
            let failed = |cause| format!("{}: {cause}", top.join(file.key()).display());
            let bytes = read(top, file.key(), &mut pending).map_err(failed)?;
            file.insert(bytes);
        }
    }
    let shares = |end: &usize| files.keys().all(|path| path.starts_with(&first[..*end]));
    let shared = first.rmatch_indices('/').map(|(at, _)| at + 1).find(shares).unwrap_or(0);
    let moved = |path: &str| format!("{FOLDER}{}", &path[shared..]);
    Ok((files.into_iter().map(|(path, bytes)| (moved(&path), bytes)).collect(), moved(&first)))
}

/// One file. Those that it links to are added to `pending`.
fn read(top: &Path, path: &str, pending: &mut Vec<String>) -> Result<Vec<u8>, String> {
    let extension = PathBuf::from(path).extension().map(|extension| extension.to_ascii_lowercase());
    if !extension.is_some_and(|extension| extension == "xsd" || extension == "xml") {
        return Err("a mapping reads a schema only from files that end in .xsd or .xml".into());
    }
    let mut bytes = fs::read(top.join(path)).map_err(|error| format!("cannot read the file: {error}"))?;
    for location in locations(&bytes)? {
        let find = |location: &str| resolve(path, location).filter(|path| top.join(path).is_file());
        if let Some(target) = find(&location) {
            pending.push(target);
            continue;
        }
        // Nothing is fetched, so a copy beside the file stands in for what lies elsewhere.
        let name = location.rsplit(['/', '\\']).next().unwrap_or_default();
        let missing = || format!("it needs {location:?}; save a copy of that beside it, as {name:?}");
        pending.push(find(name).filter(|target| target != path).ok_or_else(missing)?);
        bytes = relocated(&bytes, &location, name)
            .ok_or_else(|| format!("change the schemaLocation {location:?} to {name:?}"))?;
    }
    Ok(bytes)
}

fn relocated(schema: &[u8], old: &str, new: &str) -> Option<Vec<u8>> {
    let pattern = format!(r#"(schemaLocation\s*=\s*["'])\s*{}\s*(["'])"#, regex::escape(old));
    let replace = |found: &regex::bytes::Captures<'_>| [&found[1], new.as_bytes(), &found[2]].concat();
    let changed = regex::bytes::Regex::new(&pattern).ok()?.replace_all(schema, replace).into_owned();
    locations(&changed).ok()?.iter().all(|location| location != old).then_some(changed)
}
