//! Applying the limits that the settings give.

use std::sync::Arc;

use super::Settings;
use crate::matcher::Matcher;
use crate::ontology::Ontology;

impl Settings {
    /// Every matcher of the broker's comes from here, so that each has the step budget.
    pub(crate) fn matcher(&self, ontology: Arc<Ontology>) -> Matcher {
        Matcher::new(ontology).step_budget(self.step_budget)
    }
}
