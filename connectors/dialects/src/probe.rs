//! The questions with which a second connection finds out what a session is doing.

use longshore_database::catalog::filled;
use longshore_database::driver::{Activity, ProbeRequest};

use crate::{Flavor, Kind};

/// Runs a query of two columns, and gives its first row.
pub type FirstRow<'a> = dyn FnMut(&str) -> Option<[String; 2]> + 'a;

/// A query for what a session is doing and for the statement that ends it, where the database has one. `first_row` runs in
/// that session.
pub fn question_about(flavor: &Flavor, first_row: &mut FirstRow<'_>) -> Option<String> {
    let (identify, ask) = match flavor.kind {
        Kind::Mariadb => (sql!("mariadb/session"), sql!("mariadb/activity")),
        Kind::Postgres => (sql!("postgres/session"), sql!("postgres/activity")),
        Kind::SqlServer => (sql!("sqlserver/session"), sql!("sqlserver/activity")),
        _ => return None,
    };
    let [server, session] = first_row(&filled(identify, &[]))?.map(|text| flavor.text_literal(&text));
    if flavor.kind != Kind::Postgres {
        return Some(filled(ask, &[server, session]));
    }
    // The job's own SQL may rename the session, which its process number then still finds.
    let has_name = format!("application_name = {session}");
    let has_number = format!("{session} LIKE '%#' || pid");
    Some(filled(ask, &[server, format!("{has_name} OR {has_number}"), has_name]))
}

/// What the `answer` to that query says. If the session is to be ended, `execute` gets the statement.
pub fn activity_in(answer: Option<[String; 2]>, request: ProbeRequest, execute: impl FnOnce(&str)) -> Activity {
    let Some([activity, ending]) = answer else { return Activity::Unknown };
    if request.ends_session && !ending.is_empty() {
        execute(&ending);
    }
    Activity::named(&activity)
}
