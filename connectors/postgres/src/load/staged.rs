//! Writing by key: rows are copied to a temporary table, and one statement applies them.

use longshore_database::driver::{Change, Dialect, Keyed, Tally};
use longshore_database::{TableColumn, TableId, column_list};
use longshore_model::{DataType, Result};
use tokio_postgres::types::Type;

use crate::connection::{Connection, Failure};
use crate::types;

const STAGE: &str = "longshore_stage";
const POSITION: &str = "\"longshore position\"";
/// Below this the planner's guess from the table's size will do.
const LEAST_ROWS_TO_ANALYZE: u64 = 5_000;
/// How many staged rows are looked up to learn whether most of them are updates.
const SAMPLE_ROWS: f32 = 100.0;

pub fn table() -> TableId {
    TableId { schema: Some("pg_temp".to_owned()), name: STAGE.to_owned() }
}

pub struct Staging {
    pub create: String,
    analyze: String,
    /// It selects what [`Counts`] describes.
    pub apply: String,
    /// For a write that can update.
    update_first: Option<UpdateFirst>,
    only_deletes: bool,
}

/// Another form of the statement, which is faster where many staged rows are updates and few are unchanged. The usual one
/// joins twice with the table, to find the changes and to make them. This one updates in one join, and looks up the rest.
struct UpdateFirst {
    apply: String,
    /// Counts the rows of a sample, and those of them that are new or updated. `$1` is the sample's size in percent.
    sample: String,
    quoted_table: String,
    key_names: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    CompareFirst,
    UpdateFirst,
}

#[derive(Clone, Copy, PartialEq)]
enum Join {
    AsPlanned,
    /// The planner would probe a hash table for every row of the table, each time outside the processor's cache. Where the
    /// table is stored in the order of its key, going along the index reads it just as sequentially, and is faster.
    ByIndex,
}

/// What the statement did to the staged rows.
pub struct Applied {
    pub tally: Tally,
    /// Whether it updated or deleted fewer rows than it had found.
    pub is_short: bool,
    /// New rows that the server has not counted as inserted. They are in no count of `tally`.
    pub not_inserted: u64,
}

/// The select list of the statement. Each is an expression.
struct Counts {
    inserted: String,
    /// Staged rows that were meant to be inserted.
    new: String,
    updated: String,
    deleted: String,
    /// Rows of the table that were found and then not changed. For a deletion, staged rows that found only such.
    missed: String,
    /// An array of positions.
    absent: String,
}

impl Counts {
    fn none() -> Self {
        let zero = || "0::bigint".to_owned();
        let absent = "'{}'::bigint[]".to_owned();
        Self { inserted: zero(), new: zero(), updated: zero(), deleted: zero(), missed: zero(), absent }
    }
}

impl Staging {
    pub const EMPTY: &str = "TRUNCATE pg_temp.longshore_stage RESTART IDENTITY";

    pub fn new(keyed: &Keyed, dialect: &dyn Dialect) -> Self {
        let target = dialect.table(&keyed.table.id);
        let stage = dialect.table(&table());
        let keys = column_list(dialect, keyed.keys.iter().map(|key| &keyed.columns[*key]));
        let mut create = format!(
            "DROP TABLE IF EXISTS {stage}; CREATE TEMPORARY TABLE {STAGE} AS SELECT {} FROM {target} WITH NO DATA",
            column_list(dialect, &keyed.columns)
        );
        if keyed.change != Change::Upsert {
            create += &format!(
                "; ALTER TABLE {stage} ADD {POSITION} bigint GENERATED ALWAYS AS IDENTITY (MINVALUE 0 START 0 CACHE 1000)"
            );
        }
        // A tenth of the usual sample tells enough about a key.
        for key in &keyed.keys {
            let name = dialect.quote(&keyed.columns[*key].column.name);
            create += &format!("; ALTER TABLE {stage} ALTER {name} SET STATISTICS 10");
        }
        let can_update = keyed.compared().next().is_some();
        Self {
            create,
            analyze: format!("ANALYZE {stage} ({keys})"),
            apply: apply(keyed, dialect, &target, &stage, &keys, Order::CompareFirst),
            update_first: can_update.then(|| UpdateFirst::new(keyed, dialect, &target, &stage, &keys)),
            only_deletes: keyed.change == Change::Delete,
        }
    }

