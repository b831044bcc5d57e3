//! The examples in the manual are run, from the words after each block's opening fence. See docs/testing.md.

mod apart;

use std::fs;
use std::path::Path;

use libtest_mimic::Trial;

use crate::harness::case::sandbox_for;
use crate::harness::csv::Table;
use crate::harness::database::{Database, Sqlite};
use crate::harness::needs::trial;
use crate::harness::process::Outcome;
use crate::harness::profile::partition_counts;
use crate::harness::sandbox::files_under;
use crate::harness::steps::{compare_csv, run_in_partitions};
use crate::harness::trials::{Needs, attempt, in_sandboxes};
use crate::harness::{Sandbox, repository};

const JOB: &str = "job.yaml";

pub fn trials() -> Vec<Trial> {
    let mut all: Vec<_> =
        in_sandboxes("examples::each_stage_has_a_page_with_one", Needs::NoDatabase, each_stage_has_one).collect();
    for path in files_under(&repository("docs")).into_iter().chain([repository("README.md")]) {
        let blocks = blocks_of(&path);
        if !blocks.is_empty() {
            let page = path.strip_prefix(repository("")).unwrap().with_extension("");
            let name = format!("examples::{}", page.display().to_string().replace('/', "::"));
            all.push(trial(name, move || run_page(&blocks)));
        }
    }
    all
}

fn each_stage_has_one(sandbox: &Sandbox) {
    sandbox.run("schema > schema.json").succeeds();
    let schema = sandbox.json("schema.json");
    let types = schema.pointer("/properties/stages/additionalProperties/properties/type/enum").unwrap();
    let lacks_one = |name: &&str| {
        let page = repository(&format!("docs/stages/{name}.md"));
        // Reading and writing are described by kind of file and by database.
        let needs_a_page = !name.starts_with("read_") && !name.starts_with("write_");
        let uses_it = |block: &Block| {
            block.is_followed() && block.words[0] == "yaml" && block.body.contains(&format!("type: {name}"))
        };
        (needs_a_page || page.exists()) && !blocks_of(&page).iter().any(uses_it)
    };
    let lacking: Vec<_> = types.as_array().unwrap().iter().filter_map(|name| name.as_str()).filter(lacks_one).collect();
    assert!(lacking.is_empty(), "docs/stages has no page with a running example for {lacking:?}");
}

/// A fenced block.
struct Block {
    place: String,
    words: Vec<String>,
    body: String,
}

impl Block {
    /// Whether it is a step of the page's story, or is tested by itself.
    fn is_followed(&self) -> bool {
        self.words.len() > 1 && self.words.last().is_none_or(|last| last != "checked" && last != "figure")
    }
}

fn commands_in(body: &str) -> Vec<String> {
    let lines = body.replace("\\\n", " ");
    let lines = lines.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.rsplit_once("  # ").map_or(line, |(command, _)| command).trim().to_owned()).collect()
}

fn blocks_of(page: &Path) -> Vec<Block> {
    let text = fs::read_to_string(page).unwrap_or_default();
    let mut lines = (1..).zip(text.lines());
    let mut blocks = Vec::new();
    while let Some((number, line)) = lines.find(|(_, line)| line.trim_start().starts_with("```")) {
        let line = line.trim_start();
        let (fence, info) = line.split_at(line.len() - line.trim_start_matches('`').len());
        let body =
            lines.by_ref().take_while(|(_, line)| line.trim() != fence).map(|(_, line)| format!("{line}\n")).collect();
        let words = info.split_whitespace().map(str::to_owned).collect();
        blocks.push(Block { place: format!("{}:{number}: {line}", page.display()), words, body });
    }
    blocks
}

fn run_page(blocks: &[Block]) -> Result<(), String> {
    let (blocks, others): (Vec<_>, Vec<_>) = blocks.iter().partition(|block| block.is_followed());
    for block in others {
        attempt(|| apart::check(block)).map_err(|failure| format!("{}\n{failure}", block.place))?;
    }
    for partitions in partition_counts(None) {
        let sandbox = sandbox_for(None, partitions);
        if blocks.iter().any(|block| block.body.contains("examples/")) {
            sandbox.copy_examples();
        }
        let mut reader = Reader { sandbox, partitions, has_news: false, has_new_job: false, runs: Vec::new() };
        let failed = |place: &str, failure| format!("{place}\nwith --partitions {partitions}, {failure}");
        for block in &blocks {
            attempt(|| reader.follow(block)).map_err(|failure| failed(&block.place, failure))?;
        }
        if reader.has_news {
            return Err(failed(&blocks[blocks.len() - 1].place, "no result follows it".to_owned()));
        }
    }
    Ok(())
}

/// Someone who follows a page from the top, in one folder.
struct Reader {
    sandbox: Sandbox,
    partitions: usize,
    /// Whether a file or a table has been written since the last run.
    has_news: bool,
    has_new_job: bool,
    /// Those of the last block of commands.
    runs: Vec<Outcome>,
}

impl Reader {
    fn follow(&mut self, Block { words, body, .. }: &Block) {
        match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["sh", "run"] => self.run(body, 0),
            ["sh", "run", status] => self.run(body, status.parse().expect("expected an exit status")),
            [language, name, "result"] => self.compare(language, name, body, true),
            ["csv", name, "result", "unordered"] => self.compare("csv", name, body, false),
            ["sql", name] if name.ends_with(".db") => {
                Sqlite { path: self.sandbox.path(name), through_odbc: false }.execute(body);
                self.has_news = true;
            }
            [_, name] => {
                assert!(!(name == JOB && self.has_new_job), "no result follows the job before this one");
                self.sandbox.write(name, body);
                self.has_news = true;
                self.has_new_job |= name == JOB;
            }
            _ => panic!("unknown kind of block"),
        }
    }

    fn run(&mut self, commands: &str, status: i32) {
        (self.has_news, self.has_new_job, self.runs) = (false, false, Vec::new());
        for command in commands_in(commands) {
            let arguments = command.strip_prefix("longshore ").expect("only longshore can be run");
            let outcome = run_in_partitions(&self.sandbox, arguments, self.partitions);
            outcome.exits(&[status]);
            self.runs.push(outcome);
        }
    }

    fn compare(&mut self, language: &str, name: &str, expected: &str, ordered: bool) {
        if self.has_news {
            self.run(&format!("longshore run {JOB}"), 0);
        }
        let said = |stream: fn(&Outcome) -> &str| self.runs.iter().map(stream).collect::<String>();
        match (language, name, name.split_once(':')) {
            (_, "log", _) => assert_has_lines(&said(|run| &run.stderr), expected),
            (_, "output", _) => assert_has_lines(&said(|run| &run.stdout), expected),
            ("csv", _, Some((file, table))) => {
                self.sandbox.run(&format!("copy sqlite:{file} .table.csv --table {table}")).succeeds();
                compare_csv(&self.sandbox.csv(".table.csv"), Table::parse(expected), false, false);
            }
            ("csv", ..) => compare_csv(&self.sandbox.csv(name), Table::parse(expected), ordered, false),
            _ => assert_eq!(self.sandbox.read(name), expected),
        }
    }
}

/// Whatever the padding, which depends on the terminal's width.
fn assert_has_lines(said: &str, expected: &str) {
    let plain = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for line in expected.lines() {
        assert!(plain(said).contains(&plain(line)), "it should say {line:?}\n{said}");
    }
}
