//! A table's columns and key as the server declares them. Each driver gets some of these wrong.

use longshore_database::catalog::ask;
use longshore_database::{Capacity, Table, TableColumn};
use longshore_model::{DataType, Result};

use crate::connection::Connection;

/// The declaration of a new `timestamptz` column, since `TIMESTAMP` ends in 2038. The comment tells a later run, which
/// may have another `time_zone`, that these are no local times.
pub const INSTANT: &str = "datetime(6) COMMENT 'timestamptz in UTC'";

pub fn complete_table(connection: &mut Connection, table: &mut Table) -> Result<()> {
    let flavor = connection.flavor;
    let declared = ask(connection, &flavor.about(sql!("mariadb/declared"), &table.id))?;
    for (column, [sql_type, character_set, comment, is_nullable, has_default]) in table.columns.iter_mut().zip(declared)
    {
        // The drivers say that a TIMESTAMP takes NULL, which the server then turns into the current time.
        column.column.nullable = is_nullable == "YES";
        column.has_default |= has_default == "YES";
        apply_declaration(column, &sql_type, &character_set);
        if column.column.data_type == DataType::Timestamp && INSTANT.ends_with(&format!(" '{comment}'")) {
            column.column.data_type = DataType::TimestampTz;
        }
    }
    let key = ask(connection, &flavor.about(sql!("mariadb/primary_key"), &table.id))?;
    // Without its invisible columns, the rest of a key is no key.
    let positions: Option<Vec<_>> = key.iter().map(|[part]| table.names().position(|name| name == part)).collect();
    table.primary_key = positions.unwrap_or_default();
    Ok(())
}

/// `declared` is as in `decimal(9,2) unsigned`.
fn apply_declaration(column: &mut TableColumn, declared: &str, character_set: &str) {
    let (name, rest) = declared.split_at(declared.find(['(', ' ']).unwrap_or(declared.len()));
    let sizes = rest.strip_prefix('(').and_then(|rest| rest.split_once(')')).map_or("", |(sizes, _)| sizes);
    let sizes: Vec<u8> = sizes.split(',').filter_map(|size| size.parse().ok()).collect();
    let fraction = Capacity::of_fraction(Some(sizes.first().copied().unwrap_or(0)));
    (column.column.data_type, column.capacity) = match (name, sizes.as_slice()) {
        // The server rounds a float to the places that it is declared with.
        ("float" | "double", &[precision, scale]) => Capacity::of_decimal(precision.into(), scale.into()),
        ("char", &[length @ (1..)]) => (DataType::Char(length.into()), Capacity::OfItsType),
        ("json", _) => (DataType::Text, Capacity::OfItsType),
        ("time", _) => (DataType::Time, fraction),
        ("datetime", _) => (DataType::Timestamp, fraction),
        ("timestamp", _) => (DataType::TimestampTz, fraction),
        _ => (column.column.data_type, column.capacity),
    };
    // These types count bytes, so what they hold depends on the character set.
    let counts_bytes = name.ends_with("text") && !character_set.is_empty();
    column.column.meaning = longshore_model::Meaning::of_type(declared);
    column.sql_type = if counts_bytes { format!("{name} CHARACTER SET {character_set}") } else { declared.to_owned() };
}

#[cfg(test)]
mod tests {
    use longshore_model::Column;

    use super::*;

    #[test]
    fn a_declaration_corrects_the_drivers_type() {
        for (declared, data_type, capacity) in [
            ("double(10,2) unsigned zerofill", DataType::Decimal(10, 2), Capacity::OfItsType),
            ("char(3)", DataType::Char(3), Capacity::OfItsType),
            ("char(0)", DataType::Text, Capacity::OfItsType),
            ("enum('1','2')", DataType::Text, Capacity::OfItsType),
            ("datetime", DataType::Timestamp, Capacity::FractionDigits(0)),
            ("time(6) /* mariadb-5.3 */", DataType::Time, Capacity::OfItsType),
            ("timestamp(3)", DataType::TimestampTz, Capacity::FractionDigits(3)),
        ] {
            let mut column = TableColumn::new(Column::new("c", DataType::Text), "");
            apply_declaration(&mut column, declared, "");
            assert_eq!((column.column.data_type, column.capacity), (data_type, capacity), "{declared}");
        }
    }
}
