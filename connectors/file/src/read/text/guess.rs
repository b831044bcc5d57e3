//! The type of a column from all its values, without loss.

use longshore_csv::{Cell, Kind};
use longshore_model::DataType;
use longshore_model::names::quote_value;
use longshore_model::text::temporal::{parse_date, parse_moment, parse_time, parse_timestamp_tz};
use longshore_model::text::{DateOrder, DecimalMark, ParseFailure, TextFormat, stands_for_null};

use super::clues::{ColumnFormat, FormatEvidence, Seen};
use super::covered::Covered;
use super::grid::Grid;
use super::size::Size;
use super::versions::Versions;

const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];

/// The types that hold every value so far.
#[derive(Debug, Clone)]
pub struct Guess {
    /// Whether a delimited field is not NULL. A blank or a word is no value of a type.
    has_text: bool,
    has_values: bool,
    /// The bytes of the longest value.
    pub longest: usize,
    /// Whether a value of JSON Lines is neither an object nor an array.
    has_scalars: bool,
    boolean: bool,
    /// With each of [`MARKS`].
    numbers: [Option<Size>; 2],
    time: bool,
    date: bool,
    timestamp: bool,
    /// Whether the timestamps have an offset.
    offsets: Seen<bool>,
    has_short_years: bool,
    /// The one word among the values, such as `NA` or `Total`. It makes the column text, and the guess goes on only to
    /// tell the user what else it would be.
    word: Option<String>,
    /// The places of a workbook's numbers, as they are with a decimal point.
    places: Seen<usize>,
    /// Whether one of those is a cell of text whose fraction ends in 0.
    has_final_zeros: bool,
    versions: Versions,
    /// Why values that can be read as numbers may not be meant so.
    other_reading: Option<&'static str>,
    clues: FormatEvidence,
}

impl Guess {
    pub fn new(text_format: &TextFormat) -> Self {
        Self {
            has_text: false,
            has_values: false,
            longest: 0,
            has_scalars: false,
            boolean: true,
            numbers: MARKS.map(|mark| text_format.decimal_mark.is_none_or(|given| given == mark).then(Size::default)),
            time: true,
            date: true,
            timestamp: true,
            offsets: Seen::Nothing,
            has_short_years: false,
            word: None,
            places: Seen::Nothing,
            has_final_zeros: false,
            versions: Versions::default(),
            other_reading: None,
            clues: FormatEvidence::default(),
        }
    }

    pub fn add_delimited(&mut self, grid: &Grid, column: usize, text_format: &TextFormat) {
        self.has_scalars = true;
        self.has_text = self.has_text || grid.columns[column].iter().any(|cell| !cell.is_null());
        self.longest = self.longest.max(grid.longest(column));
        let cells = &grid.columns[column];
        let mut next = 0;
        while self.could_be_typed() {
            if !grid.has_typed_cells {
                next +=
                    self.covered(text_format).count_leading(grid.text.as_bytes(), &cells[next..], &mut self.versions);
            }
            let Some((cell, row)) = cells.get(next).zip(grid.rows.get(next)) else { break };
            next += 1;
            let Some((line, value, is_typed)) = grid.filled_cell(*cell, row) else { continue };
            let is_boolean = value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false");
            if !is_boolean && !value.bytes().any(|byte| byte.is_ascii_digit()) {
                self.add_word(value);
                continue;
            }
            self.has_values = true;
            self.boolean &= is_boolean;
            if grid.has_typed_cells {
                self.add_cell(line, value, is_typed);
            } else {
                self.add_number(line, value);
                self.versions.add(value);
            }
            self.add_date_or_time(line, value, text_format);
        }
    }

    /// The values that would leave this guess as it is.
    fn covered(&self, text_format: &TextFormat) -> Covered {
        if !self.has_values || self.boolean || self.time {
            return Covered::Nothing;
        }
        if self.date || self.timestamp {
            let has_seen_the_like = matches!(self.offsets, Seen::Only(false) | Seen::Both);
            let has_only_dates = self.numbers.iter().all(Option::is_none) && self.versions.is_ruled_out;
            let is_covered = has_seen_the_like && has_only_dates && text_format.timestamp_pattern().is_none();
            return if is_covered { Covered::Dates } else { Covered::Nothing };
        }
        let (whole, places, mark) = match self.numbers {
            [Some(size), None] if self.clues.has_proof => (size.plain_whole(), size.scale, DecimalMark::Point),
            [None, Some(size)] if self.clues.has_proof => (size.plain_whole(), size.scale, DecimalMark::Comma),
            sizes if self.clues.has_proof || self.clues.has_other_places => {
                let whole = sizes.into_iter().flatten().map(Size::plain_whole).min().flatten();
                (whole, 0, DecimalMark::Point)
            }
            _ => return Covered::Nothing,
        };
        whole.map_or(Covered::Nothing, |whole| Covered::Numbers { whole, places, mark })
    }

