//! The output mapping: from the columns that a stage makes to those that its link declares.

use std::collections::{HashMap, HashSet};

use longshore_model::names::fold;
use longshore_model::{Column, DataType};

use super::site::{Flow, Input, Site, typed};
use crate::draft::{Attempt, Checked, Gap, quoted_name};
use crate::model::{Field, Link, Stage};
use crate::yaml::Map;

/// A column that a stage makes.
#[derive(Clone)]
pub struct Offer {
    /// The link that it came by, and its name there. A derivation names it so.
    pub link: String,
    pub name: String,
    /// For a derivation such as `Max(link.amount)`: a part of the function's name, and the column.
    pub call: Option<(&'static str, String)>,
    /// As our stage has it.
    pub column: Column,
    /// An expression of `column` that gives DataStage's value, where that is another.
    pub value: Option<String>,
    /// Whether the type is only what the link declares.
    pub is_assumed: bool,
}

impl Offer {
    pub fn of(link: &str, column: &Column) -> Self {
        let link = link.to_owned();
        let name = column.name.clone();
        let column = column.clone();
        Self { link, name, call: None, column, value: None, is_assumed: false }
    }

    pub fn made(function: &'static str, name: &str, data_type: DataType) -> Self {
        Self {
            call: Some((function, String::new())),
            ..Self::of("", &Column::new(name, data_type).with_nullable(false))
        }
    }

    /// Where its row may be absent. DataStage then has NULL only if the link allows it, and else a default.
    pub fn or_absent(mut self, link: &Link) -> Self {
        let name = quoted_name(&self.column.name);
        let is_required = link.columns.iter().any(|column| column.name == self.name && !column.nullable);
        self.column.nullable = true;
        self.value = is_required.then(|| match self.column.data_type {
            own if own.is_number() => format!("NullToZero({name})"),
            own if own.has_date() => format!("NullToValue({name}, '0001-01-01')"),
            DataType::Time => format!("NullToValue({name}, '00:00:00')"),
            DataType::Binary => format!("NullToValue({name}, StringToRaw(''))"),
            _ => format!("NullToEmpty({name})"),
        });
        self
    }
}

impl Input<'_> {
    pub fn offers(&self) -> Vec<Offer> {
        self.flow.columns.iter().map(|column| Offer::of(&self.link.name, column)).collect()
    }
}

/// The columns that a source's link declares, whose true types only a run will show.
pub fn assumed_offers(link: &Link) -> Vec<Offer> {
    link.columns.iter().map(|column| Offer { is_assumed: true, ..Offer::of("", &column.column()) }).collect()
}

/// A source's link has no mapping, but may keep that of a stage which it once left.
pub fn unmapped(link: &Link) -> Link {
    let mut link = link.clone();
    link.columns.iter_mut().for_each(|column| column.derivation.clear());
    link
}

/// Runtime column propagation: it also carries the columns that it does not declare.
pub fn propagates(link: &Link) -> bool {
    [&link.from, &link.to].iter().any(|end| end.properties.is_on("RTColumnProp"))
}

/// The link that a derivation names, if any, and the column.
pub fn origin(field: &Field) -> (&str, &str) {
    match field.derivation.trim() {
        "" => ("", &field.name),
        derivation => derivation.split_once('.').unwrap_or(("", derivation)),
    }
}

fn offer_for(field: &Field, offers: &[Offer], by_name: &HashMap<String, Vec<usize>>) -> Option<usize> {
    let named = |name: &str| by_name.get(&fold(name)).into_iter().flatten().copied();
    let Some((function, argument)) = field.derivation.trim().strip_suffix(')').and_then(|own| own.split_once('('))
    else {
        let (link, name) = origin(field);
        let rank = |at: &usize| (offers[*at].link != link, offers[*at].call.is_some(), offers[*at].name != name);
        return named(name).min_by_key(rank);
    };
    let function = fold(function);
    let argument = fold(argument.rsplit('.').next().unwrap_or_default());
    let is_of = |at: &usize| offers[*at].call.as_ref().is_some_and(|(_, own)| own.is_empty() || fold(own) == argument);
    let is_called = |at: &usize| offers[*at].call.as_ref().is_some_and(|(own, _)| function.starts_with(own));
    let by_function = || (0..offers.len()).filter(is_of).filter(is_called);
    let longest = |at: &usize| offers[*at].call.as_ref().map(|(own, _)| own.len());
    (named(&field.name).filter(is_of).find(is_called))
        .or_else(|| by_function().max_by_key(longest))
        .or_else(|| named(&field.name).find(is_of))
}