    pub fn run(&self, connection: &mut Connection, rows: u64) -> Result<Applied, Failure> {
        let mut chosen = None;
        if rows >= LEAST_ROWS_TO_ANALYZE {
            connection.script(&self.analyze)?;
            if let Some(update_first) = &self.update_first {
                chosen = update_first.suitable_join(connection, rows)?.map(|join| (&update_first.apply, join));
            }
        }
        let (apply, join) = chosen.unwrap_or((&self.apply, Join::AsPlanned));
        if join == Join::ByIndex {
            connection.script("SET LOCAL enable_hashjoin = off")?;
        }
        let row = connection.query(apply, &[])?.pop();
        if join == Join::ByIndex {
            connection.script("SET LOCAL enable_hashjoin = on")?;
        }
        let row = row.ok_or_else(|| longshore_model::Error::internal("a keyed write has no counts"))?;
        let count = |name| row.get::<i64>(name).map(i64::unsigned_abs);
        let inserted = count("inserted")?;
        let updated = count("updated")?;
        let deleted = count("deleted")?;
        let absent: Vec<_> =
            row.get::<Vec<i64>>("absent")?.into_iter().map(|row| row.unsigned_abs() as usize).collect();
        let new = count("new")?;
        let missed = count("missed")?;
        // The rest were found with the values that they bring, but for those that the statement missed.
        let rest = rows.saturating_sub(new + updated + absent.len() as u64);
        let skipped = missed.min(rest);
        let unchanged = if self.only_deletes { 0 } else { rest - skipped };
        let tally = Tally { inserted, updated, unchanged, skipped, deleted, affected: 0, absent };
        Ok(Applied { tally, is_short: missed > 0, not_inserted: new.saturating_sub(inserted) })
    }
}

impl UpdateFirst {
    fn new(keyed: &Keyed, dialect: &dyn Dialect, target: &str, stage: &str, key_list: &str) -> Self {
        let Clauses { same_key, is_new, differs, .. } = Clauses::new(keyed, dialect);
        let sample = format!(
            "SELECT count(*) AS sampled, count(*) FILTER (WHERE {is_new}) AS new, \
             count(*) FILTER (WHERE NOT {is_new} AND ({differs})) AS updated \
             FROM {stage} s TABLESAMPLE BERNOULLI ($1) REPEATABLE (0) LEFT JOIN {target} t ON {same_key}"
        );
        Self {
            apply: apply(keyed, dialect, target, stage, key_list, Order::UpdateFirst),
            sample,
            quoted_table: target.to_owned(),
            key_names: keyed.keys.iter().map(|key| keyed.columns[*key].column.name.clone()).collect(),
        }
    }

    /// `None` unless this form suits. It would not notice if only some rows of a key were updated, and its lookups need an index.
    fn suitable_join(&self, connection: &mut Connection, rows: u64) -> Result<Option<Join>, Failure> {
        let table_and_keys = [(&self.quoted_table as _, Type::TEXT), (&self.key_names as _, Type::TEXT_ARRAY)];
        if connection.query(sql!("independent_keys"), &table_and_keys)?.is_empty() {
            return Ok(None);
        }
        let percent = 100.0 * SAMPLE_ROWS / rows as f32;
        let Some(counts) = connection.query(&self.sample, &[(&percent, Type::FLOAT4)])?.pop() else { return Ok(None) };
        let sampled: i64 = counts.get("sampled")?;
        let updated: i64 = counts.get("updated")?;
        let unchanged = sampled - updated - counts.get::<i64>("new")?;
        if updated <= unchanged || updated < sampled / 5 {
            return Ok(None);
        }
        // With new rows among them, the rest of the statement needs its hash join.
        let is_in_order = updated == sampled && !connection.query(sql!("is_in_key_order"), &table_and_keys)?.is_empty();
        Ok(Some(if is_in_order { Join::ByIndex } else { Join::AsPlanned }))
    }
}

/// Pieces of SQL in which `t` is the table, and `s` the staged rows or a part of them.
struct Clauses {
    same_key: String,
    /// It holds where an outer join has found no row of the table.
    is_new: String,
    differs: String,
    /// It is empty if all columns are keys.
    sets: String,
}

impl Clauses {
    fn new(keyed: &Keyed, dialect: &dyn Dialect) -> Self {
        let Keyed { columns, keys, .. } = keyed;
        let name = |column: &TableColumn| dialect.quote(&column.column.name);
        let join = |columns: &[&TableColumn], item: &dyn Fn(&TableColumn, &str) -> String, between: &str| {
            columns.iter().map(|column| item(column, &name(column))).collect::<Vec<_>>().join(between)
        };
        let values: Vec<_> = keyed.values().map(|at| &columns[at]).collect();
        let compared: Vec<_> = keyed.compared().map(|at| &columns[at]).collect();
        let keys: Vec<_> = keys.iter().map(|at| &columns[*at]).collect();
        Self {
            same_key: join(&keys, &|_, name| format!("t.{name} = s.{name}"), " AND "),
            is_new: format!("t.{} IS NULL", name(keys[0])),
            differs: if compared.is_empty() { "false".to_owned() } else { join(&compared, &difference, " OR ") },
            sets: join(&values, &|_, name| format!("{name} = s.{name}"), ", "),
        }
    }
}

