//! `scd`. The input and the dimension are sorted by key and gone through together. What changes goes to targets that
//! the stage adds to the job, and those start only when every key has been judged.

mod digest;
mod drift;
mod fields;
mod history;
mod intake;
mod integrity;
mod layout;
mod memory;
mod merger;
mod options;
mod plan;
mod reading;
mod rows;
mod running;
mod table;
mod traces;
mod unchanged;
mod validity;
mod version_batches;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use longshore_expr::Scope;
use longshore_model::connector::Fact;
use longshore_model::messages::Code;
use longshore_model::names::{self, NameIndex};
use longshore_model::tables::{NewColumns, SeldomChanged, TableWrite};
use longshore_model::{Column, DataType, Error, Result, Schema};
pub use options::Scd;

use self::integrity::IntegrityCheck;
use self::layout::{FLAG, FROM, Layout, SURROGATE};
use self::options::{OnAbsent, Read};
use self::plan::{Dimension, Mapped};
use self::reading::StoredRowsReader;
use self::rows::UnknownMembers;
use self::running::{PlannedTable, ScdOperator};
use self::version_batches::Shape;
use super::surrogate::PlannedSupply;
use super::{ColumnLineage, Design, Inputs, KeptTable, OwnTarget, Placement, Planning, Port, PortRole, Processor};
use crate::plan::PlannedStage;

const VERSIONS: usize = 1;
const REJECTS: usize = 2;
/// Beyond this many input rows, `read: auto` takes the whole dimension.
const MOST_ASKED_FOR: usize = 20_000;

impl Processor for Scd {
    const NAME: &'static str = "scd";
    const INPUTS: Inputs = Inputs::One;

    fn kept_table(&self) -> Option<KeptTable> {
        self.places().pop().map(|(place, _)| KeptTable { place, keys: self.keys.clone() })
    }

    fn adds_columns(&self) -> bool {
        self.new_columns == Some(NewColumns::Add)
    }

    fn existing_columns(&self, mut planning: Planning) -> Result<Vec<Column>> {
        // `as_of` keeps its own type, which says whether the dimension goes by days.
        let dating = self.as_of.iter().flat_map(|as_of| Scope::names_in(as_of).unwrap_or_default());
        let (dating, stage, (place, option)) = (NameIndex::new(dating), planning.stage, self.places().swap_remove(0));
        let table = planning.tables()?.find(&place, stage).map_err(|error| error.redirected("table", option))?;
        let columns = table.iter().flat_map(|table| table.columns());
        Ok(columns.filter(|column| !column.is_untyped && dating.find(&column.name).is_none()).collect())
    }

