//! `graphs`: structure alone. Events and queries are random graphs with a class on each vertex.
//! A query that must match is a piece of an event, and one query in 100 is a piece with a stray arc.

use super::draws::{Draw, Draws};
use super::parameters::{Parameter, Values};
use super::random::{Popularity, Random};
use super::taxonomy::Taxonomy;
use super::text::{Quads, ask, iri, turtle};

const NEAR_MISSES: f64 = 0.01;

pub(super) struct Graphs {
    taxonomy: Taxonomy,
    classes: Popularity,
    properties: Popularity,
    event: Size,
    /// The part of an event that its family shares.
    core: Size,
    pattern: Size,
}

#[derive(Clone, Copy)]
struct Size {
    vertices: usize,
    /// The arcs beside those of a spanning tree.
    chords: usize,
}

impl Size {
    fn part(self, vertices: usize) -> Self {
        let vertices = vertices.min(self.vertices);
        Self { vertices, chords: self.chords * vertices / self.vertices }
    }
}

#[derive(Clone, Copy)]
struct Arc {
    from: usize,
    property: usize,
    to: usize,
}

/// A graph in which vertex 0 reaches all the others.
#[derive(Default)]
struct Shape {
    classes: Vec<usize>,
    arcs: Vec<Arc>,
}

impl Graphs {
    pub(super) fn new(values: &Values, draws: &Draws) -> Self {
        let size = |vertices, arcs| {
            let vertices = values.count(vertices);
            Size { vertices, chords: values.count(arcs) + 1 - vertices }
        };
        let event = size(Parameter::EventVertices, Parameter::EventArcs);
        let pattern = size(Parameter::PatternVertices, Parameter::PatternArcs);
        let core = if draws.families() < draws.events() { event.part(2 * pattern.vertices) } else { event };
        let [classes, properties] = [Parameter::Classes, Parameter::Properties]
            .map(|count| Popularity::among(values.count(count), values.get(Parameter::Skew)));
        Self { taxonomy: Taxonomy::new(values), classes, properties, event, core, pattern }
    }

    pub(super) fn ontology(&self) -> String {
        turtle(self.taxonomy.axioms('C'))
    }

    /// Each new vertex hangs from an earlier one, and each new chord joins any two.
    fn grow(&self, mut shape: Shape, size: Size, random: &mut Random) -> Shape {
        for to in shape.classes.len()..size.vertices {
            shape.classes.push(self.classes.draw(random));
            if to > 0 {
                shape.arcs.push(Arc { from: random.below(to), property: self.properties.draw(random), to });
            }
        }
        while shape.arcs.len() < size.vertices - 1 + size.chords {
            let from = random.below(size.vertices);
            let to = random.other_than(from, size.vertices);
            shape.arcs.push(Arc { from, property: self.properties.draw(random), to });
        }
        shape
    }

    fn core(&self, draws: &Draws, family: usize) -> Shape {
        self.grow(Shape::default(), self.core, &mut draws.core(family))
    }

    /// A connected part around vertex 0, no larger than a pattern, with half its classes made wider.
    fn piece(&self, whole: &Shape, stem: &mut Random, own: &mut Random) -> Shape {
        let size = self.pattern.part(whole.classes.len());
        let (mut piece, mut places) = (Shape::default(), vec![None; whole.classes.len()]);
        let mut unused = whole.arcs.clone();
        for place in 0..size.vertices {
            let random = if place < size.vertices / 2 { &mut *stem } else { &mut *own };
            let mut vertex = 0;
            if place > 0 {
                let leaves =
                    |&at: &usize| places[unused[at].from].is_some() && places[unused[at].to].is_none();
                let arc =
                    unused.swap_remove(random.pick(&(0..unused.len()).filter(leaves).collect::<Vec<_>>()));
                piece.arcs.extend(places[arc.from].map(|from| Arc { from, to: place, ..arc }));
                vertex = arc.to;
            }
            places[vertex] = Some(place);
            let class = whole.classes[vertex];
            piece.classes.push(self.taxonomy.parent(class).filter(|_| random.chance(0.5)).unwrap_or(class));
        }
        let chords = unused
            .iter()
            .filter_map(|&arc| Some(Arc { from: places[arc.from]?, to: places[arc.to]?, ..arc }));
        piece.arcs.extend(chords.take(size.chords));
        piece
    }

    pub(super) fn event(&self, draws: &Draws, number: usize) -> String {
        let shape =
            self.grow(self.core(draws, draws.family_of(number)), self.event, &mut draws.event(number));
        let mut quads = Quads::new(number);
        let node = |vertex: usize| format!("_:e{number}v{vertex}");
        quads.add(&node(0), "a", &iri("Home"));
        for (vertex, class) in shape.classes.iter().enumerate() {
            quads.add(&node(vertex), "a", &iri(format!("C{class}")));
        }
        for arc in &shape.arcs {
            quads.add(&node(arc.from), &format!("p{}", arc.property), &node(arc.to));
        }
        quads.text
    }

    fn pattern(&self, draws: &Draws, number: u64) -> Shape {
        let Draw { mut stem, mut own, family } = draws.subscription(number);
        if let Some(family) = family {
            return self.piece(&self.core(draws, family), &mut stem, &mut own);
        }
        if own.chance(NEAR_MISSES) {
            let mut piece = self.piece(&self.core(draws, stem.below(draws.families())), &mut stem, &mut own);
            let arc = own.pick(&piece.arcs);
            piece.arcs.push(Arc { to: own.other_than(arc.to, piece.classes.len()), ..arc });
            return piece;
        }
        let half = Size { vertices: self.pattern.vertices / 2, chords: 0 };
        self.grow(self.grow(Shape::default(), half, &mut stem), self.pattern, &mut own)
    }

    pub(super) fn query(&self, draws: &Draws, number: u64) -> String {
        let shape = self.pattern(draws, number);
        let classes =
            shape.classes.iter().enumerate().map(|(vertex, class)| format!(" . ?v{vertex} a :C{class}"));
        let arcs = shape.arcs.iter().map(|arc| format!(" . ?v{} :p{} ?v{}", arc.from, arc.property, arc.to));
        ask(&classes.chain(arcs).fold("?v0 a :Home".to_owned(), |text, triple| text + &triple))
    }
}
