//! The format of a sequential file: the record's properties, and what each column has in their place.

use longshore_job::Format;
use longshore_model::DataType;

use crate::draft::{Attempt, Gap, sole_reference};
use crate::model::Field;
use crate::properties::Properties;
use crate::stages::site::Site;
use crate::yaml::Map;

const KNOWN: &str = "delim delim_string final_delim record_delim record_delim_string quote null_field default charset \
    date_format time_format timestamp_format decimal_separator width";

/// They change nothing in text, or are for generators.
const WITHOUT_EFFECT: &str = "padchar text ascii fill print_field cycle random alphabet";

pub struct Layout<'a> {
    record: Format,
    pub fields: Vec<(&'a Field, Format)>,
    /// `None` if the fields have fixed widths.
    pub delimiter: Option<String>,
    pub quote: Option<String>,
}

fn parse(text: &str) -> Attempt<Format> {
    let format = Format::parse(text).map_err(|_| Gap::new("a file's format", text))?;
    let is_known = |name: &str| KNOWN.split(' ').chain(WITHOUT_EFFECT.split(' ')).any(|own| own == name);
    match format.0.iter().find(|(name, _)| !is_known(name)) {
        Some((name, value)) => Err(Gap::new(format!("the format property {name}"), value)),
        None => Ok(format),
    }
}

fn raw<'a>(format: &'a Format, name: &str) -> Option<&'a str> {
    format.0.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.as_str())
}

fn text(value: &str) -> String {
    Format::unquoted(value).unwrap_or_else(|| value.to_owned())
}

/// A character, or `None` for the word `none`.
fn mark(name: &str, value: &str) -> Attempt<Option<String>> {
    let own = match (Format::unquoted(value), value) {
        (Some(own), _) => own,
        (_, "none") => return Ok(None),
        (_, "comma") => ",".to_owned(),
        (_, "tab") => "\t".to_owned(),
        (_, "double") => "\"".to_owned(),
        (_, "single") => "'".to_owned(),
        _ => String::new(),
    };
    let is_usable = own.len() == 1 || sole_reference(&own).is_some();
    if is_usable { Ok(Some(own)) } else { Err(Gap::new(format!("the format property {name}"), value)) }
}

pub fn format_option(data_type: DataType) -> Option<&'static str> {
    match data_type {
        DataType::Date => Some("date_format"),
        DataType::Time => Some("time_format"),
        DataType::Timestamp => Some("timestamp_format"),
        _ => None,
    }
}

impl<'a> Layout<'a> {
    pub fn of(end: &Properties, columns: impl IntoIterator<Item = &'a Field>) -> Attempt<Self> {
        let record = parse(end.text("SchemaFormat"))?;
        let fields =
            columns.into_iter().map(|column| Ok((column, parse(&column.format)?))).collect::<Attempt<Vec<_>>>()?;
        let given = raw(&record, "delim_string").or(raw(&record, "delim")).unwrap_or("','").to_owned();
        let mut layout = Self { delimiter: mark("delim", &given)?, quote: None, record, fields };
        for (name, usual) in
            [("final_delim", ["end", "none"]), ("record_delim", ["\n"; 2]), ("record_delim_string", ["\n", "\r\n"])]
        {
            if let Some(own) = raw(&layout.record, name).filter(|own| !usual.contains(&text(own).as_str())) {
                return Err(Gap::new(format!("the format property {name}"), own));
            }
        }
        for at in 0..layout.fields.len() {
            let (field, own) = &layout.fields[at];
            let differs =
                |name| Gap::new(format!("a column with its own {name}"), format!("{}: {}", field.name, field.format));
            let delimiter = raw(own, "delim_string").or(raw(own, "delim"));
            let is_last = at + 1 == layout.fields.len() && matches!(delimiter, Some("end" | "none"));
            Gap::unless(is_last || delimiter.is_none_or(|own| text(own) == text(&given)), || differs("delimiter"))?;
            Gap::unless(layout.delimiter.is_none() || raw(own, "width").is_none(), || differs("width"))?;
            Gap::unless(["decimal_separator", "charset"].iter().all(|name| raw(own, name).is_none()), || {
                differs("spelling")
            })?;
            let quote = layout.quote_of(at)?;
            Gap::unless(quote.is_none() || layout.quote.is_none() || quote == layout.quote, || differs("quote"))?;
            layout.quote = layout.quote.take().or(quote);
        }
        if layout.fields.is_empty() {
            layout.quote = mark("quote", raw(&layout.record, "quote").unwrap_or("none"))?;
        }
        Ok(layout)
    }

