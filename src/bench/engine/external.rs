//! A researcher's own engine, over the line protocol of `docs/bench.md`.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::program::Program;
use super::{Desk, Engine, Timing};
use crate::bench::Input;
use crate::lift::Event;
use crate::ontology::Ontology;

const PROTOCOL: u32 = 1;

pub(super) struct External<'a> {
    input: &'a Input,
    program: Mutex<Program>,
    /// A line for each event, made before anything is timed.
    requests: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Greeting {
    #[serde(default)]
    events: Form,
}

/// How the program wants its events.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Form {
    #[default]
    Original,
    Asserted,
    Entailed,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    matches: Vec<u64>,
    candidates: Option<usize>,
    parse_ns: Option<u64>,
    entail_ns: Option<u64>,
    match_ns: Option<u64>,
}

impl<'a> External<'a> {
    pub(super) fn start(command: &str, patience: Duration, input: &'a Input) -> Result<Self, String> {
        let mut program = Program::start(command, patience)?;
        let start = json!({"op": "start", "protocol": PROTOCOL, "ontology": input.ontology_text()});
        let Greeting { events: form } = reply(&program.ask(&start.to_string())?)?;
        let nothing = Ontology::builder().builtin(false).build();
        let mut event = Event::default();
        let request = |number: usize| {
            let sample = &input.events[number];
            sample.lift(input.mappings, &mut event)?;
            let (content_type, body) = match form {
                Form::Original => {
                    let refusal =
                        |_| format!("{} is not UTF-8, so it can be sent only as triples", sample.name);
                    (event.content_type(), String::from_utf8(event.body().into()).map_err(refusal)?)
                }
                Form::Asserted => ("application/n-triples", input.statements(number, &nothing, "")?),
                Form::Entailed => ("application/n-triples", input.statements(number, &input.ontology, "")?),
            };
            let topic = event.topic().unwrap_or("/");
            Ok(json!({"op": "event", "topic": topic, "content_type": content_type, "body": body}).to_string())
        };
        let requests = (0..input.events.len()).map(request).collect::<Result<_, String>>()?;
        Ok(Self { input, program: Mutex::new(program), requests })
    }
}

fn reply<T: DeserializeOwned>(line: &[u8]) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Refusal {
        error: String,
    }
    serde_json::from_slice(line).map_err(|cause| match serde_json::from_slice(line) {
        Ok(Refusal { error }) => format!("the program says: {error}"),
        Err(_) => {
            let start = String::from_utf8_lossy(&line[..line.len().min(200)]);
            format!("the reply {:?} breaks the protocol: {cause}", start.trim_end())
        }
    })
}

impl Engine for External<'_> {
    fn process(&self) -> u32 {
        self.program.lock().process()
    }

    fn load(&mut self) -> Result<Duration, String> {
        #[derive(Deserialize)]
        struct Loaded {
            subscriptions: usize,
        }
        let (program, start) = (self.program.get_mut(), Instant::now());
        for number in 0..self.input.count {
            let mut request = json!(self.input.subscription(number));
            (request["op"], request["number"]) = (json!("subscribe"), json!(number));
            program.tell(&request.to_string())?;
        }
        let Loaded { subscriptions } = reply(&program.ask(r#"{"op":"loaded"}"#)?)?;
        if subscriptions != self.input.count {
            return Err(format!("the program holds {subscriptions} subscriptions of {}", self.input.count));
        }
        Ok(start.elapsed())
    }

    fn run(&self, event: usize, desk: &mut Desk) -> Result<Timing, String> {
        let start = Instant::now();
        let line = self.program.lock().ask(&self.requests[event])?;
        let total = start.elapsed();
        let Answer { matches, candidates, parse_ns, entail_ns, match_ns } = reply(&line)?;
        if let Some(number) = matches.iter().find(|&&number| number >= self.input.count as u64) {
            return Err(format!("the program matched subscription {number}, and there is none"));
        }
        (desk.ids, desk.candidates) = (matches, candidates);
        Ok(Timing {
            total,
            steps: [parse_ns, entail_ns, match_ns].map(|step| step.map(Duration::from_nanos)),
        })
    }
}
