//! The AND-OR tree in Graphviz's language.

use super::names::{is_unprintable, shorten};
use super::report::{NodeKind, Outline};

impl Outline {
    /// One `digraph`. Users' text is only ever inside a quoted label.
    pub(crate) fn to_dot(&self, title: &str) -> String {
        let mut dot = format!("digraph {{\n  label={};\n  labelloc=t;\n  ordering=out;\n", label(title));
        for (number, node) in self.tree.iter().enumerate() {
            let look = match node.kind {
                NodeKind::And | NodeKind::Not => "shape=circle",
                NodeKind::Or => "shape=diamond",
                NodeKind::Arc => "shape=box",
                NodeKind::Vertex => "shape=box, style=rounded",
                NodeKind::Test => "shape=plaintext",
            };
            dot += &format!("  n{number} [{look}, label={}];\n", label(&node.label));
            dot.extend(node.parent.map(|parent| format!("  n{parent} -> n{number};\n")));
        }
        for (number, condition) in self.slow_path.iter().enumerate() {
            let text = label(&format!("slow path: {condition}"));
            dot += &format!("  s{number} [shape=note, style=dashed, label={text}];\n");
            dot += &format!("  n0 -> s{number} [style=dashed];\n");
        }
        dot + "}\n"
    }
}

/// In a label, Graphviz expands escapes such as `\N`, and entities such as `&lt;`.
fn label(text: &str) -> String {
    let mut label = String::from('"');
    for c in shorten(text.into()).chars() {
        match c {
            '"' | '\\' => label.extend(['\\', c]),
            '&' => label += "&amp;",
            _ if is_unprintable(c) => label.push(char::REPLACEMENT_CHARACTER),
            _ => label.push(c),
        }
    }
    label + "\""
}
