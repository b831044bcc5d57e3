//! SQLite, whose types and dialect are those of its own connector.

use longshore_database::driver::Syntax;
use longshore_model::DataType;
use longshore_sqlite::types;

use super::{Flavor, Kind, STANDARD};

pub const FLAVOR: Flavor = Flavor {
    kind: Kind::Sqlite,
    settings: &[("FKSupport", "1"), ("StepAPI", "1")],
    has_wide_text: false,
    has_result_for_each_row: false,
    counts_arrays: true,
    // A constraint, and a mismatch.
    refusals: &[19, 20],
    syntax: Syntax::SQLITE,
    longest_name: usize::MAX,
    has_sequences: false,
    has_transactional_ddl: true,
    has_nulls_order: true,
    by_code_point: "{} COLLATE BINARY",
    statistics: Some("ANALYZE {}"),
    declare,
    key_types: None,
    grants: None,
    ..STANDARD
};

fn declare(data_type: DataType) -> (String, DataType) {
    let declared = types::declaration(data_type);
    let stored = types::data_type(&declared).unwrap_or(data_type);
    (declared, stored)
}
