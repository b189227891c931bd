//! The one task that owns the swarm: connections, dials, and Kademlia.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use libp2p::connection_limits::{self, ConnectionLimits};
use libp2p::futures::StreamExt;
use libp2p::kad::store::MemoryStore;
use libp2p::request_response::{self, Message, OutboundFailure, ProtocolSupport};
use libp2p::swarm::dial_opts::{DialOpts, PeerCondition};
use libp2p::swarm::{self, ConnectionId, DialError, NetworkBehaviour, StreamUpgradeError, SwarmEvent};
use libp2p::{Multiaddr, PeerId, StreamProtocol, Swarm, TransportError, identify, kad};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::address::{named_peer, place_of};
use super::calls::{Call, Calls, Exchange};
use super::codec::{Codec, Request, Response};
use super::joins::Join;
use super::{Address, Heard, MOST_CONNECTIONS, MOST_STREAMS, Places, Shared, sockets};
use crate::mesh::trust::{Member, Trust};

const CALLS: StreamProtocol = StreamProtocol::new("/triplewire/call/1");
const KADEMLIA: StreamProtocol = StreamProtocol::new("/triplewire/kad/1");
const TICK: Duration = Duration::from_millis(250);
/// Callers have their own timeouts, all below this.
const LONGEST_CALL: Duration = Duration::from_secs(2 * 86_400);
const IDLE_TIME: Duration = Duration::from_secs(60);
/// Longer than the idle time, or it would keep every connection open.
const IDENTIFY_PERIOD: Duration = Duration::from_secs(90);
/// libp2p gives a stream ten seconds to open. If one does not, a connection that was this quiet is closed.
const SILENCE: Duration = Duration::from_secs(8);
/// Kademlia is asked for one peer once in this time, and for so many peers at most.
const SEARCH_PERIOD: Duration = Duration::from_secs(5);
const MOST_SEARCHES: usize = 8;
const BOOTSTRAP_PERIOD: Duration = Duration::from_secs(300);
const MOST_HANDSHAKES: u32 = 256;
const MOST_CONNECTIONS_OF_A_PEER: u32 = 8;

#[derive(NetworkBehaviour)]
struct Behaviour {
    /// First, so that the others never hear of a connection that it denies.
    limits: connection_limits::Behaviour,
    identify: identify::Behaviour,
    kademlia: kad::Behaviour<MemoryStore>,
    exchange: Exchange,
}

impl Behaviour {
    fn new(trust: &Trust, most_bytes: usize) -> Self {
        let limits = ConnectionLimits::default()
            .with_max_pending_incoming(Some(MOST_HANDSHAKES))
            .with_max_established(Some(MOST_CONNECTIONS))
            .with_max_established_per_peer(Some(MOST_CONNECTIONS_OF_A_PEER));
        let identify = identify::Config::new("/triplewire/1".into(), trust.keypair().public())
            .with_interval(IDENTIFY_PERIOD)
            .with_hide_listen_addrs(true)
            .with_cache_size(0);
        let (me, mut config) = (trust.me().peer, kad::Config::new(KADEMLIA));
        config.set_record_filtering(kad::StoreInserts::FilterBoth).set_query_timeout(Duration::from_secs(20));
        // Its own timer would log a warning each time that it finds the broker alone.
        config.set_periodic_bootstrap_interval(None);
        let mut kademlia = kad::Behaviour::with_config(me, MemoryStore::new(me), config);
        kademlia.set_mode(Some(kad::Mode::Server));
        let calls = request_response::Config::default()
            .with_request_timeout(LONGEST_CALL)
            .with_max_concurrent_streams(MOST_STREAMS);
        Self {
            limits: connection_limits::Behaviour::new(limits),
            identify: identify::Behaviour::new(identify),
            kademlia,
            exchange: Exchange::with_codec(Codec::new(most_bytes), [(CALLS, ProtocolSupport::Full)], calls),
        }
    }
}

