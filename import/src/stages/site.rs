//! One stage while it is being translated. It may become several.

use longshore_model::names::NameIndex;
use longshore_model::{Column, DataType};

use super::placement;
use crate::draft::{Attempt, Draft, Gap, Term, Vocabulary, literal, quoted_name};
use crate::model::{Field, Link, Role, Stage};
use crate::naming::Names;
use crate::properties::Properties;
use crate::yaml::{Entry, Map, Node};

/// What a link of DataStage has become.
#[derive(Clone, Default)]
pub struct Flow {
    /// `stage` or `stage.port`.
    pub source: String,
    /// With the types that they have there.
    pub columns: Vec<Column>,
    /// Whether it may have further columns, which only a run will show.
    pub is_open: bool,
    /// For a sparse lookup, in place of a source: the options that name the table.
    pub table: Option<Map>,
    /// The columns that its SQL holds against those of the rows, each with that other.
    pub keys: Vec<(String, String)>,
}

impl Flow {
    pub fn declared(source: &str, link: &Link) -> Self {
        Self { source: source.to_owned(), columns: link.columns.iter().map(Field::column).collect(), ..Self::default() }
    }

    /// `link`, with these columns if it declares none.
    pub fn declaring(&self, link: &Link) -> Link {
        let field = |own: &Column| Field { name: own.name.clone(), data_type: Some(own.data_type), ..Field::default() };
        let columns =
            if link.columns.is_empty() { self.columns.iter().map(field).collect() } else { link.columns.clone() };
        Link { columns, ..link.clone() }
    }

    pub fn index(&self) -> NameIndex {
        NameIndex::new(self.columns.iter().map(|column| &column.name))
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        let exact = self.columns.iter().find(|column| column.name == name);
        exact.or_else(|| self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)))
    }

    pub fn needed(&self, name: &str) -> Attempt<&Column> {
        self.column(name).ok_or_else(|| Gap::new("a column that its link lacks", name))
    }
}

#[derive(Clone)]
pub struct Input<'a> {
    pub link: &'a Link,
    pub flow: Flow,
}

impl Input<'_> {
    /// Names it under `key`, with the name that DataStage has for it.
    pub fn name_in(&self, options: &mut Map, key: &str) {
        let is_kept = self.flow.source.rsplit('.').next() == Some(&self.link.name);
        let words = [if is_kept { "" } else { &self.link.name }, &self.link.description];
        let remark = words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(": ");
        options.set_beside(key, &self.flow.source, &remark);
    }

    /// Finds `link.column`, or a bare `column`.
    pub fn column_finder(&self) -> impl Fn(&str) -> Option<Term> {
        let index = self.flow.index();
        move |name: &str| {
            let name = name.strip_prefix(&self.link.name).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name);
            index.find(name).map(|at| Term::Column(self.flow.columns[at].clone()))
        }
    }

    /// The first options of a stage that reads it.
    pub fn read_by(&self, kind: &str) -> Map {
        let mut options = Map::of_type(kind);
        self.name_in(&mut options, "input");
        options
    }
}

pub fn name_all_in(inputs: &[Input], options: &mut Map, key: &str) {
    let remark = |own: &Input| [&own.link.name, own.link.description.as_str()].join(" ").trim().to_owned();
    let remarks: Vec<_> = inputs.iter().map(remark).collect();
    options.set_beside(key, inputs.iter().map(|input| &input.flow.source).collect::<Vec<_>>(), &remarks.join(", "));
}

/// A port for each link, by its name.
pub fn port_names(links: &[&Link]) -> Vec<String> {
    let mut names = Names::without(&["rejects", "rest", "discarded"]);
    links.iter().map(|link| names.fresh(&link.name)).collect()
}

pub fn typed(declaration: impl Into<Node>, value: &str) -> Map {
    Map::default().with("type", declaration).with("value", value)
}

pub struct Site<'d, 'a> {
    pub draft: &'d mut Draft<'a>,
    pub stage: &'a Stage,
    pub name: String,
    pub inputs: Vec<Input<'a>>,
    pub outputs: Vec<&'a Link>,
    pub entries: Vec<Entry>,
    /// By the id of each output pin.
    flows: Vec<(String, Flow)>,
}

