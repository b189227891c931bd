//! The entries of an index of alerts, in Atom or RSS. Names are taken by their local part, since feeds get namespaces wrong.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use reqwest::Url;

use super::fetch::resolved;
use super::memory::digest;
use crate::lift::instant;

pub(super) const MOST_ENTRIES: usize = 20_000;
const MOST_DEPTH: usize = 256;
const TITLE_CHARS: usize = 200;
/// The first of these that an entry has is its time.
const TIMES: [&str; 6] = ["updated", "modified", "published", "pubDate", "date", "sent"];

pub(in crate::gateway) struct Entry {
    /// It changes with the link, and with any text or attribute.
    pub(super) key: u64,
    pub(in crate::gateway) link: Option<Url>,
    pub(super) title: String,
    time: Option<i64>,
}

/// How surely a link leads to the alert, the surest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Rank {
    TypedAsCap,
    /// As in GDACS's `<gdacs:cap>`.
    NamedCap,
    FileOfXml,
    Alternate,
    Id,
}

/// An entry that is being read.
#[derive(Default)]
struct Draft {
    /// How many elements are around it.
    depth: usize,
    content: blake3::Hasher,
    link: Option<(Rank, Url)>,
    /// With its place in `TIMES`.
    time: Option<(usize, i64)>,
    title: String,
    /// That of the child that is open.
    text: String,
}

/// The oldest first.
pub(in crate::gateway) fn entries(text: &str, url: &Url) -> Result<Vec<Entry>, String> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    // The base of each open element.
    let (mut bases, mut draft, mut entries) = (Vec::<Url>::new(), None::<Draft>, Vec::new());
    loop {
        match reader.read_event().map_err(|error| format!("the index is not well-formed XML: {error}"))? {
            Event::Start(element) => {
                let (name, depth, outer) = (element.local_name(), bases.len(), bases.last().unwrap_or(url));
                if depth == 0 && !matches!(name.as_ref(), b"feed" | b"rss" | b"RDF") {
                    return Err("the index is neither Atom nor RSS".into());
                } else if depth == MOST_DEPTH {
                    return Err(format!("the index is nested deeper than {MOST_DEPTH} levels"));
                }
                let base = attribute(&element, "xml:base").and_then(|base| resolved(outer, &base));
                let base = base.unwrap_or_else(|| outer.clone());
                if let Some(draft) = &mut draft {
                    draft.open(&element, depth, &base);
                } else if depth <= 2 && matches!(name.as_ref(), b"entry" | b"item") {
                    draft = Some(Draft { depth, ..Draft::default() });
                }
                bases.push(base);
            }
            Event::Text(text) => draft.iter_mut().for_each(|draft| draft.add(&unescaped(&text))),
            Event::CData(text) => {
                draft.iter_mut().for_each(|draft| draft.add(&String::from_utf8_lossy(&text)))
            }
            Event::End(element) => {
                let (Some(base), depth) = (bases.pop(), bases.len()) else { continue };
                if depth == 0 {
                    return Ok(oldest_first(entries));
                }
                entries.extend(draft.take_if(|draft| draft.depth == depth).map(Draft::finish));
                if let Some(draft) = draft.as_mut().filter(|draft| draft.depth + 1 == depth) {
                    draft.close(&String::from_utf8_lossy(element.local_name().as_ref()), &base);
                }
                if entries.len() > MOST_ENTRIES {
                    return Err(format!("the index has more than {MOST_ENTRIES} entries"));
                }
            }
            Event::Eof => return Err("the index is cut short, or is neither Atom nor RSS".into()),
            _ => {}
        }
    }
}

/// Feeds put the newest first, which is all there is to go by unless each entry has a time.
fn oldest_first(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.reverse();
    if entries.iter().all(|entry| entry.time.is_some()) {
        entries.sort_by_key(|entry| entry.time);
    }
    entries
}

impl Draft {
    fn open(&mut self, element: &BytesStart<'_>, depth: usize, base: &Url) {
        self.content.update(element).update(&[0]);
        if depth != self.depth + 1 {
            return;
        }
        self.text.clear();
        let Some(reference) = ["href", "url", "src"].into_iter().find_map(|name| attribute(element, name))
        else {
            return;
        };
        let media_type = attribute(element, "type").unwrap_or_default().to_ascii_lowercase();
        let (name, relation) = (element.local_name(), attribute(element, "rel"));
        if media_type.contains("/cap+xml") || media_type.contains("common-alerting-protocol") {
            self.offer(Rank::TypedAsCap, &reference, base);
        } else if name.as_ref() == b"link" && relation.is_none_or(|relation| relation == "alternate") {
            self.offer(Rank::Alternate, &reference, base);
        } else if matches!(name.as_ref(), b"link" | b"enclosure" | b"content") && is_file_of_xml(&reference) {
            self.offer(Rank::FileOfXml, &reference, base);
        }
    }

