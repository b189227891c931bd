//! The last step of a start: taking the address, unless that would let anyone in.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpSocket};

use super::{ServerError, blocking};
use crate::broker::declared::Declarations;
use crate::broker::{Broker, Settings};

/// Thousands of streams come back at once after a restart.
const ACCEPT_BACKLOG: u32 = 4096;

/// A folder that is not there has no users, and a refusal should not make one.
pub(super) fn check_new_folder(
    data: &Path,
    address: SocketAddr,
    settings: &Settings,
) -> Result<(), ServerError> {
    if matches!(data.try_exists(), Ok(false)) && !settings.access.may_listen_without_users(address) {
        return Err(exposed(address, false));
    }
    Ok(())
}

pub(super) async fn open(
    broker: &Arc<Broker>,
    address: SocketAddr,
    declarations: Option<Declarations>,
) -> Result<(TcpListener, SocketAddr), ServerError> {
    if broker.access.is_open() && !broker.settings.access.may_listen_without_users(address) {
        return Err(exposed(address, broker.is_clustered()));
    }
    let listening =
        listen(address).map_err(|error| ServerError::new(format!("cannot listen on {address}: {error}")))?;
    // Last, so that a start that fails for another cause deletes nothing.
    if let Some(declarations) = declarations {
        let broker = broker.clone();
        blocking(move || broker.declare(&declarations).map_err(ServerError::of_broker)).await?;
    }
    Ok(listening)
}

fn exposed(address: SocketAddr, is_clustered: bool) -> ServerError {
    let how = match is_clustered {
        true => "`triplewire user add` at a broker of this cluster that listens on loopback",
        false => "`triplewire user add --data`",
    };
    ServerError::in_settings(format!(
        "{address} is not a loopback address and there are no users, so whoever can reach it could do \
         everything; add one with {how}, or --allow-anonymous if that is meant"
    ))
}

fn listen(address: SocketAddr) -> std::io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Unix this lets a restart take the port at once. On Windows it would let another program share it.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(ACCEPT_BACKLOG)?, address))
}
