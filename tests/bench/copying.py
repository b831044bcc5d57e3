"""The workloads that copy tables from one PostgreSQL database to new tables in another, on the same server."""

import shlex
from collections.abc import Callable
from functools import partial

import tpch
from contender import LONGSHORE, Bench, Contender, require_equal
from loading import need_table, source_table
from server import Server

# They are of a like size, so that none decides the time alone.
TABLES = {"orders": tpch.ORDERS, "partsupp": tpch.PARTSUPP, "part": tpch.PART, "customer": tpch.CUSTOMER}


def other_database(server: Server) -> Server:
    if not server.sql("select 1 from pg_database where datname = 'copies'"):
        server.sql("create database copies")
    return Server(server.url.rpartition("/")[0] + "/copies")


def pipe(source: Server, target: Server, table: str, columns: dict[str, str]) -> str:
    """The shell command that makes the table and fills it, in one transaction."""
    reader = source.psql(f"\\copy {table} to pstdout (format binary)")
    fill = f"\\copy {table} from pstdin (format binary)"
    writer = target.psql("begin", tpch.create_table(table, columns=columns), fill, "commit")
    return f"{shlex.join(reader)} | {shlex.join(writer)}"


def copiers(
    bench: Bench, flags: list[str], tables: dict[str, dict[str, str]], totals: Callable[[Server, str], object]
) -> list[Contender]:
    source = bench.server
    target = other_database(source)
    expected = {table: totals(source, table) for table in tables}
    prepare = partial(target.sql, "create schema if not exists tpch")

    def check() -> None:
        for table in tables:
            require_equal(f"the copy of {table} has", totals(target, table), expected[table])
            target.sql(f"drop table {table}")

    pipes = "\n".join(pipe(source, target, table, columns) for table, columns in tables.items())
    return [
        Contender(LONGSHORE, [bench.binary, "copy", source.url, target.url, *flags], prepare, check),
        Contender("psql", ["bash", "-eo", "pipefail", "-c", pipes], prepare, check, "binary COPY through a pipe", True),
    ]


def table_to_table(bench: Bench) -> list[Contender]:
    """Table to new table"""
    table = source_table(bench)
    return copiers(bench, ["--table", table], {table: tpch.COLUMNS}, tpch.table_totals)


def tables(bench: Bench) -> list[Contender]:
    """Four tables to new tables"""
    bench.server.sql("create schema if not exists tpch")
    for name, columns in TABLES.items():
        need_table(bench, f"tpch.{name}", tpch.csv_file(bench.scale, name), columns)
    qualified = {f"tpch.{name}": columns for name, columns in TABLES.items()}
    return copiers(bench, ["--tables", "tpch.*", "--to-schema", "tpch"], qualified, tpch.table_checksum)
