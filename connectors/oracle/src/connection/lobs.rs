//! How a LOB is read: as two values of the row, of which one is set unless it is NULL.
//!
//! The first has a short LOB as plain text or bytes, so that it costs no round trip even where the others are read by
//! locator. A mark stands before it, because Oracle would turn an empty one into NULL. The second has any other LOB.

use longshore_database::TableColumn;

/// With the mark, and at four bytes to a character, this many fit into a VARCHAR2.
const SHORT_CHARACTERS: usize = 999;
/// With the mark, this many fit into a RAW.
const SHORT_BYTES: usize = 1999;

pub fn is_lob(column: &TableColumn) -> bool {
    matches!(column.sql_type.as_str(), "CLOB" | "NCLOB" | "BLOB")
}

/// The two items of a select list, for the column that SQL calls `name`.
pub fn selected(name: &str, column: &TableColumn) -> String {
    let (most, marked) = match column.sql_type.as_str() {
        "BLOB" => (SHORT_BYTES, format!("UTL_RAW.CONCAT(HEXTORAW('2E'), DBMS_LOB.SUBSTR({name}, {SHORT_BYTES}, 1))")),
        "NCLOB" => (SHORT_CHARACTERS, format!("'.' || TO_NCHAR({name})")),
        _ => (SHORT_CHARACTERS, format!("'.' || TO_CHAR({name})")),
    };
    format!("CASE WHEN LENGTH({name}) <= {most} THEN {marked} END, CASE WHEN LENGTH({name}) > {most} THEN {name} END")
}

#[derive(Clone, Copy)]
enum Item {
    Plain,
    Short,
    Long,
}

/// Makes one value of each such pair again.
pub struct Joiner {
    items: Vec<Item>,
    next: usize,
    was_short: bool,
}

impl Joiner {
    pub fn new(columns: &[TableColumn]) -> Self {
        let items = |column| if is_lob(column) { &[Item::Short, Item::Long][..] } else { &[Item::Plain] };
        Self { items: columns.iter().flat_map(items).copied().collect(), next: 0, was_short: false }
    }

    /// Takes the items row after row. It gives a column's value for those that have one, and `None` for the others.
    pub fn join<'a>(&mut self, cell: Option<&'a [u8]>) -> Option<Option<&'a [u8]>> {
        let item = self.items[self.next];
        self.next += 1;
        if self.next == self.items.len() {
            self.next = 0;
        }
        match item {
            Item::Plain => Some(cell),
            Item::Short => {
                self.was_short = cell.is_some();
                cell.map(|marked| marked.get(1..))
            }
            Item::Long => (!self.was_short).then_some(cell),
        }
    }
}
