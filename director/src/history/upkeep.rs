//! What an operator does to runs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use longshore_model::context::spill_prefix;
use longshore_model::messages::Level;
use longshore_model::{Error, Result};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{History, Run, now, whole_path};

#[derive(Default, Serialize, Deserialize)]
pub struct Cleaned {
    pub removed: Vec<String>,
    pub restored: Vec<String>,
    pub troubles: Vec<String>,
}

impl History {
    pub fn request_stop(&self, run: &Run) -> Result<()> {
        if self.execute("update runs set is_stop_requested = 1 where id = ? and status = 'running'", [run.id])? == 0 {
            return Err(Error::new(format!("run {} is not running", run.id)));
        }
        self.add_to_log(run.id, Level::Info, None, None, "asked to stop")
    }

    pub fn reset(&self, run: &Run) -> Result<()> {
        if !run.is_resumable {
            return Err(Error::new(format!("run {} cannot be resumed as it is, so there is nothing to reset", run.id)));
        }
        self.execute("update runs set is_reset = 1 where id = ?", [run.id])?;
        self.add_to_log(run.id, Level::Info, None, None, "reset: it will not be resumed")
    }

    /// Runs that resume each other go together, and with those of their steps. Gives the count of all these.
    pub fn purge(&self, job: Option<&str>, age: Duration, keep: u32) -> Result<usize> {
        const DELETE: &str = "delete from runs where origin in (
            select origin from (
                select origin, max(seen_at) as seen_at, max(status = 'running') as is_running,
                       row_number() over (partition by max(job) order by max(status <> 'refused') desc, max(id) desc) as place
                from runs where parent is null and (?1 is null or job = ?1 or file = ?4) group by origin)
            where not is_running and seen_at <= ?2 and place > ?3)";
        let before = now().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX));
        let count = || {
            self.select("select count(*) from runs", [], |row| row.get::<_, i64>(0)).map(|own| own.iter().sum::<i64>())
        };
        self.at_once(|| {
            let all = count()?;
            self.execute(DELETE, params![job, before, keep, job.map(whole_path)])?;
            Ok((all - count()?) as usize)
        })
    }

    /// Removes the spill files, unfinished outputs and locks of dead runs.
    pub fn clean(&self) -> Result<Cleaned> {
        const DEAD: &str =
            "select id, token, process, spill_folder from runs where status = 'crashed' and not is_cleaned
             and process not in (select process from runs where status = 'running')";
        let mut cleaned = Cleaned::default();
        let dead: Vec<(i64, String, u32, String)> = self.select(DEAD, [], |row| row.try_into())?;
        for (id, token, process, folder) in dead {
            let is_own = |path: &PathBuf| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                name.trim_start_matches('.').starts_with(&spill_prefix(process))
            };
            // A link leads to an output that was being written beside its target.
            let with_output = |path: PathBuf| {
                path.read_link().ok().filter(|own| is_own(own) && own.exists()).into_iter().chain([path])
            };
            let spilled: BTreeSet<_> = files_in(folder.as_ref()).filter(is_own).flat_map(with_output).collect();
            let left = spilled.into_iter().chain(Some(self.lock_file(&token)).filter(|own| own.exists()));
            if left.filter(|path| !cleaned.remove(path)).count() == 0 {
                self.execute("update runs set is_cleaned = 1 where id = ?", [id])?;
            }
        }
        // A new one may be about to be locked.
        let is_old = |file: &File| {
            file.metadata()
                .and_then(|own| own.modified())
                .is_ok_and(|at| at.elapsed().is_ok_and(|age| age.as_secs() > 60))
        };
        for path in files_in(&self.folder).filter(|path| path.extension().is_some_and(|own| own == "lock")) {
            if File::open(&path).is_ok_and(|file| is_old(&file) && file.try_lock_shared().is_ok()) {
                cleaned.remove(&path);
            }
        }
        Ok(cleaned)
    }
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl Cleaned {
    fn remove(&mut self, path: &Path) -> bool {
        match fs::remove_file(path) {
            Ok(()) => self.removed.push(path.display().to_string()),
            Err(error) => self.troubles.push(format!("cannot remove {}: {error}", path.display())),
        }
        !path.exists()
    }
}
