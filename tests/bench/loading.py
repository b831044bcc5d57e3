"""The workloads that load `lineitem` into PostgreSQL, and extract it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import tpch
from contender import LONGSHORE, Bench, Contender, require_equal
from server import copy_from, literal


def loader(bench: Bench, tool: str, command: list[str], *constraints: str, kept: str = "true") -> Contender:
    """It fills the empty table `target` with the rows of the CSV file for which `kept` holds."""
    create = tpch.create_table("target", *constraints)

    def check() -> None:
        got = tpch.table_totals(bench.server, "target")
        require_equal(f"{tool} left the totals", got, tpch.expected_totals(bench.scale, kept))
        bench.server.sql("drop table target")

    return Contender(tool, command, partial(bench.server.sql, create), check, is_baseline=tool != LONGSHORE)


def extractor(bench: Bench, tool: str, command: list[str], output: Path) -> Contender:
    def check() -> None:
        require_equal(f"{tool} wrote the totals", tpch.file_totals(output), tpch.expected_totals(bench.scale))
        output.unlink()

    return Contender(tool, command, lambda: None, check, is_baseline=tool != LONGSHORE)


def need_table(bench: Bench, table: str, path: Path, columns: dict[str, str]) -> None:
    """Makes a table of the file's rows, unless it exists. It is frozen, so that no reader pays for hint bits."""
    if not bench.server.sql(f"select to_regclass('{table}')"):
        create = tpch.create_table(table, columns=columns)
        bench.server.sql(create, copy_from(table, path), f"vacuum (freeze, analyze) {table}")


def source_table(bench: Bench) -> str:
    """The name of a table with all of `lineitem`."""
    table = f"lineitem_{bench.scale:g}".replace(".", "_")
    need_table(bench, table, bench.csv, tpch.COLUMNS)
    return table


def longshore_load(bench: Bench) -> list[str]:
    return [bench.binary, "copy", str(bench.csv), bench.server.url, "--table", "target"]


def load(bench: Bench) -> list[Contender]:
    """CSV into an existing empty table"""
    pgloader = ["pgloader", "--root-dir", str(bench.scratch), "--type", "csv", "--with", "skip header = 1"]
    pgloader += ["--with", "fields terminated by ','", "--with", "keep unquoted blanks"]
    commands = {
        LONGSHORE: longshore_load(bench),
        "duckdb": bench.python_peer("duckdb_load", "target", bench.csv),
        "polars": bench.python_peer("polars_load", "target", bench.csv),
        "psql": bench.server.psql(copy_from("target", bench.csv)),
        "pgloader": [*pgloader, str(bench.csv), f"{bench.server.url}?tablename=target"],
    }
    return [loader(bench, tool, command) for tool, command in commands.items()]


def load_new(bench: Bench) -> list[Contender]:
    """CSV into a new table, with inferred types"""
    commands = {LONGSHORE: longshore_load(bench), "duckdb": bench.python_peer("duckdb_create", "target", bench.csv)}
    return [replace(loader(bench, tool, command), prepare=lambda: None) for tool, command in commands.items()]


def small_load(bench: Bench) -> list[Contender]:
    """6,000 rows of CSV into an existing empty table"""
    return [plain for plain in load(replace(bench, scale=0.001)) if plain.tool in [LONGSHORE, "duckdb", "psql"]]


def indexes(bench: Bench) -> list[Contender]:
    """CSV into an empty table with a primary key and two indexes"""
    create = [tpch.create_table("target", "primary key (l_orderkey, l_linenumber)")]
    create += [f"create index on target ({column})" for column in ["l_partkey", "l_shipdate"]]

    def with_indexes(plain: Contender) -> Contender:
        def check() -> None:
            valid = bench.server.sql("select count(*) from pg_index where indrelid = 'target'::regclass and indisvalid")
            require_equal("the count of indexes is", valid, "3")
            plain.check()

        return replace(plain, prepare=partial(bench.server.sql, *create), check=check)

    return [with_indexes(plain) for plain in load(bench) if plain.tool in [LONGSHORE, "duckdb"]]


def extract(bench: Bench, output: Path, **peers: list[str]) -> list[Contender]:
    table = source_table(bench)
    commands = {
        LONGSHORE: [bench.binary, "copy", bench.server.url, str(output), "--table", table],
        "duckdb": bench.python_peer("duckdb_extract", table, output),
    }
    return [extractor(bench, tool, command, output) for tool, command in (commands | peers).items()]


def to_csv(bench: Bench) -> list[Contender]:
    """Table to CSV"""
    output = bench.scratch / "out.csv"
    copy = f"\\copy {source_table(bench)} to {literal(output)} (format csv, header)"
    return extract(bench, output, psql=bench.server.psql(copy))


def to_parquet(bench: Bench) -> list[Contender]:
    """Table to Parquet"""
    output = bench.scratch / "out.parquet"
    return extract(bench, output, connectorx=bench.python_peer("connectorx_extract", source_table(bench), output))


def memory(bench: Bench) -> list[Contender]:
    """Ten times the data"""
    large = replace(bench, scale=bench.scale * 10)
    contenders = {"load": load(large), "to CSV": to_csv(large), "to Parquet": to_parquet(large)}
    return [replace(c, variant=variant) for variant, found in contenders.items() for c in found if c.tool == LONGSHORE]
