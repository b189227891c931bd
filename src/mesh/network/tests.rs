use libp2p::Multiaddr;
use libp2p::futures::future::join_all;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::address::{Socket, place_of};
use super::*;
use crate::mesh::trust::fixtures::*;

const PATIENCE: Duration = Duration::from_secs(60);
const MOST_BYTES: usize = 1 << 20;

struct Node {
    network: Network,
    heard: mpsc::Receiver<Heard>,
    driver: JoinHandle<()>,
}

/// Brokers of one authority.
struct Mesh(Files, Issuer);

impl Mesh {
    fn new() -> Self {
        Self(Files::new(), authority("Root"))
    }

    fn settings(&self, join: &[&Node]) -> MeshSettings {
        let join = join.iter().map(|node| node.place().to_string()).collect();
        MeshSettings { join, ..self.0.certified(&self.1, subject("Acme")) }
    }

    async fn node(&self, seed: u8, join: &[&Node]) -> Node {
        Node::start(&self.settings(join), trust(&self.settings(&[]), seed)).await
    }
}

impl Node {
    async fn start(settings: &MeshSettings, trust: Arc<Trust>) -> Self {
        let (network, driver, heard) = Network::bind(settings, trust, MOST_BYTES).await.unwrap();
        Self { network, heard, driver: tokio::spawn(driver.run()) }
    }

    fn place(&self) -> Multiaddr {
        self.network.address().at[0].clone()
    }

    async fn stop(self) {
        self.driver.abort();
        _ = self.driver.await;
    }

    async fn next(&mut self) -> Heard {
        timeout(PATIENCE, self.heard.recv()).await.unwrap().unwrap()
    }

    async fn called(&mut self) -> (Arc<Member>, Bytes, oneshot::Sender<Bytes>) {
        loop {
            if let Heard::Call { from, body, reply } = self.next().await {
                return (from, body, reply);
            }
        }
    }

    async fn meets(&mut self, wanted: &Address) {
        let is_it = |met: &Address| met.peer == wanted.peer && met.at.contains(&wanted.at[0]);
        while !matches!(self.next().await, Heard::Met(met) if is_it(&met)) {}
    }

    fn call(&self, to: &Address, body: impl Into<Bytes>) -> JoinHandle<Result<Bytes, CallError>> {
        let (network, to, body) = (self.network.clone(), to.clone(), body.into());
        tokio::spawn(async move { network.call(&to, body, PATIENCE).await })
    }

    async fn echoes(&mut self, caller: &Node, at: &Address) {
        let call = caller.call(at, "ping");
        let (_, body, reply) = self.called().await;
        reply.send(body).unwrap();
        assert_eq!(call.await.unwrap().unwrap(), "ping");
    }
}

async fn until(mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(PATIENCE, wait).await.unwrap();
}

#[track_caller]
fn assert_not_sent(result: Result<Bytes, CallError>, cause: &str) {
    assert!(matches!(&result, Err(CallError::NotSent(given)) if given.contains(cause)), "{result:?}");
}

/// A port that nothing listens on, and that is given to nobody else while the socket lives.
fn closed_port() -> (TcpSocket, Multiaddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let place = place_of(socket.local_addr().unwrap());
    (socket, place)
}

#[tokio::test]
async fn many_calls_wait_at_once_and_each_gets_its_own_answer() {
    let mesh = Mesh::new();
    let (a, mut b) = (mesh.node(1, &[]).await, mesh.node(2, &[]).await);
    let (to, mut waiting) = (b.network.address(), Vec::new());
    let body = |n: usize| Bytes::from(if n == 0 { vec![7; MOST_BYTES] } else { n.to_string().into() });
    let calls: Vec<_> = (0..MOST_CALLS).map(|n| a.call(&to, body(n))).collect();
    for _ in 0..MOST_CALLS {
        waiting.push(b.called().await);
    }
    assert_not_sent(a.call(&to, "one more").await.unwrap(), "which is the limit");
    for (from, body, reply) in waiting.into_iter().rev() {
        assert_eq!((from.peer, from.organisation.as_deref()), (a.network.address().peer, Some("Acme")));
        reply.send(body).unwrap();
    }
    for (n, answer) in join_all(calls).await.into_iter().enumerate() {
        assert!(answer.unwrap().unwrap() == body(n), "{n}");
    }
    assert_eq!(a.network.connected().iter().map(|member| member.peer).collect::<Vec<_>>(), [to.peer]);
}

