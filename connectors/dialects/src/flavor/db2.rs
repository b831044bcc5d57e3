//! The three products that are called Db2.

use longshore_database::driver::Syntax;
use longshore_model::DataType;

use super::{Flavor, Kind, STANDARD, standard_type};

/// Db2 for Linux, UNIX and Windows.
pub const FLAVOR: Flavor = Flavor {
    kind: Kind::Db2,
    lock_timeout: Some("SET CURRENT LOCK TIMEOUT {}"),
    current_schema: Some("SELECT RTRIM(CURRENT SCHEMA) FROM SYSIBM.SYSDUMMY1"),
    syntax: Syntax { outer_with: true, ..Syntax::STANDARD },
    has_transactional_ddl: true,
    // Its TRUNCATE must come first in a transaction, and cannot be rolled back.
    truncate: "DELETE FROM {}",
    savepoints: [
        "SAVEPOINT attempt ON ROLLBACK RETAIN CURSORS",
        "RELEASE SAVEPOINT attempt",
        "ROLLBACK TO SAVEPOINT attempt",
    ],
    declare,
    generated: Some(
        "SELECT colname, CASE generated WHEN 'A' THEN 'Y' ELSE 'N' END FROM syscat.columns \
         WHERE tabschema = $2 AND tabname = $3 AND generated <> ' '",
    ),
    grants: Some(
        "SELECT privilege, grantee, is_grantable FROM sysibm.sqltableprivileges \
         WHERE table_schem = $1 AND table_name = $2 AND grantor <> 'SYSIBM'",
    ),
    ..STANDARD
};

/// It has another catalog, other types, and no statement for a lock's time-out. A read needs none of those.
pub const Z_OS: Flavor = Flavor {
    only_read: Some("Db2 for z/OS"),
    lock_timeout: None,
    // Its tables are mostly in EBCDIC, where letters come before digits.
    by_code_point: "CAST({} AS VARCHAR(2000) CCSID 1208)",
    generated: None,
    grants: None,
    ..FLAVOR
};

pub const IBM_I: Flavor = Flavor { only_read: Some("Db2 for IBM i"), ..Z_OS };

fn declare(data_type: DataType) -> (String, DataType) {
    match data_type {
        DataType::Decimal(32.., _) => standard_type(DataType::AnyDecimal),
        DataType::Char(length @ ..=1000) | DataType::Varchar(length @ ..=1000) => {
            (format!("varchar({length} CODEUNITS32)"), data_type)
        }
        DataType::Char(_) | DataType::Varchar(_) | DataType::Text => ("clob(64M)".into(), data_type),
        DataType::Binary => ("blob(64M)".into(), data_type),
        // Its TIME has no fractions.
        DataType::Time => ("varchar(15)".into(), DataType::Varchar(15)),
        other => standard_type(other),
    }
}
