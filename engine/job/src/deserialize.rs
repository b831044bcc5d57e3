//! From YAML nodes to option structs. `${name}` is resolved on the way, and every error gets its place.

use std::str::FromStr;

use longshore_model::expression::EXPRESSION;
use longshore_model::parameters::{Parameters, TEMPLATE};
use longshore_model::{Error, Result, names, secret};
use serde::de::value::MapDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor};

use crate::scalar::Scalar;
use crate::shared;
use crate::yaml::{Entry, Node, Value};

/// A struct that has one of these options may be written as its value alone.
pub const SHORT_FOR: [&str; 2] = ["value", "width"];

/// These options may be a URL or an ODBC string, in which a parameter must stay one value. A step's `params` may hand
/// one to a job.
const ADDRESSES: [&str; 6] = ["state", "db", "path", "smtp", "webhook", "params"];

#[derive(Clone, Copy)]
pub struct NodeDeserializer<'a> {
    node: &'a Node,
    /// Without them, `${` is plain text.
    parameters: Option<&'a Parameters>,
    /// Keys of this map that are read elsewhere.
    other_keys: &'a [&'a str],
    column_lists: &'a [Entry],
    /// Whether the node is one of [`ADDRESSES`], or inside one.
    is_address: bool,
}

impl<'a> NodeDeserializer<'a> {
    pub fn new(node: &'a Node, parameters: Option<&'a Parameters>) -> Self {
        Self { node, parameters, other_keys: &[], column_lists: &[], is_address: false }
    }

    pub fn with_column_lists(self, column_lists: &'a [Entry]) -> Self {
        Self { column_lists, ..self }
    }

    fn child(self, node: &'a Node) -> Self {
        Self { node, other_keys: &[], ..self }
    }

    pub fn ignoring(self, other_keys: &'a [&'a str]) -> Self {
        Self { other_keys, ..self }
    }

    pub fn read<T: DeserializeOwned>(self) -> Result<T> {
        self.placed(T::deserialize(self))
    }

    fn placed<T>(self, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.spanning(Some(self.node.span)))
    }

    fn text(self) -> Result<String> {
        let text = &self.scalar()?.text;
        match self.parameters {
            None => Ok(text.clone()),
            Some(parameters) if self.is_address => self.placed(parameters.substitute_in_address(text)),
            Some(parameters) => self.placed(parameters.substitute(text)),
        }
    }

    fn scalar(self) -> Result<&'a Scalar> {
        match &self.node.value {
            Value::Scalar(scalar) => Ok(scalar),
            Value::Empty => {
                Err(self.node.error("there is no value here").help("a # starts a comment, unless it is in quotes"))
            }
            _ => Err(self
                .node
                .error("one value is needed here, not a list or map")
                .help("leave out the [ ] or { }, or put it in quotes if they, or a colon and a blank, are part of it")),
        }
    }

    fn parsed<T: FromStr>(self, expected: &str) -> Result<T> {
        let text = self.text()?;
        let wrong = |_| self.node.error(format!("{} is not {expected}", secret::quote(&text)));
        text.trim().to_ascii_lowercase().parse().map_err(wrong)
    }

    /// The keys are the names of options, or else the user's own, such as those of columns.
    fn visit_entries<'de, V: Visitor<'de>>(
        self,
        entries: Vec<&'a Entry>,
        are_options: bool,
        visitor: V,
    ) -> Result<V::Value> {
        let entries = entries.into_iter().map(|entry| {
            let is_address = self.is_address || (are_options && ADDRESSES.contains(&entry.key.as_str()));
            (entry.key.as_str(), Self { is_address, ..self.child(&entry.node) })
        });
        visitor.visit_map(Children { rest: entries, value: None })
    }
}

/// The entries of a map, or the items of a list.
struct Children<'a, I> {
    rest: I,
    value: Option<NodeDeserializer<'a>>,
}

impl<'de, 'a, I: Iterator<Item = (&'a str, NodeDeserializer<'a>)>> MapAccess<'de> for Children<'a, I> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        self.value = Some(value);
        value.placed(seed.deserialize(key.into_deserializer())).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        let value = self.value.take().ok_or_else(|| Error::internal("a value was asked for before its key"))?;
        value.placed(seed.deserialize(value))
    }
}

impl<'de, 'a, I: Iterator<Item = NodeDeserializer<'a>>> SeqAccess<'de> for Children<'a, I> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        self.rest.next().map(|item| item.placed(seed.deserialize(item))).transpose()
    }
}

macro_rules! parsed {
    ($($method:ident)* => $visit:ident, $expected:literal) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.parsed($expected)?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for NodeDeserializer<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.node.value {
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
            _ => self.deserialize_string(visitor),
        }
    }

    parsed!(deserialize_bool => visit_bool, "true or false");
    parsed!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 => visit_u64, "a whole number from 0 up");
    parsed!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 => visit_i64, "a whole number");
    parsed!(deserialize_f32 deserialize_f64 => visit_f64, "a number");

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_string(self.text()?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_string(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value> {
        match name {
            TEMPLATE => visitor.visit_newtype_struct(Self { parameters: None, ..self }),
            EXPRESSION => {
                let scalar = self.scalar()?;
                scalar.check_as_expression()?;
                let entry = (scalar.text.as_str(), scalar.places().to_vec());
                visitor.visit_newtype_struct(MapDeserializer::new(std::iter::once(entry)))
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    /// One value stands for a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let items = if let Value::List(items) = &self.node.value { items } else { std::slice::from_ref(self.node) };
        visitor.visit_seq(Children { rest: items.iter().map(|item| self.child(item)), value: None })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.visit_entries(shared::entries(self.node, self.column_lists)?, false, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if let (Value::Scalar(_), Some(short)) =
            (&self.node.value, SHORT_FOR.into_iter().find(|short| fields.contains(short)))
        {
            return visitor.visit_map(Children { rest: std::iter::once((short, self)), value: None });
        }
        let mut entries = Vec::new();
        for entry in self.node.entries("this")? {
            let key = entry.key.as_str();
            if fields.contains(&key) {
                entries.push(entry);
            } else if !self.other_keys.contains(&key) {
                let help = instead_of(key, &[fields, self.other_keys].concat());
                return Err(Error::new(format!("there is no option {key:?}"))
                    .help(help)
                    .spanning(Some(entry.key_span)));
            }
        }
        self.visit_entries(entries, true, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_enum(self.text()?.into_deserializer())
    }

    serde::forward_to_deserialize_any! { char bytes byte_buf unit unit_struct tuple tuple_struct identifier }
}

/// Help for an unknown option, which may be another tool's word for one of `known`.
fn instead_of(key: &str, known: &[&str]) -> String {
    const SYNONYMS: [(&str, &[&str]); 9] = [
        ("input", &["from", "source", "depends_on"]),
        ("path", &["file", "filename", "job"]),
        ("db", &["url", "connection", "database", "dsn"]),
        ("keys", &["on", "by", "group_by", "order_by", "primary_key"]),
        ("where", &["condition", "filter"]),
        ("query", &["sql", "select"]),
        ("after", &["depends_on", "needs"]),
        ("run", &["command"]),
        ("command", &["run"]),
    ];
    let meant = SYNONYMS.iter().find(|(ours, theirs)| known.contains(ours) && theirs.contains(&key));
    names::suggest(meant.map_or(key, |(ours, _)| ours), known)
}
