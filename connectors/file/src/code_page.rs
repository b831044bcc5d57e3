//! The EBCDIC code pages, each as its differences from 037.

use std::sync::LazyLock;

use longshore_model::text::ebcdic::FROM_LATIN1;

const DIFFERENCES: [(u16, &[(u8, char)]); 4] = [
    (37, &[]),
    (500, &[(0x4a, '['), (0x4f, '!'), (0x5a, ']'), (0x5f, '^'), (0xb0, '¢'), (0xba, '¬'), (0xbb, '|')]),
    (1047, &[(0x5f, '^'), (0xad, '['), (0xb0, '¬'), (0xba, 'Ý'), (0xbb, '¨'), (0xbd, ']')]),
    (1140, &[(0x9f, '€')]),
];

pub const BLANK: u8 = 0x40;
/// Line feed, which is written, and z/OS's new line.
pub const LINE_ENDS: [u8; 2] = [0x25, 0x15];

#[derive(Debug, PartialEq, Eq)]
pub struct CodePage {
    pub number: u16,
    pub characters: [char; 256],
    /// The same where that is ASCII, and else 0x80.
    pub ascii: [u8; 256],
    from_latin1: [Option<u8>; 256],
}

static PAGES: LazyLock<[CodePage; 4]> = LazyLock::new(|| {
    DIFFERENCES.map(|(number, differences)| {
        let mut characters = ['\0'; 256];
        let mut from_latin1 = [None; 256];
        (0..=u8::MAX).zip(FROM_LATIN1).for_each(|(latin1, code)| characters[usize::from(code)] = latin1.into());
        differences.iter().for_each(|(code, character)| characters[usize::from(*code)] = *character);
        for (code, character) in (0..=u8::MAX).zip(characters).filter(|(_, character)| u8::try_from(*character).is_ok())
        {
            from_latin1[character as usize] = Some(code);
        }
        CodePage { number, characters, ascii: characters.map(|character| character.min('\u{80}') as u8), from_latin1 }
    })
});

impl CodePage {
    /// For a name such as `cp037`, `IBM-1047` or `ebcdic`.
    pub fn named(label: &str) -> Option<&'static Self> {
        let label = label.trim().to_ascii_lowercase();
        let digits =
            ["cp", "ibm"].iter().find_map(|start| label.strip_prefix(start)).or((label == "ebcdic").then_some("37"))?;
        let number: u16 = digits.trim_start_matches(['-', '_']).parse().ok()?;
        PAGES.iter().find(|page| page.number == number)
    }

    #[inline]
    pub fn code(&self, character: char) -> Option<u8> {
        match self.from_latin1.get(character as usize) {
            Some(code) => *code,
            None => (0..=u8::MAX).find(|code| self.characters[usize::from(*code)] == character),
        }
    }

    pub fn decode(&self, bytes: &[u8]) -> impl Iterator<Item = char> {
        bytes.iter().map(|byte| self.characters[usize::from(*byte)])
    }

    /// With a line feed for either line end.
    pub fn decode_lines(&self, bytes: &[u8]) -> String {
        self.decode(bytes).map(|character| if character == '\u{85}' { '\n' } else { character }).collect()
    }
}
