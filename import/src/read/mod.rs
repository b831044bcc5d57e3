//! From a file to the model.

mod blocks;
mod dsx;
mod isx;
pub mod xml;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use longshore_model::{Error, Result};

use crate::model::Export;

/// Of a file, and of all that is unpacked from an archive.
const MAX_BYTES: u64 = 1 << 30;

/// Generated code and the like, which is large and says nothing that the design does not.
const COMPILED: [&str; 6] = ["OrchestrateCode", "TrxGenCode", "TrxGenCache", "Schema", "IdentList", "lazyLoadInfo"];

pub fn read(path: &Path, export: &mut Export) -> Result<()> {
    let too_large = || {
        Error::new(format!("it is larger than the limit of {} GiB", MAX_BYTES >> 30))
            .help("export it in parts, and without the jobs' executables")
    };
    let file = File::open(path).map_err(Error::new)?;
    let mut bytes = Vec::new();
    if file.metadata().map_err(Error::new)?.len() > MAX_BYTES {
        return Err(too_large());
    }
    if file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(Error::new)? as u64 > MAX_BYTES {
        return Err(too_large());
    }
    if bytes.starts_with(b"PK") { isx::read(&bytes, export) } else { dsx::read(&bytes, export) }
}

fn foreign() -> Error {
    Error::new("it is not a DataStage export")
        .help("export the jobs as .dsx from the Designer, or as .isx with istool; the Designer's XML cannot be read")
}

/// What `\S` and `\V` stand for: the marks between the parts of a list.
const SUBVALUE: char = '\u{1f}';
const VALUE: char = '\u{1e}';

/// Both formats write `\\`, `\"`, and `\(9)` for a character's code.
fn unescaped(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        let coded = || {
            let length = after.strip_prefix('(')?.bytes().take(7).position(|byte| byte == b')')?;
            Some((char::from_u32(u32::from_str_radix(&after[1..=length], 16).ok()?)?, length + 2))
        };
        let (meant, length) = match after.chars().next() {
            Some(own @ ('\\' | '"')) => (own, 1),
            Some('S') => (SUBVALUE, 1),
            Some('V') => (VALUE, 1),
            _ => coded().unwrap_or(('\\', 0)),
        };
        plain.push_str(before);
        plain.push(meant);
        rest = &after[length..];
    }
    plain + rest
}

fn pins(list: &str) -> Vec<String> {
    list.split('|').filter(|pin| !pin.is_empty()).map(str::to_owned).collect()
}

fn number(text: &str) -> u32 {
    text.trim().parse().unwrap_or(0)
}

/// As in `Test\Sday=1\Sstore=7\VLive\Sday=2`.
fn value_files(text: &str) -> Vec<(String, Vec<(String, String)>)> {
    let file = |text: &str| {
        let (name, values) = text.split_once(SUBVALUE)?;
        let values = values.split(SUBVALUE).filter_map(|pair| pair.split_once('='));
        Some((name.to_owned(), values.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()))
    };
    text.split(VALUE).filter_map(file).collect()
}

/// Those that are not empty, a line each.
fn joined(descriptions: [&str; 2]) -> String {
    descriptions.map(str::trim).into_iter().filter(|own| !own.is_empty()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_undone_once() {
        assert_eq!(unescaped(r#"a\\(9)\(9)\"\(20AC)"#), "a\\(9)\t\"€");
        assert_eq!(unescaped(r"\x\()\(D800)\(9"), r"\x\()\(D800)\(9");
    }
}
