//! Map schemas: mappings of JSON, forms and the rows of tables.

mod datatype;
mod expression;
mod items;
mod loader;
mod rule;
mod schema;
mod spelling;
mod syntax;
mod tree;
#[cfg(feature = "cli")]
mod unread;

pub(super) use items::Items;
pub(super) use schema::Schema;
#[cfg(feature = "cli")]
pub(super) use syntax::written_key;
