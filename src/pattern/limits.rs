//! The bounds on a pattern's text.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PatternLimits {
    pub(crate) bytes: usize,
    /// Of brackets.
    pub(crate) nesting: usize,
}

impl Default for PatternLimits {
    fn default() -> Self {
        Self { bytes: 1 << 20, nesting: 32 }
    }
}

impl PatternLimits {
    /// The most that a setting allows, and so what every stored pattern is within. The parser's stack
    /// grows with both.
    pub(crate) const WIDEST: Self = Self { bytes: 4 << 20, nesting: 64 };
}
