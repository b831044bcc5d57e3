//! Cutting a script in SQL Server's Transact-SQL into statements.

use super::stands_alone;
use crate::driver::Syntax;
use crate::sql::scan::{Kind, Token, is_any, tokens};

/// A line with only `GO` ends a batch. Within one, a semicolon ends a statement unless what follows belongs to it.
pub fn statements(sql: &str, syntax: Syntax) -> Vec<String> {
    let code: Vec<_> = tokens(sql, syntax).filter(|token| matches!(token.kind, Kind::Code | Kind::Quoted)).collect();
    let is_go = |token: &Token<'_>| token.text.eq_ignore_ascii_case("go") && stands_alone(sql, token);
    let has_batches = code.iter().any(is_go);
    let mut all = Vec::new();
    for mut batch in code.split(is_go) {
        while !batch.is_empty() {
            let (statement, rest) = batch.split_at(length_of_first(batch, has_batches));
            all.extend(text_of(sql, statement));
            batch = rest.get(1..).unwrap_or_default();
        }
    }
    all
}

/// The tokens' texts, with nothing for a word that is part of a name, as in `@end` and `t.end`.
pub fn keywords<'a>(code: &[Token<'a>]) -> Vec<&'a str> {
    let is_name = |at: usize| at > 0 && [".", "@", "#"].contains(&code[at - 1].text);
    code.iter().enumerate().map(|(at, token)| if is_name(at) { "" } else { token.text }).collect()
}

pub fn defines_a_routine(words: &[&str]) -> bool {
    let kind = words.iter().find(|word| !is_any(Some(word), "create or alter"));
    is_any(words.first(), "create alter") && is_any(kind, "proc procedure function trigger")
}

/// How many tokens the first statement of `batch` has, without the semicolon that ends it.
fn length_of_first(batch: &[Token<'_>], has_batches: bool) -> usize {
    let words = keywords(batch);
    let is_routine = defines_a_routine(&words);
    let mut depth = 0_usize;
    for (at, word) in words.iter().enumerate() {
        let next = words.get(at + 1);
        match word.to_ascii_lowercase().as_str() {
            // A variable or a label lasts until the batch ends.
            "declare" | "goto" if !is_routine => break,
            "begin" if is_any(next, "tran transaction distributed dialog conversation") => {}
            "end" if is_any(next, "conversation") => {}
            "begin" | "case" => depth += 1,
            "end" => depth = depth.saturating_sub(1),
            // So does the body of a routine, but a script without GO may go on after the body's END.
            ";" if is_routine && (has_batches || !is_any(words[..at].last(), "end")) => {}
            ";" if depth == 0 && !is_any(next, "else") => return at,
            _ => {}
        }
    }
    words.len()
}

/// Without its last semicolons, since a query is put in brackets. A MERGE, however, must end in one.
fn text_of(sql: &str, statement: &[Token<'_>]) -> Option<String> {
    let first = statement.first()?;
    let last = statement.iter().rfind(|token| token.text != ";")?;
    let words = keywords(statement);
    let is_merge = |pair: &[&str]| is_any(pair.first(), "merge") && !is_any(pair.get(1), "join union ) ,");
    let ending = if words.windows(2).any(is_merge) { ";" } else { "" };
    Some(format!("{}{ending}", &sql[first.start..last.start + last.text.len()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(script: &str) -> Vec<String> {
        statements(script, Syntax::SQL_SERVER)
    }

    #[test]
    fn a_block_is_one_statement() {
        for block in [
            "if exists (select 1 from t) begin delete from t; insert into u values (1); end",
            "IF 1 = 1 BEGIN a; END ELSE BEGIN b; select case when 1 = 1 then 2 end; END",
            "if 1 = 1 delete from t; else delete from u",
            "begin try a; end try begin catch throw; end catch",
            "while 1 = 0 begin select [end], t.end, @end from t; end",
            "create or alter procedure p as begin declare @n int; set @n = 1; end",
            "merge t using s on t.id = s.id when matched then delete;",
            "with s as (select 1 id) merge t using s on t.id = s.id when matched then delete;",
            "select 1 from a inner merge join b on a.id = b.id",
        ] {
            assert_eq!(cut(&format!("{block}; x; {block} -- the end")), [block, "x", block]);
        }
    }

    #[test]
    fn variables_and_routines_last_until_go() {
        let script =
            "a; declare @n int; set @n = 1;\ngo\ncreate proc p as a; b;\r\n GO \r\n;with c as (d) select go from c;";
        let expected = ["a", "declare @n int; set @n = 1", "create proc p as a; b", "with c as (d) select go from c"];
        assert_eq!(cut(script), expected);
    }
}
