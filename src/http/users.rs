//! `/v1/users`, `/v1/me` and `/v1/tickets`.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;
use utoipa::ToSchema;

use super::{App, Body, Caller, Lane, Parameters, Problem};
use crate::broker::BrokerError;
use crate::broker::access::{
    Action, GUEST, NewToken, NewUser, Permissions, Proof, Quotas, Session, TICKET_LIFE, TokenView,
    UserChange, UserView, Users,
};

const NO_STORE: [(header::HeaderName, &str); 1] = [(header::CACHE_CONTROL, "no-store")];

type Named<T = String> = Result<Path<T>, PathRejection>;

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/v1/users", get(list).post(add))
        .route("/v1/users/{name}", get(show).patch(change).delete(remove))
        .route("/v1/users/{name}/tokens", get(tokens).post(add_token))
        .route("/v1/users/{name}/tokens/{token}", delete(remove_token))
        .route("/v1/me", get(me))
        .route("/v1/tickets", post(ticket))
}

#[derive(Serialize, ToSchema)]
pub(super) struct UserPage {
    users: Vec<UserView>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct TokenList {
    tokens: Vec<TokenView>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Me {
    /// `null` for the anonymous owner.
    name: Option<String>,
    permissions: Permissions,
    quotas: Quotas,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Ticket {
    ticket: String,
    /// In seconds.
    expires_in: u64,
}

fn check_administrator(app: &App, user: &str) -> Result<(), Problem> {
    Ok(app.broker.access.check(user, Action::Administer, "/")?)
}

/// The name in the path, if it is the caller's own or the caller is an administrator.
fn own(app: &App, user: &str, name: String) -> Result<String, Problem> {
    if name != user || user == GUEST {
        check_administrator(app, user)?;
    }
    Ok(name)
}

/// A message about a wrong type would quote the value, which may be a password.
fn read<T: DeserializeOwned>(body: &Body) -> Result<T, Problem> {
    let value: serde_json::Value = serde_json::from_str(&body.text()?).map_err(Problem::invalid)?;
    if !value.is_object() || !(value["password"].is_null() || value["password"].is_string()) {
        return Err(Problem::invalid("the body must be a JSON object, and any `password` a string"));
    }
    serde_json::from_value(value).map_err(Problem::invalid)
}

async fn run<T: Send + 'static>(
    app: &App,
    work: impl FnOnce(Users<'_>) -> Result<T, BrokerError> + Send + 'static,
) -> Result<T, Problem> {
    app.run(Lane::Change, |broker| Ok(work(broker.users())?)).await
}

/// Only for a new password: a flood of sign-ins must not hold up a revocation.
async fn hashing_turn(app: &App, is_needed: bool) -> Result<Option<OwnedSemaphorePermit>, Problem> {
    Ok(if is_needed { Some(app.broker.access.hashing_turn().await?) } else { None })
}

/// Logs who made a change, once it is made.
async fn record<T: Send + 'static>(
    app: &App,
    by: String,
    what: String,
    work: impl FnOnce(Users<'_>) -> Result<T, BrokerError> + Send + 'static,
) -> Result<T, Problem> {
    run(app, move |users| work(users).inspect(|_| tracing::info!(by, "{what}"))).await
}

/// List the users, by name
#[utoipa::path(
    get,
    path = "/v1/users",
    tag = "access",
    params(
        ("after" = Option<String>, Query, description = "The last name of the page before"),
        ("limit" = Option<usize>, Query, description = "The size of the page"),
    ),
    responses((status = 200, description = "A page, which is empty after the last", body = UserPage))
)]
pub(super) async fn list(
    State(app): State<Arc<App>>,
    Caller(user): Caller,
    mut parameters: Parameters,
) -> Result<Json<UserPage>, Problem> {
    check_administrator(&app, &user)?;
    let (after, limit) = (parameters.text("after")?.unwrap_or_default(), parameters.limit()?);
    parameters.finish()?;
    run(&app, move |users| Ok(Json(UserPage { users: users.list(&after, limit) }))).await
}

/// Add a user
#[utoipa::path(
    post,
    path = "/v1/users",
    tag = "access",
    request_body = NewUser,
    responses((status = 201, description = "The user", body = UserView))
)]
pub(super) async fn add(
    State(app): State<Arc<App>>,
    Caller(user): Caller,
    parameters: Parameters,
    body: Body,
) -> Result<(StatusCode, Json<UserView>), Problem> {
    check_administrator(&app, &user)?;
    parameters.finish()?;
    let new: NewUser = read(&body)?;
    let turn = hashing_turn(&app, new.password.is_some()).await?;
    let what = format!("added the user {:?}", new.name);
    let added = record(&app, user, what, move |users| users.add(new).inspect(|_| drop(turn))).await?;
    Ok((StatusCode::CREATED, Json(added)))
}

/// Show a user
#[utoipa::path(
    get,
    path = "/v1/users/{name}",
    tag = "access",
    params(("name" = String, Path, description = "The user")),
    responses((status = 200, description = "The user", body = UserView))
)]
pub(super) async fn show(
    State(app): State<Arc<App>>,
    Caller(user): Caller,
    name: Named,
    parameters: Parameters,
) -> Result<Json<UserView>, Problem> {
    let name = own(&app, &user, name?.0)?;
    parameters.finish()?;
    Ok(Json(app.broker.users().get(&name)?))
}

