//! A mapping's folder as a tar archive. Nothing of it is ever written to a file system.

use std::collections::BTreeMap;
use std::io::{self, Read};

use tar::{Archive, Builder, EntryType, Header};

use crate::broker::BrokerError;

pub(crate) const MEDIA_TYPE: &str = "application/x-tar";
const MANIFEST: &str = "mapping.toml";
const MAX_FILES: usize = 10_000;

/// By paths that have `/` between their parts and none in front.
pub(crate) type Files = BTreeMap<String, Vec<u8>>;

/// What version control, editors and macOS leave in a folder.
pub(crate) fn is_litter(name: &str) -> bool {
    name.starts_with('.') || name == "__MACOSX"
}

pub(crate) fn pack(files: &Files) -> Result<Vec<u8>, BrokerError> {
    let mut builder = Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        builder.append_data(&mut header, path, bytes.as_slice()).map_err(|error| refusal(path, error))?;
    }
    Ok(builder.into_inner().expect("a Vec takes any bytes"))
}

pub(in crate::broker) fn unpack(bytes: &[u8]) -> Result<Files, BrokerError> {
    // The crate's own message would quote the bytes.
    let not_tar = |_: io::Error| {
        BrokerError::Invalid(
            "the body is not a whole, uncompressed tar archive; `tar -c -C FOLDER .` makes one, \
             and `triplewire mapping put` sends a folder"
                .into(),
        )
    };
    let (mut archive, mut files) = (Archive::new(bytes), Files::new());
    for entry in archive.entries().map_err(not_tar)? {
        let mut entry = entry.map_err(not_tar)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let parts: Vec<_> = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
        if path.starts_with('/') || parts.contains(&"..") {
            return Err(refusal(&path, "leaves the mapping's folder"));
        }
        match entry.header().entry_type() {
            _ if parts.iter().any(|part| is_litter(part)) => continue,
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            EntryType::Regular | EntryType::Continuous if path.ends_with('/') => continue,
            EntryType::Regular | EntryType::Continuous => {}
            EntryType::Symlink | EntryType::Link => {
                return Err(refusal(&path, "is a link; `tar -h --hard-dereference` stores the file itself"));
            }
            _ => return Err(refusal(&path, "is not a plain file")),
        }
        let mut contents = Vec::new();
        if entry.read_to_end(&mut contents).map_err(not_tar)? as u64 != entry.size() {
            return Err(not_tar(io::ErrorKind::UnexpectedEof.into()));
        }
        files.insert(parts.join("/"), contents);
        if files.len() > MAX_FILES {
            return Err(BrokerError::TooLarge(format!(
                "the archive has more than the limit of {MAX_FILES} files"
            )));
        }
    }
    Ok(files)
}

/// Drops the folders that all files lie in. If others lie beside the mapping's, as for an import of
/// `../common/x.xsl`, they stay, and the mapping's folder takes its name.
pub(super) fn one_mapping(name: &str, files: Files) -> Result<Files, BrokerError> {
    let folders = files.keys().filter_map(|path| path.strip_suffix(MANIFEST));
    let folders: Vec<_> = folders.filter(|folder| folder.is_empty() || folder.ends_with('/')).collect();
    let own = match folders[..] {
        [own] => own.to_owned(),
        [] => return Err(BrokerError::Invalid(format!("the archive has no {MANIFEST}"))),
        [first, second, ..] => {
            return Err(BrokerError::Invalid(format!(
                "the archive has both {first}{MANIFEST} and {second}{MANIFEST}; put one mapping at a time"
            )));
        }
    };
    let mut above = own.rmatch_indices('/').map(|(at, _)| &own[..=at]);
    let top = above.find(|folder| files.keys().all(|path| path.starts_with(folder))).unwrap_or_default();
    let renamed = match own[top.len()..].strip_suffix('/') {
        None => String::new(),
        Some(path) => format!("{}{name}/", &path[..path.rfind('/').map_or(0, |at| at + 1)]),
    };
    let place = |(path, bytes): (String, _)| match path.strip_prefix(&own) {
        Some(inside) => Ok((format!("{renamed}{inside}"), bytes)),
        None if path[top.len()..].starts_with(&renamed) => {
            Err(refusal(&path, "is in another folder that has the mapping's name"))
        }
        None => Ok((path[top.len()..].to_owned(), bytes)),
    };
    files.into_iter().map(place).collect()
}

fn refusal(path: &str, cause: impl std::fmt::Display) -> BrokerError {
    BrokerError::Invalid(format!("{path:?} in the archive {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(paths: &str) -> Result<String, String> {
        let files = paths.split(' ').map(|path| (path.to_owned(), Vec::new())).collect();
        let files = one_mapping("new", unpack(&pack(&files).unwrap()).unwrap());
        files.map(|files| files.into_keys().collect::<Vec<_>>().join(" ")).map_err(|error| error.to_string())
    }

    #[test]
    fn the_mapping_gets_its_name_wherever_it_lies() {
        for (given, kept) in [
            ("mapping.toml a.xsl", "a.xsl mapping.toml"),
            ("x/y/mapping.toml x/y/z/a.xsl x/._y __MACOSX/x/y/mapping.toml", "mapping.toml z/a.xsl"),
            ("x/y/mapping.toml x/common/a.xsl", "common/a.xsl new/mapping.toml"),
            ("x/y/mapping.toml common/a.xsl", "common/a.xsl x/new/mapping.toml"),
            ("mapping.toml old-mapping.toml", "mapping.toml old-mapping.toml"),
        ] {
            assert_eq!(placed(given).as_deref(), Ok(kept));
        }
        assert!(placed("x/mapping.toml new/a.xsl").unwrap_err().contains("another folder"));
        assert!(placed("x/mapping.toml y/mapping.toml").unwrap_err().contains("one mapping at a time"));
    }
}