    fn add(&mut self, text: &str) {
        self.content.update(text.trim().as_bytes());
        self.text.push_str(text);
    }

    fn close(&mut self, name: &str, base: &Url) {
        let text = std::mem::take(&mut self.text);
        let (text, is_absolute) = (text.trim(), text.trim().starts_with("http"));
        match name {
            "link" => self.offer(Rank::Alternate, text, base),
            "cap" if is_absolute => self.offer(Rank::NamedCap, text, base),
            "id" | "guid" if is_absolute => self.offer(Rank::Id, text, base),
            "title" => self.title = text.chars().take(TITLE_CHARS).collect(),
            _ => {
                let time = TIMES.iter().position(|it| *it == name).and_then(|at| Some((at, instant(text)?)));
                self.time = self.time.into_iter().chain(time).min();
            }
        }
    }

    fn offer(&mut self, rank: Rank, reference: &str, base: &Url) {
        let rank = if rank == Rank::Alternate && is_file_of_xml(reference) { Rank::FileOfXml } else { rank };
        if !reference.trim().is_empty()
            && self.link.as_ref().is_none_or(|(best, _)| rank < *best)
            && let Some(url) = resolved(base, reference)
        {
            self.link = Some((rank, url));
        }
    }

    fn finish(self) -> Entry {
        let (link, content) = (self.link.map(|(_, url)| url), self.content.finalize());
        let key = digest([&content.as_bytes()[..], link.as_ref().map_or("", Url::as_str).as_bytes()]);
        Entry { key, link, title: self.title, time: self.time.map(|(_, time)| time) }
    }
}

fn is_file_of_xml(reference: &str) -> bool {
    let path = reference.split(['?', '#']).next().unwrap_or_default().trim().to_ascii_lowercase();
    path.ends_with(".cap") || path.ends_with(".xml")
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    element.try_get_attribute(name).ok().flatten().map(|found| unescaped(&found.value))
}

/// A bare `&` is common in links, and then nothing in them was escaped.
fn unescaped(raw: &[u8]) -> String {
    let raw = String::from_utf8_lossy(raw);
    unescape(&raw).map_or_else(|_| raw.to_string(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn links(text: &str) -> Result<Vec<String>, String> {
        let entries = entries(text, &"http://h/a/index".parse().unwrap())?;
        Ok(entries.into_iter().map(|entry| entry.link.map(String::from).unwrap_or_default()).collect())
    }

    #[test]
    fn the_surest_link_of_an_entry_is_taken() {
        for (inside, link) in [
            (
                "<link href='page'/><link type='application/cap+xml' href='c'/><link href='d.xml'/>",
                "http://h/a/c",
            ),
            ("<link>page</link><g:cap>http://g/c</g:cap>", "http://g/c"),
            (
                "<link>page</link><enclosure url='/c.CAP?v=1'/><enclosure url='map.png'/>",
                "http://h/c.CAP?v=1",
            ),
            (
                "<id>http://i/</id><link rel='related' href='r'/><link xml:base='/b/' href='c'/>",
                "http://h/b/c",
            ),
            ("<link> c?a=1&b=2 </link>", "http://h/a/c?a=1&b=2"),
            ("<link><![CDATA[c?a&amp;b]]></link>", "http://h/a/c?a&amp;b"),
            ("<guid>http://i/1</guid><source><link href='other.xml'/></source>", "http://i/1"),
            ("<id>urn:1</id><link href='ftp://h/c.xml'/>", ""),
        ] {
            assert_eq!(
                links(&format!("<rss><channel><item>{inside}</item></channel></rss>")).unwrap(),
                [link]
            );
        }
    }

    #[test]
    fn what_is_no_whole_index_is_refused() {
        for text in
            ["", "{}", "<html/>", "<feed><entry></entry>", "<feed><entry></feed>", &"<feed>".repeat(300)]
        {
            assert!(links(text).is_err(), "{text}");
        }
        assert!(links("<feed/>").unwrap().is_empty());
    }
}
