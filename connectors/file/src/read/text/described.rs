//! The chunks of text files on a cluster. The coordinator finds where their records end, and a worker reads only its own.

use std::io::{Read, Seek, SeekFrom};

use bytes::Bytes;
use longshore_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::cutter::Chunk;
use crate::read::Input;

/// A description is this as a line of JSON, and then the text itself if the file does not have it as it is.
#[derive(Serialize, Deserialize)]
struct Head {
    file: usize,
    first_line: u64,
    encoding: String,
    /// The offset and the length.
    range: Option<(u64, usize)>,
}

/// `file` is the position of the chunk's file among the stage's.
pub fn describe(file: usize, chunk: &Chunk) -> Result<Vec<u8>> {
    let range = chunk.offset.map(|offset| (offset, chunk.bytes.len()));
    let head = Head { file, first_line: chunk.first_line, encoding: chunk.encoding.to_string(), range };
    let mut description = serde_json::to_vec(&head).map_err(Error::internal)?;
    description.push(b'\n');
    if range.is_none() {
        description.extend_from_slice(&chunk.bytes);
    }
    Ok(description)
}

/// Reads the chunk. `find` gives the file at a position, and its input.
pub fn fetch<'a, F>(description: &[u8], find: impl FnOnce(usize) -> Option<(F, &'a Input)>) -> Result<(F, Chunk)> {
    let mut parts = description.splitn(2, |byte| *byte == b'\n');
    let Head { file, first_line, encoding, range } =
        serde_json::from_slice(parts.next().unwrap_or_default()).map_err(Error::internal)?;
    let (file, input) = find(file).ok_or_else(|| Error::internal("a chunk is of no file"))?;
    let bytes = match range {
        Some((offset, length)) => read_range(input, offset, length)?,
        None => Bytes::copy_from_slice(parts.next().unwrap_or_default()),
    };
    Ok((file, Chunk { bytes, first_line, offset: range.map(|(offset, _)| offset), encoding: encoding.try_into()? }))
}

fn read_range(input: &Input, offset: u64, length: usize) -> Result<Bytes> {
    let mut file = input.seekable()?;
    let mut bytes = vec![0; length];
    file.seek(SeekFrom::Start(offset))
        .and_then(|_| file.read_exact(&mut bytes))
        .map_err(|error| input.unreadable(&error))?;
    Ok(bytes.into())
}
