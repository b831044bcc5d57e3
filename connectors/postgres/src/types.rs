//! PostgreSQL's types and ours.

use longshore_database::{Capacity, TableColumn};
use longshore_model::text::calendar::MICROS_PER_DAY;
use longshore_model::{Column, DataType, NativeType};
use tokio_postgres::types::{Oid, Type};

/// PostgreSQL counts from 2000, and Arrow from 1970.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * MICROS_PER_DAY;

/// The signature, the flags and the length of the extension.
pub const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub const COPY_TRAILER: &[u8] = b"\xff\xff";

const DIALECT: &str = "postgres";

/// `None` for a type that passes through as text.
pub fn of_server(oid: Oid, modifier: i32) -> Option<(DataType, Capacity)> {
    // The modifier of a text or numeric type includes the four bytes of a value's header.
    let size = modifier.checked_sub(4).and_then(|size| u32::try_from(size).ok());
    let data_type = match Type::from_oid(oid)? {
        Type::BOOL => DataType::Boolean,
        Type::INT2 => DataType::SmallInt,
        Type::INT4 => DataType::Integer,
        Type::INT8 => DataType::BigInt,
        Type::NUMERIC => return Some(size.map_or((DataType::AnyDecimal, Capacity::OfItsType), numeric)),
        Type::FLOAT4 => DataType::Real,
        Type::FLOAT8 => DataType::Double,
        Type::BPCHAR => size.map_or(DataType::Text, DataType::Char),
        Type::VARCHAR => size.map_or(DataType::Text, DataType::Varchar),
        Type::TEXT => DataType::Text,
        Type::BYTEA => DataType::Binary,
        Type::DATE => DataType::Date,
        Type::TIME => DataType::Time,
        Type::TIMESTAMP => DataType::Timestamp,
        Type::TIMESTAMPTZ => DataType::TimestampTz,
        _ => return None,
    };
    Some(match (data_type, u8::try_from(modifier)) {
        (DataType::Time | DataType::Timestamp | DataType::TimestampTz, Ok(digits @ 0..6)) => {
            (data_type, Capacity::FractionDigits(digits))
        }
        _ => (data_type, Capacity::OfItsType),
    })
}

fn numeric(size: u32) -> (DataType, Capacity) {
    // The scale is eleven bits with a sign.
    let precision = i64::from(size >> 16);
    let scale = i64::from((size & 0x7ff) ^ 0x400) - 0x400;
    match DataType::decimal(precision, scale) {
        DataType::AnyDecimal => (DataType::AnyDecimal, Capacity::Digits { precision, scale }),
        sized => (sized, Capacity::OfItsType),
    }
}

/// A column of a type that is no domain, and that SQL spells `type_name`.
pub fn column(name: &str, oid: Oid, modifier: i32, type_name: &str) -> TableColumn {
    let known = of_server(oid, modifier);
    let (data_type, capacity) = known.unwrap_or((DataType::Text, Capacity::OfItsType));
    let native = known.is_none().then(|| NativeType { dialect: DIALECT.into(), sql: type_name.into() });
    TableColumn { capacity, ..TableColumn::new(Column { native, ..Column::new(name, data_type) }, type_name) }
}

/// The server's own type, if the column passes through as text.
pub fn native(column: &Column) -> Option<&str> {
    let native = column.native.as_ref().filter(|native| native.dialect == DIALECT)?;
    (column.data_type == DataType::Text).then_some(&native.sql)
}

pub fn sql_name(data_type: DataType) -> String {
    match data_type {
        DataType::Decimal(precision, scale) => format!("numeric({precision},{scale})"),
        DataType::AnyDecimal => "numeric".into(),
        DataType::Double => "double precision".into(),
        DataType::Binary => "bytea".into(),
        same => same.to_string(),
    }
}

/// The type whose binary form carries the values.
pub fn carrier(data_type: DataType) -> Type {
    match data_type {
        DataType::Boolean => Type::BOOL,
        DataType::SmallInt => Type::INT2,
        DataType::Integer => Type::INT4,
        DataType::BigInt => Type::INT8,
        DataType::Decimal(..) | DataType::AnyDecimal => Type::NUMERIC,
        DataType::Real => Type::FLOAT4,
        DataType::Double => Type::FLOAT8,
        DataType::Char(_) | DataType::Varchar(_) | DataType::Text => Type::TEXT,
        DataType::Binary => Type::BYTEA,
        DataType::Date => Type::DATE,
        DataType::Time => Type::TIME,
        DataType::Timestamp => Type::TIMESTAMP,
        DataType::TimestampTz => Type::TIMESTAMPTZ,
    }
}

