//! MySQL's own driver replaces the SQLSTATE of nearly every error with HY000, and passes on only its number.

/// The server's SQLSTATE for an error that refuses a row or ends a transaction.
pub fn state_of(native: i32) -> Option<&'static str> {
    Some(match native {
        // NULL, duplicates and foreign keys.
        1048 | 1169 | 1216 | 1217 | 1451 | 1452 | 1557 | 1586 | 1761 | 1762 | 1859 => "23000",
        1406 => "22001",
        // Numbers and geometries out of range.
        1264 | 1416 | 1690 => "22003",
        1263 => "22004",
        1292 | 1367 => "22007",
        1441 => "22008",
        1365 => "22012",
        // JSON that is invalid, too large or too deep.
        3140 | 3141 | 3150 | 3151 | 3157 => "22032",
        // A trigger's SIGNAL. The state that it chose is lost, and this is the usual one.
        1644 => "45000",
        1213 => "40001",
        3101 => "40000",
        _ => return None,
    })
}
