//! Carrying out a command on users, at a running broker or in a stopped one's folder.

use std::path::Path;

use reqwest::Method;
use serde_json::{Value, json};

use crate::broker::BrokerError;
use crate::broker::access::{NewToken, NewUser, Stopped, UserChange, Users};
use crate::cli::client::{CallError, Client, call, send};
use crate::cli::failure::{Failure, diagnostic};
use crate::cli::runtime::block_on;
use crate::cli::stopped::{self, PlaceArgs};

/// A first field is the user's name.
pub(super) enum Call<'a> {
    List,
    Add(NewUser),
    Show(&'a str),
    Change(&'a str, UserChange),
    Delete(&'a str),
    Tokens(&'a str),
    AddToken(&'a str, NewToken),
    DeleteToken(&'a str, &'a str),
}

impl PlaceArgs {
    /// Gives the users or the tokens in the answer.
    pub(super) fn call(&self, call: Call<'_>) -> Result<Vec<Value>, Failure> {
        let answer = match &self.data {
            Some(folder) => in_folder(folder, call)?,
            None => {
                let client = self.broker.client()?;
                block_on(async { Ok(over_http(&client, call).await?) })?
            }
        };
        Ok(match answer {
            Value::Array(many) => many,
            Value::Null => Vec::new(),
            one => vec![one],
        })
    }
}

fn in_folder(folder: &Path, call: Call<'_>) -> Result<Value, Failure> {
    let store = if let Call::Add(_) = call {
        if !folder.exists() {
            diagnostic("note", format_args!("making the data folder {}", folder.display()));
        }
        stopped::open_or_make(folder)?
    } else {
        stopped::open(folder)?
    };
    let stopped = Stopped::open(Box::new(store)).map_err(Failure::runtime)?;
    let (users, deletes) = (stopped.users(), matches!(call, Call::Delete(_)));
    let answer = directly(&users, call).map_err(stopped::failure)?;
    if deletes && users.list("", 1).is_empty() {
        diagnostic("warning", "no user is left, so the broker will let whoever can reach it do everything");
    }
    Ok(answer)
}

fn directly(users: &Users<'_>, call: Call<'_>) -> Result<Value, BrokerError> {
    Ok(match call {
        Call::List => json!(users.list("", usize::MAX)),
        Call::Add(new) => json!(users.add(new)?),
        Call::Show(name) => json!(users.get(name)?),
        Call::Change(name, change) => json!(users.change(name, change)?),
        Call::Delete(name) => users.delete(name)?.into(),
        Call::Tokens(name) => json!(users.tokens(name)?),
        Call::AddToken(name, new) => json!(users.add_token(name, new, None)?),
        Call::DeleteToken(name, token) => users.delete_token(name, token)?.into(),
    })
}

async fn over_http(client: &Client, wanted: Call<'_>) -> Result<Value, CallError> {
    let request = |method, path: &[&str]| client.request(method, ["users"].iter().chain(path).copied());
    match wanted {
        Call::List => {
            let mut users: Vec<Value> = Vec::new();
            loop {
                let after = users.last().and_then(|user| user["name"].as_str());
                let page: Value = call(request(Method::GET, &[])?.query(&[("after", after)])).await?;
                match page["users"].as_array().filter(|page| !page.is_empty()) {
                    Some(page) => users.extend_from_slice(page),
                    None => return Ok(users.into()),
                }
            }
        }
        Call::Add(new) => call(request(Method::POST, &[])?.json(&new)).await,
        Call::Show(name) => call(request(Method::GET, &[name])?).await,
        Call::Change(name, change) => call(request(Method::PATCH, &[name])?.json(&change)).await,
        Call::Delete(name) => send(request(Method::DELETE, &[name])?).await.map(|_| Value::Null),
        Call::Tokens(name) => {
            Ok(call::<Value>(request(Method::GET, &[name, "tokens"])?).await?["tokens"].clone())
        }
        Call::AddToken(name, new) => call(request(Method::POST, &[name, "tokens"])?.json(&new)).await,
        Call::DeleteToken(name, token) => {
            send(request(Method::DELETE, &[name, "tokens", token])?).await.map(|_| Value::Null)
        }
    }
}
