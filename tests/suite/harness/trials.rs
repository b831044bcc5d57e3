//! Turns functions that panic into libtest-mimic trials.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};

use libtest_mimic::Trial;

use super::needs::trial;
use super::{Profile, Sandbox};

/// Defines a module's `trials()` from its `fn(&Sandbox)` tests, grouped by what they need.
macro_rules! trials {
    ($($needs:ident: [$($test:ident),+ $(,)?]),+ $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().trim_start_matches("suite::");
            let mut all = Vec::new();
            $($(all.extend($crate::harness::trials::in_sandboxes(
                &format!("{module}::{}", stringify!($test)),
                $crate::harness::trials::Needs::$needs,
                $test,
            ));)+)+
            all
        }
    };
}
pub(crate) use trials;

#[derive(Clone, Copy)]
pub enum Needs {
    NoDatabase,
    /// Every profile but `oracle12`, for which these longer tests would cost more than they could find.
    EachDatabase,
    EachProfile,
    SqliteAndPostgres,
    Sqlite,
    Postgres,
    Oracle,
    /// MariaDB, through ODBC and its own protocol.
    Mariadb,
    OdbcMariadb,
    /// MariaDB and MySQL, through their own protocol.
    Native,
    NativeMysql,
    OdbcPostgres,
    /// Each release of PostgreSQL, through its own driver.
    NativePostgres,
    /// Each release of PostgreSQL, and through ODBC too.
    EachPostgres,
    /// Each release of Oracle.
    EachOracle,
    /// MariaDB and MySQL, through either driver.
    EachMariadb,
    /// Those and Oracle.
    CommittingDdl,
}

impl Needs {
    pub fn profiles(self) -> Vec<Option<Profile>> {
        let profiles: &[_] = match self {
            Self::NoDatabase => return vec![None],
            Self::EachDatabase => {
                return Profile::ALL.into_iter().filter(|profile| *profile != Profile::Oracle12).map(Some).collect();
            }
            Self::EachProfile => &Profile::ALL,
            Self::SqliteAndPostgres => &[Profile::Sqlite, Profile::Postgres],
            Self::Sqlite => &[Profile::Sqlite],
            Self::Postgres => &[Profile::Postgres],
            Self::Oracle => &[Profile::Oracle],
            Self::Mariadb => &[Profile::Mariadb, Profile::NativeMariadb],
            Self::OdbcMariadb => &[Profile::Mariadb],
            Self::Native => &[Profile::NativeMariadb, Profile::NativeMysql],
            Self::NativeMysql => &[Profile::NativeMysql],
            Self::OdbcPostgres => &[Profile::OdbcPostgres],
            Self::NativePostgres => &[Profile::Postgres, Profile::Postgres18],
            Self::EachPostgres => &[Profile::Postgres, Profile::Postgres18, Profile::OdbcPostgres],
            Self::EachMariadb => &[Profile::Mariadb, Profile::Mysql, Profile::NativeMariadb, Profile::NativeMysql],
            Self::CommittingDdl => {
                &[Profile::Mariadb, Profile::Mysql, Profile::NativeMariadb, Profile::NativeMysql, Profile::Oracle]
            }
            Self::EachOracle => &[Profile::Oracle, Profile::Oracle12],
        };
        profiles.iter().copied().map(Some).collect()
    }
}

pub fn name_on(name: &str, profile: Option<Profile>) -> String {
    profile.map_or_else(|| name.to_owned(), |profile| format!("{name}::{}", profile.name()))
}

pub fn in_sandboxes(name: &str, needs: Needs, test: fn(&Sandbox)) -> impl Iterator<Item = Trial> {
    needs
        .profiles()
        .into_iter()
        .map(move |profile| trial(name_on(name, profile), move || attempt(|| test(&Sandbox::new(profile)))))
}

thread_local! {
    static ATTEMPTING: Cell<bool> = const { Cell::new(false) };
    static FAILURE: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Sends the panics inside `attempt` to its result, so that they are shown with their test and not as they happen.
pub fn capture_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| if ATTEMPTING.get() { FAILURE.set(info.to_string()) } else { print(info) }));
}

pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let outer = ATTEMPTING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    ATTEMPTING.set(outer);
    result.map_err(|_| FAILURE.take())
}