/// Whether `name`, which may come from a file, has no way to end a column definition or to hide what follows it.
pub fn is_self_contained(name: &str) -> bool {
    let unquoted: String = name.split('"').step_by(2).collect();
    let depth = unquoted.chars().try_fold(0u8, |depth, character| match character {
        '(' => depth.checked_add(1),
        ')' => depth.checked_sub(1),
        ',' => (depth > 0).then_some(depth),
        other => (other.is_ascii_alphanumeric() || "_ .[]".contains(other)).then_some(depth),
    });
    depth == Some(0) && name.matches('"').count().is_multiple_of(2) && !name.contains('\0')
}

/// A type without its length. A cast to `bit(3)` cuts a value short, where storing the value refuses it.
pub fn without_length(name: &str) -> String {
    let tail = name.rfind('"').unwrap_or(0);
    let bare = match name[tail..].split_once('(').and_then(|(before, rest)| Some((before, rest.rsplit_once(')')?.1))) {
        Some((before, after)) => [&name[..tail], before, after].concat(),
        None => name.to_owned(),
    };
    // Spelled like this, they have a length of one.
    match bare.as_str() {
        "bit" | "bit[]" => bare.replace("bit", "\"bit\""),
        "character[]" => "bpchar[]".into(),
        _ => bare,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_modifier_gives_the_size_or_the_capacity() {
        let numeric = |precision: i32, scale: i32| ((precision << 16) | (scale & 0x7ff)) + 4;
        for (server, modifier, data_type, capacity) in [
            (Type::NUMERIC, -1, "decimal", Capacity::OfItsType),
            (Type::NUMERIC, numeric(38, 12), "decimal(38,12)", Capacity::OfItsType),
            (Type::NUMERIC, numeric(39, 0), "decimal", Capacity::Digits { precision: 39, scale: 0 }),
            (Type::NUMERIC, numeric(3, -2), "decimal", Capacity::Digits { precision: 3, scale: -2 }),
            (Type::VARCHAR, 7, "varchar(3)", Capacity::OfItsType),
            (Type::BPCHAR, -1, "text", Capacity::OfItsType),
            (Type::TIME, 0, "time", Capacity::FractionDigits(0)),
            (Type::TIMESTAMP, 6, "timestamp", Capacity::OfItsType),
        ] {
            assert_eq!(of_server(server.oid(), modifier), Some((data_type.parse().unwrap(), capacity)));
        }
    }

    #[test]
    fn only_a_type_name_may_go_into_a_statement() {
        for name in ["uuid", "numeric(5,2)[]", "time(3) with time zone", "mart.\"a\"\"); --\""] {
            assert!(is_self_contained(name), "{name}");
        }
        for name in ["uuid, other text", "uuid) (", "uuid --", "uuid /*", "uuid;", "\"uuid", "bit(", "bit('1')"] {
            assert!(!is_self_contained(name), "{name}");
        }
    }

    #[test]
    fn a_cast_has_no_length() {
        for (name, bare) in [
            ("bit(3)", "\"bit\""),
            ("character(3)[]", "bpchar[]"),
            ("time(0) with time zone", "time with time zone"),
            ("\"a(1)\"", "\"a(1)\""),
        ] {
            assert_eq!(without_length(name), bare);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_name_that_may_go_into_a_statement_stays_so_without_its_length(
            name in "([aé1,;'\" \\[\\]-]|\\([1,]{0,3}\\)|\\(|\\)){0,6}",
        ) {
            let bare = without_length(&name);
            if is_self_contained(&name) {
                prop_assert!(!bare.split('"').step_by(2).any(|code| code.contains([';', '\'', '-'])), "{bare}");
            }
        }

        #[test]
        fn any_numeric_modifier_keeps_its_precision_and_scale(precision in 1..=1000_i32, scale in -1000..=1000_i32) {
            let sizes = match of_server(Type::NUMERIC.oid(), ((precision << 16) | (scale & 0x7ff)) + 4) {
                Some((DataType::Decimal(precision, scale), _)) => Some((precision.into(), scale.into())),
                Some((_, Capacity::Digits { precision, scale })) => Some((precision, scale)),
                _ => None,
            };
            prop_assert_eq!(sizes, Some((i64::from(precision), i64::from(scale))));
        }
    }
}
