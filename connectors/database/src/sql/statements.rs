//! Cutting a script into statements.

pub mod transact;

use longshore_model::{Error, Result};

use super::scan::{Kind, Token, is_any, tokens};
use crate::driver::Syntax;

/// Each without what ends it. Those that have only comments are left out.
pub fn statements(sql: &str, syntax: Syntax) -> Result<Vec<String>> {
    let last = tokens(sql, syntax).last();
    if let Some(open) = last.filter(|token| token.is_open && matches!(token.kind, Kind::Quoted | Kind::BlockComment)) {
        // Its text is not quoted: without the words before it, a password in it could not be told.
        let line = sql[..open.start].matches('\n').count() + 1;
        return Err(Error::new(format!("a quote or comment that starts on line {line} of the SQL is never closed")));
    }
    if syntax.transact_sql {
        return Ok(transact::statements(sql, syntax));
    }
    let mut all = Vec::new();
    let mut start = 0;
    let mut words = Vec::new();
    let mut depth = 0;
    for token in tokens(sql, syntax) {
        let is_end = match (token.kind, token.text) {
            (Kind::Blank | Kind::LineComment | Kind::BlockComment, _) => continue,
            (_, ";") if syntax.blocks => !is_block(&words),
            (_, ";") if syntax.compounds => {
                let is_anonymous = is_any(words.first(), "begin") && is_any(words.get(1), "not");
                if is_anonymous || creates_a_routine(&words) {
                    depth = depth_after(depth, words.rsplit(|word| *word == ";").next().unwrap_or_default());
                }
                depth == 0
            }
            (_, ";") => !is_in_a_body(&words),
            (_, "/") => syntax.blocks && (words.is_empty() || is_block(&words)) && stands_alone(sql, &token),
            _ => false,
        };
        if is_end {
            all.extend((!words.is_empty()).then(|| sql[start..token.start].trim().to_owned()));
            start = token.start + 1;
            words.clear();
        } else {
            words.push(token.text);
        }
    }
    all.extend((!words.is_empty()).then(|| sql[start..].trim().to_owned()));
    Ok(all)
}

/// Whether `token` has a line to itself.
fn stands_alone(sql: &str, token: &Token<'_>) -> bool {
    let is_blank = |c: char| c != '\n' && c.is_whitespace();
    let before = sql[..token.start].trim_end_matches(is_blank);
    let after = sql[token.start + token.text.len()..].trim_start_matches(is_blank);
    (before.is_empty() || before.ends_with('\n')) && (after.is_empty() || after.starts_with('\n'))
}

fn creates_a_routine(words: &[&str]) -> bool {
    const ROUTINES: &str = "trigger function procedure package type event";
    const OTHERS: &str = "table view index sequence schema synonym user role database";
    let kind = words.iter().take(16).find(|word| is_any(Some(word), ROUTINES) || is_any(Some(word), OTHERS));
    is_any(words.first(), "create") && is_any(kind, ROUTINES)
}

fn is_block(words: &[&str]) -> bool {
    is_any(words.first(), "begin declare") || words.starts_with(&["<", "<"]) || creates_a_routine(words)
}

/// The body of an SQLite trigger, or a BEGIN ATOMIC, runs up to an END that follows a semicolon.
fn is_in_a_body(words: &[&str]) -> bool {
    let has_ended = matches!(words, [.., ";", last] if is_any(Some(last), "end"));
    !has_ended && creates_a_routine(words) && words.iter().any(|word| is_any(Some(word), "begin"))
}

