//! An XML document as JSON Lines. It is streamed, and neither a DTD nor any other file is ever read.

mod missing;
mod walk;

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::sync::Arc;

use encoding_rs::UTF_8;
use longshore_model::connector::{Progress, Stage};
use longshore_model::names::NameIndex;
use longshore_model::{Error, Result};
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::name::ResolveResult;
use quick_xml::{NsReader, XmlVersion};

use self::walk::{Attribute, Walk};
use super::path::{Path, check_namespaces};
use crate::format::{Format, TextEncoding};
use crate::read::{Conversion, Input, ReadFile, Tolerance};

/// What is taken from each document.
struct Mapping {
    row: Option<Path>,
    paths: Vec<(String, Path)>,
    /// Their positions, by the local name of their last element. The empty name has those without one.
    by_last_step: HashMap<String, Vec<usize>>,
    /// The declared columns that have no path.
    pathless: Vec<String>,
    others: Others,
    missing_keys: Option<Tolerance>,
    encoding: Option<TextEncoding>,
    stage: Stage,
}

/// Which of the values in a row that no path names are taken.
enum Others {
    All,
    Named(NameIndex),
}

pub fn as_json_lines(options: &ReadFile, inputs: Vec<Input>, stage: &Stage) -> Result<(ReadFile, Vec<Input>)> {
    check_namespaces(&options.namespaces)?;
    let row = options.row.as_deref().map(|row| Path::of_row(row, &options.namespaces)).transpose()?;
    let path = |(column, text): (&String, &String)| {
        Ok((column.clone(), Path::of_column(column, text, row.as_ref(), &options.namespaces)?))
    };
    let paths = options.paths.iter().map(path).collect::<Result<Vec<_>>>()?;
    let mut by_last_step = HashMap::<_, Vec<_>>::new();
    for (at, (_, path)) in paths.iter().enumerate() {
        by_last_step
            .entry(path.steps.last().map(|step| step.name.local.clone()).unwrap_or_default())
            .or_default()
            .push(at);
    }
    let mapped = NameIndex::new(options.paths.keys());
    let declared = options.columns.iter().flat_map(|columns| columns.keys());
    let pathless = Vec::from_iter(declared.clone().filter(|name| mapped.find(name).is_none()).cloned());
    let others = match options.columns.is_none() && paths.is_empty() {
        true => Others::All,
        false => Others::Named(NameIndex::new(&pathless)),
    };
    let declared = NameIndex::new(declared);
    if let Some(name) = options.paths.keys().find(|name| options.columns.is_some() && declared.find(name).is_none()) {
        return Err(Error::new(format!("{name:?} is not one of the `columns`")).at(name).at("paths"));
    }
    let mapping = Arc::new(Mapping {
        row,
        paths,
        by_last_step,
        pathless,
        others,
        missing_keys: options.missing_keys,
        encoding: options.encoding,
        stage: stage.clone(),
    });
    Ok((
        ReadFile { encoding: None, ..options.clone() },
        inputs.into_iter().map(|input| input.converted(mapping.clone())).collect(),
    ))
}

/// By its byte-order mark, the option or its declaration.
fn as_utf8(
    mut bytes: impl Read + Send + 'static,
    given: Option<TextEncoding>,
) -> io::Result<(Box<dyn Read + Send>, TextEncoding)> {
    let mut start = Vec::new();
    bytes.by_ref().take(200).read_to_end(&mut start)?;
    let declared = match quick_xml::Reader::from_reader(&start[..]).read_event() {
        Ok(Event::Decl(declaration)) => declaration.encoder().filter(|own| own.is_ascii_compatible()),
        _ => None,
    };
    let unmarked = given.unwrap_or(TextEncoding(declared.unwrap_or(UTF_8), None));
    let (encoding, mark) = unmarked.unless_marked(&start);
    Ok((encoding.reader(io::Cursor::new(start.split_off(mark)).chain(bytes)), encoding))
}

fn resolved(reference: &BytesRef) -> Result<String> {
    let known = reference
        .resolve_char_ref()
        .map_err(Error::new)?
        .map(String::from)
        .or(resolve_predefined_entity(reference).map(str::to_owned));
    known.ok_or_else(|| {
        Error::new(format!("&{}; is an entity of a DTD, and those are never read", &**reference))
            .help("put its text in its place")
    })
}

