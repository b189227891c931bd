//! Expected and actual answers, in one form that can be compared.

use std::collections::BTreeMap;
use std::path::Path;

use oxrdf::dataset::CanonicalizationAlgorithm;
use oxrdf::vocab::xsd;
use oxrdf::{BlankNode, Graph, Literal, NamedNode, NamedOrBlankNodeRef, Term, TermRef, Triple};
use oxrdfio::{RdfFormat, RdfParser};
use sparesults::{QueryResultsFormat, QueryResultsParser, SliceQueryResultsParserOutput};
use triplewire::Answer;

const RESULT_SET: &str = "http://www.w3.org/2001/sw/DataAccess/tests/result-set#";

type Row = BTreeMap<String, Term>;

#[derive(Clone, Debug)]
pub enum Results {
    Boolean(bool),
    Rows(Vec<Row>),
    Graph(Box<Graph>),
}

pub fn read_graph(path: &Path, base: &str) -> Graph {
    let format = RdfFormat::from_extension(path.extension().unwrap().to_str().unwrap()).unwrap();
    parse(format, base, &std::fs::read(path).unwrap())
}

fn parse(format: RdfFormat, base: &str, bytes: &[u8]) -> Graph {
    let parser = RdfParser::from_format(format).with_base_iri(base).unwrap();
    parser.for_slice(bytes).map(|quad| Triple::from(quad.unwrap())).collect()
}

impl Results {
    pub fn read(path: &Path, base: &str) -> Self {
        match QueryResultsFormat::from_extension(path.extension().unwrap().to_str().unwrap()) {
            Some(format) => Self::parse(format, &std::fs::read(path).unwrap()),
            None => Self::of_graph(read_graph(path, base)),
        }
    }

    /// Through the JSON that a subscriber gets.
    pub fn of_answer(answer: &Answer) -> Self {
        match answer {
            Answer::Boolean(holds) => Self::Boolean(*holds),
            Answer::Graph(text) => Self::Graph(parse(RdfFormat::NTriples, "urn:x", text.as_bytes()).into()),
            Answer::Rows(rows) => {
                let rows = serde_json::to_value(rows).unwrap();
                let names = rows.as_array().unwrap().iter().flat_map(|row| row.as_object().unwrap().keys());
                let names: std::collections::BTreeSet<_> = names.collect();
                let json = serde_json::json!({"head": {"vars": names}, "results": {"bindings": rows}});
                Self::parse(QueryResultsFormat::Json, json.to_string().as_bytes())
            }
            other => panic!("{other:?}"),
        }
    }

    fn parse(format: QueryResultsFormat, bytes: &[u8]) -> Self {
        match QueryResultsParser::from_format(format).for_slice(bytes).unwrap() {
            SliceQueryResultsParserOutput::Boolean(holds) => Self::Boolean(holds),
            SliceQueryResultsParserOutput::Solutions(rows) => Self::Rows(
                rows.map(|row| {
                    row.unwrap().iter().map(|(name, term)| (name.as_str().into(), term.clone())).collect()
                })
                .collect(),
            ),
        }
    }

    /// A graph in the result-set vocabulary stands for rows or a boolean.
    fn of_graph(graph: Graph) -> Self {
        let word = |name: &str| NamedNode::new_unchecked(format!("{RESULT_SET}{name}"));
        let Some(set) = graph.subject_for_predicate_object(oxrdf::vocab::rdf::TYPE, &word("ResultSet"))
        else {
            return Self::Graph(graph.into());
        };
        let all = |node: TermRef<'_>, name: &str| -> Vec<Term> {
            let node: NamedOrBlankNodeRef<'_> = match node {
                TermRef::NamedNode(iri) => iri.into(),
                TermRef::BlankNode(node) => node.into(),
                other => panic!("{other}"),
            };
            graph.objects_for_subject_predicate(node, &word(name)).map(TermRef::into_owned).collect()
        };
        let text = |node: TermRef<'_>, name| {
            Some(Literal::try_from(all(node, name).pop()?).unwrap().value().to_owned())
        };
        if let Some(holds) = text(set.into(), "boolean") {
            return Self::Boolean(holds == "true");
        }
        let mut solutions = all(set.into(), "solution");
        solutions.sort_by_key(|row| text(row.as_ref(), "index").map(|index| index.parse::<u32>().unwrap()));
        let cell =
            |cell: &Term| (text(cell.as_ref(), "variable").unwrap(), all(cell.as_ref(), "value").remove(0));
        Self::Rows(
            solutions.iter().map(|row| all(row.as_ref(), "binding").iter().map(cell).collect()).collect(),
        )
    }

    pub fn has_solution(&self) -> bool {
        match self {
            Self::Boolean(holds) => *holds,
            Self::Rows(rows) => !rows.is_empty(),
            Self::Graph(graph) => !graph.is_empty(),
        }
    }

    /// Without repeated rows, of which `REDUCED` may keep any number.
    pub fn distinct(self) -> Self {
        let Self::Rows(mut rows) = self else { return self };
        rows.sort_by_key(|row| format!("{row:?}"));
        rows.dedup();
        Self::Rows(rows)
    }

    /// A graph that is equal for equal answers, whatever their blank nodes' labels.
    pub fn canonical(&self, is_ordered: bool, spelling: fn(&Term) -> Term) -> Graph {
        let word = |name: &str| NamedNode::new_unchecked(format!("urn:x:{name}"));
        let mut graph = Graph::new();
        let mut add = |triple: Triple| graph.insert(&Triple { object: spelling(&triple.object), ..triple });
        match self {
            Self::Boolean(holds) => _ = add(Triple::new(word("ask"), word("is"), Literal::from(*holds))),
            Self::Graph(triples) => triples.iter().for_each(|triple| _ = add(triple.into_owned())),
            Self::Rows(rows) => {
                for (place, row) in rows.iter().enumerate() {
                    let node = BlankNode::default();
                    add(Triple::new(
                        node.clone(),
                        word("at"),
                        Literal::from(if is_ordered { place as u64 } else { 0 }),
                    ));
                    for (name, term) in row {
                        add(Triple::new(node.clone(), word(&format!("var:{name}")), term.clone()));
                    }
                }
            }
        }
        graph.canonicalize(CanonicalizationAlgorithm::Unstable);
        graph
    }
}

/// One spelling for each number of a datatype. SPARQL leaves that of a computed number open.
pub fn by_value(term: &Term) -> Term {
    let Term::Literal(literal) = term else { return term.clone() };
    let value = match literal.datatype() {
        xsd::INTEGER | xsd::DECIMAL => {
            literal.value().parse::<oxsdatatypes::Decimal>().ok().map(|n| n.to_string())
        }
        xsd::FLOAT | xsd::DOUBLE => literal.value().parse::<f64>().ok().map(|n| n.to_string()),
        _ => None,
    };
    value.map_or(term.clone(), |value| Literal::new_typed_literal(value, literal.datatype()).into())
}

impl std::fmt::Display for Results {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Boolean(holds) => writeln!(f, "{holds}"),
            Self::Graph(graph) => graph.fmt(f),
            Self::Rows(rows) => rows.iter().try_for_each(|row| {
                row.iter().try_for_each(|(name, term)| write!(f, " ?{name}={term}"))?;
                writeln!(f)
            }),
        }
    }
}
