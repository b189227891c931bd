//! XML as elements and text, with their namespaces and their places.
//!
//! An envelope is opened in the broker's own process, so this stands on a pull parser and not on libxml2. It takes
//! no document type.

use std::borrow::Cow;

use quick_xml::Reader;
use quick_xml::escape::{escape, resolve_xml_entity};
use quick_xml::events::{BytesStart, Event};

use crate::lift::{LiftError, Position, is_xml_character, is_xml_name};

/// A look-up goes through them all.
const MOST_DECLARATIONS: usize = 256;
const MOST_ATTRIBUTES: usize = 1024;
const MOST_DEPTH: usize = 2048;

pub(super) enum Token<'a> {
    Start(Tag),
    Text(Cow<'a, str>),
    /// Of an element, or of the document.
    End,
}

pub(super) struct Tag {
    pub(super) namespace: String,
    pub(super) local: String,
    /// Those with no prefix.
    pub(super) attributes: Vec<(String, String)>,
    /// Where its `<` stands, and where its name ends.
    start: usize,
    name_end: usize,
}

impl Tag {
    pub(super) fn is(&self, namespace: &str, local: &str) -> bool {
        self.namespace == namespace && self.local == local
    }
}

struct Declaration {
    prefix: String,
    namespace: String,
    depth: usize,
}

