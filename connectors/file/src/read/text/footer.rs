//! A text without its last lines, for `skip_footer`.

use std::io::{self, Read};

use longshore_model::context::Limits;
use memchr::memrchr2;

use crate::format::END_OF_FILE;
use crate::read::input::Reader;

const STEP: usize = 64 << 10;

/// It holds back the last lines that it has seen, and drops them at the end.
pub struct WithoutFooter {
    text: Reader,
    lines: u64,
    file: String,
    limits: Limits,
    buffer: Vec<u8>,
    /// The bytes of the buffer that have been handed out.
    given: usize,
    /// Where the lines start that may be the footer.
    held: usize,
    has_ended: bool,
}

impl WithoutFooter {
    pub fn new(text: Reader, lines: u64, file: &str, limits: Limits) -> Self {
        Self { text, lines, file: file.to_owned(), limits, buffer: Vec::new(), given: 0, held: 0, has_ended: false }
    }

    fn fill(&mut self) -> io::Result<()> {
        self.buffer.drain(..self.held);
        if self.buffer.len() > self.limits.row_bytes {
            return Err(io::Error::other(self.limits.row_too_large(format!("{}: the footer", self.file))));
        }
        let wanted = STEP.max(self.buffer.len());
        self.has_ended = self.text.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
        self.given = 0;
        self.held = start_of_last_lines(&self.buffer, self.lines);
        Ok(())
    }
}

impl Read for WithoutFooter {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.given == self.held && !self.has_ended {
            self.fill()?;
        }
        let count = (&self.buffer[self.given..self.held]).read(buffer)?;
        self.given += count;
        Ok(count)
    }
}

/// Whether a line with this byte in it is not empty. A spreadsheet saves its empty rows with their delimiters.
pub fn is_content(byte: &u8) -> bool {
    !byte.is_ascii_whitespace() && !b",;|\"".contains(byte) && *byte != END_OF_FILE
}

/// 0 if the text has no more lines than `count`.
fn start_of_last_lines(text: &[u8], count: u64) -> usize {
    let mut start = text.len();
    for _ in 0..count {
        let Some(content) = text[..start].iter().rposition(is_content) else { return 0 };
        start = memrchr2(b'\n', b'\r', &text[..content]).map_or(0, |line_break| line_break + 1);
    }
    start
}
