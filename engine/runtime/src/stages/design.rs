//! What the planner asks of a stage.

use std::sync::Arc;

use longshore_job::{Link, REJECTS};
use longshore_model::connector::Fact;
use longshore_model::distributed::Distribution;
use longshore_model::key::SortKey;
use longshore_model::rejects::reject_schema;
use longshore_model::tables::Place;
use longshore_model::{Column, Error, Result, SchemaRef};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::increment::Increment;
use super::surrogate::Counter;
use super::{Operator, Planning, Traces};
use crate::keys::Keys;
use crate::registry::Inputs;

/// The options of a stage type that neither reads nor writes. Their doc comments are the user's reference.
pub trait Processor: DeserializeOwned + JsonSchema {
    const NAME: &'static str;
    const INPUTS: Inputs;
    /// Whether it can work on a link of compressed or encoded blocks.
    const TAKES_BLOCKS: bool = false;

    /// The links that its own options name.
    fn links(&self) -> Vec<NamedLink> {
        Vec::new()
    }

    /// The columns of an existing table that its input goes to. `planning` has no inputs yet.
    fn existing_columns(&self, _planning: Planning) -> Result<Vec<Column>> {
        Ok(Vec::new())
    }

    /// Whether its table gains the columns of the input that it lacks.
    fn adds_columns(&self) -> bool {
        false
    }

    /// The table that it keeps by key, to which a watermark upstream then belongs.
    fn kept_table(&self) -> Option<KeptTable> {
        None
    }

    fn design(self, planning: Planning) -> Result<Design>;
}

pub struct NamedLink {
    pub link: Link,
    /// The path of its option, outermost key first.
    pub option: Vec<String>,
    /// The rows of a reference are only consulted, and do not count as the stage's input.
    pub is_reference: bool,
}

impl NamedLink {
    pub fn input(link: &Link, option: &str) -> Self {
        Self { link: link.clone(), option: vec![option.to_owned()], is_reference: false }
    }

    pub fn locate(&self, error: Error) -> Error {
        self.option.iter().rfold(error, Error::at)
    }
}

/// An output of a stage.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Port {
    /// `None` for the main one.
    pub name: Option<String>,
    pub schema: SchemaRef,
    pub is_ordered: bool,
    /// The keys that the link's order is known to follow, with the columns' exact names.
    pub sorted_by: Vec<SortKey>,
}

/// A table that a processor keeps by key.
pub struct KeptTable {
    pub place: Place,
    pub keys: Vec<String>,
}

/// What a processor's port is to its counts, and to other stages.
#[derive(Clone, Copy, PartialEq)]
pub enum PortRole {
    /// Its rows go out, or are filtered if no stage reads them.
    Rows,
    /// Rows that have had their effect, and so have gone out though no stage reads them.
    Written,
    /// Rows that are not the input's, and do not count.
    Others,
    /// The same, and only for an [`OwnTarget`].
    Changes,
}

impl Port {
    pub fn main(schema: SchemaRef, is_ordered: bool) -> Self {
        Self { name: None, schema, is_ordered, sorted_by: Vec::new() }
    }

    pub fn rejects(schema: SchemaRef, is_ordered: bool) -> Self {
        Self { name: Some(REJECTS.to_owned()), ..Self::main(schema, is_ordered) }
    }

    /// The main port of a stage that passes on rows of this input, unchanged and in order.
    pub fn passed_on(&self) -> Self {
        Self { name: None, ..self.clone() }
    }

    /// The main port of a stage that passes on rows of this input, sorted.
    pub fn sorted(&self, keys: &Keys) -> Self {
        Self {
            name: None,
            sorted_by: if keys.keep_their_order() { keys.sort_keys() } else { Vec::new() },
            is_ordered: true,
            ..self.clone()
        }
    }

    /// The port for the rows of this input that a stage cannot take.
    pub fn rejected(&self) -> Result<Self> {
        Ok(Self::rejects(reject_schema(self.schema.columns())?, self.is_ordered))
    }

    pub fn named(self, name: &str) -> Result<Self> {
        if name.is_empty() || name == REJECTS || name.contains(char::is_control) {
            return Err(Error::new(format!("{name:?} cannot name an output")).help("choose another name").at(name));
        }
        Ok(Self { name: Some(name.to_owned()), ..self })
    }

    pub fn is_rejects(&self) -> bool {
        self.name.as_deref() == Some(REJECTS)
    }

