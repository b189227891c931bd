//! Where `nats-server` is. The unit tests and the benchmarks include this file too.

use std::path::Path;
use std::process::Command;

pub fn nats_server() -> Command {
    // Debian puts it where only root's path looks.
    let program = ["/usr/sbin/nats-server"].into_iter().find(|path| Path::new(path).exists());
    Command::new(program.unwrap_or("nats-server"))
}
