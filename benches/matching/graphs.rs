//! `graphs`: structure alone, over ten classes and ten properties. An event has 50 vertices and 55
//! arcs, a query 10 and 11. One query in 50 is a piece of an event, and half of those get a stray arc.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, index};

use crate::workload::{Quads, Syntax, Workload, ask, iri, turtle};

const CLASSES: usize = 10;
const PROPERTIES: usize = 10;
const QUERY_VERTICES: usize = 10;

#[derive(Default)]
pub struct Graphs {
    events: Vec<Shape>,
}

#[derive(Clone, Copy)]
struct Arc {
    from: usize,
    property: usize,
    to: usize,
}

/// A graph in which vertex 0 reaches all the others.
struct Shape {
    classes: Vec<usize>,
    arcs: Vec<Arc>,
}

fn superclass(class: usize) -> usize {
    class.saturating_sub(1) / 3
}

impl Shape {
    fn random(random: &mut StdRng, vertices: usize, arcs: usize) -> Self {
        let arc = |number: usize| {
            let (from, to) = if number < vertices {
                (random.random_range(0..number), number)
            } else {
                let ends = index::sample(random, vertices, 2);
                (ends.index(0), ends.index(1))
            };
            Arc { from, property: random.random_range(0..PROPERTIES), to }
        };
        let arcs = (1..=arcs).map(arc).collect();
        Self { arcs, classes: (0..vertices).map(|_| random.random_range(0..CLASSES)).collect() }
    }

    fn piece(&self, random: &mut StdRng) -> Self {
        let mut taken = vec![0];
        while taken.len() < QUERY_VERTICES {
            let leaving: Vec<_> = self
                .arcs
                .iter()
                .filter(|arc| taken.contains(&arc.from) && !taken.contains(&arc.to))
                .collect();
            taken.push(leaving.choose(random).unwrap().to);
        }
        let place = |vertex| taken.iter().position(|&other| other == vertex);
        let arcs = self
            .arcs
            .iter()
            .filter_map(|&arc| Some(Arc { from: place(arc.from)?, to: place(arc.to)?, ..arc }));
        let blur = |class| if random.random_bool(0.5) { superclass(class) } else { class };
        Self {
            arcs: arcs.collect(),
            classes: taken.iter().map(|&vertex| self.classes[vertex]).map(blur).collect(),
        }
    }
}

impl Workload for Graphs {
    fn syntax(&self) -> Syntax {
        Syntax::NQuads
    }

    fn ontology(&self) -> String {
        turtle((1..CLASSES).map(|class| format!(":C{class} rdfs:subClassOf :C{}", superclass(class))))
    }

    fn event(&mut self, random: &mut StdRng, number: usize) -> String {
        let (shape, mut quads) = (Shape::random(random, 50, 55), Quads::new(number));
        let node = |vertex: usize| format!("_:e{number}v{vertex}");
        quads.add(&node(0), "a", &iri("Home"));
        for (vertex, class) in shape.classes.iter().enumerate() {
            quads.add(&node(vertex), "a", &iri(format!("C{class}")));
        }
        for arc in &shape.arcs {
            quads.add(&node(arc.from), &format!("p{}", arc.property), &node(arc.to));
        }
        self.events.push(shape);
        quads.text
    }

    fn query(&self, random: &mut StdRng) -> String {
        let percentile = random.random_range(0..100);
        let mut shape = match percentile {
            0 | 1 => self.events.choose(random).unwrap().piece(random),
            _ => Shape::random(random, QUERY_VERTICES, 11),
        };
        if percentile == 0 {
            let arc = *shape.arcs.choose(random).unwrap();
            shape
                .arcs
                .push(Arc { to: (arc.to + random.random_range(1..QUERY_VERTICES)) % QUERY_VERTICES, ..arc });
        }
        let classes =
            shape.classes.iter().enumerate().map(|(vertex, class)| format!(" . ?v{vertex} a :C{class}"));
        let arcs = shape.arcs.iter().map(|arc| format!(" . ?v{} :p{} ?v{}", arc.from, arc.property, arc.to));
        ask(&classes.chain(arcs).fold("?v0 a :Home".to_owned(), |text, triple| text + &triple))
    }
}