/// Change a user's password, permissions or quotas
///
/// A user who has signed in with their password may change that.
#[utoipa::path(
    patch,
    path = "/v1/users/{name}",
    tag = "access",
    params(("name" = String, Path, description = "The user")),
    request_body = UserChange,
    responses((status = 200, description = "The user", body = UserView))
)]
pub(super) async fn change(
    State(app): State<Arc<App>>,
    session: Session,
    name: Named,
    parameters: Parameters,
    body: Body,
) -> Result<Json<UserView>, Problem> {
    let name = own(&app, &session.user, name?.0)?;
    parameters.finish()?;
    let change: UserChange = read(&body)?;
    if !(change.is_password_alone() && session.proof == Proof::Password) {
        check_administrator(&app, &session.user)?;
    }
    let turn = hashing_turn(&app, matches!(change.password, Some(Some(_)))).await?;
    let what = format!("changed the user {name:?}");
    record(&app, session.user, what, move |users| users.change(&name, change).inspect(|_| drop(turn)))
        .await
        .map(Json)
}

/// Delete a user, with their tokens and subscriptions
#[utoipa::path(
    delete,
    path = "/v1/users/{name}",
    tag = "access",
    params(("name" = String, Path, description = "The user")),
    responses((status = 204, description = "The user is gone"))
)]
pub(super) async fn remove(
    State(app): State<Arc<App>>,
    Caller(user): Caller,
    name: Named,
    parameters: Parameters,
) -> Result<StatusCode, Problem> {
    check_administrator(&app, &user)?;
    parameters.finish()?;
    let Path(name) = name?;
    let what = format!("deleted the user {name:?}");
    record(&app, user, what, move |users| users.delete(&name)).await.map(|()| StatusCode::NO_CONTENT)
}

/// List a user's tokens
#[utoipa::path(
    get,
    path = "/v1/users/{name}/tokens",
    tag = "access",
    params(("name" = String, Path, description = "The user")),
    responses((status = 200, description = "The tokens, without their secrets", body = TokenList))
)]
pub(super) async fn tokens(
    State(app): State<Arc<App>>,
    Caller(user): Caller,
    name: Named,
    parameters: Parameters,
) -> Result<Json<TokenList>, Problem> {
    let name = own(&app, &user, name?.0)?;
    parameters.finish()?;
    Ok(Json(TokenList { tokens: app.broker.users().tokens(&name)? }))
}

/// Make a token
///
/// One's own expires no later than the credentials that ask for it.
#[utoipa::path(
    post,
    path = "/v1/users/{name}/tokens",
    tag = "access",
    params(("name" = String, Path, description = "The user")),
    request_body = NewToken,
    responses((status = 201, description = "The token, with its secret", body = TokenView))
)]
pub(super) async fn add_token(
    State(app): State<Arc<App>>,
    session: Session,
    name: Named,
    parameters: Parameters,
    body: Body,
) -> Result<impl IntoResponse, Problem> {
    let name = own(&app, &session.user, name?.0)?;
    parameters.finish()?;
    let (new, latest): (NewToken, _) = (read(&body)?, session.expires.filter(|_| name == session.user));
    let what = format!("made the token {:?} of {name:?}", new.name);
    let token = record(&app, session.user, what, move |users| users.add_token(&name, new, latest)).await?;
    Ok((StatusCode::CREATED, NO_STORE, Json(token)))
}

/// Revoke a token
#[utoipa::path(
    delete,
    path = "/v1/users/{name}/tokens/{token}",
    tag = "access",
    params(("name" = String, Path, description = "The user"), ("token" = String, Path, description = "The token's name")),
    responses((status = 204, description = "The token is gone"))
)]
pub(super) async fn remove_token(
    State(app): State<Arc<App>>,
    Caller(user): Caller,
    names: Named<(String, String)>,
    parameters: Parameters,
) -> Result<StatusCode, Problem> {
    let Path((name, token)) = names?;
    let name = own(&app, &user, name)?;
    parameters.finish()?;
    let what = format!("revoked the token {token:?} of {name:?}");
    record(&app, user, what, move |users| users.delete_token(&name, &token))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

/// Who the caller is
#[utoipa::path(
    get,
    path = "/v1/me",
    tag = "access",
    responses((status = 200, description = "The permissions and quotas in force", body = Me))
)]
pub(super) async fn me(
    State(app): State<Arc<App>>,
    caller: Caller,
    parameters: Parameters,
) -> Result<Json<Me>, Problem> {
    parameters.finish()?;
    let (permissions, quotas) = app.broker.access.standing(&caller.0);
    Ok(Json(Me { name: caller.publisher(), permissions, quotas }))
}

/// Get a short-lived `access_token`, for the URL of a stream
#[utoipa::path(
    post,
    path = "/v1/tickets",
    tag = "access",
    responses((status = 201, description = "The ticket", body = Ticket))
)]
pub(super) async fn ticket(
    State(app): State<Arc<App>>,
    session: Session,
    parameters: Parameters,
) -> Result<impl IntoResponse, Problem> {
    parameters.finish()?;
    let ticket = Ticket { ticket: app.broker.issue_ticket(&session)?, expires_in: TICKET_LIFE.as_secs() };
    Ok((StatusCode::CREATED, NO_STORE, Json(ticket)))
}
