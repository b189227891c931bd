//! An RDF term as a kind and one string, so that identity is one comparison and one hash.

use std::hash::{BuildHasher, Hasher};
use std::sync::{Arc, LazyLock};

use oxrdf::vocab::xsd;
use oxrdf::{BlankNode, Literal, LiteralRef, NamedNode, NamedNodeRef};

/// What a term's text means. Common datatypes have a kind of their own, which saves storing their IRI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    Iri,
    /// The text is the label, or empty for a node that has none.
    Blank,
    String,
    Integer,
    Decimal,
    Double,
    Boolean,
    DateTime,
    Date,
    /// The text is the lexical form, [`SEPARATOR`], and the language tag in lower case.
    Lang,
    /// The text is the lexical form, [`SEPARATOR`], and a datatype that has no kind of its own.
    Typed,
}

/// No language tag and no IRI holds it, so the last one in a text ends the lexical form.
pub(super) const SEPARATOR: char = '\0';

impl Kind {
    /// By their numbers.
    pub(crate) const ALL: [Self; 11] = {
        use Kind::*;
        [Iri, Blank, String, Integer, Decimal, Double, Boolean, DateTime, Date, Lang, Typed]
    };

    /// The kind of a literal with this datatype IRI.
    #[inline]
    pub(crate) fn of_datatype(datatype: &str) -> Self {
        match datatype.strip_prefix(super::vocab::xsd::NAMESPACE) {
            Some("string") => Self::String,
            Some("integer") => Self::Integer,
            Some("decimal") => Self::Decimal,
            Some("double") => Self::Double,
            Some("boolean") => Self::Boolean,
            Some("dateTime") => Self::DateTime,
            Some("date") => Self::Date,
            _ => Self::Typed,
        }
    }

    fn datatype(self) -> Option<NamedNodeRef<'static>> {
        match self {
            Self::String => Some(xsd::STRING),
            Self::Integer => Some(xsd::INTEGER),
            Self::Decimal => Some(xsd::DECIMAL),
            Self::Double => Some(xsd::DOUBLE),
            Self::Boolean => Some(xsd::BOOLEAN),
            Self::DateTime => Some(xsd::DATE_TIME),
            Self::Date => Some(xsd::DATE),
            Self::Iri | Self::Blank | Self::Lang | Self::Typed => None,
        }
    }

    #[inline]
    pub(crate) fn is_resource(self) -> bool {
        matches!(self, Self::Iri | Self::Blank)
    }
}

/// A borrowed term. Two are the same RDF term when they are equal, unlabelled blank nodes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Term<'a> {
    pub(crate) kind: Kind,
    pub(crate) text: &'a str,
}

impl<'a> Term<'a> {
    #[inline]
    pub(crate) fn new(kind: Kind, text: &'a str) -> Self {
        Self { kind, text }
    }

    #[inline]
    pub(crate) fn iri(text: &'a str) -> Self {
        Self::new(Kind::Iri, text)
    }

    /// The same in every table of this process, so a term is hashed once for all of them.
    #[inline]
    pub(crate) fn hash(self) -> u64 {
        hash_bytes(self.kind as u64, self.text.as_bytes())
    }

    /// The lexical form, and the language tag or datatype where the text holds one.
    #[inline]
    pub(crate) fn parts(self) -> (&'a str, &'a str) {
        match self.kind {
            Kind::Lang | Kind::Typed => self.text.rsplit_once(SEPARATOR).unwrap_or((self.text, "")),
            _ => (self.text, ""),
        }
    }

    pub(crate) fn to_owned(self) -> OwnedTerm {
        OwnedTerm { kind: self.kind, text: self.text.into() }
    }

    pub(crate) fn to_rdf(self) -> oxrdf::Term {
        let (lexical, tag) = self.parts();
        match self.kind {
            Kind::Iri => NamedNode::new_unchecked(lexical).into(),
            Kind::Blank => BlankNode::new_unchecked(lexical).into(),
            Kind::Lang => Literal::new_language_tagged_literal_unchecked(lexical, tag).into(),
            kind => {
                let datatype = kind.datatype().unwrap_or(NamedNodeRef::new_unchecked(tag));
                Literal::new_typed_literal(lexical, datatype).into()
            }
        }
    }
}

/// A term that outlives any graph: a constant of a pattern.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OwnedTerm {
    kind: Kind,
    /// Shared, since a pattern's constants pass through several forms on their way to the index.
    text: Arc<str>,
}

impl OwnedTerm {
    #[inline]
    pub(crate) fn as_term(&self) -> Term<'_> {
        Term::new(self.kind, &self.text)
    }
}

impl From<LiteralRef<'_>> for OwnedTerm {
    fn from(literal: LiteralRef<'_>) -> Self {
        let lexical = literal.value();
        let datatype = literal.datatype().as_str();
        let (kind, text) = match (literal.language(), Kind::of_datatype(datatype)) {
            (Some(tag), _) => (Kind::Lang, format!("{lexical}{SEPARATOR}{}", tag.to_ascii_lowercase())),
            (None, Kind::Typed) => (Kind::Typed, format!("{lexical}{SEPARATOR}{datatype}")),
            (None, kind) => return Term::new(kind, lexical).to_owned(),
        };
        Self { kind, text: text.into() }
    }
}

impl From<oxrdf::TermRef<'_>> for OwnedTerm {
    fn from(term: oxrdf::TermRef<'_>) -> Self {
        match term {
            oxrdf::TermRef::NamedNode(iri) => Term::iri(iri.as_str()).to_owned(),
            oxrdf::TermRef::BlankNode(node) => Term::new(Kind::Blank, node.as_str()).to_owned(),
            oxrdf::TermRef::Literal(literal) => literal.into(),
        }
    }
}

/// A hash with a seed drawn at start-up, so that publishers cannot prepare colliding terms.
#[inline]
pub(crate) fn hash_bytes(tag: u64, bytes: &[u8]) -> u64 {
    static SEED: LazyLock<foldhash::fast::RandomState> = LazyLock::new(Default::default);
    let mut hasher = SEED.build_hasher();
    hasher.write(bytes);
    hasher.write_u64(tag);
    hasher.finish()
}
