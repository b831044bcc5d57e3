//! What a statement does to the transaction and to a table, as far as its words tell.

use longshore_model::{Error, Result, secret};

use super::scan::{Kind, is_any, tokens};
use super::statements::transact;
use crate::driver::Syntax;

fn first_words(statement: &str, syntax: Syntax) -> Vec<&str> {
    let code = tokens(statement, syntax).filter(|token| token.kind == Kind::Code).map(|token| token.text);
    code.filter(|word| !word.starts_with("/*")).take(6).collect()
}

/// Whether it commits by itself in a database whose DDL is not transactional.
pub fn is_ddl(statement: &str, syntax: Syntax) -> bool {
    const DDL: &str = "alter analyze associate audit cache check comment create disassociate drop flashback flush \
        grant install noaudit optimize purge rename repair reset revoke truncate uninstall unlock";
    let words = first_words(statement, syntax);
    let starts = |first, second| is_any(words.first(), first) && is_any(words.get(1), second);
    // Only Oracle's LOCK TABLE keeps the transaction.
    let locks = starts("lock", "table tables") && !syntax.blocks;
    (is_any(words.first(), DDL) && !is_any(words.get(1), "session temporary"))
        || locks
        || starts("load", "index")
        || starts("set", "password")
}

/// Whether it runs statements that its text does not show.
pub fn runs_a_procedure(statement: &str, syntax: Syntax) -> bool {
    is_any(first_words(statement, syntax).first(), "begin call declare exec execute { <")
}

pub fn inserts_or_merges(statement: &str, syntax: Syntax) -> bool {
    is_any(first_words(statement, syntax).first(), "insert merge")
}

/// Whether it is an INSERT that shows no regard for the rows that are there already.
pub fn only_adds_rows(statement: &str, syntax: Syntax) -> bool {
    let has = |known| tokens(statement, syntax).any(|token| is_any(Some(&token.text), known));
    let has_hint = statement.contains("/*+");
    is_any(first_words(statement, syntax).first(), "insert")
        && has("values")
        && !(has_hint || has("conflict duplicate exists ignore replace"))
}

pub fn check_keeps_transaction(statement: &str, syntax: Syntax) -> Result<()> {
    let words = first_words(statement, syntax);
    let starts = |first, second| is_any(words.first(), first) && is_any(words.get(1), second);
    let begins = matches!(&words[..], [only] if is_any(Some(only), "begin start"))
        || starts("begin start", "transaction tran work isolation deferred immediate exclusive");
    let ends = is_any(words.first(), "commit rollback abort end xa") || starts("prepare", "transaction");
    let changes_mode =
        is_any(words.first(), "set") && words.iter().any(|word| is_any(Some(word), "autocommit implicit_transactions"));
    if begins || ends || changes_mode || (syntax.transact_sql && has_transaction_inside(statement, syntax)) {
        return Err(Error::new(format!("{} would break the job's transaction", secret::quote(statement)))
            .help("remove it: the job begins and commits by itself"));
    }
    Ok(())
}

/// Transact-SQL needs no semicolons, and has blocks, so such a word may stand anywhere.
fn has_transaction_inside(statement: &str, syntax: Syntax) -> bool {
    let code: Vec<_> = tokens(statement, syntax).filter(|token| token.kind == Kind::Code).collect();
    let words = transact::keywords(&code);
    let begins = |pair: &[&str]| is_any(pair.first(), "begin") && is_any(pair.get(1), "tran transaction distributed");
    let has_one = words.windows(2).any(begins) || words.iter().any(|word| is_any(Some(word), "commit rollback"));
    has_one && !transact::defines_a_routine(&words)
}

#[cfg(test)]
mod tests {
    use super::super::tests::{MARIADB, ORACLE};
    use super::*;

    #[test]
    fn the_first_words_tell_what_commits() {
        let commits = ["/* x */ TRUNCATE table t", "alter session set x = 1", "delete from t"];
        assert_eq!(commits.map(|sql| is_ddl(sql, ORACLE)), [true, false, false]);
        let kept = ["COMMIT", "begin", "start transaction", "begin p; end;", "select 'commit'"];
        assert_eq!(kept.map(|sql| check_keeps_transaction(sql, ORACLE).is_ok()), [false, false, false, true, true]);
    }

    #[test]
    fn a_block_of_transact_sql_cannot_hide_a_commit() {
        let blocks =
            ["if 1 = 1 begin a; commit; end", "a begin tran b", "begin try a end try", "create proc p as commit"];
        let is_kept = blocks.map(|sql| check_keeps_transaction(sql, Syntax::SQL_SERVER).is_ok());
        assert_eq!(is_kept, [false, false, true, true]);
    }

    #[test]
    fn each_database_has_its_own_implicit_commits() {
        for sql in ["check table t", "LOCK TABLES t WRITE", "load index into cache t", "/*!40000 ALTER TABLE t x */"] {
            assert!(is_ddl(sql, MARIADB), "{sql}");
        }
        assert!(!is_ddl("load data infile 'x' into table t", MARIADB));
        assert!(is_ddl("noaudit all on t", ORACLE) && !is_ddl("lock table t in exclusive mode", ORACLE));
        for sql in ["set @@session.autocommit = 1", "prepare transaction 'x'", "xa end 'x'"] {
            assert!(check_keeps_transaction(sql, MARIADB).is_err(), "{sql}");
        }
    }
}
