use std::sync::Arc;

use longshore_csv::{Cell, Kind};
use longshore_fuzz::{matching, search};
use longshore_model::text::{DecimalMark, TextFormat};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::read::text::grid::{Grid, Row};
use crate::read::text::guess::Guess;

/// All that inference learns from `values`. A value with a blank after it means the same, and is never passed over.
fn guess(values: &[String], after: &str, decimal_mark: Option<DecimalMark>) -> String {
    let text_format = TextFormat { decimal_mark, ..TextFormat::unknown(Default::default()) };
    let text: String = values.iter().map(|value| format!("{value}{after}\n")).collect();
    let mut grid = Grid::new(&text, &Arc::from(["c".to_owned()]), 0);
    let mut start = 0;
    for (line, value) in (1..).zip(values) {
        let end = start + value.len() + after.len();
        grid.columns[0].push(Cell::new(start, end, Kind::Quoted));
        grid.rows.push(Row { line, record: start..end });
        start = end + 1;
    }
    let mut guess = Guess::new(&text_format);
    guess.add_delimited(&grid, 0, &text_format);
    guess.longest = 0;
    format!("{guess:?}")
}

#[test]
fn passing_over_covered_values_changes_no_guess() {
    let odd = "|NA|true|-?[0-9]{17,20}|[0-9]{0,2}[.,]?[0-9]{0,3}|-0|1e[+]?[0-9]|192.168.100.200|08:05|[0-9]{8}|1 234|\
               2026-01-31T08:00:00Z?|0[0-4]/0[1-4]/2026";
    let column = |usual: &'static str| vec(prop_oneof![8 => matching(usual), 1 => matching(odd)], 0..12);
    let columns = prop_oneof![
        column("[1-9][0-9]?"),
        column("-?(0|[1-9][0-9]{0,10})"),
        column("[1-9](\\.[1-9]0?)?"),
        column("-?(0|[1-9][0-9]{0,5})(\\.[0-9]{1,4})?"),
        column("-?(0|[1-9][0-9]{0,5})(,[0-9]{1,4})?"),
        column("[02]0[02][04]-(02|1[0-2])-[0-3][19]"),
    ];
    let marks = select(vec![None, None, Some(DecimalMark::Point), Some(DecimalMark::Comma)]);
    search(20_000, (columns, marks), |(values, mark)| assert_eq!(guess(&values, "", mark), guess(&values, " ", mark)));
}
