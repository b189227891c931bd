//! The flags that say which ontologies and mappings a command works with.

use std::path::PathBuf;
use std::sync::Arc;

use super::Failure;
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
    pub(super) fn load(&self) -> Result<(Arc<Ontology>, Mappings), Failure> {
        let ontology = Ontology::builder().builtin(!self.no_builtin);
        let ontology = self.ontology.iter().try_fold(ontology, |builder, file| builder.file(file));
        let ontology = ontology.map_err(Failure::usage)?.build();
        let mappings = Mappings::builder().builtin(!self.no_builtin);
        let mappings = self.mappings.iter().try_fold(mappings, |builder, folder| builder.folder(folder));
        Ok((Arc::new(ontology), mappings.and_then(|builder| builder.build()).map_err(Failure::usage)?))
    }
}
