//! The HTTP interface: each route turns a request into calls on the broker.

mod app;
mod backup;
mod body;
mod caller;
mod console;
mod delivery;
mod discovery;
mod events;
mod explain;
mod follow;
mod front;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod gateways;
mod headers;
mod journal;
mod kn;
mod lane;
mod library;
mod lift;
#[cfg(feature = "mesh")]
mod mesh;
mod metrics;
mod named;
mod openapi;
mod parameters;
mod peers;
mod probes;
mod problem;
mod publish;
mod reply;
mod sheet;
mod stream;
mod subscriptions;
mod terms;
mod timers;
mod topics;
mod users;
mod websocket;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{get, post};

pub(crate) use self::app::App;
use self::app::Lane;
use self::body::Body;
use self::caller::Caller;
pub(crate) use self::front::Front;
use self::parameters::Parameters;
use self::problem::Problem;

pub(crate) fn routes() -> Router<Arc<App>> {
    let topic = get(topics::get).post(publish::publish).put(topics::put);
    let all = get(subscriptions::list)
        .post(subscriptions::save)
        .put(subscriptions::save)
        .delete(subscriptions::delete_many);
    let one = get(subscriptions::get).put(subscriptions::put).delete(subscriptions::delete);
    let router = Router::new();
    #[cfg(feature = "mesh")]
    let router = router.merge(mesh::routes());
    let router = router
        .route("/v1/topics", topic.clone())
        .route("/v1/topics/", topic.clone())
        .route("/v1/topics/{*path}", topic)
        .route("/v1/gateways", get(gateways::show))
        .route("/v1/subscriptions", all)
        .route("/v1/subscriptions/{id}", one)
        .route("/v1/subscriptions/{id}/events", get(journal::events))
        .route("/v1/subscriptions/{id}/ack", post(journal::acknowledge))
        .route("/v1/subscriptions/{id}/renew", post(journal::renew))
        .route("/v1/ws", get(websocket::open))
        .route("/v1/subscriptions/{id}/pause", post(delivery::pause))
        .route("/v1/subscriptions/{id}/resume", post(delivery::resume))
        .route("/v1/events/{uid}/retry", post(delivery::retry))
        .route("/v1/events/{uid}/reply", post(reply::reply))
        .route("/v1/events", post(named::post))
        .route("/v1/events/{uid}", get(events::get))
        .route("/v1/events/{uid}/trace", get(events::trace))
        .route("/v1/timers", get(timers::list))
        .route("/v1/timers/{uid}", get(timers::get).delete(timers::cancel))
        .route("/v1/discovery", get(discovery::discover))
        .route("/v1/terms", get(terms::list))
        .route("/v1/backup", get(backup::backup))
        .route("/v1/lift", post(lift::lift))
        .route("/v1/explain", post(explain::explain))
        .merge(users::routes())
        .merge(console::routes())
        .route("/healthz", get(probes::health))
        .route("/readyz", get(probes::readiness))
        .merge(library::routes())
        .route("/metrics", get(metrics::metrics))
        .route("/openapi.json", get(openapi::describe))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                format_args!("{} does not take {method}", uri.path()),
            )
        })
        .fallback(async |uri: Uri| {
            Problem::new(StatusCode::NOT_FOUND, format_args!("there is no route {}", uri.path()))
        });
    router.merge(kn::routes())
}
