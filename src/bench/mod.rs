//! The benchmark kit behind `triplewire bench`.
//!
//! The flags give [`points`]. Each has an [`Input`], on which each engine is [measured](measure), and
//! the [`Row`]s make a [`Report`].

mod engine;
mod export;
mod files;
mod host;
mod input;
mod measure;
pub(crate) mod mesh;
mod plan;
mod plot;
mod report;
mod row;
mod scale;
mod sweep;
mod verify;

pub(crate) use engine::EngineName;
pub(crate) use export::export;
pub(crate) use files::Files;
pub(crate) use input::Input;
pub(crate) use measure::{Measurement, Schedule, measure};
pub(crate) use plan::{Axis, Origin, Point, points};
pub(crate) use report::Report;
pub(crate) use row::Row;
pub(crate) use sweep::Sweep;