/// A column of a link.
struct Choice {
    /// The position of its offer.
    at: usize,
    name: String,
    declared: Option<DataType>,
}

/// The stage that does a mapping, if one is needed.
pub enum Mapping {
    /// As `drop` and `rename` could do, with what `modify` would keep.
    Chosen {
        keep: Vec<String>,
        drop: Option<Vec<String>>,
        rename: Map,
    },
    Computed(Map),
}

impl Mapping {
    pub fn stage(self, start: impl FnOnce(&str) -> Map) -> Map {
        match self {
            Self::Chosen { drop: Some(drop), rename, .. } => start("copy").with("drop", drop).with("rename", rename),
            Self::Chosen { keep, rename, .. } => start("modify").with("keep", keep).with("rename", rename),
            Self::Computed(own) => {
                let mut options = start("transform");
                options.entries.extend(own.entries);
                options
            }
        }
    }
}

impl Site<'_, '_> {
    /// Whether anything shows the order of its columns. These stages take them by name, and pass on only what they map.
    fn shows_order(&self, link: &Link) -> bool {
        const BY_NAME: [&str; 5] = ["CTransformerStage", "PxJoin", "PxAggregator", "PxSort", "PxRemDup"];
        let job = self.draft.job;
        let passes_all =
            |next: &Link| next.from.stage == link.to.stage && (next.columns.is_empty() || propagates(next));
        let takes_by_name = |stage: &Stage| stage.id == link.to.stage && BY_NAME.contains(&stage.kind.as_str());
        !job.stages.iter().any(takes_by_name) || job.links.iter().any(passes_all)
    }

    /// The offer that each column of `link` takes.
    fn choices(&self, link: &Link, offers: &[Offer]) -> Attempt<Vec<Choice>> {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        offers.iter().enumerate().for_each(|(at, own)| by_name.entry(fold(&own.name)).or_default().push(at));
        let choice = |field: &Field| {
            let original = || format!("{}.{} = {}", link.name, field.name, field.derivation);
            let at =
                offer_for(field, offers, &by_name).ok_or_else(|| Gap::new("a column without a source", original()))?;
            Ok(Choice { at, name: field.name.clone(), declared: field.data_type })
        };
        let mut all = link.columns.iter().map(choice).collect::<Attempt<Vec<_>>>()?;
        if propagates(link) {
            let (used, mut names): (HashSet<_>, HashSet<_>) = all.iter().map(|own| (own.at, fold(&own.name))).unzip();
            let rest =
                offers.iter().enumerate().filter(|(at, own)| !used.contains(at) && names.insert(fold(&own.name)));
            all.extend(rest.map(|(at, own)| Choice { at, name: own.name.clone(), declared: None }));
        }
        if !self.shows_order(link) {
            all.sort_by_key(|own| own.at);
        }
        Ok(all)
    }

