//! Telling the user what the copies lack.

use std::collections::BTreeMap;

use longshore_model::messages::Code;
use longshore_model::{Result, names};

use super::Original;
use crate::catalog::inspect;
use crate::options::Part;
use crate::rules::about;
use crate::schedule::Writer;

/// How many of each part the originals have and `with` leaves out.
#[derive(Default)]
pub struct Omissions(BTreeMap<Part, u64>);

impl Omissions {
    pub fn count_unwanted(&mut self, part: Part, count: usize) {
        *self.0.entry(part).or_default() += count as u64;
    }

    pub fn report(&self, writer: &Writer) {
        let counted = |(part, count): (&Part, &u64)| match (part, count) {
            (Part::Indexes, 2..) => format!("{count} indexes"),
            (Part::Indexes, _) => names::counted(*count, "index"),
            (Part::ForeignKeys, _) => names::counted(*count, "foreign key"),
            (Part::Checks, _) => names::counted(*count, "check"),
            (Part::Defaults, _) => names::counted(*count, "default"),
            (Part::Identity, _) => names::counted(*count, "identity column"),
            (Part::Comments | Part::All, _) => names::counted(*count, "comment"),
        };
        let counts = Vec::from_iter(self.0.iter().filter(|(_, count)| **count > 0).map(counted));
        if !counts.is_empty() {
            warn(writer, format!("the new tables lack {}; `with: all` carries them", counts.join(", ")));
        }
    }
}

pub fn warn(writer: &Writer, warning: String) {
    writer.user.stage.context.warnings.add(writer.name(), Code::NotCarried, warning);
}

/// Names the views, routines and the like of the schema of `original`.
pub fn report_objects(original: &Original, writer: &Writer) -> Result<()> {
    let dialect = original.database.dialect();
    let mut by_kind = BTreeMap::<String, Vec<String>>::new();
    for query in dialect.write_rules().ddl.catalog().into_iter().flat_map(|catalog| catalog.objects) {
        for [kind, name] in inspect(&*original.database, &about(query, &original.table.id, dialect)?)? {
            by_kind.entry(kind).or_default().push(dialect.catalog_name(&name));
        }
    }
    let place = original.table.id.schema.as_ref().map(|schema| format!(" of {schema}")).unwrap_or_default();
    for (kind, mut names) in by_kind {
        names.sort();
        names.dedup();
        let counted = names::counted(names.len() as u64, &kind);
        warn(writer, format!("not carried: {counted}{place}: {}", names.join(", ")));
    }
    Ok(())
}
