//! PostgreSQL: the rows of an outbox table come in, and the bindings of a `SELECT` go out as rows.

mod insert;
mod outbox;
mod session;
mod statements;

use self::insert::Insert;
use self::outbox::Outbox;
use super::address::{Address, Scheme, Server, is_loopback};
use super::options::Options;
use super::systems::System;

const NAME: &str = "postgres";
const SCHEMES: &[Scheme] = &[
    Scheme { name: "postgres", port: 5432, is_tls: false },
    Scheme { name: "postgresql", port: 5432, is_tls: false },
];

pub(super) const SYSTEM: System = System {
    name: NAME,
    schemes: SCHEMES,
    source: Some(|from, options| Ok(Box::new(Outbox::new(from, options)?))),
    outlet: Some(Insert::outlet),
};

/// The server cuts a longer name short, which could make it another's.
const MOST_NAME_BYTES: usize = 63;
/// Those that would go on without TLS, or without checking the server, are missing.
const SSL_MODES: [(&str, bool); 4] =
    [("disable", false), ("require", true), ("verify-ca", true), ("verify-full", true)];

/// What the URL of a source and that of a subscription both name.
struct Table {
    server: Server,
    database: String,
    schema: Option<String>,
    name: String,
}

impl Table {
    /// With the options that are left.
    fn at(Address { mut server, path, mut options }: Address) -> Result<(Self, Options), String> {
        server.refuse_tokens()?;
        let has_keys = server.login.authorities.is_some() || server.login.certificate.is_some();
        let is_here = is_loopback(&server.host);
        server.is_tls = options.choice("sslmode", &SSL_MODES)?.unwrap_or(has_keys || !is_here);
        server.refuse_unused_keys()?;
        // With none, the crate would sign in as whoever runs the broker.
        let user = server.login.user.clone().filter(|user| !user.is_empty()).ok_or("it needs a user")?;
        let table = options.text("table")?.ok_or("it needs a `table`")?;
        let (schema, name) =
            table.split_once('.').map_or((None, &*table), |(schema, name)| (Some(schema), name));
        let schema = schema.map(|schema| checked("table", schema)).transpose()?;
        let database = checked("database", if path.is_empty() { &user } else { &path })?;
        Ok((Self { server, database, schema, name: checked("table", name)? }, options))
    }

    fn in_sql(&self) -> String {
        Vec::from_iter(self.schema.iter().chain([&self.name]).map(|name| quoted(name))).join(".")
    }

    fn shown(&self) -> String {
        Vec::from_iter(self.schema.iter().chain([&self.name]).map(String::as_str)).join(".")
    }

    /// As a source's address has it.
    fn followed(&self) -> String {
        format!("{}/{}", self.database, self.shown())
    }

    /// Whether it may be the one that a source at the same server follows. With no schema, a name may mean any.
    fn may_be(&self, followed: &str) -> bool {
        let Some(table) = followed.strip_prefix(&format!("{}/", self.database)) else { return false };
        match table.split_once('.') {
            Some((schema, name)) => name == self.name && self.schema.as_ref().is_none_or(|own| own == schema),
            None => table == self.name,
        }
    }
}

fn checked(key: &str, name: &str) -> Result<String, String> {
    if name.contains("{{") {
        return Err(format!("`{key}` cannot have a placeholder"));
    } else if !(1..=MOST_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
        return Err(format!(
            "`{key}` must be a name of 1 to {MOST_NAME_BYTES} bytes, with no control character"
        ));
    }
    Ok(name.to_owned())
}

fn name_in(options: &mut Options, key: &'static str) -> Result<Option<String>, String> {
    options.text(key)?.map(|name| checked(key, &name)).transpose()
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(url: &str) -> Result<Table, String> {
        Table::at(Address::of_source(url, Options::default(), SCHEMES)?).map(|(table, _)| table)
    }

    #[test]
    fn tls_is_the_default_but_on_this_machine() {
        for (rest, is_tls) in [
            ("db.example?table=t", true),
            ("db.example?table=t&sslmode=disable", false),
            ("localhost.example?table=t", true),
            ("localhost?table=t", false),
            ("[::1]:1?table=t", false),
            ("127.0.0.1?table=t&sslmode=require", true),
        ] {
            assert_eq!(table(&format!("postgresql://ada@{rest}")).unwrap().server.is_tls, is_tls, "{rest}");
        }
    }

    #[test]
    fn a_bad_url_is_refused_with_its_cause() {
        for (rest, cause) in [
            ("h/d?table=t", "needs a user"),
            ("ada@h/d", "needs a `table`"),
            ("ada@h/d?table=s.", "1 to 63 bytes"),
            ("ada@h/d?table={{t}}", "placeholder"),
            ("ada@h/d?table=t&sslmode=prefer", "must be one of"),
        ] {
            assert!(table(&format!("postgres://{rest}")).err().expect(rest).contains(cause), "{rest}");
        }
    }

    #[test]
    fn a_name_with_no_schema_may_be_in_any() {
        let own = table("postgres://ada@h?table=s.t").unwrap();
        let followed = ["ada/t", "ada/s.t", "ada/r.t", "ada/u", "other/s.t"];
        assert_eq!(followed.map(|it| own.may_be(it)), [true, true, false, false, false]);
        assert!(table("postgres://ada@h?table=t").unwrap().may_be("ada/r.t"));
    }
}
