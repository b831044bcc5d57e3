//! Writing records. Partitions encode the details, and the writer puts headers and trailers around them.

mod cells;
mod sections;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use longshore_csv::Dialect;
use longshore_model::connector::Stage;
use longshore_model::names::{self, NameIndex};
use longshore_model::text::{TextFormat, parse_value};
use longshore_model::{ColumnType, DataType, Error, Result, SchemaRef};

use super::options::{Description, RecordFormat, RecordOptions};
use super::shape::{Cells, Shape};
use super::totals::Totals;
use super::types::{RecordType, Role};
use crate::format::{Compression, Format, Mark, delimiter_of};
use crate::write::WriteFile;

pub struct RecordLayout {
    shape: Shape,
    types: Vec<RecordType>,
    /// For each field of each type.
    origins: Vec<Vec<Origin>>,
    totals: Totals,
    /// The columns of the input whose change starts a section.
    carried: Vec<usize>,
    input: SchemaRef,
    text_format: TextFormat,
    ending: Vec<u8>,
    compression: Compression,
    stage: Stage,
}

#[derive(Clone)]
enum Origin {
    Input(usize),
    /// One value.
    Constant(ArrayRef),
    Total(usize),
}

impl RecordLayout {
    pub fn new(options: &WriteFile, format: Format, input: &SchemaRef, stage: &Stage) -> Result<Self> {
        let delimiter = options.delimiter.or(delimiter_of(&options.path).map(Mark)).unwrap_or(Mark(b','));
        let ends = || options.header_record.iter().chain(&options.trailer_record);
        let carried = NameIndex::new(ends().flat_map(|end| &end.carry));
        let given = NameIndex::new(input.names());
        let marks =
            options.when.keys().filter(|name| given.find(name).is_none()).map(|name| (name.clone(), DataType::Text));
        let columns = input
            .columns()
            .iter()
            .filter(|column| carried.find(&column.name).is_none())
            .map(|own| (own.name.clone(), own.data_type));
        let columns =
            marks.chain(columns).map(|(name, data_type)| (name, ColumnType { data_type, nullable: true })).collect();
        let description = Description {
            marks: (format == Format::Delimited)
                .then(|| Dialect::new(delimiter.0, options.quote.unwrap_or_default().0)),
            main: RecordOptions {
                when: options.when.clone(),
                fields: options.fields.clone(),
                layout: options.layout.clone(),
                columns: (format == Format::Delimited && options.records.is_empty()).then_some(columns),
                ..RecordOptions::default()
            },
            copybook: options.copybook.as_deref(),
            header: options.header_record.as_ref(),
            trailer: options.trailer_record.as_ref(),
            others: &options.records,
            record_format: options.record_format,
            record_length: options.record_length,
            width_unit: options.width_unit,
            encoding: options.encoding.unwrap_or_default(),
            null_text: options.null_text.as_deref(),
            text_format: options.text_format(&stage.context),
        };
        let mut types = RecordType::all(&description, &stage.context)?;
        let bind = |own: &mut RecordType| bind(own, input, stage).map_err(|error| own.locate(error));
        let origins = types.iter_mut().map(bind).collect::<Result<Vec<_>>>()?;
        let shape = Shape::new(&description, &types)?;
        let mut null_texts = types.iter().flat_map(|own| &own.fields).filter_map(|field| field.null_text.as_deref());
        null_texts.try_for_each(|text| check_null_text(text, &shape))?;
        let totals = Totals::new(&types)?;
        for trailer in types.iter_mut().filter(|own| own.role == Role::Trailer) {
            totals.0.iter().for_each(|total| trailer.fields[total.field].column.data_type = total.column().data_type);
        }

        let columns_of = |is_end: bool| {
            let chosen = types.iter().zip(&origins).filter(move |(own, _)| (own.role != Role::Detail) == is_end);
            chosen
                .flat_map(|(_, origins)| origins)
                .filter_map(|origin| if let Origin::Input(at) = origin { Some(*at) } else { None })
        };
        let mut unused: Vec<_> = input.names().map(Some).collect();
        columns_of(true).chain(columns_of(false)).for_each(|at| unused[at] = None);
        if let Some(name) = unused.into_iter().flatten().next() {
            let near = names::nearest(name, types.iter().flat_map(|own| &own.fields).map(|field| field.name()));
            let help = near.map_or("give it one, or leave it out with `drop`".to_owned(), |near| {
                format!("use `rename` if it is {near:?}")
            });
            return Err(Error::new(format!("no field takes the column {name:?}")).help(help));
        }
        Ok(Self {
            carried: columns_of(true).collect(),
            input: input.clone(),
            ending: options
                .line_ending
                .map_or("\n", |ending| ending.text())
                .bytes()
                .map(|byte| shape.charset.code(byte))
                .collect(),
            compression: options.text_compression()?,
            text_format: description.text_format,
            stage: stage.clone(),
            shape,
            types,
            origins,
            totals,
        })
    }