/// How many compound statements are open after `words`, which stand between two semicolons. Their keywords are also
/// names and functions, so one counts only where a statement can start.
fn depth_after(mut depth: usize, words: &[&str]) -> usize {
    const BEFORE_A_STATEMENT: &str = ": begin atomic then else do loop repeat";
    const BEFORE_A_BODY: &str = ") row deterministic data sql definer invoker found sqlexception sqlwarning";
    let mut awaits_body = depth == 0;
    let mut brackets = 0;
    let mut case_expressions = 0;
    for (at, word) in words.iter().enumerate() {
        let (before, is) = (words[..at].last(), |known| is_any(Some(word), known));
        let starts_statement = case_expressions == 0 && (before.is_none() || is_any(before, BEFORE_A_STATEMENT));
        let starts_body =
            awaits_body && brackets == 0 && (is("begin") || (is_any(before, BEFORE_A_BODY) && !is("for")));
        match word.to_ascii_lowercase().as_str() {
            _ if is_any(before, ". @") => {}
            "case" if is_any(before, "end") => {}
            "begin" | "if" | "case" | "loop" | "while" | "repeat" | "for" if starts_statement || starts_body => {
                (depth, awaits_body) = (depth + 1, false);
            }
            "case" => case_expressions += 1,
            "end" if case_expressions > 0 => case_expressions -= 1,
            "end" if starts_statement || is_any(words.get(at + 1), "repeat") => depth = depth.saturating_sub(1),
            "handler" => awaits_body = true,
            "(" => brackets += 1,
            ")" => brackets -= 1,
            _ => {}
        }
    }
    depth
}

#[cfg(test)]
mod tests {
    use super::super::tests::{MARIADB, ORACLE, POSTGRES, SQLITE};
    use super::*;

    #[test]
    fn a_semicolon_in_a_body_ends_nothing() {
        let trigger = "create trigger t after insert on a begin select case when 1 then 2 end; delete from b; END";
        let routine = "create or replace editionable procedure p is begin x := 1 / 2; end;";
        for (syntax, script, expected) in [
            (SQLITE, "a; ; b ';' -- c;\n;-- end".to_owned(), vec!["a", "b ';' -- c;"]),
            (SQLITE, format!("{trigger}; b"), vec![trigger, "b"]),
            (MARIADB, "a 1--1; /*!40101 b */; /* c */; -- d;".to_owned(), vec!["a 1--1", "/*!40101 b */"]),
            (POSTGRES, "do $$ begin a; end $$; b;".to_owned(), vec!["do $$ begin a; end $$", "b"]),
            (ORACLE, format!("a;\n/\n{routine}\r\n / \r\nbegin p; end;"), vec!["a", routine, "begin p; end;"]),
            (ORACLE, "create table t (type int); a\n/\n2".to_owned(), vec!["create table t (type int)", "a\n/\n2"]),
        ] {
            assert_eq!(statements(&script, syntax).unwrap(), expected);
        }
    }

    #[test]
    fn compound_statements_nest() {
        for compound in [
            "create procedure p() begin begin a; end; b; end",
            "create procedure p(begin int) l: BEGIN m: begin end m; select begin, t.end from t; END l",
            "create procedure p() begin declare exit handler for sqlstate '23000' begin a; end; b; end",
            "create procedure p() begin declare continue handler for not found begin end; b; end",
            "create procedure p() begin if a then begin b; end; else if (c) then d; end if; end if; e; end",
            "create procedure p() begin drop table if exists t; set x = case when a then if(b, 1, 2) end; end",
            "create procedure p() begin l: loop a; end loop l; repeat b; until c end repeat; end",
            "create procedure p() while a do case b when 1 then c; else d; end case; end while",
            "create procedure if not exists p() select repeat('x', 2) from t where (a) for update",
            "create function f() returns int deterministic return case when a then 1 else 2 end",
            "create trigger t before insert on a for each row if new.begin then set new.x = 1; b; end if",
            "begin not atomic begin a; end; for i in 1..2 do b; end for; end",
            "begin not atomic if a then b; elseif c then d; end if; end",
            "case when a then b end",
            "begin",
        ] {
            assert_eq!(statements(&format!("{compound}; x; {compound}"), MARIADB).unwrap(), [compound, "x", compound]);
        }
    }
}
