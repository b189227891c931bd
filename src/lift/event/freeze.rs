//! An event as bytes: frozen for the store, and packed for the way back from a worker.

use super::{Event, Origin, Reading};
use crate::graph::{GraphName, TermId};
use crate::lift::decode::Charset;
use crate::lift::format::Format;
use crate::lift::frozen::{self, Decoder};
use crate::lift::{Document, LiftError, Limits};

/// The first byte of what [`Event::freeze`] returns.
const FROZEN_VERSION: u8 = 1;

impl Event {
    /// What [`Event::thaw`] needs, beside the body and the envelope, to give the same asserted graph
    /// with no mapping at hand.
    ///
    /// ```text
    /// version format encoding origin [mapping count context* graph]
    /// ```
    pub(crate) fn freeze<'a>(&self, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        scratch.clear();
        self.write_frozen(scratch, false);
        scratch
    }

    /// Becomes the event that gave `frozen`, and whose body and envelope are in `document`.
    pub(crate) fn thaw(&mut self, frozen: &[u8], document: &Document<'_>) -> Result<(), LiftError> {
        self.read_frozen(Decoder(frozen), document, false)
    }

    /// All that lifting added to a document with no headers. The graph is there even if it is the body's own.
    ///
    /// ```text
    /// id? content-type count warning* count (name value)* has-body [body] frozen
    /// ```
    pub(in crate::lift) fn pack(&self, with_body: bool) -> Vec<u8> {
        let mut out = Vec::new();
        frozen::write_optional(&mut out, self.id().filter(|_| self.has_own_id));
        frozen::write_text(&mut out, self.content_type());
        frozen::write_number(&mut out, self.warnings.len());
        self.warnings.iter().for_each(|warning| frozen::write_text(&mut out, warning));
        frozen::write_number(&mut out, self.headers().len());
        for text in self.headers().iter().flat_map(|(name, value)| [name, value]) {
            frozen::write_text(&mut out, text);
        }
        out.push(with_body.into());
        if with_body {
            frozen::write_bytes(&mut out, &self.body);
        }
        self.write_frozen(&mut out, true);
        out
    }

    /// Becomes the event of `document` that gave `packed`.
    pub(in crate::lift) fn unpack(
        &mut self,
        packed: &[u8],
        document: &Document<'_>,
    ) -> Result<(), LiftError> {
        let mut decoder = Decoder(packed);
        let (id, content_type) = (decoder.optional()?, decoder.text()?);
        let warnings = (0..decoder.number()?).map(|_| decoder.text().map(str::to_owned));
        let warnings = warnings.collect::<Result<_, _>>()?;
        let mut headers = Vec::new();
        for _ in 0..decoder.number()? {
            headers.push((decoder.text()?.to_owned(), decoder.text()?.to_owned()));
        }
        let bytes = if decoder.byte()? == 0 { document.bytes } else { decoder.bytes()? };
        self.read_frozen(decoder, &Document { bytes, ..*document }.content_type(content_type), true)?;
        self.warnings = warnings;
        self.add_headers(&headers);
        id.into_iter().for_each(|id| self.set_id(id));
        Ok(())
    }

    fn write_frozen(&self, out: &mut Vec<u8>, has_graph: bool) {
        let Reading { format, charset } = self.reading;
        out.extend([FROZEN_VERSION, format as u8]);
        frozen::write_text(out, if charset == Charset::UTF_8 { "" } else { charset.name() });
        out.push(self.origin as u8);
        if let Some(mapping) = self.mapping() {
            frozen::write_text(out, mapping);
            frozen::write_number(out, self.context.len());
            self.context.iter().for_each(|property| frozen::write_number(out, property.index()));
        }
        if has_graph || self.mapping().is_some() {
            frozen::write_graph(out, &self.graph.terms, self.asserted_terms, self.asserted());
        }
    }

    fn read_frozen(
        &mut self,
        mut decoder: Decoder<'_>,
        document: &Document<'_>,
        has_graph: bool,
    ) -> Result<(), LiftError> {
        if decoder.byte()? != FROZEN_VERSION {
            return Err(frozen::damaged());
        }
        let format = Format::of_number(decoder.byte()?).ok_or_else(frozen::damaged)?;
        let charset = match decoder.text()? {
            "" => Charset::UTF_8,
            name => Charset::of_name(name).ok_or_else(frozen::damaged)?,
        };
        let content_type = document.content_type.unwrap_or(format.media_type());
        self.begin(document, Reading { format, charset }, content_type, document.bytes);
        let origins = [Origin::Body, Origin::Mapping, Origin::Item];
        self.origin = *origins.get(usize::from(decoder.byte()?)).ok_or_else(frozen::damaged)?;
        if self.origin != Origin::Body {
            self.mapping.set(Some(decoder.text()?));
            for _ in 0..decoder.number()? {
                self.context.push(TermId(u32::try_from(decoder.number()?).map_err(|_| frozen::damaged())?));
            }
        }
        if has_graph || self.origin != Origin::Body {
            let (terms, arcs) = self.graph.split_mut(GraphName::Default);
            decoder.graph(terms, arcs)?;
        } else {
            self.read_body(format, GraphName::Default)?;
        }
        self.finish(&Limits::WIDEST)
    }
}
