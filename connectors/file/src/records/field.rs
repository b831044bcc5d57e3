//! One field of a record.

use longshore_model::text::{Pattern, TextFormat};
use longshore_model::{Column, DataType, Error, MAX_DECIMAL_DIGITS, Result};

use super::charset::Charset;
use super::number::Codec;
use super::options::{Align, FieldOptions, Sign, Storage};

#[derive(Debug, Clone)]
pub struct Field {
    pub column: Column,
    /// In delimited text, its position among the fields.
    pub start: usize,
    pub width: usize,
    pub storage: Storage,
    pub sign: Sign,
    /// Set where the decimal point is implied. It is negative where the last zeros are too.
    pub scale: Option<i8>,
    /// Set where a copybook allows fewer than the bytes could hold.
    pub digits: Option<u8>,
    pub align: Option<Align>,
    pub pad: Option<u8>,
    pub format: Option<Pattern>,
    pub null_text: Option<String>,
    /// As BLANK WHEN ZERO has it.
    pub blank_is_zero: bool,
    /// The position of a field that counts a table's elements, and the least count at which this one is there.
    pub depends_on: Option<(usize, usize)>,
    /// Whether an option has given the column's type.
    pub is_declared: bool,
}

impl Field {
    pub fn new(name: &str, start: usize, width: usize) -> Self {
        let (scale, digits, align, pad, format, null_text, depends_on, is_declared) = Default::default();
        let column = Column::new(name, DataType::Text);
        let storage = Storage::Text;
        let sign = Sign::Trailing;
        Self {
            column,
            start,
            width,
            storage,
            sign,
            scale,
            digits,
            align,
            pad,
            format,
            null_text,
            blank_is_zero: false,
            depends_on,
            is_declared,
        }
    }

    pub fn apply(&mut self, options: &FieldOptions) {
        (self.storage, self.sign) = (options.storage.unwrap_or(self.storage), options.sign.unwrap_or(self.sign));
        self.scale = options.scale.map(|scale| scale.min(MAX_DECIMAL_DIGITS + 1).cast_signed()).or(self.scale);
        (self.align, self.pad) = (options.align.or(self.align), options.pad.map(|pad| pad.0));
        (self.format, self.null_text) = (options.format.clone(), options.null_text.clone());
        options.column_type.iter().for_each(|own| self.declare(own.data_type, own.nullable));
    }

    pub fn declare(&mut self, data_type: DataType, nullable: bool) {
        (self.column.data_type, self.column.nullable, self.is_declared) = (data_type, nullable, true);
    }

    pub fn name(&self) -> &str {
        &self.column.name
    }

    pub fn end(&self) -> usize {
        self.start + self.width
    }

    pub fn codec(&self, charset: Charset) -> Option<Codec> {
        let is_number = !matches!(self.storage, Storage::Text | Storage::Bytes);
        is_number.then_some(Codec { storage: self.storage, sign: self.sign, charset })
    }

    pub fn is_textual(&self) -> bool {
        matches!(self.storage, Storage::Text | Storage::Zoned)
    }

    /// The most that its bytes can hold, if it has a number.
    pub fn most_digits(&self) -> usize {
        match (self.storage, self.sign) {
            (Storage::Packed, _) => 2 * self.width - 1,
            (Storage::Binary | Storage::LittleEndian, _) => {
                (u64::MAX >> (64 - 8 * self.width.min(8))).ilog10() as usize + 1
            }
            (Storage::Zoned, Sign::LeadingSeparate | Sign::TrailingSeparate) => self.width - 1,
            _ => self.width,
        }
    }

    /// Those of its picture, or else as many as its bytes can hold.
    pub fn stated_digits(&self) -> usize {
        self.digits.map_or(self.most_digits(), usize::from)
    }

    /// The type in which its numbers meet those of other types.
    pub fn exact_type(&self) -> DataType {
        DataType::Decimal(MAX_DECIMAL_DIGITS, self.scale.unwrap_or(0).max(0).cast_unsigned())
    }