impl<'d, 'a> Site<'d, 'a> {
    pub fn new(
        draft: &'d mut Draft<'a>,
        stage: &'a Stage,
        name: &str,
        inputs: Vec<Input<'a>>,
        outputs: Vec<&'a Link>,
    ) -> Self {
        draft.begin(stage);
        Self { draft, stage, name: name.to_owned(), inputs, outputs, entries: Vec::new(), flows: Vec::new() }
    }

    pub fn options(&self) -> &'a Properties {
        &self.stage.properties
    }

    /// The stage's, and those of its ends of its links.
    pub fn all_options(&self) -> Vec<&'a Properties> {
        let ends = self.inputs.iter().map(|input| &input.link.to).chain(self.outputs.iter().map(|output| &output.from));
        [self.options()].into_iter().chain(ends.map(|end| &end.properties)).collect()
    }

    pub fn translate(&mut self, translator: fn(&mut Site) -> Attempt) -> Attempt {
        let unfit = self.outputs.iter().flat_map(|link| &link.columns).find(|own| own.data_type.is_none());
        unfit.map_or(Ok(()), |own| Err(Gap::new("a vector, a subrecord or an unknown type", &own.name)))?;
        let given = self.inputs.clone();
        let common = placement::prepare(self)?;
        translator(self).inspect_err(|_| self.inputs = given)?;
        if let Some(options) = self.options_of(&self.name.clone()) {
            options.entries.extend(common.entries);
        }
        let is_served = |link: &&&Link| self.flows.iter().any(|(pin, _)| *pin == link.from.pin);
        if let Some(link) = self.outputs.iter().find(|link| !is_served(link)) {
            return Err(Gap::new(format!("a further output of {}", self.stage.kind), &link.name));
        }
        self.all_options().into_iter().for_each(|all_option| self.draft.mark_untaken(all_option));
        Ok(())
    }

    /// A stage that has failed stands as one of DataStage's type, with its links and its options.
    pub fn finish(mut self, outcome: Attempt) -> (Vec<Entry>, Vec<(String, Flow)>) {
        if let Err(Gap { what, original }) = outcome {
            let options = self.all_options().into_iter().map(Draft::original);
            let fields = self.stage.variables.iter().chain(self.outputs.iter().flat_map(|link| &link.columns));
            let derived =
                fields.filter(|own| !own.derivation.is_empty()).map(|own| format!("{} = {}", own.name, own.derivation));
            let constraints = self.outputs.iter().map(|link| link.constraint.clone());
            let lines =
                [original].into_iter().chain(options).chain(constraints).chain(derived).filter(|own| !own.is_empty());
            self.draft.mark(Gap { what, original: lines.collect::<Vec<_>>().join("\n") });
            let mut options = Map::block().with("type", &self.stage.kind);
            name_all_in(&self.inputs, &mut options, "inputs");
            self.entries.retain(|entry| self.inputs.iter().any(|input| input.flow.source == entry.key));
            self.flows.clear();
            self.add(options);
        }
        self.draft.end(&self.name, &mut self.entries);
        (self.entries, self.flows)
    }

    pub fn wrong_links(&self) -> Gap {
        let counts = format!("{} in, {} out", self.inputs.len(), self.outputs.len());
        Gap::new(format!("the count of links of {}", self.stage.kind), counts)
    }

    pub fn only_input(&self) -> Attempt<Input<'a>> {
        if let [input] = &self.inputs[..] { Ok(input.clone()) } else { Err(self.wrong_links()) }
    }

    /// The outputs that are not for rejects, and the one that is.
    pub fn split_outputs(&self) -> (Vec<&'a Link>, Option<&'a Link>) {
        let is_for_rejects = |link: &&Link| link.from.properties.is_on("ErrorPin") || link.role == Role::Reject;
        let (rejects, others): (Vec<_>, _) = self.outputs.iter().copied().partition(is_for_rejects);
        (others, rejects.first().copied())
    }

    pub fn main_output(&self) -> Attempt<&'a Link> {
        self.split_outputs().0.first().or(self.outputs.first()).copied().ok_or_else(|| self.wrong_links())
    }

    pub fn option_gap(&self, name: &str, value: &str) -> Gap {
        Gap::option(self.stage, name, value)
    }

    /// Gives `options` the value of one of the stage's own under `key`, if that is set.
    pub fn carry(&mut self, option: &str, options: &mut Map, key: &str) -> Attempt {
        let value = self.options().filled(option).map(|own| self.draft.template(own)).transpose()?;
        options.set_some(key, value);
        Ok(())
    }

    /// As the stage that has the name.
    pub fn add(&mut self, options: Map) {
        self.entries.push(Entry::new(&self.name, options.into()));
    }

    /// A further stage, which gives its name.
    pub fn add_helper(&mut self, wanted: &str, options: Map) -> String {
        let key = self.draft.names.fresh(wanted);
        self.entries.push(Entry::new(&key, options.into()));
        key
    }

    /// The stage that gives its first `count` rows, or all of them.
    pub fn first_rows(&mut self, count: Option<&str>, suffix: &str) -> Attempt<String> {
        let Some(count) = count else { return Ok(self.name.clone()) };
        let options = Map::of_type("head").with("input", &self.name).with("count", self.draft.template(count)?);
        Ok(self.add_helper(&format!("{}_{suffix}", self.name), options))
    }

    pub fn options_of(&mut self, name: &str) -> Option<&mut Map> {
        match &mut self.entries.iter_mut().find(|entry| entry.key == name)?.node {
            Node::Map(options) => Some(options),
            _ => None,
        }
    }

    pub fn serve(&mut self, link: &Link, flow: Flow) {
        self.flows.push((link.from.pin.clone(), flow));
    }

    pub fn source_of(&self, link: &Link) -> Option<String> {
        self.flows.iter().find(|(pin, _)| *pin == link.from.pin).map(|(_, flow)| flow.source.clone())
    }

    /// DataStage logs such rows and goes on, and so does a `peek`.
    pub fn discard(&mut self, port: &str) {
        self.add_helper(&port.replace('.', "_"), Map::of_type("peek").with("input", port));
    }

    /// The rows of `port` fail the job with the text of `message`, but for those that meet `unless`.
    pub fn fail_on(&mut self, port: &str, unless: Option<&str>, message: &str) {
        let failure = format!("ForceError({message})");
        let condition = unless.map_or(failure.clone(), |unless| format!("If {unless} Then false Else {failure}"));
        let options = Map::of_type("filter").with("input", port).with("where", condition);
        let guard = self.add_helper(&port.replace('.', "_"), options);
        self.add_helper(&format!("{guard}_end"), Map::of_type("peek").with("input", guard));
    }

    /// Gives the columns `names` of each input the type of the first input's, where the two cannot be compared.
    pub fn align(&mut self, names: &[String]) -> Attempt {
        let Some(first) = self.inputs.first().map(|own| own.flow.clone()) else { return Ok(()) };
        let model = first.index();
        for at in 1..self.inputs.len() {
            let mut input = self.inputs[at].clone();
            let mut set = Map::block();
            let index = input.flow.index();
            for (to, own) in names.iter().filter_map(|name| model.find(name).zip(index.find(name))) {
                let to = first.columns[to].data_type;
                let own = &mut input.flow.columns[own];
                if shared_type(own.data_type, to).is_none() {
                    let to = if to.is_text() { DataType::Text } else { to };
                    let value = self.draft.conversion(&quoted_name(&own.name), own, Some(to))?.text;
                    set.set(&own.name, typed(to.to_string(), &value));
                    own.data_type = to;
                }
            }
            if !set.is_empty() {
                let options = input.read_by("transform").with("set", set);
                input.flow.source = self.add_helper(&format!("{}_converted", input.link.name), options);
                self.inputs[at] = input;
            }
        }
        Ok(())
    }

    /// One that cannot be translated stays as it is, with a mark.
    pub fn condition(&mut self, source: &str, vocabulary: &Vocabulary) -> String {
        let translated = self.draft.expression(source, vocabulary, Some(DataType::Boolean));
        translated.map(|own| own.text).unwrap_or_else(|gap| {
            self.draft.mark(gap);
            source.trim().to_owned()
        })
    }

    /// An expression for a message that names the stage.
    pub fn message(&self, words: &str) -> String {
        literal(&format!("{}: {words}", self.stage.name))
    }
}

/// The type in which the values of two columns meet.
pub fn shared_type(a: DataType, b: DataType) -> Option<DataType> {
    match a.common(b) {
        None if a.is_number() && b.is_number() => Some(DataType::AnyDecimal),
        None if a.has_date() && b.has_date() => Some(DataType::Timestamp),
        common => common,
    }
}
