//! Embeds the built-in mappings.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    embed_mappings();
}

/// Writes a list of every file under `mappings/`, so that adding a built-in mapping needs no Rust.
fn embed_mappings() {
    let root = folder_named_by("CARGO_MANIFEST_DIR").join("mappings");
    println!("cargo::rerun-if-changed=mappings");
    let mut list = String::from("&[\n");
    list_files(&root, "", &mut list);
    list.push_str("]\n");
    fs::write(folder_named_by("OUT_DIR").join("mappings.rs"), list).expect("OUT_DIR is writable");
}

fn list_files(folder: &Path, prefix: &str, list: &mut String) {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let name = format!("{prefix}{}", entry.file_name().display());
        if entry.path().is_dir() {
            list_files(&entry.path(), &format!("{name}/"), list);
        } else {
            let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/mappings/\", {name:?})");
            writeln!(list, "({name:?}, include_bytes!({path})),").expect("writing to a string cannot fail");
        }
    }
}

fn folder_named_by(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("Cargo sets {variable}")).into()
}
