//! `GET /v1/backup`.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use tokio::task::spawn_blocking;

use super::openapi::Refusal;
use super::{App, Caller, Lane, Parameters, Problem};

const CHUNK_BYTES: usize = 256 << 10;

/// A consistent copy of the store, for administrators
///
/// Saved as `triplewire.db` in an empty folder, it is a data folder. Publishes go on while it is made.
#[utoipa::path(
    get,
    path = "/v1/backup",
    tag = "operation",
    responses(
        (status = 200, description = "The database", content_type = "application/vnd.sqlite3"),
        (status = 403, response = Refusal),
        (status = 409, response = Refusal),
        (status = 507, response = Refusal),
    )
)]
pub(super) async fn backup(
    State(app): State<Arc<App>>,
    Caller(user): Caller,
    parameters: Parameters,
) -> Result<Response, Problem> {
    parameters.finish()?;
    // Copying ends if the client leaves or the broker stops.
    let unwanted = app.stopping.child_token();
    let _guard = unwanted.clone().drop_guard();
    let file =
        app.run(Lane::Read, move |broker| Ok(broker.backup(&user, || !unwanted.is_cancelled())?)).await?;
    let length = file.metadata().map_err(Problem::internal)?.len().to_string();
    let headers = [
        (header::CONTENT_TYPE, "application/vnd.sqlite3"),
        (header::CONTENT_LENGTH, &length),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"triplewire.db\""),
        (header::CACHE_CONTROL, "no-store"),
    ];
    let chunks = stream::try_unfold(file, |file| async { spawn_blocking(|| next_chunk(file)).await? });
    Ok((headers, axum::body::Body::from_stream(chunks)).into_response())
}

fn next_chunk(mut file: File) -> io::Result<Option<(Vec<u8>, File)>> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    let length = (&mut file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
    Ok((length > 0).then_some((chunk, file)))
}
