//! Lifting a whole document.

use triplewire::{Document, Event, LiftError, Mappings};

pub fn lift_all(mappings: &Mappings, document: Document<'_>) -> Result<Vec<Event>, LiftError> {
    let batch = mappings.read(&document)?;
    let lift = |index| {
        let mut event = Event::default();
        batch.lift(index, &mut event).map(|()| event)
    };
    (0..batch.len()).map(lift).collect()
}
