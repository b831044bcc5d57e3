//! Rows as JSON Lines. Numbers keep every digit.

use arrow::array::{AsArray, RecordBatch, StringArray};
use longshore_model::text::{ColumnText, TextFormat};
use longshore_model::{DataType, Error, Meaning, Result, Schema};

enum Value<'a> {
    Text(&'a StringArray),
    Document(&'a StringArray),
    Boolean,
    Number,
    /// A value that JSON has no type for, as a string.
    Spelled,
}

/// Its documents have passed [`check_meanings`](super::layout::check_meanings).
pub fn write(
    batch: &RecordBatch,
    (schema, text_format, ending): (&Schema, &TextFormat, &str),
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut members = Vec::new();
    for (column, array) in schema.columns().iter().zip(batch.columns()) {
        let mut key = vec![if members.is_empty() { b'{' } else { b',' }];
        write_string(&column.name, &mut key)?;
        key.push(b':');
        let text = ColumnText::new(array, column.data_type, text_format)?;
        let value = match column.data_type {
            _ if column.meaning() == Some(Meaning::Json) => Value::Document(array.as_string()),
            DataType::Boolean => Value::Boolean,
            data_type if data_type.is_number() => Value::Number,
            data_type if data_type.is_text() => Value::Text(array.as_string()),
            _ => Value::Spelled,
        };
        members.push((key, text, value));
    }
    let mut scratch = Vec::new();
    for row in 0..batch.num_rows() {
        for (key, text, value) in &members {
            out.extend_from_slice(key);
            match value {
                _ if text.is_null(row) => out.extend_from_slice(b"null"),
                Value::Text(values) => write_string(values.value(row), out)?,
                // Valid JSON has line breaks only between its tokens.
                Value::Document(values) => {
                    out.extend(values.value(row).bytes().map(|byte| if b"\r\n".contains(&byte) { b' ' } else { byte }));
                }
                Value::Boolean => text.write(row, out),
                Value::Number => {
                    let start = out.len();
                    text.write(row, out);
                    // JSON has no NaN or Infinity.
                    if !out.last().is_some_and(u8::is_ascii_digit) {
                        out.insert(start, b'"');
                        out.push(b'"');
                    }
                }
                Value::Spelled => {
                    scratch.clear();
                    text.write(row, &mut scratch);
                    write_string(str::from_utf8(&scratch).map_err(Error::internal)?, out)?;
                }
            }
        }
        out.push(b'}');
        out.extend_from_slice(ending.as_bytes());
    }
    Ok(())
}

fn write_string(text: &str, out: &mut Vec<u8>) -> Result<()> {
    serde_json::to_writer(out, text).map_err(Error::internal)
}
