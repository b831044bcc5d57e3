//! Keeping runs of one file from overlapping.

use std::num::NonZeroUsize;
use std::path::Path;

use longshore_model::{Error, Result, names};
use rusqlite::params;

use super::{History, whole_path};

impl History {
    /// The refusal of another run of `file`, if `most` are under way already. Crashes must have been noticed.
    ///
    /// `parent` is the sequence that starts it. Steps of one outermost run do not count against each other, since their
    /// sequence says which of them run side by side.
    pub(crate) fn overlap(&self, file: &Path, most: NonZeroUsize, parent: Option<i64>) -> Result<Option<Error>> {
        const OTHERS: &str = "with recursive
                above(id) as (select ?2 union select parent from runs join above using (id)),
                related(id) as (select id from above union select runs.id from runs join related on parent = related.id)
            select id from runs where status = 'running' and +file = ?1
                and id not in (select id from related where id is not null) order by id";
        let others = self.select(OTHERS, params![whole_path(file), parent], |row| row.get::<_, i64>(0))?;
        let refusal = || {
            let name = file.file_name().unwrap_or_default().display();
            let numbers = names::list(others.iter().map(i64::to_string));
            Error::new(format!("{name} is running already, as run {numbers}"))
                .help("wait until that has ended; if its runs cannot load the same data, allow more with `max_runs`")
        };
        Ok((others.len() >= most.get()).then(refusal))
    }
}
