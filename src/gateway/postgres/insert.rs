//! Writing the bindings of a `SELECT` as rows.
//!
//! No statement is prepared, since the crate would then follow a stranger's descriptions of types to any depth.

use std::error::Error as StdError;
use std::sync::Arc;

use bytes::BytesMut;
use oxrdf::Term;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Error};

use super::session::{Session, describe, time_limit};
use super::{NAME, SCHEMES, Table, checked, name_in, quoted};
use crate::broker::Broker;
use crate::broker::gateways::{Outgoing, Outlet, Unsent};
use crate::broker::peers::Refusal;
use crate::gateway::address::{Address, Server, conceal};
use crate::gateway::outlets::{Context, Outlets, Target};
use crate::graph::vocab::tw;
use crate::matcher::Bindings;
use crate::pattern::Subscription;
use crate::store::Uid;

/// Of one statement. The protocol counts them in 16 bits.
const MOST_PARAMETERS: usize = 10_000;
/// The SQLSTATEs that are about the values: data, constraints, a view's check, a size, and a trigger's `RAISE` and `ASSERT`.
const FAULTS_OF_ROWS: [&str; 6] = ["22", "23", "44", "54000", "P0001", "P0004"];
const UID_CHARS: usize = 2 * Uid::BYTES;

pub(super) struct Insert {
    table: Table,
    uid_column: Option<String>,
    ignores_conflicts: bool,
}

/// What one event gives.
struct Rows<'a> {
    /// Its place in the try.
    index: usize,
    uid: String,
    bindings: &'a Bindings,
}

/// A parameter that the server reads as it would a literal, whatever the column's type.
#[derive(Debug)]
struct Text<'a>(Option<&'a str>);

impl Insert {
    pub(super) fn outlet(
        subscription: &Subscription,
        outlets: Arc<Outlets>,
    ) -> Result<Arc<dyn Outlet>, String> {
        let (table, mut options) = Table::at(Address::of_destination(subscription, SCHEMES)?)?;
        let uid_column = name_in(&mut options, "uid_column")?;
        let ignores_conflicts = options.choice("on_conflict", &[("report", false), ("ignore", true)])?;
        options.finish()?;

        let pattern = subscription.accepted_pattern().map_err(|error| error.to_string())?;
        let variables = pattern.query().map(|query| query.variables()).unwrap_or_default();
        if variables.is_empty() {
            return Err("PostgreSQL needs a `SELECT` in `sparql`, whose variables name the columns".into());
        }
        variables.iter().try_for_each(|name| checked(&format!("?{name}"), name).map(drop))?;
        if uid_column.as_deref().is_some_and(|column| variables.contains(&column)) {
            return Err("`uid_column` names a column that the `SELECT` fills".into());
        }
        let has_headers = subscription.headers().next().is_some();
        if pattern.transform().is_some() || has_headers || subscription.reply_to().is_some() {
            return Err(
                "a row is only the bindings, so it takes no `transform`, `headers` or `reply_to`".into()
            );
        }
        if outlets.sources_at(&table.server).iter().any(|source| table.may_be(&source.followed)) {
            return Err(
                "a source of this broker reads that table, so its rows would come back as events".into()
            );
        }
        Ok(outlets.to(Self { table, uid_column, ignores_conflicts: ignores_conflicts.unwrap_or(false) }))
    }

