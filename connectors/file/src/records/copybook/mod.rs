//! The layouts in a COBOL copybook.

mod entry;
mod picture;
mod words;

use std::collections::HashMap;

use longshore_model::{Error, MAX_COLUMNS, Result, names};

use self::entry::{Entry, Usage};
use super::field::Field;
use super::options::{Align, Sign};
use super::shape::MOST_RECORD_BYTES;

pub const MOST_BYTES: u64 = 4 << 20;

pub struct Copybook {
    name: String,
    records: Vec<Item>,
}

struct Item {
    entry: Entry,
    children: Vec<Self>,
}

impl Item {
    fn has(&self, name: &str) -> bool {
        self.entry.name.eq_ignore_ascii_case(name) || self.children.iter().any(|child| child.has(name))
    }

    fn names<'a>(&'a self, found: &mut Vec<&'a str>) {
        found.extend(self.entry.redefines.as_ref().map(|_| &*self.entry.name));
        self.children.iter().for_each(|child| child.names(found));
    }
}

/// The items that follow, as long as their level is above `level`.
fn items(entries: &mut std::iter::Peekable<impl Iterator<Item = Entry>>, level: u8) -> Vec<Item> {
    let mut found = Vec::new();
    while let Some(entry) = entries.next_if(|entry| entry.level > level) {
        found.push(Item { children: items(entries, entry.level), entry });
    }
    found
}

impl Copybook {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let entries = words::sentences(text)
            .map_err(|line| {
                Error::new(format!("{name}:{line}: the entry goes on past column 72, where COBOL's code ends"))
                    .help("break the line")
            })?
            .into_iter()
            .map(|(line, words)| Entry::parse(line, &words).map_err(|e| e.context(format!("{name}:{line}"))));
        let mut entries: Vec<_> = entries.filter_map(Result::transpose).collect::<Result<_>>()?;
        match entries.first().map(|first| first.level) {
            None => return Err(Error::new(format!("{name} describes no field"))),
            // It is meant to be copied below a record's own line.
            Some(2..) => entries.insert(0, Entry { level: 1, ..Entry::default() }),
            Some(_) => {}
        }
        Ok(Self { name: name.to_owned(), records: items(&mut entries.into_iter().peekable(), 0) })
    }

    /// The fields and length of a record. `chosen` names it, or the redefinitions to take in it, or both.
    pub fn layout(&self, chosen: &[String]) -> Result<(Vec<Field>, usize)> {
        let mut choices = Vec::from_iter(self.records.iter().map(|record| &*record.entry.name));
        self.records.iter().flat_map(|record| &record.children).for_each(|item| item.names(&mut choices));
        let record = match self
            .records
            .iter()
            .filter(|record| chosen.iter().all(|name| record.has(name)))
            .collect::<Vec<_>>()[..]
        {
            [record] => record,
            [] => {
                let error = Error::new(format!("no record of {} has {}", self.name, names::list(chosen)));
                return Err(error.help(names::suggest(&chosen[0], choices)).at("layout"));
            }
            _ => {
                let error = Error::new(format!("{} describes several records", self.name));
                return Err(error.help(format!("set `layout` to one of {}", names::list(choices))));
            }
        };
        let mut walk = Walk { book: self, chosen, found: Vec::new(), varying: None, has_varied: false, steps: 0 };
        let length = walk.item(record, 0, &Inherited::default(), true)?;
        let mut uses = HashMap::<_, usize>::new();
        walk.found.iter().for_each(|(field, _)| *uses.entry(field.name().to_owned()).or_default() += 1);
        let qualified = |(mut field, group): (Field, String)| {
            if uses[field.name()] > 1 {
                field.column.name = format!("{group}.{}", field.name());
            }
            field
        };
        Ok((walk.found.into_iter().map(qualified).collect(), length))
    }
}

#[derive(Clone, Default)]
struct Inherited {
    usage: Option<Usage>,
    sign: Option<Sign>,
    group: String,
    /// The subscripts, as in `_2_1`.
    suffix: String,
}

struct Walk<'a> {
    book: &'a Copybook,
    chosen: &'a [String],
    /// Each with the group that it is in.
    found: Vec<(Field, String)>,
    varying: Option<(usize, usize)>,
    has_varied: bool,
    steps: usize,
}

impl Walk<'_> {
    /// Gives its length. What is not `taken` is only measured.
    fn item(&mut self, item: &Item, start: usize, above: &Inherited, is_taken: bool) -> Result<usize> {
        let entry = &item.entry;
        let book = self.book;
        let mut end = start;
        let refuse = |complaint: &str| Error::new(format!("{}:{}: {} {complaint}", book.name, entry.line, entry.name));
        if is_taken && (self.has_varied || (entry.depending_on.is_some() && !above.suffix.is_empty())) {
            let error = refuse("has no fixed place, because of an OCCURS DEPENDING ON");
            return Err(error.help("such a table must be the end of its record, and inside no other"));
        }
        if entry.picture.is_some() && !item.children.is_empty() {
            return Err(refuse("has both a PICTURE and fields below it").help("check the level numbers"));
        }
        let counter = entry.depending_on.as_ref().filter(|_| is_taken).map(|name| {
            let counter = self
                .found
                .iter()
                .rposition(|(field, _)| field.name().eq_ignore_ascii_case(name) && field.scale == Some(0));
            counter.ok_or_else(|| refuse(&format!("depends on {name}, which is no whole number before it")))
        });
        let counter = counter.transpose()?;
        for number in 1..=entry.occurs.unwrap_or(1) {
            let mut own =
                Inherited { usage: entry.usage.or(above.usage), sign: entry.sign.or(above.sign), ..above.clone() };
            own.suffix.extend(entry.occurs.map(|_| format!("_{number}")));
            self.varying = counter.map(|counter| (counter, number)).or(self.varying);
            if item.children.is_empty() {
                let mut field = picture::field(entry, own.usage, own.sign, end).map_err(|why| refuse(&why))?;
                (field.column.name, field.depends_on) = (format!("{}{}", entry.name, own.suffix), self.varying);
                field.align = entry.is_justified.then_some(Align::Right).or(field.align);
                end = field.end();
                self.found.extend((is_taken && !entry.is_filler()).then_some((field, own.group)));
            } else {
                own.group = if entry.is_filler() { own.group } else { entry.name.clone() };
                end = self.group(item, end, &own, is_taken)?;
            }
            self.steps += 1;
            if end > MOST_RECORD_BYTES || self.found.len() > MAX_COLUMNS || self.steps > MOST_RECORD_BYTES {
                return Err(refuse(&format!(
                    "takes the record past {MAX_COLUMNS} fields or {MOST_RECORD_BYTES} bytes"
                )));
            }
        }
        self.has_varied |= counter.is_some();
        Ok(end - start)
    }

    /// Gives its end.
    fn group(&mut self, group: &Item, mut end: usize, own: &Inherited, is_taken: bool) -> Result<usize> {
        for alternatives in group.children.chunk_by(|_, next| next.entry.redefines.is_some()) {
            let taken = alternatives.iter().position(|item| self.chosen.iter().any(|name| item.has(name))).unwrap_or(0);
            let length = |(at, item)| self.item(item, end, own, is_taken && at == taken);
            end += alternatives
                .iter()
                .enumerate()
                .map(length)
                .try_fold(0, |most, length| length.map(|length| length.max(most)))?;
        }
        Ok(end)
    }
}