#[tokio::test]
async fn a_call_that_the_peer_took_is_never_called_unsent() {
    let mesh = Mesh::new();
    let (a, mut b) = (mesh.node(1, &[]).await, mesh.node(2, &[]).await);
    let to = b.network.address();
    assert_not_sent(a.call(&to, vec![0; MOST_BYTES + 1]).await.unwrap(), "the limit is");
    let dropped = a.call(&to, "dropped");
    drop(b.called().await);
    let too_long = a.call(&to, "too long");
    b.called().await.2.send(vec![0; MOST_BYTES + 1].into()).unwrap();
    let (dropped, too_long) = (dropped.await, too_long.await);
    let (cut_off, _held) = (a.call(&to, "cut off"), b.called().await);
    b.stop().await;
    for outcome in [dropped, too_long, cut_off.await] {
        assert!(matches!(outcome, Ok(Err(CallError::Failed(_)))), "{outcome:?}");
    }
    until(|| a.network.connected().is_empty()).await;
}

#[tokio::test]
async fn a_call_that_is_given_up_is_freed_at_both_ends() {
    let (mesh, stop) = (Mesh::new(), CancellationToken::new());
    let settings = mesh.settings(&[]);
    let bind = |seed| Network::bind(&settings, trust(&settings, seed), MOST_BYTES);
    let ((a, mut caller, _unread), (b, mut callee, mut heard)) =
        (bind(1).await.unwrap(), bind(2).await.unwrap());
    let story = async {
        let to = b.address();
        let called = async {
            loop {
                if let Some(Heard::Call { reply, .. }) = heard.recv().await {
                    break reply;
                }
            }
        };
        let mut reply = tokio::select! {
            outcome = a.call(&to, "slow".into(), PATIENCE) => panic!("{outcome:?}"),
            reply = called => reply,
        };
        timeout(PATIENCE, reply.closed()).await.unwrap();
        // A round trip, in which both drivers see the streams end.
        heard.close();
        assert_not_sent(a.call(&to, "refused".into(), PATIENCE).await, "too many calls");
        stop.cancel();
    };
    tokio::join!(story, stop.run_until_cancelled(caller.drive()), stop.run_until_cancelled(callee.drive()));
    assert!(caller.calls.is_empty() && callee.calls.is_empty());
}

#[tokio::test]
async fn a_port_is_not_shared_and_is_taken_again_at_once() {
    let (mesh, (_held, place)) = (Mesh::new(), closed_port());
    let settings = MeshSettings { listen: Some(place.to_string()), ..mesh.settings(&[]) };
    let (a, them) = (mesh.node(1, &[]).await, trust(&settings, 2));
    let to = Address::new(them.me().peer, [place]);
    for _ in 0..2 {
        assert_not_sent(a.call(&to, "early").await.unwrap(), "refused");
        let mut b = Node::start(&settings, them.clone()).await;
        b.echoes(&a, &to).await;
        let second = Network::bind(&settings, trust(&settings, 3), MOST_BYTES).await.err().unwrap();
        assert!(second.contains("cannot listen for the mesh") && second.contains("in use"), "{second}");
        b.stop().await;
        until(|| a.network.connected().is_empty()).await;
    }
}

#[tokio::test]
async fn a_stranger_is_refused_whichever_side_dials() {
    let (mut member, mut stranger) = (Mesh::new().node(1, &[]).await, Mesh::new().node(2, &[]).await);
    let cause = "it refuses this broker, and says: the certificate is from none of the authorities";
    assert_not_sent(stranger.call(&member.network.address(), "let me in").await.unwrap(), cause);
    assert_eq!((member.network.refused().get(), stranger.network.refused().get()), (1, 0));

    // This one would take the member, so the refusal is the dialler's.
    let (files, ours, theirs) = (Files::new(), authority("Ours"), authority("Theirs"));
    let (strict, mut lax) = (files.certified(&ours, subject("A")), files.certified(&theirs, subject("B")));
    lax.authorities.extend(strict.authorities.clone());
    let (strict, mut lax) =
        (Node::start(&strict, trust(&strict, 1)).await, Node::start(&lax, trust(&lax, 2)).await);
    assert_not_sent(strict.call(&lax.network.address(), "secret").await.unwrap(), "this broker refuses it");
    assert_eq!(strict.network.refused().get(), 1);
    for node in [&mut member, &mut stranger, &mut lax] {
        assert!(node.heard.try_recv().is_err() && node.network.connected().is_empty());
    }
}

#[tokio::test]
async fn a_card_admits_only_its_holder() {
    let mesh = Mesh::new();
    let (member, settings) = (mesh.node(1, &[]).await, mesh.settings(&[]));
    let mut thief = Trust::new(&settings, [2; 32]).unwrap();
    thief.identity = libp2p::identity::ed25519::Keypair::generate();
    let thief = Node::start(&settings, Arc::new(thief)).await;
    assert_not_sent(thief.call(&member.network.address(), "it is I").await.unwrap(), "another broker's");
}

