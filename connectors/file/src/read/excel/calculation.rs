//! Whether a workbook asks Excel to compute its formulas when it opens it. A library that cannot compute them does so,
//! and may save 0 for each result.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use longshore_model::guard::guarded;

use super::cells::Workbook;

pub fn is_awaited(book: &Workbook, path: &Path) -> bool {
    guarded(|| if matches!(book, Workbook::Xls(_)) { in_xls(path) } else { in_xlsx(path) }) == Ok(true)
}

fn in_xlsx(path: &Path) -> io::Result<bool> {
    const MOST_BYTES: u64 = 16 << 20;
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
    let mut text = Vec::new();
    archive.by_name("xl/workbook.xml")?.take(MOST_BYTES).read_to_end(&mut text)?;
    let flags = [r#"fullCalcOnLoad="1""#, r#"fullCalcOnLoad="true""#];
    Ok(flags.iter().any(|flag| memchr::memmem::find(&text, flag.as_bytes()).is_some()))
}

/// There each formula's record has a flag for it.
fn in_xls(path: &Path) -> io::Result<bool> {
    const FORMULA: u16 = 0x06;
    const AUTHOR: u16 = 0x5c;
    const FLAGS_AT: usize = 14;
    const ON_LOAD: u8 = 2;
    const LIBREOFFICE: &[u8] = b"\x04\0\0Calc";

    let mut file = cfb::CompoundFile::open(BufReader::new(File::open(path)?))?;
    let mut records = file.open_stream("Workbook")?;
    let mut head = [0; 4];
    let mut body = Vec::new();
    while records.read_exact(&mut head).is_ok() {
        body.resize(u16::from_le_bytes([head[2], head[3]]).into(), 0);
        records.read_exact(&mut body)?;
        match u16::from_le_bytes([head[0], head[1]]) {
            // It computes every result, and sets the flag all the same.
            AUTHOR if body.starts_with(LIBREOFFICE) => break,
            FORMULA if body.get(FLAGS_AT).is_some_and(|flags| flags & ON_LOAD != 0) => return Ok(true),
            _ => {}
        }
    }
    Ok(false)
}
