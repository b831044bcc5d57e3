//! What a file's values say about its decimal mark, and about the order of day and month.

use longshore_model::Error;
use longshore_model::names::quote_value;
use longshore_model::text::number::{Digits, decimal_mark_of};
use longshore_model::text::temporal::{date_order_of, parse_moment};
use longshore_model::text::{DateOrder, DecimalMark, ParseFailure};
use serde::{Deserialize, Serialize};

/// How one column of one file is spelled, as far as its values tell.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct ColumnFormat {
    pub mark: Option<DecimalMark>,
    pub order: Option<DateOrder>,
    /// Whether only other columns speak for the mark.
    pub is_borrowed: bool,
    /// Whether a column of the file seems to have decimal commas, which puts 1.234 in doubt.
    pub has_commas_nearby: bool,
    /// Whether the column's commas may as well separate the items of a list.
    pub may_be_lists: bool,
}

/// The ways that values have been seen to need.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Seen<T> {
    #[default]
    Nothing,
    Only(T),
    Both,
}

impl<T: Copy + PartialEq> Seen<T> {
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, seen) | (seen, Self::Nothing) => seen,
            _ if self == other => self,
            _ => Self::Both,
        }
    }

    pub fn add(&mut self, way: Option<T>) {
        *self = self.and(way.map_or(Self::Nothing, Self::Only));
    }

    /// A column that shows nothing itself goes by the other columns of its file.
    fn or_else(self, file: Self) -> Option<T> {
        match (self, file) {
            (Self::Only(way), _) | (Self::Nothing, Self::Only(way)) => Some(way),
            _ => None,
        }
    }
}

/// A value that can be read in two ways.
#[derive(Debug, Clone)]
pub struct Doubt {
    line: u64,
    value: String,
}

#[derive(Debug, Clone, Default)]
pub struct FormatEvidence {
    pub marks: Seen<DecimalMark>,
    pub orders: Seen<DateOrder>,
    /// Whether a value can only be a number, as 0,5 and 1.234,5 can. 1,2 may also be a list, and 1.2 a version.
    pub has_proof: bool,
    /// Whether a value lacks the two places that all amounts of money have.
    pub has_other_places: bool,
    /// Whether some values are no numbers, so that the others vouch for nothing.
    pub is_text: bool,
    /// The first number like 1,234.
    comma_doubt: Option<Doubt>,
    /// The first number like 1.234.
    point_doubt: Option<Doubt>,
    order_doubt: Option<Doubt>,
}

impl FormatEvidence {
    pub fn add_number(&mut self, line: u64, value: &str) {
        self.weigh(value);
        let Some(last_mark) = value.bytes().rposition(|byte| matches!(byte, b'.' | b',')) else { return };
        let mark = if value.as_bytes()[last_mark] == b'.' { DecimalMark::Point } else { DecimalMark::Comma };
        let places = value.bytes().skip(last_mark + 1).take_while(u8::is_ascii_digit).count();
        if places != 3 && self.marks == Seen::Only(mark) {
            return;
        }
        match decimal_mark_of(value) {
            None if Digits::read(value, Some(mark)).is_ok() => self.doubt_number(line, value),
            needed => self.marks.add(needed),
        }
    }

    /// Notes how surely a number shows its mark.
    #[inline]
    pub fn weigh(&mut self, value: &str) {
        if self.has_proof {
            return;
        }
        let Some(mark) = value.bytes().position(|byte| matches!(byte, b'.' | b',')) else {
            self.has_other_places = true;
            return;
        };
        let whole = &value[..mark];
        let fraction = &value[mark + 1..];
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let is_item = |text: &str| is_digits(text) && !text.starts_with('0');
        let may_be_a_group = fraction.len() == 3 && is_digits(fraction) && is_item(whole.trim_start_matches('-'));
        let may_be_a_pair = is_item(whole) && is_item(fraction);
        self.has_other_places |= fraction.len() != 2;
        self.has_proof = !may_be_a_pair && !may_be_a_group && decimal_mark_of(value).is_some();
    }

    /// The mark that this column vouches for to the others. Between commas, a point needs no proof.
    fn vouched_mark(&self, delimiter: Option<u8>) -> Option<DecimalMark> {
        let Seen::Only(mark) = self.marks else { return None };
        let is_usual = mark == DecimalMark::Point && delimiter == Some(b',');
        (!self.is_text && (self.has_proof || !self.has_other_places || is_usual)).then_some(mark)
    }

