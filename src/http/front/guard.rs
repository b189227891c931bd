//! Deciding whose request it is, before any route sees it.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

use super::credentials::{take_authorization, take_query_token};
use super::sites::name_page;
use super::{Door, Front, Peer, is_knownow, revocation};
use crate::broker::Broker;
use crate::broker::access::{Credentials, GUEST, Proof, Session, is_ticket};
use crate::http::metrics::{Begun, Requests};
use crate::http::problem::Lacking;
use crate::http::{Problem, console, peers};

const PROBES: [&str; 2] = ["/healthz", "/readyz"];
const METRICS: &str = "/metrics";
const USERS: &str = "/v1/users";

struct Guard {
    broker: Arc<Broker>,
    front: Arc<Front>,
    refusals: Family<[(&'static str, u16); 1], Counter>,
    requests: Requests,
}

pub(super) fn protect(router: Router, broker: &Arc<Broker>, front: &Arc<Front>) -> Router {
    let guard = Guard {
        broker: broker.clone(),
        front: front.clone(),
        refusals: Family::default(),
        requests: Requests::register(broker),
    };
    broker.metrics.register("access_refusals", "Requests answered with 401, 403 or 429", &guard.refusals);
    let router = router.layer(from_fn_with_state(Arc::new(guard), pass));
    match front.sites.cors() {
        Some(cors) => router.layer(cors),
        None => router,
    }
}

async fn pass(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let begun = Begun::now(&request);
    let response = answer(&guard, request, next).await;
    guard.requests.count(begun, &response);
    response
}

async fn answer(guard: &Guard, mut request: Request, next: Next) -> Response {
    if PROBES.contains(&request.uri().path()) || console::is_public(request.uri().path()) {
        return next.run(request).await;
    }
    let Some(peer) = request.extensions_mut().remove::<Arc<Peer>>() else {
        return Problem::internal("a request came by no connection").into_response();
    };
    if is_knownow(request.uri().path()) {
        request.extensions_mut().insert(Door { scheme: guard.front.sites.scheme, address: peer.called });
        name_page(&mut request);
    }
    let response = match guard.identify(&mut request, &peer).await {
        Ok(session) => run(Arc::new(session), request, next).await,
        Err(problem) => {
            tracing::debug!(peer = %peer.address, path = request.uri().path(), "refused: {}", problem.detail());
            problem.into_response()
        }
    };
    if let status @ (401 | 403 | 429) = response.status().as_u16() {
        guard.refusals.get_or_create(&[("status", status)]).inc();
    }
    response
}

async fn run(session: Arc<Session>, mut request: Request, next: Next) -> Response {
    let is_guest = session.proof == Proof::None && session.user == GUEST;
    request.extensions_mut().insert(session.clone());
    let mut response = revocation::run_within(session, request, next).await;
    // Some clients send their credentials only when they are challenged.
    match is_guest.then(|| response.extensions_mut().remove()).flatten() {
        Some(Lacking(detail)) => {
            Problem::new(StatusCode::UNAUTHORIZED, format_args!("{detail}; sign in")).into_response()
        }
        None => response,
    }
}

impl Guard {
    async fn identify(&self, request: &mut Request, peer: &Peer) -> Result<Session, Problem> {
        let query_token = take_query_token(request)?;
        let authorization = take_authorization(request.headers_mut());
        let given = query_token.map_or(authorization, |token| Ok(Some(Credentials::Token { token })));
        let Some(basis) = self.broker.basis() else { return self.sign_in(request, peer, &given).await };
        let is_unsigned = matches!(given, Ok(None)) && peer.certificate.is_none();
        if !self.may_go_ahead(request, is_unsigned) {
            self.catch_up().await?;
            return self.sign_in(request, peer, &given).await;
        }
        let refusal = match self.sign_in(request, peer, &given).await {
            Ok(session) => return Ok(session),
            Err(refusal) => refusal,
        };
        // Another broker may just have made these credentials.
        match self.catch_up().await {
            Ok(()) if self.broker.has_changed_since(basis) => self.sign_in(request, peer, &given).await,
            Err(away) if request.uri().path() != METRICS => Err(away),
            _ => Err(refusal),
        }
    }

    async fn catch_up(&self) -> Result<(), Problem> {
        match self.broker.catch_up() {
            Some(commit) => Ok(commit.synced().await?),
            None => Ok(()),
        }
    }

    /// In a cluster, a request waits until its broker has what others have answered. A publish need not, since the log
    /// checks its events and their session; and metrics are wanted most while NATS is away.
    fn may_go_ahead(&self, request: &Request, is_unsigned: bool) -> bool {
        let (access, path, headers) = (&self.broker.access, request.uri().path(), request.headers());
        let is_checked_by_log = request.method() == Method::POST
            && path.starts_with("/v1/topics")
            && !headers.contains_key("event-delay")
            && !peers::is_arrival(headers);
        // The first user would make somebody else of such a caller, where the log can only refuse.
        let may_be_another = || access.is_open() && (!is_unsigned || access.has_guest());
        path == METRICS || (is_checked_by_log && !may_be_another())
    }

    async fn sign_in(
        &self,
        request: &mut Request,
        peer: &Peer,
        given: &Result<Option<Credentials>, Problem>,
    ) -> Result<Session, Problem> {
        let (access, sites) = (&self.broker.access, &self.front.sites);
        let given = if access.is_open() { None } else { given.as_ref().map_err(Problem::clone)?.as_ref() };
        // A page can only send a token that it knows. The rest a browser may add by itself.
        let has_token = matches!(given, Some(Credentials::Token { .. }));
        let certificate = peer.certificate.as_ref().filter(|_| given.is_none() && !access.is_open());
        if !has_token && (given.is_some() || certificate.is_some()) {
            sites.check_origin(request, false)?;
        }
        // Signing in is boxed, or each request would allocate and move room for it.
        let session = match (given, certificate) {
            (Some(Credentials::Token { token }), _) if is_ticket(token) => {
                // Or one ticket could buy the next for ever.
                if request.method() != Method::GET {
                    return Err(Problem::new(StatusCode::UNAUTHORIZED, "a ticket is good only for GET"));
                }
                Box::pin(self.broker.redeem_ticket(token)).await?
            }
            (Some(credentials), _) => Box::pin(self.broker.sign_in(credentials, None, peer.address)).await?,
            (None, Some(certificate)) => {
                let nameless = "the client certificate's subject must have one common name";
                let credentials = certificate.credentials.as_ref();
                let credentials =
                    credentials.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, nameless))?;
                Box::pin(self.broker.sign_in(credentials, certificate.expires, peer.address)).await?
            }
            (None, None) => access.unsigned()?,
        };
        if session.proof == Proof::None {
            sites.check_host(request)?;
            sites.check_origin(request, session.user == GUEST)?;
        }
        // Otherwise anyone could shut the operator out of a broker that is open to a network.
        let adds_user = request.uri().path().starts_with(USERS) && !request.method().is_safe();
        if adds_user && access.is_open() && !peer.address.to_canonical().is_loopback() {
            let detail =
                "the first user can be added only over loopback, or with `triplewire user add --data`";
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        }
        match request.headers().get("act-as") {
            Some(owner) => Ok(access.act_as(session, &String::from_utf8_lossy(owner.as_bytes()))?),
            None => Ok(session),
        }
    }
}