fn enter<R>(start: &BytesStart, reader: &NsReader<R>, walk: &mut Walk) -> Result<()> {
    let namespace = |found| match found {
        ResolveResult::Bound(namespace) => Ok(namespace.0.to_owned()),
        ResolveResult::Unbound => Ok(String::new()),
        ResolveResult::Unknown(prefix) => Err(Error::new(format!("the prefix {prefix:?} has no namespace"))),
    };
    let mut attributes = Vec::new();
    for attribute in start.attributes() {
        let attribute = attribute.map_err(Error::new)?;
        if attribute.key.as_namespace_binding().is_none() {
            let ((found, local), value) = (
                reader.resolver().resolve_attribute(attribute.key),
                attribute.normalized_value(XmlVersion::Implicit1_0),
            );
            attributes.push(Attribute {
                namespace: namespace(found)?,
                local: local.into_inner().to_owned(),
                value: value.map_err(Error::new)?.into_owned(),
            });
        }
    }
    let (found, local) = reader.resolver().resolve_element(start.name());
    walk.enter(namespace(found)?, local.into_inner(), attributes)
}

impl Conversion for Arc<Mapping> {
    fn convert(&self, input: &Input, last_time: Option<Progress>, out: &mut dyn Write) -> Result<()> {
        let (context, unreadable) = (&self.stage.context, |error: &io::Error| input.unreadable(error));
        let (text, encoding) = as_utf8(input.open(last_time)?, self.encoding).map_err(|error| unreadable(&error))?;
        let mut reader = NsReader::from_reader(BufReader::with_capacity(64 << 10, text).take(0));
        let mut walk = Walk::new(self, out);
        let mut buffer = Vec::new();
        reader.config_mut().expand_empty_elements = true;
        for count in 0_u64.. {
            if count % 4096 == 0 {
                context.check_cancelled()?;
            }
            buffer.clear();
            reader.get_mut().set_limit(context.limits.row_bytes as u64);
            let offset = reader.buffer_position();
            let event = reader.read_event_into(&mut buffer);
            let place = |walk: &Walk| format!("{}: row {}, byte offset {offset}", input.name, walk.rows + 1);
            let step =
                match event {
                    _ if reader.get_ref().limit() == 0 => {
                        return Err(context.limits.row_too_large(format!("{}: a tag or text", place(&walk))));
                    }
                    Err(quick_xml::Error::Io(error)) => return Err(unreadable(&error)),
                    Err(quick_xml::Error::Encoding(_)) => Err(Error::new(format!("the text is not valid {encoding}"))
                        .help("set `encoding` to that of the file")),
                    Err(error) => {
                        return Err(Format::Xml
                            .damaged(&input.name, format!("byte offset {}: {error}", reader.error_position())));
                    }
                    Ok(Event::Start(start)) => enter(&start, &reader, &mut walk),
                    Ok(Event::End(_)) => walk.leave(),
                    Ok(Event::Text(text)) => walk.text(&text.xml10_content()),
                    Ok(Event::CData(text)) => walk.text(&text.xml10_content()),
                    Ok(Event::GeneralRef(reference)) => resolved(&reference).and_then(|text| walk.text(&text)),
                    Ok(Event::Eof) => break,
                    Ok(_) => Ok(()),
                };
            step.map_err(|error| error.context(place(&walk)))?;
        }
        walk.finish(&input.name)
    }
}

#[cfg(test)]
mod tests {
    use crate::read::testing::{assert_has, try_read};

    #[test]
    fn an_attribute_without_a_prefix_wins_over_its_namesake() {
        let text = b"<all><row xml:lang='de' lang='fr'/></all>";
        assert_eq!(try_read(&[("in.xml", text)], r#""paths": {"x": "@lang"}"#, "").unwrap().rows, ["fr"]);
    }

    #[test]
    fn a_replacement_character_is_text_and_half_a_pair_is_not() {
        let read = |unit: u16| {
            let units = "\u{feff}<all><row><a>".encode_utf16().chain([unit]).chain("</a></row></all>".encode_utf16());
            try_read(&[("in.xml", &Vec::from_iter(units.flat_map(u16::to_le_bytes)))], "", "")
        };
        assert_eq!(read(0xfffd).unwrap().rows, ["\u{fffd}"]);
        assert_has(&read(0xdc00).unwrap_err(), &["in.xml: row 1", "not valid UTF-16LE", "`encoding`"]);
    }
}
