"""The workloads on the Oracle emulator. It is far slower than any client, so they compare the clients' CPU time."""

import subprocess
from dataclasses import replace
from functools import partial

import oracledb

import tpch
from contender import LONGSHORE, Bench, Contender, require_equal
from loading import extractor
from peers import oracle_login
from server import oracle_emulator

TYPES = {"bigint": "number(18)", "integer": "number(9)", "decimal(15,2)": "number(15,2)", "text": "varchar2(44)"}
COLUMNS = {column: TYPES.get(kind, kind) for column, kind in tpch.COLUMNS.items()}


def execute(statement: str) -> None:
    with oracledb.connect(oracle_login(oracle_emulator())) as connection:
        connection.cursor().execute(statement)


def create(table: str) -> None:
    execute(tpch.create_table(table, columns=COLUMNS))


def load_commands(bench: Bench, table: str) -> dict[str, list[str]]:
    return {
        LONGSHORE: [bench.binary, "copy", str(bench.csv), oracle_emulator(), "--table", table],
        "oracledb": bench.python_peer("oracledb_load", table, bench.csv, oracle_emulator()),
    }


def loaders(bench: Bench) -> list[Contender]:
    output = bench.scratch / "out.parquet"

    def check() -> None:
        subprocess.run(bench.python_peer("oracledb_extract", "target", output, oracle_emulator()), check=True)
        require_equal("the load left the totals", tpch.file_totals(output), tpch.expected_totals(bench.scale))
        execute("drop table target")

    commands = load_commands(bench, "target")
    prepare = partial(create, "target")
    return [Contender(tool, run, prepare, check, is_baseline=tool != LONGSHORE) for tool, run in commands.items()]


def extractors(bench: Bench, table: str) -> list[Contender]:
    output = bench.scratch / "out.parquet"
    create(table)
    subprocess.run(load_commands(bench, table)["oracledb"], check=True)
    commands = {
        LONGSHORE: [bench.binary, "copy", oracle_emulator(), str(output), "--table", table],
        "oracledb": bench.python_peer("oracledb_extract", table, output, oracle_emulator()),
    }
    return [extractor(bench, tool, command, output) for tool, command in commands.items()]


def oracle_load(whole: Bench) -> list[Contender]:
    """CSV into the Oracle emulator, by client CPU"""
    return loaders(replace(whole, scale=whole.scale / 50))


def oracle_extract(whole: Bench) -> list[Contender]:
    """The Oracle emulator to Parquet, by client CPU"""
    return extractors(replace(whole, scale=whole.scale / 50), "source")


def oracle_start(whole: Bench) -> list[Contender]:
    """The same on 600 rows: the CPU of a tool's start and login"""
    tiny = replace(whole, scale=0.0001)
    works = {"load": loaders(tiny), "extract": extractors(tiny, "tiny")}
    return [replace(c, variant=work, is_baseline=False) for work, found in works.items() for c in found]
