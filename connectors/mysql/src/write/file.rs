//! The file of a LOAD DATA, and the statement that reads it.
//!
//! A tab ends a value and a line feed a row. A backslash escapes those and itself, and `\N` is NULL.

use arrow::array::{Array, BinaryArray, RecordBatch, StringArray};
use longshore_database::driver::{Dialect, Packed};
use longshore_database::{TableColumn, TableId};
use longshore_model::text::calendar::fields_of;
use longshore_model::text::format::{all_bytes, write_padded};
use longshore_model::{DataType, Result, Typed};

use super::parameters::write_value;

pub fn statement(table: &TableId, columns: &[TableColumn], dialect: &dyn Dialect) -> String {
    let mut fields = Vec::new();
    let mut settings = Vec::new();
    for (position, target) in columns.iter().enumerate() {
        let name = dialect.quote(&target.column.name);
        let variable = format!("@longshore_{position}");
        let value = match target.column.data_type {
            // Bytes are no text of the file's character set, so they go in hexadecimal.
            DataType::Binary => format!("UNHEX({variable})"),
            // A BIT would take the digit's own byte.
            DataType::Boolean if target.sql_type.starts_with("bit") => format!("CAST({variable} AS UNSIGNED)"),
            _ => {
                fields.push(name);
                continue;
            }
        };
        fields.push(variable);
        settings.push(format!("{name} = {value}"));
    }
    // The marks are in hexadecimal, since the server's mode decides what a backslash means in quotes.
    format!(
        "LOAD DATA LOCAL INFILE 'longshore' INTO TABLE {} CHARACTER SET utf8mb4 \
         FIELDS TERMINATED BY X'09' ESCAPED BY X'5C' LINES TERMINATED BY X'0A' ({}){}{}",
        dialect.table(table),
        fields.join(", "),
        if settings.is_empty() { "" } else { " SET " },
        settings.join(", ")
    )
}

#[derive(Clone, Copy)]
enum Field<'a> {
    Plain(Typed<'a>),
    /// Text of which some value has a character to escape.
    Escaped(&'a StringArray),
    Hexadecimal(&'a BinaryArray),
    /// Without the zeros that end its fraction. Of the server's time for a row, a fifth goes by the count of its bytes.
    Fraction(Typed<'a>),
    /// As eight digits, for the same reason.
    Day(&'a [i32]),
    /// With four digits, since the text 0 would be the year 2000.
    Year(&'a [i16]),
}

fn needs_escape(byte: u8) -> bool {
    matches!(byte, b'\t' | b'\n' | b'\\')
}

impl<'a> Field<'a> {
    fn of(values: Typed<'a>, target: &TableColumn) -> Self {
        match values {
            // Unlike a search that stops early, this takes many bytes at a time.
            Typed::Text(texts) if all_bytes(texts).iter().fold(false, |any, byte| any | needs_escape(*byte)) => {
                Self::Escaped(texts)
            }
            Typed::Decimal(_, 1..) => Self::Fraction(values),
            Typed::Date(days) => Self::Day(days),
            Typed::Binary(bytes) => Self::Hexadecimal(bytes),
            Typed::SmallInt(years) if target.sql_type.starts_with("year") => Self::Year(years),
            other => Self::Plain(other),
        }
    }

    #[inline(always)]
    fn write(self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Plain(values) => write_value(values, row, out),
            Self::Fraction(values) => {
                write_value(values, row, out);
                while out.pop_if(|digit| *digit == b'0').is_some() {}
                out.pop_if(|mark| *mark == b'.');
            }
            Self::Day(days) => {
                let (year, month, day) = fields_of(days[row]);
                write_padded((year * 100 + month) * 100 + day, 8, out);
            }
            Self::Escaped(texts) => {
                for byte in texts.value(row).bytes() {
                    match byte {
                        b'\t' => out.extend(b"\\t"),
                        b'\n' => out.extend(b"\\n"),
                        b'\\' => out.extend(b"\\\\"),
                        _ => out.push(byte),
                    }
                }
            }
            Self::Hexadecimal(bytes) => out.extend_from_slice(hex::encode(bytes.value(row)).as_bytes()),
            Self::Year(years) if years[row] == 0 => write_padded(0, 4, out),
            Self::Year(years) => write_value(Typed::SmallInt(years), row, out),
        }
    }
}

pub fn pack(columns: &[TableColumn], values: RecordBatch) -> Result<Packed> {
    let mut fields = Vec::with_capacity(columns.len());
    for (target, array) in columns.iter().zip(values.columns()) {
        fields.push((array.nulls(), Field::of(Typed::checked(array, target.column.data_type)?, target)));
    }
    let mut wire = Vec::new();
    let mut row_starts = Vec::with_capacity(values.num_rows() + 1);
    for row in 0..values.num_rows() {
        row_starts.push(wire.len());
        for (nulls, field) in &fields {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                wire.extend(b"\\N");
            } else {
                field.write(row, &mut wire);
            }
            wire.push(b'\t');
        }
        wire.pop();
        wire.push(b'\n');
    }
    row_starts.push(wire.len());
    // It is kept until the server has answered for a whole window, whose size is counted by its length.
    wire.shrink_to_fit();
    Ok(Packed { values, wire: wire.into(), row_starts })
}

#[cfg(test)]
mod tests {
    use longshore_database::batch_of;
    use longshore_model::Column;
    use longshore_model::text::parse_value;

    use super::*;

    #[test]
    fn a_value_is_as_short_as_the_server_reads_exactly() {
        for (data_type, value, line) in [
            ("decimal(9,2)", "100.00", "100\n"),
            ("decimal(9,2)", "0.00", "0\n"),
            ("decimal(9,2)", "-0.10", "-0.1\n"),
            ("decimal(9,0)", "100", "100\n"),
            ("date", "0001-02-03", "00010203\n"),
            ("text", "\\N\t\n", "\\\\N\\t\\n\n"),
        ] {
            let column = Column::new("c", data_type.parse().unwrap());
            let values = batch_of(vec![parse_value(&column, Default::default(), value).unwrap()]).unwrap();
            assert_eq!(pack(&[TableColumn::new(column, "")], values).unwrap().wire, line);
        }
    }
}