pub(super) struct Tokens<'a> {
    text: &'a str,
    reader: Reader<&'a [u8]>,
    scope: Vec<Declaration>,
    depth: usize,
    /// Of the last token.
    start: usize,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        // The parser would skip it, and count its places from there.
        let text = text.trim_start_matches('\u{feff}');
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().check_comments = true;
        Self { text, reader, scope: Vec::new(), depth: 0, start: 0 }
    }

    /// At the last token.
    pub(super) fn refusal(&self, cause: impl Into<String>) -> LiftError {
        LiftError::syntax(cause).at(Position::of(self.text.as_bytes(), self.start))
    }

    fn ill_formed(&self, cause: impl std::fmt::Display) -> LiftError {
        self.refusal(format!("this is not well-formed XML: {cause}"))
    }

    pub(super) fn next(&mut self) -> Result<Token<'a>, LiftError> {
        loop {
            self.start = self.reader.buffer_position() as usize;
            let text = match self.reader.read_event().map_err(|error| self.ill_formed(error))? {
                Event::Start(tag) => return self.open(&tag).map(Token::Start),
                Event::End(_) => {
                    self.depth = self.depth.saturating_sub(1);
                    self.scope.truncate(self.scope.partition_point(|it| it.depth <= self.depth));
                    return Ok(Token::End);
                }
                Event::Eof if self.depth > 0 => return Err(self.ill_formed("it ends inside an element")),
                Event::Eof => return Ok(Token::End),
                Event::Text(text) => {
                    text.unescape_with(resolve_xml_entity).map_err(|error| self.ill_formed(error))?
                }
                Event::CData(text) => String::from_utf8_lossy(&text).into_owned().into(),
                Event::DocType(_) => return Err(self.refusal("an envelope can have no DOCTYPE")),
                Event::Decl(_) if self.depth > 0 => {
                    return Err(self.ill_formed("an element holds a declaration"));
                }
                _ => continue,
            };
            return self.check_characters(&text).map(|()| Token::Text(text));
        }
    }

    fn check_characters(&self, text: &str) -> Result<(), LiftError> {
        if is_xml_text(text) { Ok(()) } else { Err(self.ill_formed("it has a character that XML forbids")) }
    }

    /// The next element in the one that is open, where no text may stand. None at its end.
    pub(super) fn child(&mut self) -> Result<Option<Tag>, LiftError> {
        loop {
            match self.next()? {
                Token::Start(tag) => return Ok(Some(tag)),
                Token::Text(text) if text.trim_ascii().is_empty() => {}
                Token::Text(_) => return Err(self.refusal("text stands where only elements may")),
                Token::End => return Ok(None),
            }
        }
    }

    /// Reads to the end of the element that is open.
    pub(super) fn skip(&mut self) -> Result<(), LiftError> {
        let depth = self.depth;
        while self.depth >= depth.max(1) {
            self.next()?;
        }
        Ok(())
    }

    /// Reads the element that `tag` has just opened, as a document of its own. It keeps the namespaces that it
    /// inherits and seems to use, but for `shed` as the default one.
    pub(super) fn standalone(&mut self, tag: &Tag, shed: &str) -> Result<String, LiftError> {
        let is_in_force = |(at, it): &(usize, &Declaration)| {
            it.depth < self.depth && !self.scope[at + 1..].iter().any(|later| later.prefix == it.prefix)
        };
        let inherited = self.scope.iter().enumerate().filter(is_in_force);
        let inherited: Vec<_> = inherited.map(|(_, it)| (it.prefix.clone(), it.namespace.clone())).collect();
        self.skip()?;
        let rest = &self.text[tag.name_end..self.reader.buffer_position() as usize];
        let mut written = self.text[tag.start..tag.name_end].to_owned();
        let whole = &self.text[tag.start..tag.name_end + rest.len()];
        for (prefix, namespace) in inherited {
            if prefix.is_empty() && !namespace.is_empty() && namespace != shed {
                written += &format!(r#" xmlns="{}""#, escape(&namespace));
            } else if !prefix.is_empty() && whole.contains(&format!("{prefix}:")) {
                written += &format!(r#" xmlns:{prefix}="{}""#, escape(&namespace));
            }
        }
        Ok(written + rest)
    }

    fn open(&mut self, tag: &BytesStart<'_>) -> Result<Tag, LiftError> {
        self.depth += 1;
        let (mut attributes, mut prefixed) = (Vec::new(), Vec::new());
        for (count, attribute) in tag.attributes().enumerate() {
            let attribute = attribute.map_err(|error| self.ill_formed(error))?;
            let name = String::from_utf8_lossy(attribute.key.as_ref());
            let raw = String::from_utf8_lossy(&attribute.value);
            let value = quick_xml::escape::unescape_with(&raw, resolve_xml_entity);
            let value = value.map_err(|error| self.ill_formed(error))?.into_owned();
            self.check_characters(&value)?;
            if raw.contains('<') {
                return Err(self.ill_formed("an attribute's value holds a `<`"));
            }
            match self.split(&name)? {
                ("", "xmlns") => self.declare("", value),
                ("xmlns", prefix) => self.declare(prefix, value),
                ("", local) => attributes.push((local.to_owned(), value)),
                (prefix, _) => prefixed.push(prefix.to_owned()),
            }
            if count >= MOST_ATTRIBUTES || self.scope.len() > MOST_DECLARATIONS {
                return Err(self.refusal(format!(
                    "an element is over the limit of {MOST_ATTRIBUTES} attributes and {MOST_DECLARATIONS} namespaces in scope"
                )));
            }
        }
        if self.depth > MOST_DEPTH {
            return Err(self.refusal(format!("elements nest deeper than the limit of {MOST_DEPTH}")));
        }
        prefixed.iter().try_for_each(|prefix| self.resolve(prefix).map(drop))?;
        let name = String::from_utf8_lossy(tag.name().into_inner());
        let (prefix, local) = self.split(&name)?;
        Ok(Tag {
            namespace: self.resolve(prefix)?.to_owned(),
            local: local.to_owned(),
            attributes,
            start: self.start,
            name_end: self.start + 1 + name.len(),
        })
    }

    fn declare(&mut self, prefix: &str, namespace: String) {
        self.scope.push(Declaration { prefix: prefix.to_owned(), namespace, depth: self.depth });
    }

    /// Into its prefix, which may be empty, and its local part.
    fn split<'n>(&self, name: &'n str) -> Result<(&'n str, &'n str), LiftError> {
        match name.split_once(':') {
            None if is_xml_name(name) => Ok(("", name)),
            Some((prefix, local)) if is_xml_name(prefix) && is_xml_name(local) => Ok((prefix, local)),
            _ => Err(self.ill_formed("a name has a character that XML forbids")),
        }
    }

    fn resolve(&self, prefix: &str) -> Result<&str, LiftError> {
        match (self.scope.iter().rfind(|it| it.prefix == prefix), prefix) {
            (Some(declared), _) => Ok(&declared.namespace),
            (None, "") => Ok(""),
            (None, "xml") => Ok("http://www.w3.org/XML/1998/namespace"),
            (None, _) => Err(self.ill_formed(format_args!("the prefix `{prefix}` is not declared"))),
        }
    }
}

pub(super) fn is_xml_text(text: &str) -> bool {
    text.chars().all(is_xml_character)
}
