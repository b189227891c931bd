//! Rules, on real servers and in the commands.

#[cfg(unix)]
pub mod chain;
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod crashes;
mod invalid;
mod otherwise;
mod outputs;
mod slices;
mod timers;
mod trace;
mod transforms;
mod trying;
