//! Asks over a second connection what a session is doing.

use std::sync::Arc;

use longshore_database::catalog::filled;
use longshore_database::driver::{Activity, Probe};
use odbc_api::Cursor;

use crate::closing::Closing;
use crate::flavor::{Flavor, Kind};
use crate::login::Login;
use crate::raw;

/// The probe for the session of `handle`, which `login` has just opened.
pub fn of_session(handle: &odbc_api::Connection<'_>, login: Login, flavor: &'static Flavor) -> Probe {
    if flavor.kind == Kind::Sqlite {
        // There is no server that could fall silent, and the driver limits its own waits for locks.
        return Arc::new(|_| Ok(Activity::Working));
    }
    let question = question_about(handle, flavor);
    Arc::new(move |request| {
        let handle = Closing::new(login.log_in(Some(request.limit))?);
        let Some([activity, ending]) = question.as_ref().and_then(|question| first_row(&handle, question)) else {
            return Ok(Activity::Unknown);
        };
        if request.ends_session && !ending.is_empty() {
            // The session may have ended by itself just now.
            let _ = raw::execute(&handle, &ending, flavor);
        }
        Ok(Activity::named(&activity))
    })
}

/// A query for what the session of `handle` is doing and for the statement that ends it, where the database has one.
fn question_about(handle: &odbc_api::Connection<'_>, flavor: &Flavor) -> Option<String> {
    let (identify, ask) = match flavor.kind {
        Kind::Mariadb => (sql!("mariadb/session"), sql!("mariadb/activity")),
        Kind::Postgres => (sql!("postgres/session"), sql!("postgres/activity")),
        Kind::SqlServer => (sql!("sqlserver/session"), sql!("sqlserver/activity")),
        _ => return None,
    };
    let [server, session] = first_row(handle, &filled(identify, &[]))?.map(|text| flavor.text_literal(&text));
    if flavor.kind != Kind::Postgres {
        return Some(filled(ask, &[server, session]));
    }
    // The job's own SQL may rename the session, which its process number then still finds.
    let has_name = format!("application_name = {session}");
    let has_number = format!("{session} LIKE '%#' || pid");
    Some(filled(ask, &[server, format!("{has_name} OR {has_number}"), has_name]))
}

fn first_row(handle: &odbc_api::Connection<'_>, sql: &str) -> Option<[String; 2]> {
    let mut cursor = Closing::new(handle.execute(sql, (), None).ok()??);
    let mut row = cursor.next_row().ok()??;
    let mut text = |column| {
        let mut bytes = Vec::new();
        row.get_text(column, &mut bytes).ok()?;
        String::from_utf8(bytes).ok()
    };
    Some([text(1)?, text(2)?])
}
