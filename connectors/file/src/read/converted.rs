//! A file of another format as text, made on a thread of its own while it is read.
//!
//! So XML, Excel and SAS have the header matching, types and rejects of text, and its parallel parsing.

use std::io::{self, BufWriter, PipeReader, Read, Write};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use longshore_csv::write_quoted;
use longshore_model::connector::Progress;
use longshore_model::{Error, Result};

use super::options::Escape;
use super::{Input, ReadFile};
use crate::format::{CommentMark, Mark, Quote};

pub trait Conversion: Send + Sync + 'static {
    /// `last_time` is as for [`Input::open`]. A write fails only when nobody reads any longer.
    fn convert(&self, input: &Input, last_time: Option<Progress>, out: &mut dyn Write) -> Result<()>;
}

pub struct Converted {
    text: Option<PipeReader>,
    converter: Option<JoinHandle<Result<()>>>,
}

impl Converted {
    pub fn start(input: &Input, conversion: &Arc<dyn Conversion>, last_time: Option<Progress>) -> io::Result<Self> {
        let ((text, out), input, conversion) = (io::pipe()?, input.clone(), conversion.clone());
        let converter = thread::Builder::new().name("converter".to_owned()).spawn(move || {
            let mut out = BufWriter::with_capacity(32 << 10, out);
            conversion.convert(&input, last_time, &mut out).and_then(|()| out.flush().map_err(Error::new))
        })?;
        Ok(Self { text: Some(text), converter: Some(converter) })
    }
}

impl Read for Converted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.as_mut().map_or(Ok(0), |text| text.read(buffer))?;
        if let Some(converter) = self.converter.take_if(|_| count == 0 && !buffer.is_empty()) {
            converter
                .join()
                .unwrap_or_else(|_| Err(Error::internal("a converter panicked")))
                .map_err(io::Error::other)?;
        }
        Ok(count)
    }
}

impl Drop for Converted {
    /// A converter that lived on could take bytes of a pipe from the next one.
    fn drop(&mut self) {
        self.text = None;
        self.converter.take().map(JoinHandle::join);
    }
}

/// `options` for the CSV that a conversion writes.
pub fn for_csv(options: &ReadFile) -> ReadFile {
    ReadFile {
        delimiter: Some(Mark(b',')),
        quote: Some(Quote::default()),
        escape: Some(Escape::None),
        comment: Some(CommentMark(None)),
        ..options.clone()
    }
}

pub fn quoted(text: &str, line: &mut Vec<u8>) {
    write_quoted(text.as_bytes(), b'"', line);
}
