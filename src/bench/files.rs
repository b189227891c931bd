//! The user's own subscriptions and events.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use super::input::{Input, Sample, Source, Subscriptions};
use crate::lift::{Document, Event, Mappings};
use crate::ontology::Ontology;
use crate::pattern::Subscription;

pub(crate) struct Files<'a> {
    pub(crate) subscriptions: &'a Path,
    pub(crate) events: &'a [PathBuf],
    pub(crate) topic: Option<&'a str>,
    pub(crate) content_type: Option<&'a str>,
    pub(crate) mapping: Option<&'a str>,
}

impl Files<'_> {
    /// Events that cannot be read are left out, each with a warning.
    ///
    /// The events borrow the files' bytes and the mappings, which are kept until the process ends.
    pub(crate) fn read(
        &self,
        ontology: Arc<Ontology>,
        mappings: Mappings,
        warn: &mut impl FnMut(String),
    ) -> Result<Input, String> {
        let bytes = read(self.subscriptions)?;
        let is_legacy = Encoding::for_bom(&bytes).is_none() && str::from_utf8(&bytes).is_err();
        let (text, ..) = if is_legacy { WINDOWS_1252 } else { UTF_8 }.decode(&bytes);
        let line_end = if text.contains('\n') { '\n' } else { '\r' };
        let (mut subscriptions, mut lines) = (Vec::new(), HashMap::new());
        for (line, json) in (1..).zip(text.split(line_end)).filter(|(_, json)| !json.trim().is_empty()) {
            let place = self.subscriptions.display();
            let subscription = Subscription::from_json(json.as_bytes())
                .map_err(|error| format!("{place}, line {line}: {error}"))?;
            let id = subscription.id().map_or_else(|| format!("{place}#{line}"), str::to_owned);
            if let Some(first) = lines.insert(id.clone(), line) {
                return Err(format!("{place}, line {line}: the id {id:?} is taken by line {first}"));
            }
            subscriptions.push(subscription.with_id(id));
        }
        if subscriptions.is_empty() {
            return Err(format!("{} holds no subscription", self.subscriptions.display()));
        }
        let (mappings, mut events) = (&*Box::leak(Box::new(mappings)), Vec::new());
        for path in self.events {
            self.split(path, read(path)?, mappings, &mut events, warn);
        }
        if events.is_empty() {
            return Err("the files hold no event that can be read".into());
        }
        let count = subscriptions.len();
        Ok(Input { ontology, mappings, events, subscriptions: Subscriptions::Listed(subscriptions), count })
    }

    fn split(
        &self,
        path: &Path,
        bytes: Vec<u8>,
        mappings: &'static Mappings,
        samples: &mut Vec<Sample>,
        warn: &mut impl FnMut(String),
    ) {
        let keep = |text: &str| &*text.to_owned().leak();
        let file = keep(&path.to_string_lossy());
        let document = Document::new(&*bytes.leak())
            .file_name(file)
            .content_type(self.content_type.map(keep))
            .topic(self.topic.map_or("/", keep))
            .mapping(self.mapping.map(keep))
            .time(SystemTime::now());
        let batch = match mappings.read(&document) {
            Ok(batch) => Arc::new(batch),
            Err(error) => return warn(format!("{file} is left out: {error}")),
        };
        let mut event = Event::default();
        for index in 0..batch.len() {
            let sample = match batch.is_split() {
                true => Sample {
                    name: format!("{file}#{}", index + 1),
                    source: Source::Part(batch.clone(), index),
                },
                false => Sample { name: file.into(), source: Source::File(document) },
            };
            match batch.lift(index, &mut event) {
                Ok(()) => samples.push(sample),
                Err(error) => warn(format!("{} is left out: {error}", sample.name)),
            }
        }
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    // Each measurement reads the files anew, which a pipe would not allow.
    if path.as_os_str() == "-" || path.metadata().is_ok_and(|file| !file.is_file()) {
        return Err(format!("{}: a benchmark needs a regular file", path.display()));
    }
    std::fs::read(path).map_err(|error| format!("{}: cannot read the file: {error}", path.display()))
}
