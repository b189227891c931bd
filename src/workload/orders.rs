//! `orders`: orders of 2 to 12 lines in N-Quads, over a taxonomy of product classes. Queries have
//! nine shapes, with joins, a cycle, a union, a negation, a word and a test across variables.

use std::fmt::Display;

use super::draws::{Draw, Draws};
use super::parameters::{Parameter, Values};
use super::random::{Popularity, Random};
use super::taxonomy::Taxonomy;
use super::text::{Quads, ask, iri, turtle};

const CARRIERS: usize = 60;

pub(super) struct Orders {
    taxonomy: Taxonomy,
    firms: Popularity,
    countries: Popularity,
    words: Popularity,
}

/// Amounts are in cents.
struct Order {
    class: &'static str,
    seller: Party,
    buyer: Party,
    carrier: usize,
    total: usize,
    note: [usize; 6],
    lines: Vec<Line>,
}

struct Party {
    firm: usize,
    country: usize,
}

struct Line {
    class: usize,
    maker: usize,
    quantity: usize,
    price: usize,
    list_price: usize,
    discount: Option<usize>,
}

/// What a query's shape is filled in with. Each shape uses a few of these.
struct Blanks {
    shape: usize,
    order_class: &'static str,
    firm: usize,
    country: usize,
    carrier: usize,
    word: usize,
    narrow: usize,
    other: usize,
    wide: usize,
    least_quantity: usize,
    least_total: usize,
    /// In whole units. The range starts half a unit above.
    low_price: usize,
    price_span: usize,
}

fn typed(lexical: impl Display, datatype: &str) -> String {
    format!("\"{lexical}\"^^<http://www.w3.org/2001/XMLSchema#{datatype}>")
}

fn amount(cents: usize) -> String {
    typed(format!("{}.{:02}", cents / 100, cents % 100), "decimal")
}

fn firm(number: usize) -> String {
    iri(format!("firm{number}"))
}

fn product_class(number: usize) -> String {
    iri(format!("P{number}"))
}

impl Orders {
    pub(super) fn new(values: &Values) -> Self {
        let [firms, countries, words] =
            [20_000, 150, 3000].map(|count| Popularity::among(count, values.get(Parameter::Skew)));
        Self { taxonomy: Taxonomy::new(values), firms, countries, words }
    }

    pub(super) fn ontology(&self) -> String {
        let roles = ["seller", "buyer"].map(|role| format!(":{role} rdfs:subPropertyOf :party"));
        let kinds = ["Rush", "Standing"].map(|kind| format!(":{kind}Order rdfs:subClassOf :Order"));
        turtle(roles.into_iter().chain(kinds).chain(self.taxonomy.axioms('P')))
    }

    fn class_at(&self, level: usize, random: &mut Random) -> usize {
        let classes = self.taxonomy.level(level);
        classes.start + random.below(classes.len())
    }

    fn order(&self, random: &mut Random) -> Order {
        let [seller, buyer] =
            [(); 2].map(|()| Party { firm: self.firms.draw(random), country: self.countries.draw(random) });
        let lines = (0..random.between(2, 12)).map(|_| Line {
            class: self.class_at(self.taxonomy.depth(), random),
            maker: if random.chance(0.2) { seller.firm } else { self.firms.draw(random) },
            quantity: random.between(1, 100),
            price: random.below(100_000),
            list_price: random.below(100_000),
            discount: random.chance(0.5).then(|| random.between(1, 40)),
        });
        Order {
            lines: lines.collect(),
            class: random.pick(&["Order", "RushOrder", "StandingOrder"]),
            carrier: random.below(CARRIERS),
            total: random.below(10_000_000),
            note: [(); 6].map(|()| self.words.draw(random)),
            seller,
            buyer,
        }
    }

    pub(super) fn event(&self, draws: &Draws, number: usize) -> String {
        let order = self.order(&mut draws.core(draws.family_of(number)));
        let (mut quads, home) = (Quads::new(number), iri(format!("order{number}")));
        quads.add(&home, "a", &iri(order.class));
        for (role, party) in [("seller", &order.seller), ("buyer", &order.buyer)] {
            quads.add(&home, role, &firm(party.firm));
            quads.add(&firm(party.firm), "country", &format!("\"C{}\"", party.country));
        }
        quads.add(&home, "carrier", &iri(format!("carrier{}", order.carrier)));
        quads.add(&home, "total", &amount(order.total));
        quads.add(&home, "note", &format!("\"{}\"", order.note.map(|word| format!("w{word}x")).join(" ")));
        for (place, line) in order.lines.iter().enumerate() {
            let [node, product] = ['l', 'p'].map(|letter| format!("_:e{number}{letter}{place}"));
            quads.add(&home, "line", &node);
            quads.add(&node, "product", &product);
            quads.add(&node, "quantity", &typed(line.quantity, "integer"));
            quads.add(&node, "price", &amount(line.price));
            quads.add(&product, "a", &product_class(line.class));
            quads.add(&product, "maker", &firm(line.maker));
            quads.add(&product, "listPrice", &amount(line.list_price));
            if let Some(discount) = line.discount {
                quads.add(&node, "discount", &typed(discount, "integer"));
            }
        }
        quads.text
    }