fn apply(keyed: &Keyed, dialect: &dyn Dialect, target: &str, stage: &str, key_list: &str, order: Order) -> String {
    let Keyed { change, columns, .. } = keyed;
    let Clauses { same_key, is_new, differs, sets } = Clauses::new(keyed, dialect);
    let list = column_list(dialect, columns);
    let insert = |rows: &str| {
        format!("INSERT INTO {target} ({list}) OVERRIDING SYSTEM VALUE SELECT {list} FROM {rows} RETURNING 1")
    };
    let positions = |rows: &str| format!("ARRAY(SELECT {POSITION} FROM {rows} ORDER BY 1)");
    let count = |rows: &str| format!("(SELECT count(*) FROM {rows})");
    let firsts = format!("(SELECT DISTINCT ON ({key_list}) * FROM {stage} ORDER BY {key_list}, {POSITION}) s");
    let lacks_key = format!("NOT EXISTS (SELECT FROM {target} t WHERE {same_key})");

    let only_insert = |rows: &str| {
        let parts =
            vec![format!("news AS MATERIALIZED (SELECT * FROM {rows})"), format!("added AS ({})", insert("news"))];
        (parts, Counts { inserted: count("added"), new: count("news"), ..Counts::none() })
    };

    let (parts, Counts { inserted, new, updated, deleted, missed, absent }) = match change {
        Change::Delete => {
            let not_in = |part: &str| format!("NOT EXISTS (SELECT FROM {part} WHERE {part}.{POSITION} = s.{POSITION})");
            let parts = vec![
                format!("firsts AS MATERIALIZED (SELECT * FROM {firsts})"),
                format!("gone AS (DELETE FROM {target} t USING firsts s WHERE {same_key} RETURNING s.{POSITION})"),
                format!("unmatched AS MATERIALIZED (SELECT * FROM firsts s WHERE {})", not_in("gone")),
                format!("missed AS (SELECT {POSITION} FROM unmatched s WHERE NOT {lacks_key})"),
            ];
            let absent = positions(&format!("{stage} s WHERE {} AND {}", not_in("gone"), not_in("missed")));
            (parts, Counts { deleted: count("gone"), missed: count("missed"), absent, ..Counts::none() })
        }
        Change::InsertNew => only_insert(&format!("{firsts} WHERE {lacks_key} ORDER BY {POSITION}")),
        Change::Upsert if sets.is_empty() => only_insert(&format!("{stage} s WHERE {lacks_key}")),
        Change::Update | Change::Upsert => {
            let found = count("news WHERE NOT \"longshore new\"");
            let (mut parts, counts) = match order {
                Order::CompareFirst => {
                    // The one pass over all rows. The others see only those that change something.
                    let news = format!(
                        "news AS MATERIALIZED (SELECT s.*, s.ctid AS \"longshore row\", {is_new} AS \"longshore new\" \
                         FROM {stage} s LEFT JOIN {target} t ON {same_key} WHERE {is_new} OR {differs})"
                    );
                    let changed = format!(
                        "changed AS (UPDATE {target} t SET {sets} FROM news s WHERE NOT s.\"longshore new\" \
                         AND {same_key} AND ({differs}) RETURNING s.\"longshore row\")"
                    );
                    let updated = "(SELECT count(DISTINCT \"longshore row\") FROM changed)".to_owned();
                    let missed = format!("{found} - {}", count("changed"));
                    (vec![news, changed], Counts { updated, missed, ..Counts::none() })
                }
                Order::UpdateFirst => {
                    let changed = format!(
                        "changed AS (UPDATE {target} t SET {sets} FROM {stage} s WHERE {same_key} AND ({differs}) \
                         RETURNING s.ctid AS \"longshore row\")"
                    );
                    let rest = format!(
                        "rest AS MATERIALIZED (SELECT * FROM {stage} s WHERE (SELECT count(*) FROM changed) < (SELECT count(*) FROM {stage}) \
                         AND NOT EXISTS (SELECT FROM changed WHERE changed.\"longshore row\" = s.ctid))"
                    );
                    // The OFFSET makes it look up each key. For want of statistics it would hash the whole table.
                    let news = format!(
                        "news AS MATERIALIZED (SELECT s.*, {is_new} AS \"longshore new\" FROM rest s LEFT JOIN LATERAL \
                         (SELECT {list} FROM {target} t WHERE {same_key} OFFSET 0) t ON true WHERE {is_new} OR {differs})"
                    );
                    (vec![changed, rest, news], Counts { updated: count("changed"), missed: found, ..Counts::none() })
                }
            };
            let new = "news WHERE \"longshore new\"";
            if *change == Change::Update {
                (parts, Counts { absent: positions(new), ..counts })
            } else {
                parts.push(format!("added AS ({})", insert(new)));
                (parts, Counts { inserted: count("added"), new: count(new), ..counts })
            }
        }
    };
    // The new rows are counted before they are inserted, so that no search for a key has to pass over them.
    format!(
        "WITH {}\nSELECT {updated} AS updated, {new} AS new, {inserted} AS inserted, {deleted} AS deleted, \
         {missed} AS missed, {absent} AS absent",
        parts.join(",\n")
    )
}

/// Some types have no equality, and that of others overlooks what a user would see, as a caseless collation does.
fn difference(TableColumn { column, .. }: &TableColumn, name: &str) -> String {
    let exactly = match column.data_type {
        _ if types::native(column).is_some() => "::text COLLATE \"C\"",
        DataType::AnyDecimal => "::text",
        data_type if data_type.is_text() => " COLLATE \"C\"",
        _ => "",
    };
    format!("t.{name}{exactly} IS DISTINCT FROM s.{name}{exactly}")
}