    pub fn quote_of(&self, at: usize) -> Attempt<Option<String>> {
        mark("quote", raw(&self.fields[at].1, "quote").or(raw(&self.record, "quote")).unwrap_or("none"))
    }

    /// A column's property, or else the record's.
    pub fn property(&self, at: usize, name: &str) -> Option<String> {
        raw(&self.fields[at].1, name).or(raw(&self.record, name)).map(text)
    }

    pub fn of_record(&self, name: &str) -> Option<String> {
        raw(&self.record, name).map(text)
    }

    pub fn null_text(&self, at: usize) -> Option<String> {
        self.property(at, "null_field").filter(|_| self.fields[at].0.nullable)
    }

    /// That of the column, where it is not the one that [`Self::describe`] gives the file.
    pub fn own_format(&self, at: usize) -> Option<String> {
        let option = format_option(self.fields[at].0.column().data_type)?;
        let own = self.property(at, option);
        (own != self.file_format(option)).then(|| own.unwrap_or_else(|| usual_format(option).to_owned()))
    }

    fn file_format(&self, option: &str) -> Option<String> {
        let first = self.fields.iter().position(|(own, _)| format_option(own.column().data_type) == Some(option));
        first.map_or_else(|| self.of_record(option).filter(|_| self.fields.is_empty()), |at| self.property(at, option))
    }

    pub fn width(&self, at: usize) -> Attempt<String> {
        let field = self.fields[at].0;
        let declared = if let Some(DataType::Char(length)) = field.data_type { Some(length.to_string()) } else { None };
        self.property(at, "width")
            .or(declared)
            .ok_or_else(|| Gap::new("a field without a delimiter or a width", &field.name))
    }

    /// The options that reading and writing share.
    pub fn describe(&self, site: &mut Site, end: &Properties, options: &mut Map) -> Attempt {
        if let Some(delimiter) = &self.delimiter {
            options
                .set("delimiter", if delimiter == "\t" { "tab".to_owned() } else { site.draft.template(delimiter)? });
            let quote = self.quote.as_deref().unwrap_or("none");
            options.set_some("quote", (quote != "\"").then(|| site.draft.template(quote)).transpose()?);
        }
        let given = [end, site.options()].map(|own| own.filled("charset").or(own.filled("NLSMapName")));
        let charset = self.of_record("charset").or(given[0].or(given[1]).map(str::to_owned));
        let charset =
            charset.map(|own| own.to_lowercase().replace("ms125", "windows-125").replace("iso8859", "iso-8859"));
        let charset = charset.filter(|own| !["utf-8", "utf8", "none"].contains(&own.as_str()));
        options.set_some("encoding", charset.map(|own| site.draft.template(&own)).transpose()?);
        for option in ["date_format", "time_format", "timestamp_format"] {
            // In DataStage the format of dates does not bear on timestamps.
            let has_both = option == "timestamp_format" && options.has("date_format");
            let is_needed = has_both && self.fields.iter().any(|(own, _)| own.data_type == Some(DataType::Timestamp));
            let format = self.file_format(option).or(is_needed.then(|| usual_format(option).to_owned()));
            options.set_some(option, format.map(|own| site.draft.template(&own)).transpose()?);
        }
        Ok(())
    }
}

fn usual_format(option: &str) -> &'static str {
    match option {
        "date_format" => "%yyyy-%mm-%dd",
        "time_format" => "%hh:%nn:%ss",
        _ => "%yyyy-%mm-%dd %hh:%nn:%ss",
    }
}
