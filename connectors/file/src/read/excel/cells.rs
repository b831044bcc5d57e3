//! The cells of a sheet, one after another.

use std::fs::File;
use std::io::BufReader;
use std::ops::ControlFlow;

use calamine::{Data, Range, Reader, Sheets};
use longshore_model::guard::guarded;

const MOST_ROWS: u32 = 1 << 20;
const MOST_COLUMNS: u32 = 1 << 14;

pub type Workbook = Sheets<BufReader<File>>;

pub struct Content {
    /// Of a formula, the result that was saved with it, which may be none.
    pub value: Data,
    pub is_formula: bool,
}

/// Gives each cell that has a value or a formula, by row and column. Only the old format is held whole.
pub fn each_cell(
    book: &mut Workbook,
    sheet: &str,
    mut each: impl FnMut((u32, u32), Content) -> ControlFlow<()>,
) -> Result<(), String> {
    let mut last = None;
    let mut each = |place: (u32, u32), value: Data, is_formula: bool| match value {
        Data::Empty if !is_formula => Ok(ControlFlow::Continue(())),
        _ if last.replace(place) >= Some(place) || place.0 >= MOST_ROWS || place.1 >= MOST_COLUMNS => {
            Err("a cell is out of place")
        }
        value => Ok(each(place, Content { value, is_formula })),
    };
    guarded(|| -> Result<(), calamine::Error> {
        if let Sheets::Xlsx(book) = book {
            let mut cells = book.worksheet_cells_reader(sheet)?;
            while let Some(cell) = cells.next_cell_with_formula_metadata()?
                && each(cell.pos, cell.value.into(), cell.formula.is_some())?.is_continue()
            {}
            return Ok(());
        }
        let range = book.worksheet_range(sheet)?;
        let formulas = book.worksheet_formula(sheet)?;
        let lacks_results = lacks_results(&range, &formulas);
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            let place = (top + row as u32, left + column as u32);
            let is_formula = formulas.get_value(place).is_some_and(|text| !text.is_empty());
            let value = if is_formula && lacks_results { Data::Empty } else { value.clone() };
            if each(place, value, is_formula)?.is_break() {
                break;
            }
        }
        Ok(())
    })
}

/// The old format has no way to leave a result out, so a library that cannot compute saves empty text for each formula.
/// A spreadsheet does that only for formulas that give it, and those all but always have `""` in them.
fn lacks_results(values: &Range<Data>, formulas: &Range<String>) -> bool {
    let (top, left) = formulas.start().unwrap_or_default();
    let gave_empty_text = |(row, column, _): (usize, usize, &String)| matches!(values.get_value((top + row as u32, left + column as u32)), Some(Data::String(text)) if text.is_empty());
    formulas.used_cells().all(gave_empty_text) && formulas.used_cells().any(|(_, _, text)| !text.contains("\"\""))
}
