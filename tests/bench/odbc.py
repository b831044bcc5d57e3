"""The workloads on MariaDB, through its ODBC driver. They use a part of the data."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pyodbc

import tpch
from contender import LONGSHORE, Bench, Contender, require_equal
from loading import extractor
from server import mariadb

COLUMNS = {column: "varchar(44)" if kind == "text" else kind for column, kind in tpch.COLUMNS.items()}


def execute(*statements: str) -> None:
    with pyodbc.connect(mariadb(), autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def create(table: str) -> None:
    columns = ", ".join(f"{column} {kind}" for column, kind in COLUMNS.items())
    execute(f"create or replace table {table} ({columns})")


def load_data(table: str, path: Path, place: str = "") -> str:
    layout = "fields terminated by ',' enclosed by '\"' ignore 1 lines"
    return f"load data {place} infile '{path}' into table {table} {layout}"


def fill(table: str, path: Path) -> None:
    create(table)
    execute(load_data(table, path))


def check_target(bench: Bench) -> None:
    with pyodbc.connect(mariadb()) as connection:
        got = tuple(connection.execute(tpch.totals_query("target", in_mariadb=True)).fetchall()[0])
    require_equal("the load left the totals", got, tpch.expected_totals(bench.scale))


def odbc_load(whole: Bench) -> list[Contender]:
    """CSV into MariaDB by ODBC"""
    bench = replace(whole, scale=whole.scale / 25)
    check = partial(check_target, bench)
    commands = {
        LONGSHORE: [bench.binary, "copy", str(bench.csv), f"odbc:{mariadb()}", "--table", "target"],
        "pyodbc": bench.python_peer("pyodbc_load", "target", bench.csv, mariadb()),
    }
    prepare = partial(create, "target")
    return [Contender(tool, run, prepare, check, is_baseline=tool != LONGSHORE) for tool, run in commands.items()]


def odbc_extract(whole: Bench) -> list[Contender]:
    """MariaDB to Parquet by ODBC"""
    bench, output = replace(whole, scale=whole.scale / 5), whole.scratch / "out.parquet"
    fill("source", bench.csv)
    peer = ["odbc2parquet", "query", "--connection-string", mariadb(), "--column-compression-default", "snappy"]
    commands = {
        LONGSHORE: [bench.binary, "copy", f"odbc:{mariadb()}", str(output), "--table", "source"],
        "odbc2parquet": [*peer, str(output), "select * from source"],
    }
    return [extractor(bench, tool, command, output) for tool, command in commands.items()]