    /// One transaction. Events that are refused together are tried again by halves, until the culprits stand alone.
    async fn write(
        &self,
        session: &Session,
        all: &[Rows<'_>],
        broker: &Broker,
    ) -> Result<Vec<Refusal>, Error> {
        let (client, time_limit) = (&session.client, time_limit(broker));
        // A constraint that waited for the commit would not say whose rows broke it.
        let begin = format!(
            "BEGIN; SET LOCAL {time_limit}; SET LOCAL client_min_messages = error; SET CONSTRAINTS ALL IMMEDIATE; SAVEPOINT s"
        );
        client.batch_execute(&begin).await?;
        // A backlog keeps the variables of the query that matched it.
        let mut left: Vec<_> =
            all.chunk_by(|a, b| a.bindings.variables == b.bindings.variables).rev().collect();
        let mut refused = Vec::new();
        while let Some(events) = left.pop() {
            match self.insert(session, events).await {
                Ok(()) if left.is_empty() => {}
                Ok(()) => client.batch_execute("RELEASE s; SAVEPOINT s").await?,
                Err(error) if is_about_the_rows(&error) => {
                    client.batch_execute("ROLLBACK TO s").await?;
                    match events.split_at(events.len() / 2) {
                        ([], [only]) => {
                            // Cut short at once, since there may be many, and each may be long.
                            let detail = conceal(&describe(error), Some(&self.table.server.login));
                            refused.push(Refusal { index: only.index, detail });
                        }
                        (first, second) => left.extend([second, first]),
                    }
                }
                Err(error) => return Err(error),
            }
        }
        client.batch_execute("COMMIT").await.map(|()| refused)
    }

    /// There is at least one event, and all have the same variables.
    async fn insert(&self, session: &Session, events: &[Rows<'_>]) -> Result<(), Error> {
        let variables = Vec::from_iter(events[0].bindings.variables.iter().map(|variable| variable.as_str()));
        let columns = Vec::from_iter(variables.iter().copied().chain(self.uid_column.as_deref()).map(quoted));
        let mut values = Vec::new();
        for Rows { uid, bindings, .. } in events {
            for (row, terms) in bindings.rows.iter().enumerate() {
                let is_null = |term: &Option<Term>| matches!(term, Some(Term::NamedNode(iri)) if iri.as_str() == tw::NULL);
                let cells = variables.iter().zip(terms);
                values.extend(
                    cells.map(|(variable, term)| {
                        Text(bindings.value(row, variable).filter(|_| !is_null(term)))
                    }),
                );
                values.extend(self.uid_column.as_ref().map(|_| Text(Some(uid))));
            }
        }
        for values in values.chunks((MOST_PARAMETERS / columns.len()).max(1) * columns.len()) {
            let statement = self.statement(&columns, values.len() / columns.len());
            let parameters =
                Vec::from_iter(values.iter().map(|it| (it as &(dyn ToSql + Sync), Type::UNKNOWN)));
            session.renew_ration(values.iter().filter_map(|it| it.0).map(str::len).max().unwrap_or(0));
            session.client.execute_typed(&statement, &parameters).await?;
        }
        Ok(())
    }

    /// The server blames the row if the column cannot hold a uid, as a `uuid` cannot. But no event is at fault then.
    async fn check_uid_column(&self, client: &Client) -> Result<(), String> {
        let Some(column) = &self.uid_column else { return Ok(()) };
        // A length is stored with 4 added.
        let misfits = format!(
            "SELECT 1 FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = $1::regclass AND attname = $2 \
            AND (typcategory <> 'S' OR greatest(atttypmod, typtypmod) - 4 BETWEEN 0 AND {UID_CHARS} - 1)"
        );
        let table = self.table.in_sql();
        let found = client.execute_typed(&misfits, &[(&table, Type::TEXT), (column, Type::TEXT)]).await;
        match found.map_err(describe)? {
            0 => Ok(()),
            _ => Err(format!(
                "the column {} must be `text`, since a uid has {UID_CHARS} characters",
                quoted(column)
            )),
        }
    }

    fn statement(&self, columns: &[String], rows: usize) -> String {
        let width = columns.len();
        let row =
            |row: usize| Vec::from_iter((1..=width).map(|at| format!("${}", row * width + at))).join(",");
        let (columns, rows) = (columns.join(","), Vec::from_iter((0..rows).map(row)).join("),("));
        let ending = if self.ignores_conflicts { " ON CONFLICT DO NOTHING" } else { "" };
        format!("INSERT INTO {} ({columns}) VALUES ({rows}){ending}", self.table.in_sql())
    }
}

impl Target for Insert {
    type Connection = Session;
    const SYSTEM: &'static str = NAME;

    fn server(&self) -> &Server {
        &self.table.server
    }

    fn session(&self) -> String {
        self.table.database.clone()
    }

    async fn connect(&self, broker: &Arc<Broker>) -> Result<Session, String> {
        Session::open(broker, &self.table).await
    }

    async fn send(
        &self,
        session: &mut Session,
        messages: &[Outgoing],
        context: Context<'_>,
    ) -> Result<Vec<Refusal>, Unsent> {
        let (mut all, mut refused) = (Vec::new(), Vec::new());
        for (index, message) in messages.iter().enumerate() {
            match message.rows.as_ref().filter(|rows| !rows.variables.is_empty()) {
                Some(bindings) => all.push(Rows { index, uid: message.uid.to_string(), bindings }),
                None => refused
                    .push(Refusal { index, detail: "the query that matched it was no `SELECT`".into() }),
            }
        }
        refused.extend(self.write(session, &all, context.broker).await.map_err(describe)?);
        if refused.len() == messages.len() {
            self.check_uid_column(&session.client).await?;
        }
        Ok(refused)
    }
}

fn is_about_the_rows(error: &Error) -> bool {
    error.code().is_some_and(|state| FAULTS_OF_ROWS.iter().any(|start| state.code().starts_with(start)))
}

impl ToSql for Text<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn StdError + Sync + Send>> {
        let Some(text) = self.0 else { return Ok(IsNull::Yes) };
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
