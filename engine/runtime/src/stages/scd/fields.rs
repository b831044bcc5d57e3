//! What each column of the input is to the dimension.

use longshore_model::names::{self, NameIndex};
use longshore_model::{Error, Result, Schema};

use super::history::{CARRIED, IDENTITY, TYPE_1, TYPE_2, TYPE_3};
use super::options::{Owned, Scd};

pub struct Field {
    pub name: String,
    /// The option that names it.
    pub option: &'static str,
    pub part: usize,
    /// Its position in the input. For a previous value, that of the column whose value it was.
    pub source: usize,
}

impl Field {
    pub fn is_previous(&self) -> bool {
        self.part >= TYPE_3 && (self.part - TYPE_3) % 2 == 1
    }
}

/// The fields by their parts, and the parts whose change starts a version. `as_of` reads the columns at `dating`.
pub fn fields(options: &Scd, input: &Schema, dating: &[usize]) -> Result<(Vec<Field>, Vec<usize>)> {
    let mut fields = Vec::<Field>::new();
    let mut versioned = Vec::new();
    let mut listed: Vec<Option<usize>> = vec![None; input.columns().len()];
    let type_3 = options.type3.keys().zip((TYPE_3..).step_by(2)).map(|(name, part)| (name, part, "type3"));
    let lists =
        [(&options.keys, IDENTITY, "keys"), (&options.type1, TYPE_1, "type1"), (&options.type2, TYPE_2, "type2")];
    let lists = lists.into_iter().flat_map(|(names, part, option)| names.iter().map(move |name| (name, part, option)));
    let (named, index): (Vec<_>, _) = (lists.chain(type_3).collect(), NameIndex::new(input.names()));
    for (name, part, option) in named {
        let source =
            index.find(name).map_or_else(|| input.positions([name]).map(|all| all[0]).map_err(|e| e.at(option)), Ok)?;
        match listed[source].map(|earlier| &mut fields[earlier]) {
            Some(earlier) if earlier.part == TYPE_2 && part >= TYPE_3 => {
                earlier.part = part;
                versioned.push(part);
            }
            Some(earlier) => {
                return Err(Error::new(format!("the column {name:?} is under `{}` already", earlier.option))
                    .help("to have its history and its current value, copy it to a second column in a transform")
                    .at(option));
            }
            None => {
                listed[source] = Some(fields.len());
                fields.push(Field { name: input.columns()[source].name.clone(), option, part, source });
            }
        }
    }
    versioned.extend(fields.iter().any(|field| field.part == TYPE_2).then_some(TYPE_2));

    let previous = options.type3.values().map(|name| Owned { name: name.clone(), option: "type3" });
    let owned: Vec<_> = options.stamps().into_iter().flatten().chain(previous).collect();
    for (at, Owned { name, option }) in owned.iter().enumerate() {
        if let Some(other) = owned[..at].iter().find(|other| names::fold(&other.name) == names::fold(name)) {
            return Err(Error::new(format!("the column {name:?} is under `{}` already", other.option)).at(*option));
        }
        match index.find(name) {
            Some(source) if *option == "valid_from" && dating.contains(&source) && listed[source].is_none() => {
                listed[source] = Some(usize::MAX);
            }
            Some(_) => {
                return Err(Error::new(format!("the input has a column {name:?}, which this stage fills by itself"))
                    .help(format!("drop or rename it in the input, or give `{option}` another column"))
                    .at(*option));
            }
            None => {}
        }
    }
    for (name, own) in options.type3.values().zip((TYPE_3..).step_by(2)) {
        let source = fields.iter().find(|field| field.part == own).map(|field| field.source);
        fields.extend(source.map(|source| Field { name: name.clone(), option: "type3", part: own + 1, source }));
    }
    let unlisted = input.names().enumerate().filter(|(source, _)| listed[*source].is_none());
    fields.extend(unlisted.map(|(source, name)| Field {
        name: name.to_owned(),
        option: "input",
        part: CARRIED,
        source,
    }));
    fields.sort_by_key(|field| field.part);
    Ok((fields, versioned))
}
