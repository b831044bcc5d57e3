//! The Oracle, ODBC, Db2 and JDBC connectors.

mod address;
mod reading;
mod select_list;
mod writing;

use super::site::Site;
use crate::draft::{Attempt, Gap, OF_ANY_CONNECTOR};
use crate::properties::Properties;
use crate::yaml::Map;

/// How it logs in, how it is tuned, and what it logs.
const WITHOUT_EFFECT: &str = "ConnectionString Username Password xaoDbName RACName OSLevelAuthentication \
    supportedTransactionModel Database Instance DataSource URL Attributes Connection TableScope Transaction ArraySize \
    BatchSize FetchSize PrefetchRowCount PrefetchMemorySize IsolationLevel AutocommitMode Logging DropUnmatchedFields \
    SchemaReconciliation ReportSchemaMismatch PreserveTrailingBlanks TreatWarningsAsErrors TreatFetchTruncateAsError \
    ApplicationFailoverControl Reconnect Disconnect EnablePartitionedReads PartitionedReadsStrategy EnablePartitioning \
    Tables Columns Parameters WhereClause PrefixForExpressionColumns ReOptimization LockWaitMode UseETSource \
    UseExternalTables InsertBuffering BulkLoad LoadControl IndexMaintenance MigratedJob KeepConductorConnectionAlive \
    DefaultLengthForColumns DefaultLengthForLongColumns TableActionFirst";

fn is_oracle(site: &Site) -> bool {
    site.stage.kind == "OracleConnectorPX"
}

pub fn connector(site: &mut Site) -> Attempt {
    let db = address::connection(site);
    if site.inputs.is_empty() { reading::read(site, &db) } else { writing::write(site, &db) }?;
    for own in site.all_options() {
        own.ignore(OF_ANY_CONNECTOR);
        own.ignore(WITHOUT_EFFECT);
    }
    Ok(())
}

/// The `Usage` of a link: its own where a stage has several links, over that of the stage.
#[derive(Clone, Copy)]
struct Usage<'a>([&'a Properties; 2]);

impl<'a> Usage<'a> {
    fn filled(self, path: &str) -> Option<&'a str> {
        let [own, shared] = self.0.map(|all| all.filled(&format!("Usage/{path}")));
        own.or(shared)
    }

    fn text(self, path: &str) -> &'a str {
        self.filled(path).unwrap_or_default()
    }

    fn is_on(self, path: &str) -> bool {
        !["", "0", "false"].contains(&self.text(path))
    }

    /// What a mode that is not chosen has left behind.
    fn ignore(self, names: &str) {
        self.0.iter().for_each(|own| own.ignore(names));
    }

    /// Whether the statement at `path` is the name of a file that has it.
    fn is_from_file(self, path: &str) -> bool {
        let statements = self.0.into_iter().filter_map(|own| own.get(&format!("Usage/{path}")));
        let mut switches =
            statements.flat_map(|own| own.children.iter()).filter(|own| own.name.starts_with("ReadFromFile"));
        switches.any(|own| own.take().is_on())
    }

    fn statement(self, site: &mut Site, path: &str) -> Attempt<Option<String>> {
        Gap::unless(!self.is_from_file(path), || Gap::new("SQL that is read from a file", self.text(path)))?;
        self.filled(path).map(|own| site.draft.sql(own)).transpose()
    }

    fn table(self, site: &mut Site) -> Attempt<Option<String>> {
        // Names match in any case, so their quotes change nothing.
        self.is_on("EnableQuotedIDs");
        self.filled("TableName").map(|own| site.draft.template(own)).transpose()
    }

    /// Whether DataStage acts on the table before it runs the user's Before SQL.
    fn is_table_action_first(self) -> bool {
        self.text("TableAction/TableActionFirst") != "0"
    }

    /// `table_action` is the user's own statement for that.
    fn add_before_and_after(self, site: &mut Site, mut table_action: Option<String>, options: &mut Map) -> Attempt {
        for (key, names) in
            [("before_sql", ["BeforeSQL", "BeforeSQLNode"]), ("after_sql", ["AfterSQLNode", "AfterSQL"])]
        {
            let mut statements = Vec::from_iter(table_action.take_if(|_| self.is_table_action_first()));
            for path in names.map(|name| format!("BeforeAfter/{name}")).iter().filter(|_| self.is_on("BeforeAfter")) {
                let statement = self.statement(site, path)?;
                if self.text(&format!("{path}/FailOnError")) == "0" && statement.is_some() {
                    site.draft.note(format!("A failure of {key} fails the job. DataStage went on."));
                }
                statements.extend(statement);
            }
            statements.extend(table_action.take());
            match &statements[..] {
                [one] => options.set(key, one),
                _ => options.set(key, statements),
            }
        }
        if !self.is_on("BeforeAfter") {
            self.ignore("BeforeAfter");
        }
        Ok(())
    }
}
