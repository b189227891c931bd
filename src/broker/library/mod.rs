//! The ontologies and mappings that are put while the broker runs, on top of those that it started with.

pub(crate) mod archive;
mod ontology;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::access::Action;
use super::{Broker, BrokerError, clock};
use crate::lift::{Mappings, MappingsBuilder};
use crate::ontology::Ontology;
use crate::store::{Entry, Record, Space, Store};

const MAX_NAME_LENGTH: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Ontology,
    Mapping,
}

impl Kind {
    fn space(self) -> Space {
        match self {
            Self::Ontology => Space::Ontologies,
            Self::Mapping => Space::Mappings,
        }
    }

    pub(crate) fn plural(self) -> &'static str {
        match self {
            Self::Ontology => "ontologies",
            Self::Mapping => "mappings",
        }
    }

    fn missing(self, name: &str) -> BrokerError {
        BrokerError::NotFound(format!(
            "no {self} was put under the name {name:?}; those that are built in or come from files are not here"
        ))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Ontology { "ontology" } else { "mapping" })
    }
}

/// An ontology's file, or a mapping's archive.
#[derive(PartialEq)]
pub(crate) struct Item {
    pub(crate) content_type: String,
    pub(crate) body: Vec<u8>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct Listed {
    name: String,
    content_type: String,
    bytes: usize,
}

impl Item {
    fn encode(&self) -> Vec<u8> {
        [self.content_type.as_bytes(), b"\n", &self.body].concat()
    }

    fn decode(kind: Kind, name: &str, mut stored: Vec<u8>) -> Result<Self, BrokerError> {
        let end = memchr::memchr(b'\n', &stored).ok_or_else(|| {
            BrokerError::damaged(format_args!("the {kind} {name:?}"), "it has no media type")
        })?;
        let body = stored.split_off(end + 1);
        Ok(Self { content_type: String::from_utf8_lossy(&stored[..end]).into_owned(), body })
    }

    fn listed(&self, name: &str) -> Listed {
        Listed { name: name.to_owned(), content_type: self.content_type.clone(), bytes: self.body.len() }
    }
}

type Items = BTreeMap<String, Item>;

fn stored(store: &dyn Store, kind: Kind) -> Result<Items, BrokerError> {
    let entries = store.entries(kind.space(), &[], usize::MAX, clock::now())?.into_iter();
    let read = entries.map(|entry| {
        let name = String::from_utf8_lossy(&entry.key).into_owned();
        Item::decode(kind, &name, entry.value).map(|item| (name, item))
    });
    read.collect()
}

/// In the order of their names.
pub(crate) fn list(store: &dyn Store, kind: Kind) -> Result<Vec<Listed>, BrokerError> {
    Ok(stored(store, kind)?.iter().map(|(name, item)| item.listed(name)).collect())
}

pub(crate) fn get(store: &dyn Store, kind: Kind, name: &str) -> Result<Item, BrokerError> {
    let found = store.entry(kind.space(), name.as_bytes(), clock::now())?;
    Item::decode(kind, name, found.ok_or_else(|| kind.missing(name))?)
}

/// From a store that no broker runs on. It loads nothing, so it also takes what no longer loads.
pub(crate) fn delete(store: &dyn Store, kind: Kind, name: &str) -> Result<(), BrokerError> {
    store.entry(kind.space(), name.as_bytes(), clock::now())?.ok_or_else(|| kind.missing(name))?;
    Ok(store.append(&[Record { entries: vec![Entry::remove(kind.space(), name)], ..Record::default() }])?)
}

pub(super) struct Library {
    ontology: Arc<Ontology>,
    mappings: MappingsBuilder,
    /// Held by a change from when it reads the store until it is in force. It comes before all other locks but a cluster's turn.
    turn: Mutex<()>,
    /// For each kind, why what is stored is not in force.
    faults: Mutex<[Option<(Kind, String)>; 2]>,
}

impl Library {
    /// With the ontology and the mappings to start on, which are right only if [`Library::check_loaded`] says so.
    pub(super) fn open(
        store: &dyn Store,
        ontology: Arc<Ontology>,
        mappings: Mappings,
    ) -> Result<(Self, Arc<Ontology>, Mappings), BrokerError> {
        let (turn, faults) = Default::default();
        let library = Self { ontology, mappings: mappings.to_builder(), turn, faults };
        let ontology = library.noting(Kind::Ontology, library.ontology(&stored(store, Kind::Ontology)?));
        let ontology = ontology.unwrap_or_else(|| library.ontology.clone());
        let mappings = match stored(store, Kind::Mapping)? {
            items if items.is_empty() => mappings,
            items => library.noting(Kind::Mapping, library.mappings(&items)).unwrap_or(mappings),
        };
        Ok((library, ontology, mappings))
    }

    fn noting<T>(&self, kind: Kind, loaded: Result<T, BrokerError>) -> Option<T> {
        self.faults.lock()[kind as usize] = loaded.as_ref().err().map(|error| (kind, error.to_string()));
        loaded.ok()
    }

    /// To go on without one would quietly match differently.
    pub(super) fn check_loaded(&self, is_clustered: bool) -> Result<(), BrokerError> {
        let Some((kind, error)) = self.faults.lock().iter().flatten().next().cloned() else { return Ok(()) };
        let place =
            if is_clustered { "at a broker whose settings and files let it load" } else { "with --data" };
        Err(BrokerError::Unprocessable(format!(
            "a stored {kind} no longer loads: {error}; `triplewire {kind} list`, `get` and `delete` reach it {place}"
        )))
    }