    fn design(self, mut planning: Planning) -> Result<Design> {
        self.check()?;
        let upstream = self.upstream(&planning)?;
        let input = &planning.inputs[0];
        let Dimension { layout, rules, intake, mut tables, has_padded_key, traces } =
            Dimension::plan(&self, &mut planning)?;
        if self.type1.is_empty()
            && self.type2.is_empty()
            && self.type3.is_empty()
            && !layout.parts[history::CARRIED].is_empty()
        {
            planning.warn(
                Code::NoTrackedColumns,
                "no column is under `type1`, `type2` or `type3`, so it adds new keys and follows no change",
            );
        }
        let [surrogate, ..] = self.stamps();
        let own = surrogate.as_ref().map(|own| Column::new(&own.name, DataType::BigInt));
        let passed_on = Schema::new(input.schema.columns().iter().cloned().chain(own).collect())?;
        let shown = shape(&tables[0], &layout, VERSIONS, true, |_, _| true)?;
        let ports = vec![
            Port::main(passed_on, true),
            Port::main(shown.schema.clone(), true).named("versions")?,
            input.rejected()?,
        ];
        let mut writes = Writes { ports, targets: Vec::new(), layout: &layout, cascade: self.cascade };

        let most_asked_for = match self.read {
            Read::Keys => usize::MAX,
            Read::Auto if self.on_absent == OnAbsent::Keep && !has_padded_key => MOST_ASKED_FOR + 1,
            _ => 0,
        };
        let supply = surrogate.map(|_| self.supply(&tables, &layout, &mut planning)).transpose()?;
        let mut facts = self.explain(&tables, &layout, most_asked_for);
        facts.extend(supply.iter().map(PlannedSupply::explain));
        let plan = |mapped: &mut Mapped| {
            writes
                .plan(mapped, most_asked_for > 0, &mut planning)
                .map_err(|e| e.redirected("table", mapped.table.option))
        };
        // A history may refer to its table.
        let mut tables = tables.iter_mut().rev().map(plan).collect::<Result<Vec<_>>>()?;
        tables.reverse();

        let Writes { ports, targets, .. } = writes;
        let carries = [PortRole::Written, PortRole::Others, PortRole::Rows]
            .into_iter()
            .chain(targets.iter().map(|_| PortRole::Changes));
        let drawn = supply.as_ref().map(|_| traces[layout.stamp(SURROGATE)].clone());
        let shapes = tables.iter().flat_map(|table| table.inserts.iter().chain(&table.updates)).chain([&shown]);
        let of_shape = |shape: &Shape| (shape.port, shape.positions.iter().map(|at| traces[*at].clone()).collect());
        let of_shapes: Vec<(usize, Vec<ColumnLineage>)> = shapes.map(of_shape).collect();
        let operator = ScdOperator {
            rules,
            intake: Arc::new(intake),
            tables,
            shown,
            supply,
            most_asked_for,
            unknown_members: UnknownMembers(self.unknown_members),
            max_absent: self.max_absent,
            upstream,
            is_preview: planning.is_preview,
            input: input.schema.clone(),
            passed_on: vec![true; input.schema.columns().len()],
            stage: planning.stage.clone(),
            layout,
        };
        let carries = carries.collect();
        let placement = Placement::Own(self.keys);
        let design = Design::new(ports, operator).tracing(0, input.schema.columns().len(), drawn);
        let design = of_shapes.into_iter().fold(design, |design, (port, traces)| design.tracing(port, 0, traces));
        Ok(Design { facts, placement, has_effect: true, carries, targets, ..design })
    }
}

impl Scd {
    /// The stages whose rejects would make a key look absent.
    fn upstream(&self, planning: &Planning) -> Result<Vec<PlannedStage>> {
        if self.on_absent != OnAbsent::Expire {
            return Ok(Vec::new());
        }
        planning.stages_that_lose_rows().map_err(|source| {
            Error::new(format!("{source:?} is incremental, so every key that has not changed would expire"))
                .help("read the whole source, or set `on_absent: keep`")
                .at("on_absent")
        })
    }

    fn supply(&self, tables: &[Mapped], layout: &Layout, planning: &mut Planning) -> Result<PlannedSupply> {
        if let Some(sequence) = &self.sequence {
            return PlannedSupply::sequence(&self.db, sequence, planning);
        }
        let existing = tables.iter().filter(|mapped| mapped.table.source.is_some());
        let greatest = existing
            .filter_map(|mapped| Some(mapped.table.stored.greatest(mapped.column_at(layout.stamp(SURROGATE))?)));
        Ok(PlannedSupply::Greatest(greatest.collect::<Result<_>>()?, 1))
    }

    fn explain(&self, tables: &[Mapped], layout: &Layout, most_asked_for: usize) -> Vec<Fact> {
        let table = |Mapped { table, .. }: &Mapped| {
            ("table", format!("{}{}", table.stored.name(), if table.source.is_some() { "" } else { ", which is new" }))
        };
        let read = match most_asked_for {
            0 => "every row".to_owned(),
            usize::MAX => "the input's keys, unless a stage reads `versions`".to_owned(),
            _ => format!("the input's keys, unless it has over {MOST_ASKED_FOR} rows or a stage reads `versions`"),
        };
        let sort =
            format!("by {}, the input and the stored rows, to match the keys", names::list(layout.named_keys.names()));
        tables.iter().rev().map(table).chain([("reads", read), ("sort", sort)]).collect()
    }
}

/// A port with those of the table's columns that `has` takes, given the position in the layout and whether it is written.
fn shape(
    mapped: &Mapped,
    layout: &Layout,
    port: usize,
    is_shown: bool,
    has: impl Fn(usize, bool) -> bool,
) -> Result<Shape> {
    let places =
        mapped.places.iter().zip(&mapped.table.columns).filter_map(|(place, column)| Some(((*place)?, &column.name)));
    let places = places.filter(|((position, is_written), _)| has(*position, *is_written));
    let (positions, columns) = places.map(|((position, _), name)| (position, layout.outward(position, name))).unzip();
    Ok(Shape { port, schema: Schema::new(columns)?, positions, is_shown })
}

