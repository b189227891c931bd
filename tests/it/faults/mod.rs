//! The real program on a disk that fails, held to a ledger of what its clients were told.

mod backup;
mod crashes;
mod damage;
mod disk;
mod endpoint;
mod ledger;
mod load;
mod site;
mod writes;