    /// The values of each field of a type. `input` has `count` rows.
    fn values(&self, own: usize, input: &[ArrayRef], count: usize, sums: &[i128]) -> Result<Vec<ArrayRef>> {
        let values = |origin: &Origin| match origin {
            Origin::Input(at) => Ok(input[*at].clone()),
            Origin::Constant(value) => Ok(take(value, &UInt32Array::from_value(0, count), None)?),
            Origin::Total(at) => Ok(self.totals.0[*at].array(sums[*at])),
        };
        self.origins[own].iter().map(values).collect()
    }
}

/// It is written as it is, so it must not end its field or its record.
fn check_null_text(text: &str, shape: &Shape) -> Result<()> {
    let is_special = |byte| match shape.cells {
        _ if shape.format == RecordFormat::Lines && matches!(byte, b'\r' | b'\n') => true,
        Cells::Delimited(Dialect { delimiter, quote, .. }) => byte == delimiter || Some(byte) == quote,
        _ => false,
    };
    let special = text.bytes().any(is_special).then(|| "has the delimiter, the quote or a line break in it".to_owned());
    special.or(shape.encoding().complaint(text)).map_or(Ok(()), |complaint| {
        Err(Error::new(format!("the text for NULL {complaint}")).help("choose another `null_text`").at("null_text"))
    })
}

/// Finds what fills each field, and gives the field that type.
fn bind(own: &mut RecordType, input: &SchemaRef, stage: &Stage) -> Result<Vec<Origin>> {
    let mut origins = vec![None; own.fields.len()];
    let given = NameIndex::new(input.names());
    let marks = own.when.iter().filter_map(|(at, texts)| Some(Ok((*at, texts.first()?.clone()))));
    let values = own
        .options
        .values
        .iter()
        .map(|(name, text)| Ok((own.find(name).map_err(|error| error.at("values"))?, text.clone())));
    for (at, text) in marks.chain(values).collect::<Result<Vec<_>>>()? {
        let column = &mut own.fields[at].column;
        // A date for a field of digits goes in by the field's format.
        let as_date = || parse_value(&longshore_model::Column::new("", DataType::Date), stage.context.zone, &text).ok();
        let date = as_date().filter(|_| column.data_type.is_integer() && text.contains('-'));
        column.data_type = if date.is_some() { DataType::Date } else { column.data_type };
        origins[at] = Some(Origin::Constant(date.map_or_else(|| parse_value(column, stage.context.zone, &text), Ok)?));
    }
    for (total, name) in own.options.totals.keys().enumerate() {
        origins[own.find(name).map_err(|error| error.at("totals"))?] = Some(Origin::Total(total));
    }
    let carried = own
        .options
        .carry
        .iter()
        .map(|name| input.positions([name]).and(own.find(name)).map_err(|error| error.at("carry")));
    for at in
        if own.role == Role::Detail { (0..own.fields.len()).collect() } else { carried.collect::<Result<Vec<_>>>()? }
    {
        if let Some(source) = given.find(own.fields[at].name()) {
            (origins[at], own.fields[at].column) =
                (Some(Origin::Input(source)), input.columns()[source].clone().with_nullable(true));
        }
    }
    let unfilled: Vec<_> = own
        .fields
        .iter()
        .zip(&origins)
        .filter(|(_, origin)| origin.is_none())
        .map(|(field, _)| format!("{:?}", field.name()))
        .collect();
    let help = if own.role == Role::Detail {
        "give the input a column of that name"
    } else {
        "name it under `values`, `carry` or `totals`"
    };
    origins
        .into_iter()
        .collect::<Option<_>>()
        .ok_or_else(|| Error::new(format!("nothing fills the field {}", names::list(unfilled))).help(help))
}
