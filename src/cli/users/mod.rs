//! `triplewire user` and `triplewire token`.

mod place;

use std::io::{self, Write};
use std::num::{NonZeroU32, NonZeroU64};
use std::process::ExitCode;

use clap::Subcommand;
use serde_json::Value;

use self::place::Call;
use super::Failure;
use super::credentials::new_password;
use super::stopped::PlaceArgs;
use crate::broker::access::{NewToken, NewUser, Permissions, Quotas, UserChange};
use crate::graph::topic::normalize_filter;

#[derive(Subcommand)]
pub(super) enum UserCommand {
    /// Add a user; the password is asked for, or read from standard input
    Add {
        #[command(flatten)]
        user: Named,
        /// For one who signs in with tokens or a certificate
        #[arg(long)]
        no_password: bool,
        #[command(flatten)]
        permissions: PermissionArgs,
        #[command(flatten)]
        quotas: QuotaArgs,
    },
    /// Print each user as a line of JSON
    List(PlaceArgs),
    /// Print one user
    Show(Named),
    /// Give a user more permissions
    #[command(mut_group("PermissionArgs", |group| group.required(true)))]
    Grant {
        #[command(flatten)]
        user: Named,
        #[command(flatten)]
        permissions: PermissionArgs,
    },
    /// Take permissions away, by the filters that granted them
    #[command(mut_group("PermissionArgs", |group| group.required(true)))]
    Revoke {
        #[command(flatten)]
        user: Named,
        #[command(flatten)]
        permissions: PermissionArgs,
    },
    /// Set a user's password, which is asked for, or read from standard input
    Password {
        #[command(flatten)]
        user: Named,
        /// Remove the password
        #[arg(long)]
        no_password: bool,
    },
    /// Set a user's quotas; one that is not given becomes the broker's default
    Quota {
        #[command(flatten)]
        user: Named,
        #[command(flatten)]
        quotas: QuotaArgs,
    },
    /// Delete a user, with their tokens and subscriptions
    Delete(Named),
}

#[derive(Subcommand)]
pub(super) enum TokenCommand {
    /// Make a token and print it, which is the only time that it is shown
    Add {
        #[command(flatten)]
        user: Named,
        /// What to call the token
        #[arg(value_name = "NAME")]
        token: String,
        /// How long it is good for [default: until it is deleted]
        #[arg(long, value_name = "SECONDS")]
        expires_in: Option<NonZeroU64>,
    },
    /// Print each of a user's tokens as a line of JSON, without its secret
    List(Named),
    /// Revoke a token
    Delete {
        #[command(flatten)]
        user: Named,
        /// What the token is called
        #[arg(value_name = "NAME")]
        token: String,
    },
}

#[derive(clap::Args)]
pub(super) struct Named {
    /// The user's name
    #[arg(value_name = "USER")]
    name: String,
    #[command(flatten)]
    place: PlaceArgs,
}

#[derive(clap::Args)]
pub(super) struct PermissionArgs {
    /// Publishing to these topics; like the next three, it may be repeated
    #[arg(long, value_name = "FILTER", value_parser = normalize_filter)]
    publish: Vec<String>,
    /// Seeing these topics' events
    #[arg(long, value_name = "FILTER", value_parser = normalize_filter)]
    subscribe: Vec<String>,
    /// Making these topics
    #[arg(long, value_name = "FILTER", value_parser = normalize_filter)]
    create: Vec<String>,
    /// Everything on these topics
    #[arg(long, value_name = "FILTER", value_parser = normalize_filter)]
    administer: Vec<String>,
    /// Administering the whole broker, as --administer '/#'
    #[arg(long)]
    admin: bool,
}

impl From<PermissionArgs> for Permissions {
    fn from(PermissionArgs { publish, subscribe, create, mut administer, admin }: PermissionArgs) -> Self {
        administer.extend(admin.then(|| "/#".into()));
        Self { publish, subscribe, create, administer }
    }
}

#[derive(clap::Args)]
pub(super) struct QuotaArgs {
    /// The most events that the user may publish each second
    #[arg(long, value_name = "N")]
    event_rate: Option<NonZeroU32>,
    /// The most subscriptions and live streams that the user may have
    #[arg(long, value_name = "N")]
    subscriptions: Option<u32>,
}

impl From<QuotaArgs> for Quotas {
    fn from(QuotaArgs { event_rate, subscriptions }: QuotaArgs) -> Self {
        Self { event_rate, subscriptions }
    }
}

pub(super) fn user(command: UserCommand) -> Result<ExitCode, Failure> {
    let password = |user: &Named, is_none: bool| (!is_none).then(|| new_password(&user.name)).transpose();
    let change = |user: Named, change| user.place.call(Call::Change(&user.name, change));
    let unchanged = UserChange::default();
    print(match command {
        UserCommand::Add { user, no_password, permissions, quotas } => {
            let (password, permissions, quotas) =
                (password(&user, no_password)?, permissions.into(), quotas.into());
            user.place.call(Call::Add(NewUser { name: user.name, password, permissions, quotas }))
        }
        UserCommand::List(place) => place.call(Call::List),
        UserCommand::Show(user) => user.place.call(Call::Show(&user.name)),
        UserCommand::Grant { user, permissions } => {
            change(user, UserChange { grant: Some(permissions.into()), ..unchanged })
        }
        UserCommand::Revoke { user, permissions } => {
            change(user, UserChange { revoke: Some(permissions.into()), ..unchanged })
        }
        UserCommand::Password { user, no_password } => {
            let password = Some(password(&user, no_password)?);
            change(user, UserChange { password, ..unchanged })
        }
        UserCommand::Quota { user, quotas } => {
            change(user, UserChange { quotas: Some(quotas.into()), ..unchanged })
        }
        UserCommand::Delete(user) => user.place.call(Call::Delete(&user.name)),
    }?)
}

pub(super) fn token(command: TokenCommand) -> Result<ExitCode, Failure> {
    print(match command {
        TokenCommand::Add { user, token, expires_in } => {
            let made = user.place.call(Call::AddToken(&user.name, NewToken { name: token, expires_in }))?;
            made.into_iter().map(|made| made["token"].clone()).collect()
        }
        TokenCommand::List(user) => user.place.call(Call::Tokens(&user.name))?,
        TokenCommand::Delete { user, token } => user.place.call(Call::DeleteToken(&user.name, &token))?,
    })
}

fn print(lines: Vec<Value>) -> Result<ExitCode, Failure> {
    for line in lines {
        let text = line.as_str().map_or_else(|| line.to_string(), str::to_owned);
        writeln!(io::stdout(), "{text}").map_err(Failure::output)?;
    }
    Ok(ExitCode::SUCCESS)
}