    /// No mapping is deleted while this is held.
    pub(super) fn hold(&self) -> MutexGuard<'_, ()> {
        self.turn.lock()
    }

    fn ontology(&self, items: &Items) -> Result<Arc<Ontology>, BrokerError> {
        if items.is_empty() {
            return Ok(self.ontology.clone());
        }
        let add = |builder, (name, item): (&String, _)| ontology::add(builder, name, item);
        Ok(Arc::new(items.iter().try_fold(self.ontology.to_builder(), add)?.build()))
    }

    fn mappings(&self, items: &Items) -> Result<Mappings, BrokerError> {
        let refuse = |error: crate::lift::MappingError| BrokerError::Invalid(error.to_string());
        let mut builder = self.mappings.clone();
        for (name, item) in items {
            builder = builder.without(name).files(name, archive::unpack(&item.body)?).map_err(refuse)?;
        }
        builder.build().map_err(refuse)
    }
}

impl Broker {
    pub(crate) fn items(&self, kind: Kind) -> Result<Vec<Listed>, BrokerError> {
        list(&*self.store, kind)
    }

    pub(crate) fn item(&self, kind: Kind, name: &str) -> Result<Item, BrokerError> {
        get(&*self.store, kind, name)
    }

    pub(crate) fn check_librarian(&self, user: &str) -> Result<(), BrokerError> {
        self.access.check(user, Action::Administer, "/")
    }

    /// In force for the next publish. Tells whether the name is new.
    pub(crate) fn put_item(
        &self,
        user: &str,
        kind: Kind,
        name: &str,
        content_type: Option<&str>,
        body: &[u8],
    ) -> Result<(bool, Listed), BrokerError> {
        self.check_librarian(user)?;
        check_name(kind, name)?;
        if body.starts_with(b"\x1f\x8b") {
            return Err(BrokerError::Invalid(format!(
                "the {kind} is compressed with gzip; send it uncompressed"
            )));
        }
        let item = match kind {
            Kind::Ontology => ontology::item(content_type, body),
            Kind::Mapping => {
                let files = archive::one_mapping(name, archive::unpack(body)?)?;
                Item { content_type: archive::MEDIA_TYPE.into(), body: archive::pack(&files)? }
            }
        };
        let listed = item.listed(name);
        let _turns = (self.take_turn()?, self.knowledge.library.turn.lock());
        let mut items = stored(&*self.store, kind)?;
        if items.get(name) == Some(&item) {
            return self.writer.check_alive().map(|()| (false, listed));
        }
        let entry = Entry::set(kind.space(), name, item.encode());
        let is_new = items.insert(name.to_owned(), item).is_none();
        self.take_up(kind, &items, entry)?;
        tracing::info!(user, name, "put the {kind}");
        Ok((is_new, listed))
    }

    pub(crate) fn delete_item(&self, user: &str, kind: Kind, name: &str) -> Result<(), BrokerError> {
        self.check_librarian(user)?;
        let _turns = (self.take_turn()?, self.knowledge.library.turn.lock());
        let mut items = stored(&*self.store, kind)?;
        items.remove(name).ok_or_else(|| kind.missing(name))?;
        if kind == Kind::Mapping
            && let Some(topic) = self.topics.naming_mapping(name)
            && self.knowledge.library.mappings(&items)?.check_name(name).is_err()
        {
            return Err(BrokerError::Conflict(format!(
                "the topic {topic} reads its events with the mapping {name:?}; change its settings first"
            )));
        }
        self.take_up(kind, &items, Entry::remove(kind.space(), name))?;
        tracing::info!(user, name, "deleted the {kind}");
        Ok(())
    }

    /// For a cluster's follower, once the view has a change.
    pub(super) fn follow_library(&self, kind: Kind) -> Result<(), BrokerError> {
        let (library, items) = (&self.knowledge.library, stored(&*self.store, kind)?);
        match kind {
            Kind::Ontology => {
                library.noting(kind, library.ontology(&items)).map_or(Ok(()), |new| self.follow_ontology(new))
            }
            Kind::Mapping => {
                let new = library.noting(kind, library.mappings(&items));
                new.into_iter().for_each(|new| self.knowledge.set_mappings(new));
                Ok(())
            }
        }
    }

    fn take_up(&self, kind: Kind, items: &Items, entry: Entry) -> Result<(), BrokerError> {
        let library = &self.knowledge.library;
        match kind {
            Kind::Ontology => self.replace_ontology(library.ontology(items)?, vec![entry]),
            Kind::Mapping => self.replace_mappings(library.mappings(items)?, vec![entry]),
        }
    }
}

/// A mapping's name is a folder's, and goes into headers.
fn check_name(kind: Kind, name: &str) -> Result<(), BrokerError> {
    let is_plain = |letter: char| letter.is_alphanumeric() || matches!(letter, '-' | '_' | '.');
    if name.starts_with(char::is_alphanumeric) && name.chars().all(is_plain) && name.len() <= MAX_NAME_LENGTH
    {
        return Ok(());
    }
    Err(BrokerError::Invalid(format!(
        "the {kind}'s name must be letters, digits, `-`, `_` and `.`, start with a letter or a digit, \
         and have at most {MAX_NAME_LENGTH} bytes"
    )))
}