struct Link {
    member: Arc<Member>,
    /// Where it was reached, if this broker dialled.
    dialled: Option<Multiaddr>,
    /// Known once it has identified itself.
    address: Option<Address>,
    heard: Instant,
}

/// One that calls wait for.
struct Dial {
    to: Address,
    calls: Vec<Call>,
}

pub(crate) struct Driver {
    /// Boxed, since it is large and each future that holds a server holds this.
    swarm: Box<Swarm<Behaviour>>,
    shared: Arc<Shared>,
    to_make: mpsc::UnboundedReceiver<Call>,
    heard: mpsc::Sender<Heard>,
    pub(super) calls: Calls,
    links: HashMap<ConnectionId, Link>,
    dials: HashMap<ConnectionId, Dial>,
    joins: Vec<Join>,
    /// If there are none, the listener's addresses are advertised.
    advertise: Vec<Multiaddr>,
    searched: HashMap<PeerId, Instant>,
}

impl Driver {
    pub(super) async fn listen(
        Places { listen, join, advertise }: Places,
        trust: &Trust,
        shared: Arc<Shared>,
        most_bytes: usize,
        to_make: mpsc::UnboundedReceiver<Call>,
        heard: mpsc::Sender<Heard>,
    ) -> Result<Self, String> {
        let (me, place) = (trust.me().peer, place_of(listen));
        let refuse =
            |error: &dyn Error| format!("cannot listen for the mesh on {place}: {}", root_cause(error));
        let transport = shared.gate.transport().map_err(|error| refuse(&error))?;
        let config = swarm::Config::with_tokio_executor().with_idle_connection_timeout(IDLE_TIME);
        let mut swarm = Box::new(Swarm::new(transport, Behaviour::new(trust, most_bytes), me, config));
        sockets::check_free(listen).map_err(|error| refuse(&error))?;
        swarm.listen_on(place.clone()).map_err(|error| refuse(&error))?;
        let mut driver = Self {
            swarm,
            shared,
            to_make,
            heard,
            calls: Calls::new(),
            links: HashMap::new(),
            dials: HashMap::new(),
            joins: join.into_iter().filter(|place| named_peer(place) != Some(me)).map(Join::new).collect(),
            advertise,
            searched: HashMap::new(),
        };
        let first = async {
            while driver.swarm.listeners().next().is_none() {
                driver.step_swarm().await;
            }
        };
        timeout(Duration::from_secs(10), first).await.map_err(|_| {
            format!("cannot listen for the mesh on {place}: no interface has such an address")
        })?;
        if listen.ip().is_unspecified() {
            // The system lists the interfaces one by one, and does not say which is the last.
            let others = async {
                loop {
                    driver.step_swarm().await;
                }
            };
            _ = timeout(Duration::from_millis(100), others).await;
        }
        driver.advertise();
        Ok(driver)
    }

    /// Never ends. Dropping it closes the port and the connections.
    pub(crate) async fn run(mut self) {
        self.drive().await
    }