/// The stage's ports, and the targets that take its changes.
struct Writes<'a> {
    ports: Vec<Port>,
    targets: Vec<OwnTarget>,
    layout: &'a Arc<Layout>,
    cascade: bool,
}

impl Writes<'_> {
    fn plan(&mut self, mapped: &mut Mapped, may_ask_by_key: bool, planning: &mut Planning) -> Result<PlannedTable> {
        let layout = self.layout;
        let table = &mapped.table;
        let [surrogate, from, flag] = [SURROGATE, FROM, FLAG].map(|stamp| layout.stamp(stamp));
        let [surrogate_at, from_at, flag_at] = [surrogate, from, flag].map(|position| mapped.column_at(position));
        let keys = 0..layout.key_count();
        let finding_key = surrogate_at.filter(|_| table.option == "table");
        let finding: Vec<_> = match finding_key {
            Some(at) if table.stored.primary_key() == [at] => vec![surrogate],
            Some(_) => keys.clone().chain([surrogate]).collect(),
            None => keys.clone().chain(from_at.map(|_| from)).collect(),
        };
        let is_set =
            |position, is_written| is_written && !keys.contains(&position) && ![surrogate, from].contains(&position);
        let has_updates =
            table.source.is_some() && mapped.places.iter().flatten().any(|(at, is_written)| is_set(*at, *is_written));

        let mut updates = None;
        let mut inserts = None;
        let changes_values = Arc::<AtomicBool>::default();
        if !planning.is_preview {
            // Updates go first, for a table whose unique index allows each key one current row.
            let has = |position, is_written| is_set(position, is_written) || finding.contains(&position);
            let ends_versions = mapped
                .places
                .iter()
                .flatten()
                .any(|(at, is_written)| is_set(*at, *is_written) && layout.stamp_at(*at).is_some());
            let may_narrow = ends_versions.then_some(&changes_values);
            updates =
                has_updates.then(|| self.add(mapped, "update", &finding, has, may_narrow, planning)).transpose()?;
            inserts = Some(self.add(mapped, "insert", &[], |_, is_written| is_written, None, planning)?);
        }
        let now = layout.validity.run_start(&planning.stage.context);
        let integrity = IntegrityCheck::new(table.stored.name(), flag_at.is_some(), finding_key.is_some(), now);
        Ok(PlannedTable {
            reading: StoredRowsReader::plan(mapped, layout, may_ask_by_key)?,
            integrity,
            inserts,
            updates,
            changes_values,
        })
    }

    /// Adds a port and its target. Most updates only end a version, so one with `changes_values` leaves out the other
    /// columns unless that has been set.
    fn add(
        &mut self,
        mapped: &Mapped,
        verb: &str,
        keys: &[usize],
        has: impl Fn(usize, bool) -> bool,
        changes_values: Option<&Arc<AtomicBool>>,
        planning: &mut Planning,
    ) -> Result<Shape> {
        let table = &mapped.table;
        let shape = shape(mapped, self.layout, self.ports.len(), false, has)?;
        let name = if table.option == "table" { verb.to_owned() } else { format!("{verb}_history") };
        let is_value = |at: usize| self.layout.stamp_at(at).is_none() && !keys.contains(&at);
        let values = shape.positions.iter().zip(shape.schema.names()).filter(|(at, _)| is_value(**at));
        let columns = values.map(|(_, name)| name.to_owned()).collect();
        let seldom_changed = changes_values.map(|flag| SeldomChanged { columns, has_changed: flag.clone() });
        let keys = keys.iter().filter_map(|key| Some(table.columns[mapped.column_at(*key)?].name.clone())).collect();
        let port = Port::main(shape.schema.clone(), true).named(&name)?;
        let write = TableWrite { place: table.place.clone(), keys, cascade: self.cascade, seldom_changed };
        self.targets.push(planning.own_target(&write, shape.port, &port)?);
        self.ports.push(port);
        Ok(shape)
    }
}