#[tokio::test]
async fn another_broker_at_one_of_a_peers_places_gets_nothing_and_is_no_hindrance() {
    let mesh = Mesh::new();
    let (a, mut b, mut other) = (mesh.node(1, &[]).await, mesh.node(2, &[]).await, mesh.node(3, &[]).await);
    let (peer, port) = (b.network.address().peer, Socket::of(&b.place()).unwrap().port);
    assert_not_sent(
        a.call(&Address::new(peer, [other.place()]), "for b").await.unwrap(),
        "the broker there is",
    );
    let by_name = format!("/dns4/localhost/tcp/{port}").parse().unwrap();
    b.echoes(&a, &Address::new(peer, [other.place(), a.place(), by_name])).await;
    while let Ok(heard) = other.heard.try_recv() {
        assert!(matches!(heard, Heard::Met(_)));
    }
}

#[tokio::test]
async fn brokers_meet_through_one_that_starts_late_and_find_one_that_moves() {
    let (mesh, (_held, place)) = (Mesh::new(), closed_port());
    let joining = MeshSettings { join: vec![place.to_string()], ..mesh.settings(&[]) };
    let mut a = Node::start(&joining, trust(&joining, 1)).await;
    let (founding, founder) =
        (MeshSettings { listen: Some(place.to_string()), ..joining.clone() }, trust(&joining, 2));
    assert_not_sent(a.call(&Address::new(founder.me().peer, [place]), "early").await.unwrap(), "refused");
    let mut hub = Node::start(&founding, founder).await;
    a.meets(&hub.network.address()).await;
    hub.meets(&a.network.address()).await;
    let mut b = mesh.node(3, &[&hub]).await;
    b.meets(&a.network.address()).await;

    // It comes back with no join address, and so only the hub, which it calls, learns where it is.
    let old = b.network.address();
    b.stop().await;
    let b = mesh.node(3, &[]).await;
    hub.echoes(&b, &hub.network.address()).await;
    hub.meets(&b.network.address()).await;
    let search = async {
        loop {
            _ = a.network.call(&old, "where".into(), Duration::from_secs(1)).await;
            if timeout(Duration::from_secs(1), a.meets(&b.network.address())).await.is_ok() {
                break;
            }
        }
    };
    timeout(PATIENCE, search).await.unwrap();
}

#[tokio::test]
async fn a_connection_that_falls_silent_is_replaced() {
    let mesh = Mesh::new();
    let (a, mut b) = (mesh.node(1, &[]).await, mesh.node(2, &[]).await);
    let (proxy, frozen) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), CancellationToken::new());
    let to = Address::new(b.network.address().peer, [place_of(proxy.local_addr().unwrap())]);
    let (port, mut freeze) = (Socket::of(&b.place()).unwrap().port, frozen.clone());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = proxy.accept().await {
            let freeze = std::mem::take(&mut freeze);
            tokio::spawn(async move {
                let mut far = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                freeze.run_until_cancelled(copy_bidirectional(&mut near, &mut far)).await;
                drop(far);
                sleep(PATIENCE * 2).await;
            });
        }
    });
    b.echoes(&a, &to).await;
    frozen.cancel();
    until(|| b.network.connected().is_empty()).await;
    assert_not_sent(a.network.call(&to, "lost".into(), Duration::from_millis(50)).await, "no answer came");
    // The call that was given up must not be the one that arrives.
    b.echoes(&a, &to).await;
}

#[test]
fn an_address_keeps_what_can_be_dialled_with_loopback_last() {
    let peer = PeerId::random();
    let named = format!("/dns/a.example/tcp/1/p2p/{peer}");
    let given = [
        "/ip4/127.0.0.1/tcp/1",
        "/ip4/0.0.0.0/tcp/1",
        "/ip6/fe80::1/tcp/1",
        "/ip4/192.0.2.7/udp/1",
        "/dns/a\nb/tcp/1",
        &named,
        "/dns/a.example/tcp/1",
    ];
    let address = Address::new(peer, given.map(|text| text.parse().unwrap()));
    let kept: Vec<_> = address.at.iter().map(Multiaddr::to_string).collect();
    assert_eq!(kept, ["/dns/a.example/tcp/1", "/ip4/127.0.0.1/tcp/1"]);
    assert_eq!(Address::from_bytes(&address.to_bytes()), Ok(address));
    let digest = ring::digest::digest(&ring::digest::SHA256, &peer.to_bytes());
    assert_eq!(Address::key(&peer).to_be_bytes(), digest.as_ref()[..8]);
}