    pub(super) async fn drive(&mut self) {
        let (mut ticks, mut bootstraps) = (interval(TICK), interval(BOOTSTRAP_PERIOD));
        bootstraps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                event = self.swarm.select_next_some() => self.on_swarm(event),
                Some(call) = self.to_make.recv() => self.place(call),
                _ = ticks.tick() => self.tick(),
                _ = bootstraps.tick() => self.bootstrap(),
            }
            // The swarm's channels are not tokio's, so a busy swarm would never yield.
            tokio::task::consume_budget().await;
        }
    }

    /// With no peer to ask it does nothing.
    fn bootstrap(&mut self) {
        _ = self.swarm.behaviour_mut().kademlia.bootstrap();
    }

    async fn step_swarm(&mut self) {
        let event = self.swarm.select_next_some().await;
        self.on_swarm(event);
    }

    fn advertise(&mut self) {
        let listening = self.swarm.listeners().filter(|_| self.advertise.is_empty());
        let address =
            Address::new(*self.swarm.local_peer_id(), self.advertise.iter().chain(listening).cloned());
        let old = std::mem::replace(&mut *self.shared.address.lock(), address.clone());
        old.at.iter().for_each(|place| self.swarm.remove_external_address(place));
        address.at.into_iter().for_each(|place| self.swarm.add_external_address(place));
    }

    fn place(&mut self, call: Call) {
        if self.swarm.is_connected(&call.to.peer) {
            return self.calls.make(&mut self.swarm.behaviour_mut().exchange, call);
        } else if call.to.peer == *self.swarm.local_peer_id() {
            return call.fail("it is this broker itself".into());
        } else if let Some(dial) = self.dials.values_mut().find(|dial| dial.to == call.to) {
            return dial.calls.push(call);
        }
        let options = DialOpts::peer_id(call.to.peer).condition(PeerCondition::Always);
        let options = match call.to.at.is_empty() {
            true => options.build(),
            false => options.addresses(call.to.at.clone()).build(),
        };
        let id = options.connection_id();
        self.dials.insert(id, Dial { to: call.to.clone(), calls: vec![call] });
        if let Err(error) = self.swarm.dial(options) {
            self.on_dial_failure(id, &error);
        }
    }

    fn tick(&mut self) {
        self.searched.retain(|_, when| when.elapsed() < SEARCH_PERIOD);
        for (id, link) in &self.links {
            if link.member.has_expired() && self.swarm.close_connection(*id) {
                tracing::warn!(peer = %link.member.peer, "left a broker whose certificate has expired");
            }
        }
        let mut failures = Vec::new();
        for join in &mut self.joins {
            if !join.take_turn(self.links.is_empty()) {
                continue;
            }
            let mut links = self.links.values().filter(|link| Some(link.member.peer) == join.peer);
            if let Some(address) = links.find_map(|link| link.address.clone()) {
                _ = self.heard.try_send(Heard::Met(address));
                continue;
            }
            let options = DialOpts::from(join.place.clone());
            let id = *join.dial.insert(options.connection_id());
            failures.extend(self.swarm.dial(options).err().map(|error| (id, error)));
        }
        failures.iter().for_each(|(id, error)| self.on_dial_failure(*id, error));
    }

    fn on_swarm(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::Behaviour(BehaviourEvent::Exchange(event)) => self.on_exchange(event),
            SwarmEvent::Behaviour(BehaviourEvent::Identify(event)) => self.on_identify(event),
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                let dialled = endpoint.is_dialer().then(|| endpoint.get_remote_address().clone());
                self.on_connection(connection_id, peer_id, dialled);
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, num_established, .. } => {
                self.links.remove(&connection_id);
                if num_established == 0 {
                    self.shared.connected.lock().remove(&peer_id);
                }
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                self.on_dial_failure(connection_id, &error);
            }
            SwarmEvent::NewListenAddr { .. } | SwarmEvent::ExpiredListenAddr { .. } => self.advertise(),
            SwarmEvent::ListenerError { error, .. } => tracing::debug!("the mesh's listener failed: {error}"),
            _ => {}
        }
    }

    fn on_connection(&mut self, id: ConnectionId, peer: PeerId, dialled: Option<Multiaddr>) {
        let Some(member) = self.shared.gate.admitted(&peer) else {
            self.swarm.close_connection(id);
            return self.on_dial_failure(id, &DialError::Aborted);
        };
        self.shared.connected.lock().insert(peer, member.clone());
        self.links.insert(id, Link { member, dialled, address: None, heard: Instant::now() });
        if let Some(join) = self.joins.iter_mut().find(|join| join.dial == Some(id)) {
            join.reached(peer);
        }
        let dials: Vec<_> = self.dials.extract_if(|_, dial| dial.to.peer == peer).collect();
        dials.into_iter().flat_map(|(_, dial)| dial.calls).for_each(|call| self.place(call));
    }

    fn on_dial_failure(&mut self, id: ConnectionId, error: &DialError) {
        if let Some(at) = self.joins.iter().position(|join| join.dial == Some(id)) {
            match error {
                // The swarm takes its own listener's addresses out of a dial, which leaves none.
                DialError::LocalPeerId { .. } | DialError::NoAddresses => drop(self.joins.remove(at)),
                _ => self.joins[at].failed(&describe(error)),
            }
        } else if let Some(dial) = self.dials.remove(&id) {
            let cause = format!("it cannot be reached: {}", describe(error));
            dial.calls.into_iter().for_each(|call| call.fail(cause.clone()));
            self.search(dial.to.peer);
        }
    }

    /// A search ends by dialling the peer where others know it to be, and so it is met.
    fn search(&mut self, peer: PeerId) {
        if self.searched.len() < MOST_SEARCHES && !self.searched.contains_key(&peer) {
            self.searched.insert(peer, Instant::now());
            let kademlia = &mut self.swarm.behaviour_mut().kademlia;
            // Else the search would begin at the old address, and not try the peer again.
            kademlia.remove_peer(&peer);
            kademlia.get_closest_peers(peer);
        }
    }

    fn on_identify(&mut self, event: identify::Event) {
        match event {
            identify::Event::Received { connection_id, peer_id, info } => {
                let Some(link) = self.links.get_mut(&connection_id) else { return };
                let address =
                    Address::new(peer_id, link.dialled.clone().into_iter().chain(info.listen_addrs));
                for place in &address.at {
                    self.swarm.behaviour_mut().kademlia.add_address(&peer_id, place.clone());
                }
                link.heard = Instant::now();
                if link.address.replace(address.clone()).is_none() {
                    _ = self.heard.try_send(Heard::Met(address));
                }
            }
            identify::Event::Error { connection_id, error: StreamUpgradeError::Timeout, .. } => {
                self.close_if_silent(connection_id);
            }
            _ => {}
        }
    }

    fn on_exchange(&mut self, event: request_response::Event<Request, Response>) {
        use request_response::Event;
        let exchange = &mut self.swarm.behaviour_mut().exchange;
        match event {
            Event::Message { peer, connection_id, message } => {
                let member = self.links.get_mut(&connection_id).map(|link| {
                    link.heard = Instant::now();
                    link.member.clone()
                });
                match (message, member) {
                    (Message::Response { request_id, response }, _) => {
                        self.calls.answered(&peer, request_id, response);
                    }
                    (Message::Request { request_id, request, channel }, Some(from)) => {
                        let response = self.calls.take(from, request_id, request, &self.heard);
                        _ = exchange.send_response(channel, response);
                    }
                    (Message::Request { .. }, None) => {}
                }
            }
            Event::OutboundFailure { peer, connection_id, request_id, error } => {
                self.calls.failed(exchange, &peer, request_id, &error);
                if matches!(error, OutboundFailure::Timeout) {
                    self.close_if_silent(connection_id);
                }
            }
            Event::ResponseSent { request_id, .. } | Event::InboundFailure { request_id, .. } => {
                self.calls.release(request_id);
            }
        }
    }

    /// A peer that has lost its power closes nothing, and TCP takes a quarter of an hour to see it.
    fn close_if_silent(&mut self, id: ConnectionId) {
        if self.links.get(&id).is_some_and(|link| link.heard.elapsed() >= SILENCE) {
            self.swarm.close_connection(id);
        }
    }
}

fn describe(error: &DialError) -> String {
    match error {
        DialError::Transport(failures) => {
            let mut causes: Vec<_> = failures.iter().map(|(_, error)| cause_of(error)).collect();
            causes.sort();
            causes.dedup();
            causes.join("; ")
        }
        DialError::NoAddresses => "no address of it is known".into(),
        error => root_cause(error),
    }
}

fn cause_of(error: &TransportError<std::io::Error>) -> String {
    match error {
        TransportError::Other(error) => root_cause(error),
        TransportError::MultiaddrNotSupported(_) => "the address is not that of a TCP port".into(),
    }
}

/// libp2p's outer errors say little, and some say nothing.
fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
