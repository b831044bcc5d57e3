//! The rows of a result: in blocks where every column has a small size, and otherwise one by one, in pieces.

use longshore_database::driver::Found;
use longshore_database::{TableColumn, TextRows};
use longshore_dialects::{Flavor, Kind};
use longshore_model::DataType;
use longshore_model::context::Context;
use longshore_model::text::format::write_float;
use odbc_api::buffers::{BufferDesc, ColumnarDynBuffer};
use odbc_api::{Cursor, Nullable};

use crate::closing::Closing;
use crate::failure::Failure;

/// A wider row is cheaper to fetch by itself than to leave room for.
const WIDEST_ROW: usize = 64 << 10;
const MOST_BLOCK_ROWS: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Narrow,
    Wide,
    Binary,
    /// A double as SQLite's `quote` spells it, with more digits than it has.
    Quoted,
    /// Drivers print too few of a float's digits.
    Float {
        is_real: bool,
    },
}

impl Form {
    fn of(data_type: DataType, flavor: &Flavor) -> Self {
        match data_type {
            DataType::Binary => Self::Binary,
            DataType::Double if flavor.kind == Kind::Sqlite => Self::Quoted,
            DataType::Real | DataType::Double if flavor.kind != Kind::Sqlite => {
                Self::Float { is_real: data_type == DataType::Real }
            }
            _ if data_type.is_text() && flavor.has_wide_text => Self::Wide,
            _ => Self::Narrow,
        }
    }

    /// `None` if the type sets no limit.
    fn buffer(self, data_type: DataType) -> Option<BufferDesc> {
        Some(match (self, data_type) {
            (Self::Float { .. }, _) => BufferDesc::F64 { nullable: true },
            (_, DataType::Text | DataType::Binary | DataType::AnyDecimal) => return None,
            (Self::Wide, DataType::Char(length) | DataType::Varchar(length)) => {
                BufferDesc::WText { max_str_len: 2 * length as usize }
            }
            (_, DataType::Char(length) | DataType::Varchar(length)) => {
                BufferDesc::Text { max_str_len: 4 * length as usize }
            }
            _ => BufferDesc::Text { max_str_len: 48 },
        })
    }
}

/// Turns what is not UTF-8 into it.
#[derive(Default)]
struct Spelled(Vec<u8>);

impl Spelled {
    /// Half of a surrogate pair becomes a byte that is no UTF-8, and so a reject.
    fn wide(&mut self, units: &[u16]) -> &[u8] {
        self.0.clear();
        for character in char::decode_utf16(units.iter().copied()) {
            match character {
                Ok(character) => self.0.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
                Err(_) => self.0.push(0xff),
            }
        }
        &self.0
    }

    fn float(&mut self, value: f64, is_real: bool) -> &[u8] {
        self.0.clear();
        if is_real {
            write_float(value as f32, b'.', &mut self.0)
        } else {
            write_float(value, b'.', &mut self.0)
        }
        &self.0
    }
}

pub fn fetch(
    cursor: impl Cursor,
    columns: &[TableColumn],
    flavor: &Flavor,
    context: &Context,
    found: &mut Found<'_>,
) -> Result<(), Failure> {
    let forms: Vec<_> = columns.iter().map(|column| Form::of(column.column.data_type, flavor)).collect();
    let buffers: Option<Vec<_>> =
        forms.iter().zip(columns).map(|(form, own)| form.buffer(own.column.data_type)).collect();
    let width = buffers.iter().flatten().map(BufferDesc::bytes_per_row).sum::<usize>();
    let mut rows = TextRows::new(columns, context);
    let mut push = |value: Option<&[u8]>| Ok(rows.push(value, found)?);
    // SQLite holds a column to no size.
    match buffers.filter(|_| width <= WIDEST_ROW && flavor.kind != Kind::Sqlite) {
        Some(buffers) => {
            let count = (context.limits.batch_bytes / width.max(1)).clamp(1, MOST_BLOCK_ROWS);
            in_blocks(cursor, ColumnarDynBuffer::from_descs(count, buffers), &forms, &mut push)?;
        }
        None => one_by_one(&mut *Closing::new(cursor), &forms, &mut push)?,
    }
    Ok(rows.flush(found)?)
}

fn in_blocks(
    cursor: impl Cursor,
    buffer: ColumnarDynBuffer,
    forms: &[Form],
    push: &mut impl FnMut(Option<&[u8]>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut cursor = Closing::new(cursor.bind_buffer(buffer)?);
    let mut spelled = Spelled::default();
    while let Some(block) = cursor.fetch_with_truncation_check(true)? {
        let view = |at| {
            let column = block.column(at);
            (column.as_text(), column.as_wide_text(), column.as_nullable_slice::<f64>())
        };
        let views: Vec<_> = (0..forms.len()).map(view).collect();
        for row in 0..block.num_rows() {
            for (view, form) in views.iter().zip(forms) {
                push(match view {
                    (Some(texts), ..) => texts.get(row),
                    (_, Some(texts), _) => texts.get(row).map(|units| spelled.wide(units)),
                    (.., floats) => (floats.as_ref().and_then(|floats| floats.get(row)))
                        .map(|value| spelled.float(*value, *form == Form::Float { is_real: true })),
                })?;
            }
        }
    }
    Ok(())
}

fn one_by_one(
    cursor: &mut impl Cursor,
    forms: &[Form],
    push: &mut impl FnMut(Option<&[u8]>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut bytes = Vec::new();
    let mut units = Vec::new();
    let mut spelled = Spelled::default();
    while let Some(mut row) = cursor.next_row()? {
        for (number, form) in (1..).zip(forms) {
            push(match form {
                Form::Narrow => row.get_text(number, &mut bytes)?.then_some(&bytes[..]),
                Form::Quoted => row.get_text(number, &mut bytes)?.then(|| {
                    let real = str::from_utf8(&bytes).ok().filter(|text| text.contains(['.', 'e']));
                    real.and_then(|text| text.parse().ok()).map_or(&bytes[..], |value| spelled.float(value, false))
                }),
                Form::Binary => row.get_binary(number, &mut bytes)?.then_some(&bytes[..]),
                Form::Wide => row.get_wide_text(number, &mut units)?.then(|| spelled.wide(&units)),
                Form::Float { is_real } => {
                    let mut value = Nullable::<f64>::null();
                    row.get_data(number, &mut value)?;
                    value.into_opt().map(|value| spelled.float(value, *is_real))
                }
            })?;
            // The whole of a buffer's room is cleared for each value.
            bytes.clear();
            bytes.shrink_to(256);
            units.clear();
            units.shrink_to(256);
        }
    }
    Ok(())
}
