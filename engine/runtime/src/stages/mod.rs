//! The stages that the engine has. A new one is a module here and a line in [`processors`].

mod aggregate;
mod batch_sizer;
mod blocks;
mod changes;
mod checksum;
mod copy;
mod design;
mod duplicates;
mod filter;
mod funnel;
mod generate;
mod generic;
mod head;
pub mod increment;
mod join;
mod lookup;
mod merge;
mod modify;
mod narrowing;
mod operator;
pub mod ordering;
mod outputs;
mod peek;
mod pivot;
mod planning;
mod program;
pub mod reshape;
mod running;
mod sample;
mod scd;
mod selection;
mod sides;
mod sort;
pub mod source;
pub mod surrogate;
mod switch;
mod tail;
pub mod target;
mod trace;
mod transform;

pub use batch_sizer::BatchSizer;
pub use design::{
    Design, IN_ORDER, KeptTable, NamedLink, OrderNeed, OwnTarget, PersistentState, Placement, Port, PortRole,
    Processor, Projection, union,
};
pub use longshore_model::NullColumns;
pub use longshore_model::distributed::Distribution;
pub use narrowing::Narrowing;
pub use operator::{Operator, RemoteOperator, Shuffle};
pub use outputs::{Outputs, slices};
pub use planning::Planning;
pub use running::{StageRun, Task, Worker, key_range_tasks, only};
pub use trace::{ColumnLineage, Traces};

use crate::registry::{Inputs, StageType};

/// In the order of the reference.
pub fn processors() -> Vec<StageType> {
    vec![
        StageType::processor::<transform::Transform>(),
        StageType::processor::<filter::Filter>(),
        StageType::processor::<switch::Switch>(),
        StageType::processor::<lookup::Lookup>(),
        StageType::processor::<join::Join>(),
        StageType::processor::<merge::Merge>(),
        StageType::processor::<funnel::Funnel>(),
        StageType::processor::<sort::Sort>(),
        StageType::processor::<duplicates::RemoveDuplicates>(),
        StageType::processor::<aggregate::Aggregate>(),
        StageType::processor::<pivot::Pivot>(),
        StageType::processor::<scd::Scd>(),
        StageType::processor::<surrogate::SurrogateKey>(),
        StageType::processor::<changes::ChangeCapture>(),
        StageType::processor::<changes::ChangeApply>(),
        StageType::processor::<changes::Difference>(),
        StageType::processor::<changes::Compare>(),
        StageType::processor::<copy::Copy>(),
        StageType::processor::<modify::Modify>(),
        StageType::processor::<checksum::Checksum>(),
        StageType::processor::<head::Head>(),
        StageType::processor::<tail::Tail>(),
        StageType::processor::<sample::Sample>(),
        StageType::processor::<generate::Generate>(),
        StageType::processor::<peek::Peek>(),
        StageType::processor::<blocks::Compress>(),
        StageType::processor::<blocks::Expand>(),
        StageType::processor::<blocks::Encode>(),
        StageType::processor::<blocks::Decode>(),
        StageType::processor::<generic::Generic>(),
    ]
}
