//! Properties of the numbers, of the copybook's parser, and of finding records.

use longshore_fuzz::{damaged_text, matching, search};
use proptest::prelude::*;
use proptest::sample::select;

use super::charset::Charset;
use super::copybook::Copybook;
use super::number::Codec;
use super::options::{Sign, Storage};
use crate::read::testing::try_read;

fn codec(storage: Storage, sign: Sign, encoding: &str) -> Codec {
    Codec { storage, sign, charset: Charset(encoding.to_owned().try_into().unwrap()) }
}

/// Each with a width that it may have.
fn codecs() -> impl Strategy<Value = (Storage, Sign, &'static str, usize)> {
    let storages =
        select(&[(Storage::Zoned, 38), (Storage::Packed, 19), (Storage::Binary, 8), (Storage::LittleEndian, 8)]);
    let signs = select(&[Sign::None, Sign::Trailing, Sign::Leading, Sign::TrailingSeparate, Sign::LeadingSeparate]);
    (storages, signs, select(&["utf-8", "cp037"]), 2..39_usize)
        .prop_map(|((storage, most), sign, encoding, width)| (storage, sign, encoding, width.min(most)))
}

#[test]
fn a_number_that_is_written_is_read_back() {
    search(5_000, (codecs(), any::<i128>(), 0..128), |((storage, sign, encoding, width), value, shift)| {
        let codec = codec(storage, sign, encoding);
        let value = value >> shift;
        let mut bytes = vec![0; width];
        if codec.write(value, &mut bytes) {
            assert_eq!(codec.read(&bytes), Ok(value));
        } else {
            assert!(!(0..10).contains(&value));
        }
    });
}

#[test]
fn any_bytes_are_a_number_that_fits_them_or_have_a_flaw() {
    let byte = prop_oneof![any::<u8>(), 0x30..0x3a_u8, 0xf0..0xfa_u8];
    search(5_000, (codecs(), prop::collection::vec(byte, 38)), |((storage, sign, encoding, width), mut bytes)| {
        let codec = codec(storage, sign, encoding);
        match codec.read(&bytes[..width]) {
            Ok(value) => assert!(codec.write(value, &mut bytes[..width])),
            Err((at, _)) => assert!(at < width),
        }
    });
}

#[test]
fn ebcdic_has_the_sign_in_the_zone_of_a_digit() {
    let read = |sign, bytes: &[u8]| codec(Storage::Zoned, sign, "cp037").read(bytes).ok();
    assert_eq!(read(Sign::Trailing, b"\xf1\xf2\xd3"), Some(-123));
    assert_eq!(read(Sign::Leading, b"\xc1\xf2\xf3"), Some(123));
    assert_eq!(read(Sign::LeadingSeparate, b"\x60\xf2\xf3"), Some(-23));
    assert_eq!(read(Sign::None, b"\xf1\xf2\xd3"), None);
}

#[test]
fn any_copybook_gives_fields_within_its_record_or_a_message() {
    let picture = "PIC S?[9XPVZé](\\([0-9]{1,2}\\)|\\(99999999999999999999\\)|\\()?V?9{0,2}";
    let clause = "(COMP(-[1-5])?|OCCURS [0-9]{1,3}( TO 3 DEPENDING ON [AB])?|REDEFINES [AB]|SIGN LEADING SEPARATE|VALUE '.|JUST)";
    let book = format!("( {{0,8}}(01|05|05|10|88) [ABC]?( {picture})?( {clause}){{0,2}}\\.\n){{1,6}}");
    let understood = std::cell::Cell::new(0);
    search(5_000, matching(&book), |text| {
        if let Ok((fields, length)) = Copybook::parse("a.cpy", &text).and_then(|book| book.layout(&[])) {
            assert!(fields.windows(2).all(|pair| pair[0].end() <= pair[1].start));
            assert!(fields.iter().all(|field| field.own_type().is_err() || field.end() <= length));
            understood.set(understood.get() + 1);
        }
    });
    assert!(understood.get() > 50);
}

#[test]
fn a_damaged_copybook_in_card_format_gives_fields_within_its_record_or_a_message() {
    let cards = "000100* Größe
000200 01  SALE.                                                        SALE0001
000300     05  KIND   PIC X(12) VALUE 'A. \"
000400-        'B'.
000500         88  IS-OPEN VALUES 'A' THRU 'C'.
000600     05  NET    PICTURE IS -Z(3)9V99.
000700     05  RAW    REDEFINES NET PIC SVPP9(3) SIGN LEADING SEPARATE.
000800     05  N      PIC 9 BLANK WHEN ZERO.
000900     05  ITEM   OCCURS 0 TO 3 DEPENDING ON N INDEXED BY I.
001000         10  PRICE  PIC S9(5)V99 USAGE COMP-3.
";
    let layout = |text: &str| Copybook::parse("a.cpy", text)?.layout(&[]);
    assert_eq!(layout(cards).unwrap().1, 32);
    search(2_000, damaged_text(cards), |text| match layout(&text) {
        Ok((fields, length)) => assert!(fields.iter().all(|field| field.own_type().is_err() || field.end() <= length)),
        Err(error) => assert!(error.message().contains("a.cpy"), "{error}"),
    });
}

#[test]
fn empty_lines_are_counted_at_any_batch_size_and_in_linear_time() {
    for count in [1, 300_000] {
        let text = format!("abc\n{}def\n \n", "\n".repeat(count));
        let read = try_read(&[("in.txt", text.as_bytes())], r#""fields": {"a": {"width": 3}}"#, "").unwrap();
        assert_eq!((read.rows.join(" "), read.filtered), ("abc def".to_owned(), count as u64 + 1));
    }
}
