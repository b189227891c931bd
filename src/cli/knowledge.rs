//! The flags that say which ontologies and mappings a command works with.

use std::path::PathBuf;
use std::sync::Arc;

use super::Failure;
use crate::config::Config;
use crate::lift::Mappings;
use crate::ontology::Ontology;

#[derive(clap::Args)]
pub(super) struct KnowledgeArgs {
    /// An ontology in Turtle, RDF/XML or JSON-LD; may be repeated
    #[arg(long, value_name = "FILE")]
    ontology: Vec<PathBuf>,
    /// A mapping's folder, or a folder of such folders; may be repeated
    #[arg(long, value_name = "DIR")]
    mappings: Vec<PathBuf>,
    /// Leave out the built-in mappings and ontologies (their prefixes stay)
    #[arg(long)]
    no_builtin: bool,
}

impl KnowledgeArgs {
    /// A flag that is given replaces the configuration's whole list.
    pub(super) fn apply(&self, config: &mut Config) {
        config.builtin &= !self.no_builtin;
        if !self.ontology.is_empty() {
            config.ontologies.clone_from(&self.ontology);
        }
        if !self.mappings.is_empty() {
            config.mappings.clone_from(&self.mappings);
        }
    }

    pub(super) fn load(&self) -> Result<(Arc<Ontology>, Mappings), Failure> {
        let mut config = Config::default();
        self.apply(&mut config);
        let ontology = config.read_ontology().map_err(Failure::usage)?;
        let mappings = config.read_mappings().and_then(|builder| builder.build());
        Ok((Arc::new(ontology), mappings.map_err(Failure::usage)?))
    }
}
