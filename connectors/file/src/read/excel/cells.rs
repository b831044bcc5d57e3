//! The cells of a sheet, one after another.

use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;

use calamine::{Data, Reader, Sheets};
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
        let ((top, left), mut cells) = (range.start().unwrap_or_default(), range.used_cells());
        while let Some((row, column, value)) = cells.next()
            && each((top + row as u32, left + column as u32), value.clone(), false)?.is_continue()
        {}
        Ok(())
    })
}

/// Whether the workbook asks Excel to compute all formulas when it opens it. A library that cannot compute them does
/// so, and may save 0 for each result.
pub fn awaits_calculation(path: &Path) -> bool {
    const MOST_BYTES: u64 = 16 << 20;
    let settings = || -> zip::result::ZipResult<Vec<u8>> {
        let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
        let mut text = Vec::new();
        archive.by_name("xl/workbook.xml")?.take(MOST_BYTES).read_to_end(&mut text)?;
        Ok(text)
    };
    let flags = [r#"fullCalcOnLoad="1""#, r#"fullCalcOnLoad="true""#];
    guarded(settings).is_ok_and(|text| flags.iter().any(|flag| memchr::memmem::find(&text, flag.as_bytes()).is_some()))
}