    /// The levels of a query's two narrow classes and its wide one.
    fn levels(&self, random: &mut Random) -> [usize; 3] {
        let depth = self.taxonomy.depth();
        let narrow = [depth.saturating_sub(1), depth, depth, depth];
        [random.pick(&narrow), random.pick(&narrow), random.between(1, 2).min(depth)]
    }

    fn any_blanks(&self, stem: &mut Random, own: &mut Random) -> Blanks {
        let [narrow, other, wide] = self.levels(own);
        Blanks {
            shape: stem.between(1, 9),
            order_class: "RushOrder",
            firm: self.firms.draw(stem),
            country: self.countries.draw(stem),
            carrier: stem.below(CARRIERS),
            word: self.words.draw(own),
            narrow: self.class_at(narrow, own),
            other: self.class_at(other, own),
            wide: self.class_at(wide, own),
            least_quantity: own.between(1, 100),
            least_total: own.below(100_000),
            low_price: own.below(900),
            price_span: own.between(50, 400),
        }
    }

    /// Blanks with which the query matches `order`.
    fn blanks_from(&self, order: &Order, stem: &mut Random, own: &mut Random) -> Blanks {
        let [line, second] = [(); 2].map(|()| &order.lines[stem.below(order.lines.len())]);
        let can_hold = |shape: &usize| match shape {
            2 => line.price >= 100,
            3 => order.total >= 100,
            6 => line.maker == order.seller.firm,
            7 => line.discount.is_none(),
            9 => line.price > line.list_price,
            _ => true,
        };
        let shape = stem.pick(&(1..=9).filter(can_hold).collect::<Vec<_>>());
        let ([narrow, other, wide], price_span) = (self.levels(own), own.between(50, 400));
        Blanks {
            shape,
            order_class: order.class,
            firm: if shape == 9 { line.maker } else { order.seller.firm },
            country: order.buyer.country,
            carrier: order.carrier,
            word: own.pick(&order.note),
            narrow: self.taxonomy.ancestor(line.class, narrow),
            other: self.taxonomy.ancestor(second.class, other),
            wide: self.taxonomy.ancestor(line.class, wide),
            least_quantity: own.between(1, line.quantity),
            least_total: own.below(order.total / 100),
            low_price: (line.price / 100).saturating_sub(own.between(1, price_span - 1)),
            price_span,
        }
    }

    pub(super) fn query(&self, draws: &Draws, number: u64) -> String {
        let Draw { mut stem, mut own, family } = draws.subscription(number);
        let blanks = match family {
            Some(family) => self.blanks_from(&self.order(&mut draws.core(family)), &mut stem, &mut own),
            None => self.any_blanks(&mut stem, &mut own),
        };
        ask(&blanks.pattern())
    }
}

impl Blanks {
    fn pattern(&self) -> String {
        let Self { order_class, word, least_quantity, least_total, low_price: low, .. } = self;
        let [narrow, other, wide] = [self.narrow, self.other, self.wide].map(product_class);
        let (firm, high) = (firm(self.firm), low + self.price_span);
        let bought_in = format!("?o :buyer [ :country \"C{}\" ] .", self.country);
        let carried = format!("?o :carrier :carrier{} .", self.carrier);
        let item = "?o :line ?l . ?l :product ?p .";
        match self.shape {
            1 => format!(
                "?o a :Order ; :seller {firm} . {item} ?p a {wide} . ?l :quantity ?n FILTER(?n >= {least_quantity})"
            ),
            2 => format!(
                "{bought_in} {item} ?p a {narrow} . ?l :price ?n FILTER(?n >= {low}.5 && ?n < {high})"
            ),
            3 => format!("?o a :{order_class} ; :party {firm} ; :total ?n FILTER(?n > {least_total})"),
            4 => format!("?o :line [ :product [ a {narrow} ] ], [ :product [ a {other} ] ]"),
            5 => format!("{carried} {bought_in} {item} {{ ?p a {narrow} }} UNION {{ ?p a {other} }}"),
            6 => format!("{bought_in} {item} ?o :seller ?s . ?p :maker ?s ; a {narrow}"),
            7 => format!("{carried} {item} ?p a {narrow} FILTER NOT EXISTS {{ ?l :discount [] }}"),
            8 => format!("{carried} {bought_in} ?o :note ?n FILTER(CONTAINS(?n, \"w{word}x\"))"),
            _ => format!("{item} ?p a {wide} ; :maker {firm} ; :listPrice ?m . ?l :price ?n FILTER(?n > ?m)"),
        }
    }
}
