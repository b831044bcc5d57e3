//! A small XML document as a tree.

use longshore_model::{Error, Result};
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

const MAX_DEPTH: usize = 64;
const MAX_ELEMENTS: usize = 1_000_000;

#[derive(Default)]
pub struct Element {
    /// Without its prefix, as are those of its attributes.
    pub name: String,
    pub attributes: Vec<(String, String)>,
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    fn of(start: &BytesStart) -> Result<Self> {
        let mut element = Self { name: start.local_name().into_inner().to_owned(), ..Self::default() };
        for attribute in start.attributes().with_checks(false) {
            let attribute = attribute.map_err(Error::new)?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(Error::new)?;
            element.attributes.push((attribute.key.local_name().into_inner().to_owned(), value.into_owned()));
        }
        Ok(element)
    }

    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |own| own.name == name)
    }
}

pub fn parse(text: &str) -> Result<Element> {
    let mut reader = Reader::from_str(text);
    let mut open = Vec::<Element>::new();
    let mut count = 0;
    reader.config_mut().expand_empty_elements = true;
    loop {
        let event = reader.read_event().map_err(|error| Error::new(format!("its XML is damaged: {error}")))?;
        let text = match event {
            Event::Start(_) if open.len() >= MAX_DEPTH || count >= MAX_ELEMENTS => {
                return Err(Error::new(format!("its XML has over {MAX_DEPTH} levels or {MAX_ELEMENTS} elements")));
            }
            Event::Start(start) => {
                count += 1;
                open.push(Element::of(&start)?);
                continue;
            }
            Event::End(_) => {
                let ended = open.pop().unwrap_or_default();
                match open.last_mut() {
                    Some(parent) => parent.children.push(ended),
                    None => return Ok(ended),
                }
                continue;
            }
            Event::Text(text) => text.xml10_content().into_owned(),
            Event::CData(text) => text.xml10_content().into_owned(),
            Event::GeneralRef(reference) => {
                let character = reference.resolve_char_ref().map_err(Error::new)?.map(String::from);
                let known = character.or(resolve_predefined_entity(&reference).map(str::to_owned));
                known.ok_or_else(|| Error::new("its XML has an entity of a DTD, and those are never read"))?
            }
            Event::Eof => return Err(Error::new("its XML is cut off")),
            _ => continue,
        };
        open.last_mut().into_iter().for_each(|element| element.text += &text);
    }
}
