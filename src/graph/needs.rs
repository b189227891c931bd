//! Which of an event's graphs a pattern reads, so that no other is built.

use std::ops::{BitOr, BitOrAssign};

use super::GraphName;
use super::vocab::tw;
use super::xml_views::XmlViews;

/// Properties of `tw:source` that are reached by name alone. They are worked out from the body when some
/// pattern names one, and kept apart in [`GraphName::Views`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum View {
    /// `tw:text`: the whole body.
    Text,
    /// `tw:syntax`: what the body was read as.
    Syntax,
    /// Some of `x:`.
    Xml(XmlViews),
}

impl View {
    /// The view that a property belongs to in `tw:source`.
    pub(crate) fn of(property: &str) -> Option<Self> {
        match property {
            tw::TEXT => Some(Self::Text),
            tw::SYNTAX => Some(Self::Syntax),
            _ => XmlViews::of(property).map(Self::Xml),
        }
    }
}

/// The bits of the graphs come first, then those of the two views of any body, and then those of XML's.
const FIRST_VIEW: usize = GraphName::ALL.len();
const FIRST_XML_VIEW: usize = FIRST_VIEW + 2;
const _: () = assert!(FIRST_XML_VIEW + XmlViews::COUNT <= Needs::BITS);

/// A set of graphs and views.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Needs(u32);

impl Needs {
    pub(crate) const BITS: usize = u32::BITS as usize;

    /// What it takes to follow a property in a graph.
    pub(crate) fn of_arc(graph: GraphName, property: &str) -> Self {
        match (graph, View::of(property)) {
            (GraphName::Source | GraphName::Views, Some(view)) => view.into(),
            _ => graph.into(),
        }
    }

    #[inline]
    pub(crate) fn has(self, other: impl Into<Self>) -> bool {
        let other = other.into();
        self.0 & other.0 == other.0
    }

    pub(crate) fn xml_views(self) -> XmlViews {
        XmlViews::from_bits(self.0 >> FIRST_XML_VIEW)
    }

    pub(crate) fn bits(self) -> [bool; Self::BITS] {
        std::array::from_fn(|bit| self.0 >> bit & 1 == 1)
    }

    pub(crate) fn of_bits(bits: [bool; Self::BITS]) -> Self {
        Self(bits.into_iter().rfold(0, |all, bit| all << 1 | u32::from(bit)))
    }
}

impl From<GraphName> for Needs {
    #[inline]
    fn from(graph: GraphName) -> Self {
        Self(1 << graph as u32)
    }
}

impl From<View> for Needs {
    #[inline]
    fn from(view: View) -> Self {
        let bits = match view {
            View::Text => 1 << FIRST_VIEW,
            View::Syntax => 2 << FIRST_VIEW,
            View::Xml(views) => views.bits() << FIRST_XML_VIEW,
        };
        Self(bits) | GraphName::Views
    }
}

impl<T: Into<Self>> BitOr<T> for Needs {
    type Output = Self;

    #[inline]
    fn bitor(self, other: T) -> Self {
        Self(self.0 | other.into().0)
    }
}

impl<T: Into<Self>> BitOrAssign<T> for Needs {
    #[inline]
    fn bitor_assign(&mut self, other: T) {
        *self = *self | other;
    }
}