    /// JSON tells numbers and booleans from strings, but has only strings for dates and times.
    pub fn add_json(&mut self, grid: &Grid, column: usize, text_format: &TextFormat) {
        (self.numbers[1], self.longest) = (None, self.longest.max(grid.longest(column)));
        let is_scalar = |cell: &Cell| {
            grid.value(*cell).is_some_and(|value| cell.kind() != Kind::Bare || !value.starts_with(['{', '[']))
        };
        self.has_scalars = self.has_scalars || grid.columns[column].iter().any(is_scalar);
        for (cell, row) in grid.columns[column].iter().zip(&grid.rows) {
            let Some(value) = grid.value(*cell).filter(|_| self.could_be_typed()) else { continue };
            self.has_values = true;
            if cell.kind() == Kind::Bare {
                self.boolean &= matches!(value, "true" | "false");
                self.numbers[0] = self.numbers[0].and_then(|size| Some(size.and(Size::of_json(value)?)));
                (self.time, self.date, self.timestamp) = (false, false, false);
            } else {
                (self.boolean, self.numbers[0]) = (false, None);
                self.add_date_or_time(row.line, value, text_format);
            }
        }
    }

    pub fn has_only_documents(&self) -> bool {
        self.has_values && !self.has_scalars
    }

    pub fn has_only_nulls(&self) -> bool {
        !self.has_values && !self.has_text
    }

    fn add_word(&mut self, word: &str) {
        if self.word.get_or_insert_with(|| word.to_owned()) != word {
            self.make_text();
        }
    }

    fn could_be_typed(&self) -> bool {
        self.numbers.iter().any(Option::is_some) || self.date || self.timestamp || self.time || self.boolean
    }

    #[inline]
    fn add_number(&mut self, line: u64, value: &str) {
        for (size, mark) in self.numbers.iter_mut().zip(MARKS) {
            *size = size.and_then(|size| Some(size.and(Size::of(value, mark)?)));
        }
        if let [Some(point), Some(comma)] = self.numbers
            && point.scale + comma.scale > 0
        {
            self.clues.doubt_number(line, value);
        }
        if self.numbers.iter().any(Option::is_some) {
            self.clues.weigh(value);
        }
    }

    /// A workbook's own number is the same whatever mark its cells of text have.
    fn add_cell(&mut self, line: u64, value: &str, is_typed: bool) {
        let own = Size::of(value, DecimalMark::Point);
        self.places.add(own.map(|size| size.scale));
        if is_typed {
            self.numbers = self.numbers.map(|size| Some(size?.and(own?)));
        } else {
            self.has_final_zeros |= own.is_some_and(|size| size.scale > 0) && value.ends_with('0');
            self.add_number(line, value);
        }
    }