    /// Whether it has a number that needs the mark to be known.
    pub fn has_doubtful_number(&self) -> bool {
        self.comma_doubt.is_some() || self.point_doubt.is_some()
    }

    /// Notes a number that both marks can read, if it has one of them.
    pub fn doubt_number(&mut self, line: u64, value: &str) {
        for (mark, doubt) in [(b',', &mut self.comma_doubt), (b'.', &mut self.point_doubt)] {
            if doubt.is_none() && value.bytes().any(|byte| byte == mark) {
                *doubt = Some(Doubt { line, value: value.to_owned() });
            }
        }
    }

    pub fn add_date(&mut self, line: u64, value: &str) {
        let starts_with_year =
            value.as_bytes().first_chunk::<4>().is_some_and(|year| year.iter().all(u8::is_ascii_digit));
        if starts_with_year {
            return;
        }
        if parse_moment(value, None, None) == Err(ParseFailure::AmbiguousOrder) {
            self.order_doubt.get_or_insert_with(|| Doubt { line, value: value.to_owned() });
        } else {
            self.orders.add(date_order_of(value));
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.marks = self.marks.and(later.marks);
        self.orders = self.orders.and(later.orders);
        self.has_proof |= later.has_proof;
        self.has_other_places |= later.has_other_places;
        self.comma_doubt = self.comma_doubt.take().or(later.comma_doubt);
        self.point_doubt = self.point_doubt.take().or(later.point_doubt);
        self.order_doubt = self.order_doubt.take().or(later.order_doubt);
    }

    /// The format of each column of one file. The file has a mark only if a column vouches for it, and none disagrees.
    pub fn column_formats(columns: &[Self], delimiter: Option<u8>) -> Vec<ColumnFormat> {
        let mut marks = Seen::Nothing;
        let mut vouched = Seen::Nothing;
        let mut orders = Seen::Nothing;
        for column in columns {
            marks = marks.and(column.marks);
            vouched.add(column.vouched_mark(delimiter));
            orders = orders.and(column.orders);
        }
        let file_mark = if marks == vouched && marks != Seen::Both { marks } else { Seen::Nothing };
        let has_commas = |column: &Self| column.marks == Seen::Only(DecimalMark::Comma);
        let is_between_commas = delimiter == Some(b',');
        let has_usual_points = is_between_commas && vouched == Seen::Only(DecimalMark::Point);
        let has_commas_nearby = columns.iter().any(has_commas) && !has_usual_points;
        let column_format = |column: &Self| {
            let is_vouched_for = file_mark != Seen::Nothing || column.vouched_mark(delimiter).is_some();
            let may_be_lists = is_between_commas && has_commas(column) && !is_vouched_for;
            let mark = column.marks.or_else(file_mark).filter(|_| !(may_be_lists && column.point_doubt.is_some()));
            let is_borrowed = mark.is_some() && column.marks == Seen::Nothing;
            ColumnFormat { mark, order: column.orders.or_else(orders), is_borrowed, has_commas_nearby, may_be_lists }
        };
        columns.iter().map(column_format).collect()
    }

    /// The question that `column_format` leaves open. 1.234 has a decimal point, unless something speaks for the comma: other
    /// values of the file do, and so does a semicolon as the delimiter.
    pub fn open_question(
        &self,
        column_format: ColumnFormat,
        file: &str,
        column: &str,
        has_semicolons: bool,
    ) -> Option<Error> {
        let about = |Doubt { line, value }: &Doubt, complaint: &str| {
            Error::new(format!("{file}:{line}: column {column:?}: {} may have {complaint}", quote_value(value)))
        };
        if let (Some(doubt), None) = (&self.order_doubt, column_format.order) {
            let separator = doubt.value.chars().find(|c| !c.is_ascii_digit()).unwrap_or('/');
            let formats = "%dd/%mm/%yyyy or %mm/%dd/%yyyy".replace('/', &separator.to_string());
            return Some(about(doubt, "the day or the month first").help(format!("set `date_format` to {formats}")));
        }
        let may_be_comma = has_semicolons
            || column_format.has_commas_nearby
            || matches!(self.marks, Seen::Only(DecimalMark::Comma) | Seen::Both);
        let doubt = self.comma_doubt.as_ref().or(self.point_doubt.as_ref().filter(|_| may_be_comma));
        let doubt = doubt.filter(|_| column_format.mark.is_none())?;
        Some(about(doubt, "a decimal mark or a thousands separator").help("set `decimal_mark` to \".\" or \",\""))
    }
}