    /// `offers` are all that our stage makes, in order, unless it `is_open`. The flow has no source yet.
    pub fn mapping(&mut self, link: &Link, offers: &[Offer], is_open: bool) -> Attempt<(Mapping, Flow)> {
        let choices = self.choices(link, offers)?;
        let stays_open = is_open && propagates(link);
        Gap::unless(stays_open || !choices.is_empty(), || Gap::new("a link without columns", &link.name))?;
        let mut flow = Flow { is_open: stays_open, ..Flow::default() };
        let mut cuts = false;
        let mut all = Map::block();
        let mut computed = Map::block();
        let mut rename = Map::default();
        for Choice { at, name, declared } in &choices {
            let Offer { column, value, is_assumed, .. } = &offers[*at];
            let plain = quoted_name(&column.name);
            let to = declared.unwrap_or(column.data_type);
            rename.set_if(column.name != *name, &column.name, name);
            if value.is_none() && !is_assumed && to == column.data_type {
                all.set(name, plain);
                flow.columns.push(Column::new(name, to).with_nullable(column.nullable));
                continue;
            }
            let Checked { text, result, .. } =
                self.draft.conversion(value.as_ref().unwrap_or(&plain), column, *declared)?;
            let to = declared.unwrap_or(result.data_type);
            let is_filled = value.as_ref().is_some_and(|own| own.starts_with("NullTo"));
            all.set(name, typed(to.to_string(), &text));
            computed.set(name, typed(to.to_string(), &text));
            flow.columns.push(Column::new(name, to).with_nullable(result.nullable && !is_filled));
            cuts |= !is_assumed && may_be_too_long(if is_filled { column.data_type } else { result.data_type }, to);
        }
        let keep: Vec<_> = choices.iter().map(|choice| offers[choice.at].column.name.clone()).collect();
        let mut known: HashSet<_> = keep.iter().collect();
        let is_each_once = known.len() == keep.len();
        let others: Vec<_> =
            offers.iter().map(|offer| &offer.column.name).filter(|name| known.insert(name)).cloned().collect();
        let can_drop = stays_open || (!is_open && choices.is_sorted_by_key(|own| own.at) && others.len() <= keep.len());
        if computed.is_empty() && is_each_once {
            return Ok((Mapping::Chosen { keep, drop: can_drop.then_some(others), rename }, flow));
        }
        let mut options = Map::block();
        options.set_if(cuts, "cut_excess", true);
        let options = match can_drop && is_each_once && rename.is_empty() && computed.entries.len() < keep.len() {
            true => options.with("set", computed).with("drop", others),
            false => options.with(if stays_open { "set" } else { "columns" }, all),
        };
        Ok((Mapping::Computed(options), flow))
    }

    /// Serves `link` from `source`.
    pub fn deliver(&mut self, link: &Link, source: &str, offers: &[Offer], is_open: bool) -> Attempt {
        self.deliver_mapped(link, source, offers, is_open)?;
        Ok(())
    }

    /// The same, and gives the stage that computes the mapping, if that takes one.
    pub fn deliver_mapped(
        &mut self,
        link: &Link,
        source: &str,
        offers: &[Offer],
        is_open: bool,
    ) -> Attempt<Option<String>> {
        let (mapping, mut flow) = self.mapping(link, offers, is_open)?;
        let is_alone = self.split_outputs().0.len() <= 1;
        let is_computed = matches!(mapping, Mapping::Computed(_));
        flow.source = match (mapping, self.options_of(source).filter(|own| is_alone && !own.has("drop"))) {
            (Mapping::Chosen { drop: Some(drop), rename, .. }, _) if drop.is_empty() && rename.is_empty() => {
                source.to_owned()
            }
            (Mapping::Chosen { drop: Some(drop), rename, .. }, Some(options)) => {
                options.set("drop", drop);
                options.set("rename", rename);
                source.to_owned()
            }
            (mapping, _) => self.add_helper(&link.name, mapping.stage(|kind| Map::of_type(kind).with("input", source))),
        };
        let helper = is_computed.then(|| flow.source.clone());
        self.serve(link, flow);
        Ok(helper)
    }

    /// Adds the stage, and serves its main output.
    pub fn conclude(&mut self, options: Map, offers: &[Offer]) -> Attempt {
        self.add(options);
        let is_open = self.inputs.iter().any(|input| input.flow.is_open);
        self.deliver(self.main_output()?, &self.name.clone(), offers, is_open)
    }

    /// A link for rows that a stage did not take.
    pub fn deliver_left_over(&mut self, link: &Link, port: &str, input: &Input, more: &[Offer]) -> Attempt {
        let link = input.flow.declaring(link);
        self.deliver(&link, port, &[input.offers(), more.to_vec()].concat(), input.flow.is_open)
    }

    pub fn deliver_rejects(&mut self, link: &Link, stage: &str, input: &Input) -> Attempt {
        let reason = |(ours, name): (&str, &str)| Offer {
            name: name.to_owned(),
            ..Offer::of("", &Column::new(ours, DataType::Text))
        };
        let reasons = [("reject_code", "RejectERRORCODE"), ("reject_reason", "RejectERRORTEXT")].map(reason);
        self.deliver_left_over(link, &format!("{stage}.rejects"), input, &reasons)
    }
}

pub fn may_be_too_long(from: DataType, to: DataType) -> bool {
    let (DataType::Char(length) | DataType::Varchar(length)) = to else { return false };
    !matches!(from, DataType::Char(own) | DataType::Varchar(own) if own <= length)
}
