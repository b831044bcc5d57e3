//! Text in any encoding as a stream of UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::encoding::TextEncoding;

/// It stands for what cannot be decoded. No UTF-8 has it, so whoever checks the text finds the place.
const UNREADABLE: u8 = 0xff;

impl TextEncoding {
    /// The encoding of a text that starts so, and the length of its byte-order mark.
    pub fn unless_marked(self, start: &[u8]) -> (Self, usize) {
        Encoding::for_bom(start).map_or((self, 0), |(marked, length)| (Self(marked, None), length))
    }

    /// Lines that are valid UTF-8 only where `bytes` are valid. UTF-8 itself passes through, to be checked in parallel.
    pub fn reader(self, bytes: impl Read + Send + 'static) -> Box<dyn Read + Send> {
        match self.1 {
            Some(page) => decoded(bytes, move |piece| page.decode_lines(piece).into_bytes()),
            None if self.0 == UTF_8 => Box::new(bytes),
            None => {
                let mut decoder = self.0.new_decoder_without_bom_handling();
                decoded(bytes, move |piece| decode(&mut decoder, piece))
            }
        }
    }
}

/// The library's own reader puts U+FFFD for what it cannot decode, which a text may also truly have.
fn decode(decoder: &mut Decoder, mut piece: &[u8]) -> Vec<u8> {
    let is_last = piece.is_empty();
    let mut text = Vec::with_capacity(piece.len());
    let mut room = [0; 8 << 10];
    loop {
        let (result, read, written) = decoder.decode_to_utf8_without_replacement(piece, &mut room, is_last);
        text.extend_from_slice(&room[..written]);
        piece = &piece[read..];
        match result {
            DecoderResult::InputEmpty => return text,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(..) => text.push(UNREADABLE),
        }
    }
}

/// The last piece that `decode` gets is empty.
fn decoded(
    bytes: impl Read + Send + 'static,
    decode: impl FnMut(&[u8]) -> Vec<u8> + Send + 'static,
) -> Box<dyn Read + Send> {
    let bytes = BufReader::with_capacity(64 << 10, bytes);
    Box::new(Decoded { bytes, decode, text: Cursor::default(), has_ended: false })
}

struct Decoded<R, F> {
    bytes: BufReader<R>,
    decode: F,
    text: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl<R: Read, F: FnMut(&[u8]) -> Vec<u8>> Read for Decoded<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.fill_buf()?.is_empty() && !self.has_ended {
            let piece = self.bytes.fill_buf()?;
            let length = piece.len();
            (self.text, self.has_ended) = (Cursor::new((self.decode)(piece)), length == 0);
            self.bytes.consume(length);
        }
        self.text.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_be_decoded_is_invalid_wherever_the_pieces_end() {
        let bytes = b"\xfd\xff\x3d\xd8\x00\xde\x00\xdca\0b";
        let expected = ["\u{fffd}😀".as_bytes(), &[UNREADABLE, b'a', UNREADABLE]].concat();
        for cut in 0..bytes.len() {
            let (mut text, (first, second)) = (Vec::new(), bytes.split_at(cut));
            TextEncoding(encoding_rs::UTF_16LE, None).reader(first.chain(second)).read_to_end(&mut text).unwrap();
            assert_eq!(text, expected, "cut at {cut}");
        }
    }
}