    /// What its stored digits are to be multiplied by.
    pub fn factor(&self) -> i128 {
        10_i128.pow(self.scale.unwrap_or(0).min(0).unsigned_abs().into())
    }

    /// Checks it, and gives the type that suits it.
    pub fn own_type(&self) -> Result<DataType> {
        let is_binary = matches!(self.storage, Storage::Binary | Storage::LittleEndian);
        let scale = i64::from(self.scale.unwrap_or(0));
        let refuse = |complaint: &str| Err(Error::new(format!("the field {:?} {complaint}", self.name())));
        match self.storage {
            _ if self.width == 0 => return refuse("needs a `width` above 0"),
            Storage::Bytes => return Ok(DataType::Binary),
            Storage::Text if self.scale.is_none() => return Ok(DataType::Varchar(self.width as u32)),
            _ if is_binary && self.width > 8 => return refuse("is a binary number of more than 8 bytes"),
            _ => {}
        }
        let digits = (self.most_digits() as i64 - scale.min(0)).max(scale);
        match digits {
            ..1 => refuse("has no room for a digit"),
            39.. => refuse("has more than 38 digits"),
            _ if scale > 0 => Ok(DataType::decimal(digits, scale)),
            1..=9 => Ok(DataType::Integer),
            _ if digits <= 18 || (is_binary && scale == 0 && self.sign != Sign::None) => Ok(DataType::BigInt),
            _ => Ok(DataType::decimal(digits, 0)),
        }
    }

    pub fn has_time(&self) -> bool {
        self.column.data_type.has_date() || self.column.data_type == DataType::Time
    }

    pub fn is_right_aligned(&self) -> bool {
        self.align.map_or(self.column.data_type.is_number(), |align| align == Align::Right)
    }

    pub fn padding(&self) -> u8 {
        self.pad.unwrap_or(if self.scale.is_some() { b'0' } else { b' ' })
    }

    /// Zeros put before too few digits would make 260131 a day in the year 26.
    pub fn check_room_for_time(&self, usual: &TextFormat) -> Result<()> {
        let text_format = self.text_format(usual);
        let digits = self.stated_digits();
        let has_date_in_digits = self.column.data_type.has_date() && self.storage != Storage::Text;
        match self.format_in(&text_format).filter(|own| has_date_in_digits && own.sample().len() > digits) {
            Some(format) => {
                let error =
                    Error::new(format!("the field {:?} has {digits} digits, too few for {format}", self.name()));
                Err(error.help("give it a `format`, such as %2000yy%mm%dd").at(self.name()).at("fields"))
            }
            None => Ok(()),
        }
    }

    /// The one for its type, if that is a date or a time.
    pub fn format_in<'a>(&self, text_format: &'a TextFormat) -> Option<&'a Pattern> {
        match self.column.data_type {
            DataType::Date => text_format.date_format.as_ref(),
            DataType::Time => text_format.time_format.as_ref(),
            other => text_format.timestamp_format.as_ref().filter(|_| other.has_date()),
        }
    }

    /// Whether it has whole seconds though no option asks for that.
    pub fn implies_whole_seconds(&self, usual: &TextFormat) -> bool {
        let is_given = self.format.is_some() || self.format_in(usual).is_some();
        !is_given && self.column.data_type != DataType::Date && self.format_in(&self.text_format(usual)).is_some()
    }

    pub fn text_format(&self, usual: &TextFormat) -> TextFormat {
        let mut text_format = usual.clone();
        let (format, compact, width) = match self.column.data_type {
            DataType::Date => (&mut text_format.date_format, "%yyyy%mm%dd", 8),
            DataType::Time => (&mut text_format.time_format, "%hh%nn%ss", 6),
            _ => (&mut text_format.timestamp_format, "%yyyy%mm%dd%hh%nn%ss", 14),
        };
        let compact =
            compact.parse().ok().filter(|_| self.has_time() && (self.storage != Storage::Text || self.width == width));
        *format = self.format.clone().or(format.take()).or(compact);
        text_format
    }
}
