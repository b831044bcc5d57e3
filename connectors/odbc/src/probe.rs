//! Asks over a second connection what a session is doing.

use std::sync::Arc;

use longshore_database::driver::{Activity, Probe};
use longshore_dialects::probe::{activity_in, question_about};
use longshore_dialects::{Flavor, Kind};
use odbc_api::Cursor;

use crate::closing::Closing;
use crate::login::Login;
use crate::raw;

/// The probe for the session of `handle`, which `login` has just opened.
pub fn of_session(handle: &odbc_api::Connection<'_>, login: Login, flavor: &'static Flavor) -> Probe {
    if flavor.kind == Kind::Sqlite {
        // There is no server that could fall silent, and the driver limits its own waits for locks.
        return Arc::new(|_| Ok(Activity::Working));
    }
    let question = question_about(flavor, &mut |sql| first_row(handle, sql));
    Arc::new(move |request| {
        let handle = Closing::new(login.log_in(Some(request.limit))?);
        let answer = question.as_ref().and_then(|question| first_row(&handle, question));
        // The session may have ended by itself just now.
        Ok(activity_in(answer, request, |ending| drop(raw::execute(&handle, ending, flavor))))
    })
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
