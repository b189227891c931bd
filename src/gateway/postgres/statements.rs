//! The SQL that reads an outbox and clears it, made to fit the table.

use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::session::describe;
use super::{Table, name_in, quoted};
use crate::gateway::inlet::BATCH_BYTES;
use crate::gateway::options::Options;

const PAYLOAD: &str = "payload";
/// A longer key, id, media type or object of headers is cut off here.
const MOST_LABEL_CHARS: usize = 64 << 10;
/// One version of one row. So a row that is changed after it was read is not cleared, and is read again.
const VERSION: &str = "concat_ws(' ', t.tableoid, t.ctid, t.xmin)";
const PRIMARY_KEY: &str = "SELECT a.attname::text \
    FROM pg_index i, unnest(i.indkey::int2[]) WITH ORDINALITY k (attnum, place), pg_attribute a \
    WHERE i.indrelid = $1::regclass AND i.indisprimary AND k.place <= i.indnkeyatts \
    AND a.attrelid = i.indrelid AND a.attnum = k.attnum ORDER BY k.place";

/// Those that the options name.
pub(super) struct Columns {
    payload: Option<String>,
    id: Option<String>,
    content_type: Option<String>,
    headers: Option<String>,
    order: Option<String>,
    done: Option<String>,
}

pub(super) struct Statements {
    /// Takes the most rows. Gives each one's `place`, `version`, `key`, `xmin`, `id`, `content_type`, `headers`, `is_null`
    /// and, unless it is too large, `body`.
    pub(super) read: String,
    /// Takes the places and the versions.
    pub(super) clear: String,
    /// That of the column which is the body.
    pub(super) body_type: Type,
}

impl Columns {
    pub(super) fn take(options: &mut Options) -> Result<Self, String> {
        Ok(Self {
            payload: name_in(options, "payload_column")?,
            id: name_in(options, "id_column")?,
            content_type: name_in(options, "content_type_column")?,
            headers: name_in(options, "headers_column")?,
            order: name_in(options, "order_column")?,
            done: name_in(options, "done_column")?,
        })
    }

    pub(super) async fn fit(
        &self,
        client: &Client,
        table: &Table,
        most_bytes: usize,
    ) -> Result<Statements, String> {
        let name = table.in_sql();
        let described = client.prepare(&format!("SELECT * FROM {name}")).await.map_err(describe)?;
        let all = Vec::from_iter(described.columns().iter().map(|it| (it.name(), it.type_())));
        let type_of = |name: &str| all.iter().find(|it| it.0 == name).map(|it| it.1.clone());
        let named = [&self.payload, &self.id, &self.content_type, &self.headers, &self.order, &self.done];
        if let Some(missing) = named.into_iter().flatten().find(|name| type_of(name).is_none()) {
            return Err(format!("the table has no column {}", quoted(missing)));
        }
        let keys = client.query_typed(PRIMARY_KEY, &[(&name, Type::TEXT)]).await.map_err(describe)?;
        let keys: Result<Vec<_>, _> = keys.iter().map(|row| row.try_get(0).map(column)).collect();
        let keys = Some(keys.map_err(describe)?).filter(|keys| !keys.is_empty());
        let keys = keys.ok_or("the table has no primary key")?.join(", ");

        let payload = self.payload.as_deref().unwrap_or(PAYLOAD);
        let size_of = |name: &str| format!("coalesce(pg_column_size({}), 0)::bigint", column(name));
        let (body, stored, is_null, body_type) = match (type_of(payload), column(payload)) {
            (Some(kind), it) => {
                let body =
                    if kind == Type::BYTEA { it.clone() } else { format!("convert_to({it}::text, 'UTF8')") };
                (body, size_of(payload), format!("{it} IS NULL"), kind)
            }
            (None, _) => {
                let stored = Vec::from_iter(all.iter().map(|it| size_of(it.0))).join(" + ");
                ("convert_to(row_to_json(t.*)::text, 'UTF8')".into(), stored, "false".into(), Type::JSON)
            }
        };
        let (is_pending, clearing) = self.clearing(&name, self.done.as_deref().and_then(type_of))?;
        let order = self.order.as_deref().map(|name| format!("{}, ", column(name))).unwrap_or_default();
        let [id, content_type, headers] = [&self.id, &self.content_type, &self.headers].map(|name| {
            format!("left({}::text, {MOST_LABEL_CHARS})", name.as_deref().map_or("NULL".into(), column))
        });
        // The size as stored is known without reading the value. The rows end once there are enough bytes before one.
        let read = format!(
            "SELECT place, version, key, xmin, id, content_type, headers, is_null, \
                CASE WHEN octet_length(body) <= {most_bytes} THEN body END AS body \
            FROM (SELECT *, sum(octet_length(body)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes \
                FROM (SELECT t.ctid::text AS place, {VERSION} AS version, t.xmin::text AS xmin, \
                    left(concat_ws(',', {keys}), {MOST_LABEL_CHARS}) AS key, {id} AS id, \
                    {content_type} AS content_type, {headers} AS headers, {is_null} AS is_null, \
                    CASE WHEN {stored} <= {most_bytes} THEN {body} END AS body \
                FROM {name} t WHERE {is_pending} ORDER BY {order}{keys} LIMIT $1) oldest) counted \
            WHERE coalesce(bytes, 0) < {BATCH_BYTES}"
        );
        let clear = format!("{clearing} WHERE t.ctid = ANY ($1::tid[]) AND {VERSION} = ANY ($2)");
        Ok(Statements { read, clear, body_type })
    }

    /// The condition on a row that is yet to be brought, and the start of the statement that ends that.
    fn clearing(&self, table: &str, done_type: Option<Type>) -> Result<(String, String), String> {
        let Some((done, kind)) = self.done.as_deref().zip(done_type) else {
            return Ok(("true".into(), format!("DELETE FROM {table} t")));
        };
        let (test, value) = match kind {
            Type::BOOL => ("IS NOT TRUE", "true"),
            Type::TIMESTAMP | Type::TIMESTAMPTZ => ("IS NULL", "now()"),
            _ => return Err("`done_column` must name a boolean or a timestamp".into()),
        };
        Ok((format!("{} {test}", column(done)), format!("UPDATE {table} t SET {} = {value}", quoted(done))))
    }
}

fn column(name: &str) -> String {
    format!("t.{}", quoted(name))
}
