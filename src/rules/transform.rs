//! Running a pattern's transform on a match.

mod xslt;

pub(crate) use self::xslt::check_stylesheet;
use super::{Input, Output};
use crate::lift::{Event, LiftError, Mappings};
use crate::matcher::{self, Answer, Bindings};
use crate::pattern::Pattern;
use crate::pattern::template::{Field, Replace, Template, Transformer, Value};

/// What all outputs of one match may take.
const MAX_OUTPUT_BYTES: usize = 64 << 20;
/// A search that starts again after each match can take the square of its text, so its steps are bounded.
const REPLACE_STEPS: u64 = 5_000_000;
const REPLACE_STEPS_FOR_A_BYTE: u64 = 16;

/// With no transform, the one output is the graph of a `CONSTRUCT`, or else the event. The inner error is the
/// rule's failure on this event. The outer one is worth another try.
///
/// A stylesheet runs where those of `mappings` do.
pub(crate) fn apply(
    pattern: &Pattern,
    input: &Input<'_>,
    mappings: &Mappings,
) -> Result<Result<Vec<Output>, String>, LiftError> {
    Ok(match pattern.transform() {
        None => {
            let (content_type, body) = input.payload();
            Ok(vec![Output::new(content_type, body)])
        }
        Some(Transformer::Template(template)) => fill(template, input, 0).map(|output| vec![output]),
        Some(Transformer::Each(template)) => {
            let rows = 0..input.bindings().map_or(0, Bindings::len);
            bounded(rows.map(|row| Ok(Output { is_listed: true, ..fill(template, input, row)? })))
        }
        Some(Transformer::Replace(replace)) => replaced(replace, input.event).map(|output| vec![output]),
        Some(Transformer::Xslt(stylesheet)) => xslt::apply(stylesheet, input, mappings)?,
        Some(Transformer::Module(name)) => {
            Err(format!("the module {name:?} runs only in the program that has it"))
        }
    })
}

fn bounded(outputs: impl Iterator<Item = Result<Output, String>>) -> Result<Vec<Output>, String> {
    let mut bytes = 0;
    let mut counted = |output: Output| {
        bytes += output.size();
        match bytes <= MAX_OUTPUT_BYTES {
            true => Ok(output),
            false => Err(format!("the outputs are over the limit of {MAX_OUTPUT_BYTES} bytes in all")),
        }
    };
    outputs.map(|output| output.and_then(&mut counted)).collect()
}

fn replaced(replace: &Replace, event: &Event) -> Result<Output, String> {
    let text = event.text();
    let steps = REPLACE_STEPS + text.len() as u64 * REPLACE_STEPS_FOR_A_BYTE;
    let made = matcher::within_steps(steps, |spend| replace.apply(&text, &spend))
        .ok_or_else(|| format!("`replace` went over its budget of {steps} steps on this event"))??;
    Ok(Output::new(replace.content_type().map_or_else(|| event.text_type(), Into::into), made))
}

impl<'a> Input<'a> {
    /// The graph that a `CONSTRUCT` built, else the event's media type and body.
    fn payload(&self) -> (&'a str, &'a [u8]) {
        match self.answer {
            Answer::Graph(graph) => ("application/n-triples", graph.as_bytes()),
            _ => (self.event.content_type(), self.event.body()),
        }
    }

    fn bindings(&self) -> Option<&'a Bindings> {
        match self.answer {
            Answer::Rows(rows) => Some(rows),
            _ => None,
        }
    }
}

fn time_of(event: &Event) -> Option<String> {
    event.time()?.try_into().ok().map(crate::support::time::rfc_3339)
}

fn fill(template: &Template, input: &Input<'_>, row: usize) -> Result<Output, String> {
    let event = input.event;
    let text = template.fill(|field| {
        Some(Value::Text(match field {
            Field::Variable(name) => {
                let Bindings { variables, rows } = input.bindings()?;
                let column = variables.iter().position(|variable| variable.as_str() == name)?;
                return rows.get(row)?[column].as_ref().map(Value::Term);
            }
            Field::Header(name) => {
                let named = event.headers().iter().filter(|(given, _)| given.eq_ignore_ascii_case(name));
                let values: Vec<_> = named.map(|(_, value)| value.as_str()).collect();
                (!values.is_empty()).then(|| values.join(", "))?.into()
            }
            Field::Id => event.id().unwrap_or(input.uid).into(),
            Field::Uid => input.uid.into(),
            Field::Topic => event.topic()?.into(),
            Field::Time => time_of(event)?.into(),
            Field::ContentType => input.payload().0.into(),
            Field::Body => String::from_utf8_lossy(input.payload().1),
        }))
    })?;
    Ok(Output::new(template.content_type(), text))
}
