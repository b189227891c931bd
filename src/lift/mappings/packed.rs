//! Mappings as bytes, on their way to a worker.

use std::sync::Arc;
use std::time::Duration;

use super::{Files, MappingsBuilder};
use crate::lift::frozen::{self, Decoder};
use crate::lift::{LiftError, Limits};

impl MappingsBuilder {
    /// A worker is the same build, and so has the built-in mappings already.
    pub(in crate::lift) fn pack(&self) -> Vec<u8> {
        let Limits { body_bytes, nesting, triples, xslt_time } = self.limits;
        let microseconds = usize::try_from(xslt_time.as_micros()).unwrap_or(usize::MAX);
        let mut out = vec![self.builtin.into()];
        for number in [body_bytes, nesting, triples, microseconds, self.trees.len()] {
            frozen::write_number(&mut out, number);
        }
        self.trees.iter().for_each(|files| files.pack(&mut out));
        out
    }

    pub(in crate::lift) fn unpack(packed: &[u8]) -> Result<Self, LiftError> {
        let mut decoder = Decoder(packed);
        let builtin = decoder.byte()? != 0;
        let limits = Limits::default()
            .body_bytes(decoder.number()?)
            .nesting(decoder.number()?)
            .triples(decoder.number()?)
            .xslt_time(Duration::from_micros(decoder.number()? as u64));
        let trees = (0..decoder.number()?).map(|_| Files::unpack(&mut decoder).map(Arc::new));
        Ok(Self { builtin, limits, trees: trees.collect::<Result<_, _>>()?, workers: None })
    }
}
