//! GeoSPARQL's simple-features functions, and distances on the WGS 84 ellipsoid.
//!
//! `spargeo` parses both geometries for each call and measures between points alone, so this is built
//! on the crates beneath it.

mod bounds;
mod distance;
mod literal;
mod region;
mod relation;
mod shape;
#[cfg(test)]
mod tests;
mod unit;
mod usage;
mod wkt;

pub(crate) use bounds::Bounds;
pub(crate) use region::Region;
use relation::Relation;
pub(crate) use shape::Shape;
use unit::Unit;
pub(in crate::pattern) use usage::Usage;

use super::Item;

const NAMESPACE: &str = "http://www.opengis.net/def/function/geosparql/";

/// Counts work against a pattern's budget.
type Spend<'a> = &'a dyn Fn(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Function {
    Relation(Relation),
    Distance,
    MetricDistance,
}

impl Function {
    pub(in crate::pattern) fn named(iri: &str) -> Option<Self> {
        match iri.strip_prefix(NAMESPACE)? {
            "distance" => Some(Self::Distance),
            "metricDistance" => Some(Self::MetricDistance),
            name => Relation::ALL.into_iter().find(|relation| relation.name() == name).map(Self::Relation),
        }
    }

    fn arity(self) -> usize {
        if self == Self::Distance { 3 } else { 2 }
    }

    /// None is an error.
    pub(in crate::pattern) fn apply(self, arguments: &[Item<'_>], spend: Spend<'_>) -> Option<Item<'static>> {
        let [a, b, unit @ ..] = arguments else { return None };
        let (a, b) = (literal::recall(a.term(), spend)?, literal::recall(b.term(), spend)?);
        let unit = match self {
            Self::Relation(relation) => return Some(relation.holds(&a, &b, spend).into()),
            Self::Distance => Unit::named(unit.first()?.term())?,
            Self::MetricDistance => Unit::Metre,
        };
        Some(Item::double(distance::metres(&a, &b, None, spend)? / unit.metres()))
    }
}
