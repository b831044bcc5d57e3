//! The characters that SQL Server's `char` and `varchar` hold. It stores a question mark or a look-alike for any other.

use encoding_rs::Encoding;

/// The characters beyond ASCII of the two code pages that `encoding_rs` lacks.
const DOS_437: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐\
    └┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";
const DOS_850: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜø£Ø×ƒáíóúñÑªº¿®¬½¼¡«»░▒▓│┤ÁÂÀ©╣║╗╝¢¥┐\
    └┴┬├─┼ãÃ╚╔╩╦╠═╬¤ðÐÊËÈıÍÎÏ┘┌█▄¦Ì▀ÓßÔÒõÕµþÞÚÛÙýÝ¯´\u{ad}±‗¾¶§÷¸°¨·¹³²■\u{a0}";

const UTF_8: u16 = 65001;

pub fn holds(code_page: u16, text: &str) -> bool {
    let only_has =
        |upper_half: &str| text.chars().all(|character| character.is_ascii() || upper_half.contains(character));
    let encoding = match code_page {
        _ if text.is_ascii() => return true,
        UTF_8 => return true,
        437 => return only_has(DOS_437),
        850 => return only_has(DOS_850),
        932 => Some(encoding_rs::SHIFT_JIS),
        936 => Some(encoding_rs::GBK),
        949 => Some(encoding_rs::EUC_KR),
        950 => Some(encoding_rs::BIG5),
        _ => Encoding::for_label(format!("windows-{code_page}").as_bytes()),
    };
    // An encoder may choose a look-alike too, so the text must come back the same.
    encoding.is_some_and(|encoding| encoding.decode_without_bom_handling(&encoding.encode(text).0).0 == text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_page_holds_only_its_own_characters() {
        for (code_page, held, lacking) in [
            (1252, "Malmö €", "Łódź"),
            (1250, "Łódź", "Århus"),
            (1251, "Київ", "Malmö"),
            (874, "ไทย", "é"),
            (932, "東京", "¥"),
            (437, "Malmö", "São"),
            (850, "São", "€"),
            (1, "plain", "é"),
        ] {
            assert!(holds(code_page, held) && !holds(code_page, lacking), "{code_page}");
        }
        assert!(holds(UTF_8, "😀"));
    }
}
