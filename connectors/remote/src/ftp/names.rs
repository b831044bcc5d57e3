//! File names that are not UTF-8. FTP has no other encoding, but many servers pass on whatever their disk has.

use std::io;

/// A byte that is no part of UTF-8 stands in a name as the private-use character this far above it.
const ESCAPES: u32 = 0x10_FF00;

/// UTF-8, through which any other byte comes back as it was.
#[derive(Debug)]
pub struct Lossless;

fn escape(byte: u8) -> char {
    char::from_u32(ESCAPES + u32::from(byte)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn escaped_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(ESCAPES)?).ok().filter(|byte| !byte.is_ascii())
}

impl suppaftp::Encoding for Lossless {
    fn decode(&self, bytes: &[u8]) -> String {
        let mut name = String::new();
        for chunk in bytes.utf8_chunks() {
            for character in chunk.valid().chars() {
                match escaped_byte(character) {
                    // It would be taken for an escape, so its own bytes are escaped.
                    Some(_) => name.extend(character.to_string().bytes().map(escape)),
                    None => name.push(character),
                }
            }
            name.extend(chunk.invalid().iter().copied().map(escape));
        }
        name
    }

    fn encode(&self, name: &str) -> io::Result<Vec<u8>> {
        let bytes = |character: char| match escaped_byte(character) {
            Some(byte) => vec![byte],
            None => character.to_string().into_bytes(),
        };
        Ok(name.chars().flat_map(bytes).collect())
    }
}

/// With each such byte as a URL has it, as in `caf%E9.csv`.
pub fn shown(name: &str) -> String {
    let show = |character: char| escaped_byte(character).map_or(character.to_string(), |byte| format!("%{byte:02X}"));
    name.chars().map(show).collect()
}

#[cfg(test)]
mod tests {
    use longshore_fuzz::search;
    use proptest::prelude::*;
    use suppaftp::Encoding;

    use super::*;

    #[test]
    fn any_bytes_come_back() {
        let bytes = proptest::sample::select(&[b'a', 0xc3, 0xa9, 0xe9, 0xf4, 0x8f, 0xbf, 0xff][..]);
        search(3_000, prop::collection::vec(bytes, 0..8), |bytes| {
            assert_eq!(Lossless.encode(&Lossless.decode(&bytes)).unwrap(), bytes);
        });
        assert_eq!(shown(&Lossless.decode(b"caf\xe9 \xc3\xa9")), "caf%E9 é");
    }
}
