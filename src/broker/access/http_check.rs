//! The authority that is asked over HTTP.

use std::error::Error;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::{Client, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Authority, AuthorityError, Credentials, Identity, Permissions, Quotas};

const MAX_ANSWER_BYTES: usize = 1 << 20;

pub(super) struct HttpCheck {
    client: Client,
    url: Url,
}

#[derive(Deserialize)]
struct Answer {
    name: String,
    permissions: Permissions,
    #[serde(default)]
    quotas: Quotas,
}

impl HttpCheck {
    pub(super) fn new(url: &str) -> Result<Self, String> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("access.authority_url must be an http or https URL")?;
        // Passwords go to the address that the operator gave, and by no detour.
        let client = Client::builder().redirect(reqwest::redirect::Policy::none()).no_proxy().build();
        Ok(Self { client: client.map_err(|error| format!("access.authority_url: {error}"))?, url })
    }

    async fn ask(
        &self,
        question: Value,
        refusals: &[StatusCode],
    ) -> Result<Option<Identity>, AuthorityError> {
        let mut response = self.client.post(self.url.clone()).json(&question).send().await.map_err(cause)?;
        match response.status() {
            StatusCode::OK => {}
            status if refusals.contains(&status) => return Ok(None),
            status => return Err(format!("it answered {status}").into()),
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(cause)? {
            body.extend(chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(format!("its answer has more than {MAX_ANSWER_BYTES} bytes").into());
            }
        }
        let Answer { name, permissions, quotas } =
            serde_json::from_slice(&body).map_err(|error| format!("its answer cannot be read: {error}"))?;
        Ok(Some(Identity { name, permissions, quotas }))
    }
}

/// Without the URL, which may hold a secret.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

impl Authority for HttpCheck {
    async fn check(&self, credentials: &Credentials) -> Result<Option<Identity>, AuthorityError> {
        let question = match credentials {
            Credentials::Password { name, password } => {
                json!({"kind": "password", "name": name, "password": password})
            }
            Credentials::Token { token } => json!({"kind": "token", "token": token}),
            Credentials::Certificate { name, der } => {
                json!({"kind": "certificate", "name": name, "certificate": BASE64_STANDARD.encode(der)})
            }
        };
        self.ask(question, &[StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN]).await
    }

    /// A 401 is no refusal here: it is what a server says that misses the credentials, and to believe
    /// it would cost every absent user their events.
    async fn refresh(&self, name: &str) -> Result<Option<Identity>, AuthorityError> {
        self.ask(json!({"kind": "refresh", "name": name}), &[StatusCode::FORBIDDEN]).await
    }
}