    fn add_date_or_time(&mut self, line: u64, value: &str, text_format: &TextFormat) {
        // 1:30 may as well be a score or a length of time.
        self.time = self.time
            && (value.len() > 4 || text_format.time_format.is_some())
            && parse_time(value, text_format).is_ok();
        if !self.date && !self.timestamp {
            return;
        }
        let is_iso_date = value.len() == 10 && value.as_bytes()[4] == b'-' && text_format.timestamp_pattern().is_none();
        if is_iso_date && parse_date(value, text_format).is_ok() {
            return self.offsets.add(Some(false));
        }
        let read = |format| match parse_moment(value, format, None) {
            Err(ParseFailure::AmbiguousOrder) => parse_moment(value, format, Some(DateOrder::DayFirst)),
            // Without a format, eight digits are a code.
            Ok(_) if format.is_none() && value.bytes().all(|byte| byte.is_ascii_digit()) => Err(ParseFailure::Invalid),
            other => other,
        };
        let moment = read(text_format.timestamp_pattern());
        if moment == Err(ParseFailure::TwoDigitYear) {
            self.has_short_years = true;
            return;
        }
        let date = if text_format.timestamp_format.is_some() { read(text_format.date_format.as_ref()) } else { moment };
        let has_offset = moment.is_ok_and(|moment| moment.offset.is_some());
        let is_out_of_range = has_offset && parse_timestamp_tz(value, text_format) == Err(ParseFailure::OutOfRange);
        self.date &= date.is_ok_and(|date| date.time.is_none());
        self.timestamp &= moment.is_ok() && !is_out_of_range;
        self.offsets.add(Some(has_offset));
        if text_format.date_format.is_none() && (self.date || text_format.timestamp_format.is_none()) {
            self.clues.add_date(line, value);
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.has_text |= later.has_text;
        self.has_values |= later.has_values;
        self.has_scalars |= later.has_scalars;
        self.longest = self.longest.max(later.longest);
        self.boolean &= later.boolean;
        self.numbers = [0, 1].map(|mark| Some(self.numbers[mark]?.and(later.numbers[mark]?)));
        self.time &= later.time;
        self.date &= later.date;
        self.timestamp &= later.timestamp;
        self.offsets = self.offsets.and(later.offsets);
        self.has_short_years |= later.has_short_years;
        later.word.iter().for_each(|word| self.add_word(word));
        self.places = self.places.and(later.places);
        self.has_final_zeros |= later.has_final_zeros;
        self.versions.merge(later.versions);
        self.other_reading = self.other_reading.or(later.other_reading);
        self.clues.merge(later.clues);
    }

    /// What the column says about its file. Text says nothing, whatever some of its values look like.
    pub fn clues(&self) -> FormatEvidence {
        let mut clues = if self.could_be_typed() { self.clues.clone() } else { FormatEvidence::default() };
        let has_codes = self.numbers.iter().flatten().any(|size| size.may_be_codes());
        clues.is_text = has_codes || self.word.as_deref().is_some_and(|word| !stands_for_null(word));
        clues.marks.add(match self.numbers {
            [Some(_), None] => Some(DecimalMark::Point),
            // Points between groups of digits, with no comma after them, may be an address or a version.
            [None, Some(size)] if size.scale > 0 => Some(DecimalMark::Comma),
            _ => None,
        });
        clues
    }

    /// The guess for one file, now that its format is known, in a form that merges with those for other files.
    pub fn settle(mut self, column_format: ColumnFormat) -> Self {
        let size = self.numbers[usize::from(column_format.mark == Some(DecimalMark::Comma))];
        self.numbers = [size; 2];
        if column_format.may_be_lists {
            self.other_reading = Some(
                "its commas may be decimal marks or separate the items of lists; for numbers, set `decimal_mark` to \",\"",
            );
        } else if column_format.mark != Some(DecimalMark::Comma) && self.has_final_zeros && self.places == Seen::Both {
            self.other_reading =
                Some("its cells are text, in which 1.1 and 1.10 differ; for numbers, give its type in `columns`");
        }
        if self.clues.orders == Seen::Both {
            (self.date, self.timestamp) = (false, false);
        }
        Self { clues: FormatEvidence::default(), ..self }
    }

    pub fn make_text(&mut self) {
        (self.boolean, self.numbers, self.time, self.date, self.timestamp) = (false, [None; 2], false, false, false);
    }

    /// The type for a settled guess. An error says why a column that looks like another type stays text.
    pub fn data_type(&self) -> Result<DataType, String> {
        let number = self.numbers[0].or(self.numbers[1]).filter(|size| !size.may_be_codes());
        // Mere digits are a date or a time only by a format that the user gave, so those come before numbers.
        let data_type = match number {
            _ if !self.has_values => DataType::Text,
            _ if self.boolean => DataType::Boolean,
            _ if self.timestamp && self.has_short_years => {
                return Err("its dates do not say their century; set `date_format`, as in %dd/%mm/%2000yy".into());
            }
            _ if self.date => DataType::Date,
            _ if self.timestamp => match self.offsets {
                Seen::Both => {
                    return Err("only some of its timestamps have an offset; give its type in `columns`".into());
                }
                Seen::Only(true) => DataType::TimestampTz,
                _ => DataType::Timestamp,
            },
            _ if self.time => DataType::Time,
            Some(_) if let Some(doubt) = self.versions.doubt() => {
                return Err(format!("it may have versions, in which {doubt}; for numbers, give its type in `columns`"));
            }
            Some(size) => self.other_reading.map_or(Ok(size.data_type()), Err)?,
            None => DataType::Text,
        };
        match self.word.as_deref().filter(|_| data_type != DataType::Text) {
            Some(word) if stands_for_null(word) => {
                Err(format!("it has the value {word:?}; if that means NULL, set `null_text` to make it {data_type}"))
            }
            Some(word) => Err(format!(
                "but for the value {} it would be {data_type}; give its type in `columns` to reject such rows",
                quote_value(word)
            )),
            None => Ok(data_type),
        }
    }
}
