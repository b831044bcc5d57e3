//! The type in which values of two columns meet.

use longshore_model::{Column, DataType, Error, Result};

/// `a`, widened within its own kind to hold every value of `b` too.
pub fn common_column(a: &Column, b: &Column) -> Option<Column> {
    let (data_type, native) = match (a.is_untyped, b.is_untyped) {
        (true, _) => (b.data_type, b.native.clone()),
        (_, true) => (a.data_type, a.native.clone()),
        _ => (a.data_type.common(b.data_type)?, a.native.clone().filter(|_| a.native == b.native)),
    };
    let (nullable, is_untyped) = (a.nullable || b.nullable, a.is_untyped && b.is_untyped);
    let longest = a.longest.zip(b.longest).map(|(a, b)| a.max(b));
    let typed = || [a, b].into_iter().filter(|column| !column.is_untyped).map(Column::meaning);
    let meaning = typed().reduce(|first, second| first.filter(|_| first == second)).flatten();
    Some(Column { nullable, native, meaning, is_untyped, longest, ..Column::new(&a.name, data_type) })
}

/// What keys are compared as. Any numbers compare exactly, and a date is the start of its day.
pub fn comparable_column<'a>(mut columns: impl Iterator<Item = &'a Column>) -> Result<Column> {
    let first = columns.next().ok_or_else(|| Error::internal("a key has no column"))?;
    columns.try_fold(first.clone().with_nullable(true), |shared, next| {
        let a = shared.data_type;
        let b = next.data_type;
        let data_type = match common_column(&shared, next) {
            Some(common) => return Ok(common),
            None if a.is_number() && b.is_number() => DataType::AnyDecimal,
            None if a.has_date() && b.has_date() && [a, b].contains(&DataType::TimestampTz) => DataType::TimestampTz,
            None if a.has_date() && b.has_date() => DataType::Timestamp,
            None => {
                let message = format!(
                    "the column {:?} is {a}, and cannot be compared with {:?}, which is {b}",
                    shared.name, next.name
                );
                return Err(Error::new(message)
                    .help("declare one type for both in `columns`, or convert one in a modify stage"));
            }
        };
        Ok(Column::new(shared.name, data_type))
    })
}
