//! What ends a line: LF, CRLF, CR, or the CR CR LF that a program makes when it writes CRLF in text mode on Windows.

use memchr::memchr_iter;

/// The length of the line break that `bytes` start with, or 0.
#[inline]
pub fn line_break_length(bytes: &[u8]) -> usize {
    match bytes {
        [b'\n', ..] => 1,
        [b'\r', b'\n', ..] => 2,
        [b'\r', b'\r', b'\n', ..] => 3,
        [b'\r', ..] => 1,
        _ => 0,
    }
}

/// The same, or `None` if there is no line break or further bytes could make it longer.
#[inline]
pub fn whole_line_break(bytes: &[u8]) -> Option<usize> {
    (!matches!(bytes, [] | [b'\r'] | [b'\r', b'\r'])).then(|| line_break_length(bytes))
}

/// The line breaks in `bytes`. Each is counted at its last byte.
pub fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr_iter(b'\r', bytes).filter(|at| line_break_length(&bytes[*at..]) == 1);
    (memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// A line that has been cut at its LF, without the rest of its line break.
#[inline]
pub fn without_returns(line: &[u8]) -> &[u8] {
    match line {
        [text @ .., b'\r', b'\r'] | [text @ .., b'\r'] => text,
        _ => line,
    }
}
