//! Text as a table has it. Only the database knows how it stores a uuid or a document, and which texts a collation
//! finds equal, so it is asked, for many values at a time and only about such columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use foldhash::{HashMap, HashMapExt};
use longshore_model::tables::TextMap;
use longshore_model::{Column, DataType, Error, Result};
use parking_lot::Mutex;

use crate::catalog::inspect;
use crate::driver::{Bound, Database};
use crate::rules::{TextColumns, about};
use crate::{Table, TableColumn};

/// It starts the identity of a value that the column's type refuses.
pub const REFUSED: char = '\0';
const VALUES_TO_A_QUERY: usize = 256;
const BYTES_TO_A_QUERY: usize = 256 << 10;

/// What one column does to text. Most do nothing.
#[derive(Clone, Default)]
pub struct TextRule {
    /// Gives the text that would be read back.
    pub stored_form: Option<Arc<dyn TextMap>>,
    /// Gives texts that are the same where the column finds the values equal.
    pub identity: Option<Arc<dyn TextMap>>,
}

/// The rule of each of `columns`, which are some of those of `table`. A table that is yet to be made has none.
pub fn text_rules(database: &Arc<dyn Database>, table: &Table, columns: &[TableColumn]) -> Result<Vec<TextRule>> {
    let mut rules = vec![TextRule::default(); columns.len()];
    let mut texts: Vec<_> = columns.iter().zip(&mut rules).filter(|(own, _)| own.column.data_type.is_text()).collect();
    let dialect = database.dialect();
    match dialect.write_rules().text_columns {
        _ if texts.is_empty() => {}
        TextColumns::None => {}
        TextColumns::Sqlite => {
            for (column, rule) in texts {
                rule.identity = sqlite_identity(&**database, table, column)?;
            }
        }
        TextColumns::Catalog { query, given } => {
            let turn = Arc::new(Mutex::new(()));
            for [name, stored_form, identity] in inspect(&**database, &about(query, &table.id, dialect)?)? {
                let name = dialect.catalog_name(&name);
                let Some((column, rule)) = texts.iter_mut().find(|(own, _)| own.column.name == name) else { continue };
                let asking = |expression: String, is_identity| {
                    let database = database.clone();
                    let column = (*column).clone();
                    let turn = turn.clone();
                    let is_needed = !expression.is_empty();
                    is_needed.then(|| Arc::new(Asking { database, column, expression, is_identity, given, turn }) as _)
                };
                **rule = TextRule { stored_form: asking(stored_form, false), identity: asking(identity, true) };
            }
        }
    }
    Ok(rules)
}

/// UNION compares by the collation of its first part.
fn sqlite_identity(database: &dyn Database, table: &Table, column: &TableColumn) -> Result<Option<Arc<dyn TextMap>>> {
    let dialect = database.dialect();
    let none = format!("SELECT {} FROM {} WHERE 0", dialect.quote(&column.column.name), dialect.table(&table.id));
    let distinct =
        |other: &str| format!("(SELECT count(*) FROM ({none} UNION SELECT 'a' UNION SELECT '{other}')) || ''");
    let counts = inspect(database, &format!("SELECT {}, {}", distinct("A"), distinct("a ")))?;
    Ok(match counts.first().map(|counts: &[String; 2]| counts.each_ref().map(|count| count == "1")) {
        Some([true, _]) => Some(Arc::new(Local(str::to_ascii_lowercase))),
        Some([_, true]) => Some(Arc::new(Local(|text| text.trim_end_matches(' ').to_owned()))),
        _ => None,
    })
}

struct Local(fn(&str) -> String);

impl TextMap for Local {
    fn apply(&self, texts: &ArrayRef) -> Result<ArrayRef> {
        Ok(Arc::new(texts.as_string::<i32>().iter().map(|text| text.map(self.0)).collect::<StringArray>()))
    }
}

/// Has the database compute `expression` for each distinct value.
struct Asking {
    database: Arc<dyn Database>,
    column: TableColumn,
    expression: String,
    is_identity: bool,
    given: fn(&[String]) -> String,
    /// Partitions take turns, so that one connection serves them all.
    turn: Arc<Mutex<()>>,
}

type Answers<'a> = HashMap<&'a str, Option<String>>;