    /// Whether sorting by `keys` would move no row.
    pub fn is_sorted_by(&self, keys: &[SortKey]) -> bool {
        self.sorted_by.starts_with(keys)
    }
}

/// What planning makes of a stage.
pub struct Design {
    /// Their names differ.
    pub ports: Vec<Port>,
    /// For `explain`: above all, each sort or spool that the stage adds, and why.
    pub facts: Vec<Fact>,
    pub max_partitions: Option<usize>,
    pub placement: Placement,
    /// Beyond the coordinator, its design must follow from its options and its inputs' ports alone. On every worker it
    /// must keep each row in its turn, or else ask for [`Operator::shuffles`].
    pub distribution: Distribution,
    /// As for a connector's source.
    pub chooses_partitions: bool,
    /// The size of what a source reads from, if it knows.
    pub stored_bytes: Option<u64>,
    pub reads_regular_files: bool,
    /// Whether it is of use though no stage reads its rows.
    pub has_effect: bool,
    /// For the first ports. The rest carry [`PortRole::Rows`].
    pub carries: Vec<PortRole>,
    pub traces: Traces,
    /// The columns that a target writes, each with its position in the input.
    pub written: Vec<(usize, Column)>,
    pub lasting: PersistentState,
    /// They start when the stage has ended, in this order.
    pub targets: Vec<OwnTarget>,
    pub operator: Box<dyn Operator>,
}

/// What a stage leaves for the next run.
#[derive(Default)]
pub enum PersistentState {
    #[default]
    Nothing,
    Watermark(Arc<Increment>),
    Counter(Arc<Counter>),
}

/// A target that a processor adds to the job.
pub struct OwnTarget {
    pub name: String,
    pub port: usize,
    pub connector: usize,
    pub design: Design,
}

impl Design {
    pub fn new(ports: Vec<Port>, operator: impl Operator + 'static) -> Self {
        let placement = Placement::Any;
        let operator = Box::new(operator);
        let (facts, max_partitions, has_effect, carries, traces, written, lasting, targets) = Default::default();
        Self {
            ports,
            facts,
            max_partitions,
            placement,
            distribution: Distribution::Coordinator("it works with a database, a program, stored state or the log"),
            chooses_partitions: false,
            stored_bytes: None,
            reads_regular_files: false,
            has_effect,
            carries,
            traces,
            written,
            lasting,
            targets,
            operator,
        }
    }

    pub fn distributed(self, distribution: Distribution) -> Self {
        Self { distribution, ..self }
    }
}

/// The distribution of a stage that goes through all of its rows in one order.
pub const IN_ORDER: Distribution = Distribution::OneWorker("it takes all rows in their order");

/// What the partitions of its input mean to a stage.
#[derive(Clone, PartialEq)]
pub enum Placement {
    /// Nothing, and each row stays in its partition.
    Any,
    /// Its result shows which partition a row is in.
    Seen,
    /// It gathers the rows, or regroups them by these columns, wherever they are.
    Own(Vec<String>),
}

/// For each column of a link, whether a later stage uses its values.
pub type Projection = Vec<bool>;

/// For a link of `width` columns: those that one of `lists` has, and those at `positions`. A list may be longer.
pub fn union<'a>(
    width: usize,
    lists: impl IntoIterator<Item = &'a Projection>,
    positions: impl IntoIterator<Item = usize>,
) -> Projection {
    let mut wanted = vec![false; width];
    lists.into_iter().for_each(|list| wanted.iter_mut().zip(list).for_each(|(wanted, own)| *wanted |= own));
    positions.into_iter().for_each(|position| wanted[position] = true);
    wanted
}

/// What the stages that read a link can see of its order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum OrderNeed {
    /// They need every row, and their results are the same in any order.
    AnyOrder,
    /// They look only at so many rows from the start, and just count the others.
    First(usize),
    All,
}

impl OrderNeed {
    /// What two readers need together.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::AnyOrder, Self::AnyOrder) => Self::AnyOrder,
            (Self::First(count), Self::First(other)) => Self::First(count.max(other)),
            _ => Self::All,
        }
    }

    /// The need of a stage that deals with each row by itself, and so hands the order on to its ports.
    pub fn passed_on(of_ports: &[Self]) -> Self {
        of_ports.iter().copied().fold(Self::AnyOrder, Self::and)
    }
}
