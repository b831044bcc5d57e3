//! PostgreSQL.

use longshore_model::{DataType, Result};

use super::{Additions, Ddl, Kind, Phase, Widening, standard_additions};
use crate::catalog::{ask, inspect};
use crate::driver::{Database, Dialect, Reader};
use crate::rules::{about, sql};
use crate::structure::{Catalog, Identity, Structure};
use crate::{Table, TableColumn};

pub struct Postgres;

impl Ddl for Postgres {
    fn kind(&self) -> Kind {
        Kind::Postgres
    }

    fn catalog(&self) -> Option<&'static Catalog> {
        Some(&Catalog {
            indexes: sql!("postgres/structure/indexes"),
            foreign_keys: sql!("postgres/structure/foreign_keys"),
            details: &[sql!("postgres/structure/details")],
            objects: &[sql!("postgres/structure/objects")],
            names: sql!("postgres/structure/names"),
        })
    }

    fn complete(&self, structure: &mut Structure, _: &Table, reader: &mut dyn Reader, _: &dyn Dialect) -> Result<()> {
        for (column, identity) in &mut structure.identities {
            let Some((_, sequence)) = structure.sequences.iter().find(|(own, _)| own == column) else { continue };
            let query = format!("SELECT CAST(last_value AS text), CAST(is_called AS text) FROM {sequence}");
            for [last, is_drawn] in ask(reader, &query)? {
                let step = if is_drawn == "true" { identity.step } else { 0 };
                identity.next = last.parse().map_or(identity.next, |last: i64| last.saturating_add(step));
            }
        }
        Ok(())
    }

    fn schemas(&self) -> Option<&'static str> {
        Some("SELECT CAST(nspname AS text) FROM pg_namespace")
    }

    fn widen(&self, table: &Table, columns: &[Widening], database: &dyn Database) -> Result<Vec<String>> {
        let dialect = database.dialect();
        let collations = inspect(database, &about(sql!("postgres/structure/collations"), &table.id, dialect)?)?;
        let change = |(_, wider): &Widening| {
            let collation = collations.iter().find(|[column, _]| *column == wider.column.name);
            let collation = collation.map(|[_, name]| format!(" COLLATE {name}")).unwrap_or_default();
            format!("ALTER COLUMN {} TYPE {}{collation}", dialect.quote(&wider.column.name), wider.sql_type)
        };
        // One statement rewrites the table at most once.
        let changes = Vec::from_iter(columns.iter().map(change)).join(", ");
        Ok(vec![format!("ALTER TABLE {} {changes}", dialect.table(&table.id))])
    }

    /// One statement drops them all.
    fn around_dropping_a_cycle(&self) -> Option<&'static [[&'static str; 2]]> {
        Some(&[])
    }

    fn longest_name(&self) -> usize {
        63
    }

    fn names_constraints_by_table(&self) -> bool {
        true
    }

    fn index_column(&self, column: &TableColumn, dialect: &dyn Dialect) -> Option<String> {
        (column.sql_type != "json").then(|| dialect.quote(&column.column.name))
    }

    /// An integer may refer to a decimal, but not the other way round.
    fn can_refer(&self, child: &TableColumn, parent: &TableColumn) -> bool {
        let [child, parent] = [&child.column, &parent.column];
        child.data_type.family() == parent.data_type.family()
            && child.native == parent.native
            && (child.data_type.is_integer() || !parent.data_type.is_integer())
    }

    fn has_rule(&self, _rule: &str) -> bool {
        true
    }

    fn can_number(&self, table: &Table, position: usize, _identity: &Identity) -> bool {
        let data_type = table.columns[position].column.data_type;
        data_type == DataType::AnyDecimal || data_type.shape().is_some()
    }

    fn string(&self, text: &str, dialect: &dyn Dialect) -> Result<String> {
        let constant = dialect.literal(DataType::Text, text)?;
        let bare = constant.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        Ok(bare.unwrap_or(&constant).to_owned())
    }

    fn additions(&self, table: &Table, additions: &Additions, dialect: &dyn Dialect) -> Result<Vec<(Phase, String)>> {
        let mut statements = standard_additions(self, table, additions, dialect);
        for (column, own) in table.columns.iter().zip(&additions.columns) {
            if let Some(identity) = own.identity {
                statements
                    .extend(numbering(table, column, identity, dialect)?.into_iter().map(|sql| (Phase::Columns, sql)));
            }
        }
        Ok(statements)
    }
}

/// The statements after which `column` goes on from the source's next value, or from past its own greatest.
fn numbering(table: &Table, column: &TableColumn, identity: Identity, dialect: &dyn Dialect) -> Result<Vec<String>> {
    let Identity { next, step, is_always } = identity;
    let table_name = dialect.table(&table.id);
    let name = dialect.quote(&column.column.name);
    let alter = format!("ALTER TABLE {table_name} ALTER COLUMN {name}");
    let options = format!("INCREMENT BY {step} MINVALUE {} START WITH {next}", next.min(1));
    let mut statements = Vec::new();
    if column.column.data_type.is_integer() && !column.column.nullable {
        let when = if is_always { "ALWAYS" } else { "BY DEFAULT" };
        statements.push(format!("{alter} ADD GENERATED {when} AS IDENTITY ({options})"));
    } else {
        // Only an integer that is never NULL can be an identity. The hash keeps long names apart.
        let hash = xxhash_rust::xxh3::xxh3_64(format!("{table_name}.{name}").as_bytes()) >> 32;
        let stem = format!("{}_{}", table.id.name, column.column.name);
        let stem = &stem[..stem.floor_char_boundary(50)];
        let sequence = dialect.table(&crate::TableId { name: format!("{stem}_{hash:08x}_seq"), ..table.id.clone() });
        statements.push(format!("CREATE SEQUENCE {sequence} {options} OWNED BY {table_name}.{name}"));
        statements.push(format!("{alter} SET DEFAULT nextval({})", Postgres.string(&sequence, dialect)?));
    }
    let arguments = [Postgres.string(&table_name, dialect)?, Postgres.string(&column.column.name, dialect)?].join(", ");
    statements.push(format!(
        "SELECT setval(pg_get_serial_sequence({arguments}), CAST(max({name}) AS bigint)) FROM {table_name} \
         HAVING max({name}) >= {next}"
    ));
    Ok(statements)
}