impl TextMap for Asking {
    fn apply(&self, texts: &ArrayRef) -> Result<ArrayRef> {
        let is_padded = self.is_identity && matches!(self.column.column.data_type, DataType::Char(_));
        let unpadded = |text| if is_padded { str::trim_end_matches(text, ' ') } else { text };
        let values = || texts.as_string::<i32>().iter().map(|text| text.map(unpadded));
        if values().flatten().all(|text| self.is_its_own_answer(text)) {
            return Ok(texts.clone());
        }

        let mut answers = Answers::with_capacity(texts.len());
        // Not every driver would pass on what follows a NUL.
        let unknown = values().flatten().filter(|text| !self.is_its_own_answer(text) && !text.contains('\0'));
        let unknown: Vec<_> = unknown.filter(|text| answers.insert(text, None).is_none()).collect();
        // The caller may be inside one driver's runtime, where another cannot run.
        std::thread::scope(|scope| {
            let asking = std::thread::Builder::new().spawn_scoped(scope, || self.ask_all(&unknown, &mut answers));
            asking.map_err(Error::new)?.join().unwrap_or_else(|_| Err(Error::internal("a query panicked")))
        })?;

        // A value without an answer is one that the write will refuse. Until then it is equal only to itself.
        let answer = |text: &str| match answers.get(text) {
            Some(Some(answer)) => answer.clone(),
            _ if self.is_identity && !self.is_its_own_answer(text) => format!("{REFUSED}{text}"),
            _ => text.to_owned(),
        };
        Ok(Arc::new(values().map(|text| text.map(answer)).collect::<StringArray>()))
    }
}

impl Asking {
    /// A uuid in its usual form is a common key, and needs no round trip. ODBC drivers may read it back otherwise.
    fn is_its_own_answer(&self, text: &str) -> bool {
        let is_usual = |(at, byte): (usize, u8)| match at {
            8 | 13 | 18 | 23 => byte == b'-',
            _ => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
        };
        self.column.sql_type == "uuid"
            && (self.is_identity || self.column.column.native.is_some())
            && text.len() == 36
            && text.bytes().enumerate().all(is_usual)
    }

    fn ask_all<'a>(&self, mut texts: &[&'a str], answers: &mut Answers<'a>) -> Result<()> {
        let _turn = self.turn.lock();
        while !texts.is_empty() {
            let mut bytes = 0;
            let has_room = |text: &&&str| {
                let had_room = bytes < BYTES_TO_A_QUERY;
                bytes += text.len();
                had_room
            };
            let (some, rest) = texts.split_at(texts.iter().take(VALUES_TO_A_QUERY).take_while(has_room).count());
            self.ask_around_refusals(some, answers)?;
            texts = rest;
        }
        Ok(())
    }

    /// One value that the type refuses fails the whole query, so the halves are asked about by themselves.
    fn ask_around_refusals<'a>(&self, texts: &[&'a str], answers: &mut Answers<'a>) -> Result<()> {
        match self.ask(StringArray::from_iter_values(texts)) {
            Ok(found) => answers.extend(texts.iter().copied().zip(found)),
            Err(error) if error.is_cancelled() => return Err(error),
            // If the query fails for NULL too, the value was not to blame.
            Err(_) if texts.len() == 1 => drop(self.ask(StringArray::new_null(1)).map_err(|error| {
                error.context(format!("cannot compare the values of the column {:?}", self.column.column.name))
            })?),
            Err(_) => {
                let (first, second) = texts.split_at(texts.len() / 2);
                self.ask_around_refusals(first, answers)?;
                self.ask_around_refusals(second, answers)?;
            }
        }
        Ok(())
    }

    fn ask(&self, texts: StringArray) -> Result<Vec<Option<String>>> {
        let dialect = self.database.dialect();
        let text = TableColumn::new(Column::new("x", DataType::Text), "");
        // A stored form is selected as the table's column is, so that the driver spells both alike.
        let mut answer = text.clone();
        if !self.is_identity {
            answer.sql_type.clone_from(&self.column.sql_type);
            answer.column.native.clone_from(&self.column.column.native);
        }
        let placeholders: Vec<_> = (1..=texts.len()).map(|number| dialect.placeholder(number, &text)).collect();
        let sql = format!(
            "SELECT n, {} FROM (SELECT n, {} AS {} FROM {}) answered",
            dialect.selected(&answer),
            self.expression,
            dialect.quote("x"),
            (self.given)(&placeholders)
        );
        let statement = Bound { sql, parameters: Arc::new([text.clone()]) };
        let mut found = vec![None; texts.len()];
        let (texts, columns): ([ArrayRef; 1], _) = ([Arc::new(texts)], [text, answer]);
        self.database.inspect(&mut |reader| {
            reader.query(&statement, &texts, &columns, &mut |rows, _| {
                let [positions, answers] = [0, 1].map(|column| rows.column(column).as_string::<i32>());
                for (position, answer) in positions.iter().zip(answers) {
                    let place = position.and_then(|position| found.get_mut(position.trim().parse::<usize>().ok()?));
                    *place.ok_or_else(|| Error::internal("an answer is to no question"))? = answer.map(str::to_owned);
                }
                Ok(())
            })
        })?;
        Ok(found)
    }
}
