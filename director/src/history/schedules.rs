//! What a schedule remembers.

use longshore_model::Result;
use rusqlite::params;

use super::History;

impl History {
    /// The time up to which a schedule has been seen to. For a new one, or a new rule, that is `start`.
    pub(crate) fn handled_until(&self, folder: &str, name: &str, rule: &str, start: i64) -> Result<i64> {
        let select = "select handled_until from schedules where folder = ? and name = ? and rule = ?";
        let known = self.select(select, [folder, name, rule], |row| row.get(0))?.pop();
        known.map_or_else(|| self.set_handled(folder, name, rule, start).map(|()| start), Ok)
    }

    pub(crate) fn set_handled(&self, folder: &str, name: &str, rule: &str, until: i64) -> Result<()> {
        self.durably(|| self.execute("replace into schedules values (?, ?, ?, ?)", params![folder, name, rule, until]))
            .map(drop)
    }
}
