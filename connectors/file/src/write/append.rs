//! The text file that rows are added to: its header has to match, and its last line has to be ended.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use longshore_csv::{Cell, Dialect, Records};
use longshore_model::{Error, Result, Schema, names};

use super::delimited::Delimited;
use super::options::LineEnding;
use crate::code_page::LINE_ENDS;
use crate::format::{Compression, END_OF_FILE, TextEncoding};

pub struct Existing<'a> {
    path: &'a Path,
    name: &'a str,
    compression: Compression,
    encoding: TextEncoding,
    /// Enough of the text for a header that matches.
    start: String,
}

impl<'a> Existing<'a> {
    /// `None` if the file is missing or has no text.
    pub fn read(
        path: &'a Path,
        name: &'a str,
        compression: Compression,
        encoding: TextEncoding,
        schema: &Schema,
    ) -> Result<Option<Self>> {
        if !path.metadata().is_ok_and(|file| file.len() > 0) {
            return Ok(None);
        }
        let mut file = Self { path, name, compression, encoding, start: String::new() };
        let enough = (64 << 10) + schema.names().map(|name| 4 * name.len() as u64 + 8).sum::<u64>();
        let mut bytes = Vec::new();
        file.content().and_then(|all| all.take(enough).read_to_end(&mut bytes)).map_err(|why| file.unreadable(why))?;
        let (text, marked, _) = encoding.0.decode(&bytes);
        if marked != encoding.0 {
            let error = Error::new(format!("cannot append {encoding} to {name}, which is in {}", marked.name()));
            return Err(error.help(format!("set `encoding` to {}", marked.name())).at("path"));
        }
        file.start = encoding.1.map_or_else(|| text.into_owned(), |page| page.decode_lines(&bytes));
        Ok((!bytes.is_empty()).then_some(file))
    }

    fn content(&self) -> io::Result<Box<dyn Read + Send>> {
        self.compression.reader(Box::new(File::open(self.path)?))
    }

    fn unreadable(&self, cause: io::Error) -> Error {
        Error::new(format!("cannot append to {}, which cannot be read: {cause}", self.name)).at("path")
    }

    pub fn line_ending(&self) -> Option<LineEnding> {
        let (line, _) = self.start.split_once('\n')?;
        Some(if line.ends_with('\r') { LineEnding::Crlf } else { LineEnding::Lf })
    }

    pub fn check_header(&self, layout: &Delimited, schema: &Schema) -> Result<()> {
        let found = self.header(layout);
        if found.iter().map(|name| names::fold(name)).eq(schema.names().map(names::fold)) {
            return Ok(());
        }
        let found = names::quote_value(&names::list(found));
        let ours = names::quote_value(&names::list(schema.names()));
        Err(Error::new(format!("cannot append to {}: its header has {found}, but the rows have {ours}", self.name))
            .help("give the rows the file's columns in its order, and check `delimiter` and `header`")
            .at("path"))
    }

    fn header(&self, layout: &Delimited) -> Vec<String> {
        let dialect = Dialect::new(layout.delimiter, layout.quote);
        let text = self.start.trim_start_matches(['\r', '\n']).as_bytes();
        let mut fields = Vec::new();
        Records::new(text, dialect, 1).next(&mut fields);
        let name = |field: Cell| String::from_utf8_lossy(&dialect.value(text, field)).into_owned();
        fields.into_iter().map(name).collect()
    }

    /// A compressed file is read to its end. That also finds one that is cut off, after which no row could be read.
    pub fn ends_a_line(&self) -> Result<bool> {
        let tail = || -> io::Result<Vec<u8>> {
            let mut tail = Vec::new();
            if self.compression == Compression::None {
                let mut file = File::open(self.path)?;
                file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(2)))?;
                file.read_to_end(&mut tail)?;
            } else {
                let mut content = self.content()?;
                while content.by_ref().take(1 << 16).read_to_end(&mut tail)? > 0 {
                    tail.drain(..tail.len().saturating_sub(2));
                }
            }
            Ok(tail)
        };
        let tail = tail().map_err(|why| self.unreadable(why))?;
        let ends_with = |ascii: u8| self.encoding.encode(vec![ascii]).is_ok_and(|bytes| tail.ends_with(&bytes));
        if ends_with(END_OF_FILE) {
            let error = Error::new(format!("cannot append to {}, whose last Ctrl-Z would become data", self.name));
            return Err(error.help("remove that character").at("path"));
        }
        let is_ebcdic_end = self.encoding.is_ebcdic() && tail.last().is_some_and(|last| LINE_ENDS.contains(last));
        // A file of only a byte order mark has no line to end.
        Ok(ends_with(b'\n') || is_ebcdic_end || self.start.is_empty())
    }
}
