//! A read of the rows above a watermark.

use std::sync::Arc;

use longshore_model::Result;
use longshore_model::connector::Stage;
use longshore_model::watermark::{Incremental, Origin, Watermark};

use crate::driver::Database;
use crate::{Relation, Select};

/// The watermark of all that `select` reads, and the part of that which is new.
pub fn narrow(
    select: Select,
    options: &Incremental,
    database: &Arc<dyn Database>,
    stage: &Stage,
) -> Result<(Select, Arc<Watermark>)> {
    let schema = database.clone().source(select.clone())?.schema();
    let position = schema.positions([&options.column]).map_err(|error| error.at("column").at("incremental"))?[0];
    let mut rows = match &select.from {
        Relation::Table(table) => table.id.to_string(),
        Relation::Query(query) => format!("({query})"),
    };
    rows.extend(select.filter.iter().map(|filter| format!(" where {filter}")));
    let origin = Origin { rows, address: database.lasting_identity(), name: database.name() };
    let watermark = Watermark::open(options, &schema.columns()[position], &origin, stage)
        .map_err(|error| error.at("incremental"))?;
    let condition = watermark.floor.as_ref().map(|floor| database.dialect().above(&watermark.column, floor));
    Ok((condition.transpose()?.into_iter().fold(select, Select::narrowed), Arc::new(watermark)))
}
