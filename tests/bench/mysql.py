"""The workloads on MariaDB, through its own protocol."""

import shlex
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import tpch
from contender import LONGSHORE, Bench, Contender, require_equal
from copying import other_database
from loading import extractor
from odbc import check_target, create, fill, load_data
from server import mariadb_login


def url() -> str:
    """No contender uses TLS."""
    password, port = mariadb_login()
    return f"mysql://admin:{password}@127.0.0.1:{port}/bench"


def longshore_url() -> str:
    return f"{url()}?ssl-mode=disabled"


def client(statement: str, *options: str) -> list[str]:
    password, port = mariadb_login()
    login = ["--host=127.0.0.1", f"--port={port}", "--user=admin", f"--password={password}", "--skip-ssl"]
    return ["mariadb", "--no-defaults", *login, *options, f"--execute={statement}", "bench"]


@cache
def source_table(path: Path) -> str:
    """It is filled once for both workloads that read it."""
    fill("lineitem", path)
    return "lineitem"


def mysql_load(bench: Bench) -> list[Contender]:
    """CSV into MariaDB"""
    commands = {
        LONGSHORE: [bench.binary, "copy", str(bench.csv), longshore_url(), "--table", "target"],
        "mariadb": client(load_data("target", bench.csv, "local"), "--local-infile"),
    }
    prepare = partial(create, "target")
    check = partial(check_target, bench)
    return [Contender(tool, run, prepare, check, is_baseline=tool != LONGSHORE) for tool, run in commands.items()]


def mysql_extract(bench: Bench) -> list[Contender]:
    """MariaDB to tab-separated text"""
    table = source_table(bench.csv)
    output = bench.scratch / "out.tsv"
    dump = shlex.join(client(f"select * from {table}", "--quick", "--batch"))
    commands = {
        LONGSHORE: [bench.binary, "copy", longshore_url(), str(output), "--table", table],
        "mariadb": ["sh", "-c", f"exec {dump} > {shlex.quote(str(output))}"],
    }
    return [extractor(bench, tool, command, output) for tool, command in commands.items()]


def mysql_to_postgres(whole: Bench) -> list[Contender]:
    """MariaDB to a new table of PostgreSQL"""
    bench = replace(whole, scale=whole.scale / 5)
    fill("migrated", bench.csv)
    target = other_database(bench.server)
    # pgloader takes no other spelling of the prefix, and puts its tables in a schema of the source database's name.
    into = target.url.replace("postgresql://", "pgsql://")
    script = bench.scratch / "migrate.load"
    script.write_text(f"load database from {url()} into {into} including only table names matching 'migrated';\n")

    def check() -> None:
        got = tpch.table_totals(target, "bench.migrated")
        require_equal("the copy has the totals", got, tpch.expected_totals(bench.scale))
        target.sql("drop table bench.migrated")

    copy = [bench.binary, "copy", longshore_url(), target.url, "--table", "migrated", "--to-table", "bench.migrated"]
    commands = {LONGSHORE: copy, "pgloader": ["pgloader", "--root-dir", str(bench.scratch), str(script)]}
    prepare = partial(target.sql, "create schema if not exists bench")
    return [Contender(tool, run, prepare, check, is_baseline=tool != LONGSHORE) for tool, run in commands.items()]
