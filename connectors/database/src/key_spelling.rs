//! SQLite keeps dates, times, booleans and long decimals as whatever was written, and finds a key only by that. Longshore reads many
//! spellings and writes one, so a key that another program spelled otherwise would seem to be absent.

use longshore_model::{DataType, Error, Result, names};

use crate::catalog::inspect;
use crate::driver::Database;
use crate::rules::TextColumns;
use crate::{Select, TableColumn};

const DATE: &str = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]";
const TIME: &str = "[0-9][0-9]:[0-9][0-9]:[0-9][0-9]";

/// Refuses to search `select` by `keys` if it has such a key. That reads all values of each key of these types.
pub fn check(database: &dyn Database, select: &Select, keys: &[TableColumn]) -> Result<()> {
    let dialect = database.dialect();
    if !matches!(dialect.write_rules().text_columns, TextColumns::Sqlite) {
        return Ok(());
    }
    for TableColumn { column, sql_type, .. } in keys.iter().filter(|key| !dialect.takes_any_type(key)) {
        let name = dialect.quote(&column.name);
        // A fraction of a second has no trailing zeros.
        let timed = |day: &str, zone: &str| {
            format!("{name} GLOB '{day}{TIME}{zone}' OR {name} GLOB '{day}{TIME}.*[1-9]{zone}'")
        };
        let example_decimal;
        let (is_usual, example) = match column.data_type {
            DataType::Boolean => (format!("typeof({name}) IN ('integer', 'null')"), "1"),
            DataType::Date => (format!("{name} GLOB '{DATE}'"), "2026-01-31"),
            DataType::Time => (timed("", ""), "08:00:00"),
            DataType::Timestamp => (timed(&format!("{DATE} "), ""), "2026-01-31 08:00:00"),
            DataType::TimestampTz => (timed(&format!("{DATE} "), "+00:00"), "2026-01-31 08:00:00+00:00"),
            DataType::Decimal(_, scale) if sql_type.to_lowercase().starts_with("decimal_text") => {
                let fraction = if scale == 0 { String::new() } else { format!(".{}", "0".repeat(scale.into())) };
                example_decimal = format!("1{fraction}");
                (format!("length({name}) + 1 - instr({name} || '.', '.') = {}", fraction.len()), &*example_decimal)
            }
            _ => continue,
        };
        let others = select.unordered(dialect, &format!("{name} || ''"), Some(&format!("NOT ({is_usual})")));
        if let Some([stored]) = inspect(database, &format!("{others} LIMIT 1"))?.pop() {
            let stored = names::quote_value(&stored);
            let name = &column.name;
            return Err(Error::new(format!(
                "the key {name:?} has the value {stored}, and SQLite finds a key only if it is spelled like {example}"
            ))
            .help(
                "declare that column as text, or spell the table's values anew with \
                 longshore copy DB DB --table TABLE --mode clear",
            )
            .at("keys"));
        }
    }
    Ok(())
}
