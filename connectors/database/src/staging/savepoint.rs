//! Work that can be undone without ending the transaction. Undoing it also releases the locks that it took.

use longshore_model::Result;

use crate::driver::Session;

const SET: &str = "SAVEPOINT staging";
const UNDO: &str = "ROLLBACK TO SAVEPOINT staging";
const RELEASE: &str = "RELEASE SAVEPOINT staging";

/// `None` if the database has refused a statement of `work`, which has then been undone.
pub fn attempt<T>(session: &mut dyn Session, work: impl FnOnce(&mut dyn Session) -> Result<T>) -> Result<Option<T>> {
    session.execute(SET)?;
    let outcome = match work(session) {
        Ok(result) => Some(result),
        // Only a connection that is still alive, in a job that has not been stopped, can do this.
        Err(error) => session.execute(UNDO).map(|()| None).map_err(|_| error)?,
    };
    session.execute(RELEASE)?;
    Ok(outcome)
}

/// Gives the result of `work`, and undoes all that it did.
pub fn undone<T>(session: &mut dyn Session, work: impl FnOnce(&mut dyn Session) -> Result<T>) -> Result<T> {
    session.execute(SET)?;
    let result = work(session)?;
    session.execute(UNDO)?;
    session.execute(RELEASE)?;
    Ok(result)
}
