//! What connectors share in asking a catalog.

use arrow::array::AsArray;
use longshore_model::{Column, DataType, Error, Result};

use crate::TableColumn;
use crate::driver::{Bound, Database, Reader};

/// The rows of a query of our own, as text. NULL is empty.
pub fn ask<const N: usize>(reader: &mut dyn Reader, sql: &str) -> Result<Vec<[String; N]>> {
    let columns = vec![TableColumn::new(Column::new("", DataType::Text), ""); N];
    let mut rows = Vec::new();
    reader.query(&Bound::plain(sql), &[], &columns, &mut |found, faults| {
        let text = |row, column| found.column(column).as_string::<i32>().value(row).to_owned();
        rows.extend((0..found.num_rows()).map(|row| std::array::from_fn(|column| text(row, column))));
        faults.iter().next().map_or(Ok(()), |(_, fault)| Err(Error::new(&fault.reason).context("in the catalog")))
    })?;
    Ok(rows)
}

/// The same, outside any transaction of the job.
pub(crate) fn inspect<const N: usize>(database: &(impl Database + ?Sized), sql: &str) -> Result<Vec<[String; N]>> {
    let mut rows = Vec::new();
    database.inspect(&mut |reader| ask(reader, sql).map(|found| rows = found))?;
    Ok(rows)
}

/// `template` with each of `$1`, `$2` and so on replaced by a constant. Its comment lines are left out.
pub fn filled(template: &str, constants: &[String]) -> String {
    let code = template.lines().filter(|line| !line.trim_start().starts_with("--")).collect::<Vec<_>>().join("\n");
    let mut parts = code.split('$');
    let mut sql = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let number = part.chars().next().and_then(|digit| digit.to_digit(10));
        match number.and_then(|number| constants.get((number as usize).checked_sub(1)?)) {
            Some(constant) => sql.extend([constant, &part[1..]]),
            None => sql.extend(["$", part]),
        }
    }
    sql
}

/// Between the catalog and the job, in either direction, for a database that keeps an unquoted name in capitals: `ID`
/// there is `id` here, as it is in other databases. So that no two names meet, a quoted `id` there is `ID` here.
pub fn swap_case(name: &str) -> String {
    let is_plain = |is_letter: fn(&char) -> bool| {
        name.starts_with(|c| is_letter(&c)) && name.chars().all(|c| is_letter(&c) || c.is_ascii_digit() || c == '_')
    };
    match (is_plain(char::is_ascii_uppercase), is_plain(char::is_ascii_lowercase)) {
        (true, _) => name.to_ascii_lowercase(),
        (_, true) => name.to_ascii_uppercase(),
        _ => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constant_is_not_searched_again() {
        let constants = ["'$2'".to_owned(), "'b'".to_owned()];
        assert_eq!(filled("-- $1\nselect $1, $2 from v$x", &constants), "select '$2', 'b' from v$x");
    }

    #[test]
    fn only_plain_names_change_their_case() {
        assert_eq!(["ID_2", "id", "unitPrice", "A B", "2X"].map(swap_case), ["id_2", "ID", "unitPrice", "A B", "2X"]);
    }
}
