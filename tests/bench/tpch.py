"""The TPC-H tables: their columns, their CSV files, and totals by which a copy of `lineitem` is checked."""

import csv
import os
import subprocess
from functools import cache
from pathlib import Path

import duckdb

from server import Server, literal

COLUMNS = {
    "l_orderkey": "bigint",
    "l_partkey": "bigint",
    "l_suppkey": "bigint",
    "l_linenumber": "integer",
    "l_quantity": "decimal(15,2)",
    "l_extendedprice": "decimal(15,2)",
    "l_discount": "decimal(15,2)",
    "l_tax": "decimal(15,2)",
    "l_returnflag": "text",
    "l_linestatus": "text",
    "l_shipdate": "date",
    "l_commitdate": "date",
    "l_receiptdate": "date",
    "l_shipinstruct": "text",
    "l_shipmode": "text",
    "l_comment": "text",
}
ORDERS = {
    "o_orderkey": "bigint",
    "o_custkey": "bigint",
    "o_orderstatus": "text",
    "o_totalprice": "decimal(15,2)",
    "o_orderdate": "date",
    "o_orderpriority": "text",
    "o_clerk": "text",
    "o_shippriority": "integer",
    "o_comment": "text",
}
PART = {
    "p_partkey": "bigint",
    "p_name": "text",
    "p_mfgr": "text",
    "p_brand": "text",
    "p_type": "text",
    "p_size": "integer",
    "p_container": "text",
    "p_retailprice": "decimal(15,2)",
    "p_comment": "text",
}
PARTSUPP = {
    "ps_partkey": "bigint",
    "ps_suppkey": "bigint",
    "ps_availqty": "integer",
    "ps_supplycost": "decimal(15,2)",
    "ps_comment": "text",
}
CUSTOMER = {
    "c_custkey": "bigint",
    "c_name": "text",
    "c_address": "text",
    "c_nationkey": "bigint",
    "c_phone": "text",
    "c_acctbal": "decimal(15,2)",
    "c_mktsegment": "text",
    "c_comment": "text",
}
TABLES = {"lineitem": COLUMNS, "orders": ORDERS, "part": PART}
CACHE = Path(os.environ.get("CARGO_TARGET_DIR", "target")) / "bench"

Totals = tuple[int, ...]


def csv_file(scale: float, table: str = "lineitem") -> Path:
    path = CACHE / f"{table}-{scale:g}.csv"
    if not path.exists():
        partial = path.with_suffix(".partial")
        with partial.open("w") as file:
            command = ["tpchgen-cli", "csv", f"--scale-factor={scale:g}", f"--tables={table}", "--stdout"]
            subprocess.run(command, stdout=file, check=True)
        partial.rename(path)
    return path


def create_table(name: str, *constraints: str, columns: dict[str, str] = COLUMNS) -> str:
    return f"create table {name} ({', '.join([*(f'{c} {kind}' for c, kind in columns.items()), *constraints])})"


def duckdb_reader(path: Path) -> str:
    if path.suffix == ".parquet":
        return f"read_parquet({literal(path)})"
    return f"read_csv({literal(path)}, header = true, columns = {COLUMNS})"


def totals_query(source: str, in_mariadb: bool = False) -> str:
    """The count and a checksum of each column, in SQL that PostgreSQL and DuckDB share, or in MariaDB's.

    Each value is weighted by its row's key, so that values in the wrong rows change the sum too.
    """

    def number(column: str, kind: str) -> str:
        return {
            "date": f"datediff({column}, '1970-01-01')" if in_mariadb else f"{column}::date - date '1970-01-01'",
            "text": f"length({column}) * 256 + ascii({column}) + ascii(right({column}, 1))",
            "decimal(15,2)": f"cast({column} as decimal(15,2)) * 100",
        }.get(kind, column)

    whole = "signed" if in_mariadb else "bigint"
    weight = "(l_orderkey % 97 + l_linenumber)"
    sums = (f"sum(cast({number(column, kind)} as {whole}) * {weight})" for column, kind in COLUMNS.items())
    return f"select count(*), {', '.join(sums)} from {source}"


def file_totals(path: Path, where: str = "true") -> Totals:
    return tuple(duckdb.sql(f"{totals_query(duckdb_reader(path))} where {where}").fetchall()[0])


@cache
def expected_totals(scale: float, where: str = "true") -> Totals:
    return file_totals(csv_file(scale), where)


def table_totals(server: Server, table: str) -> Totals:
    return tuple(int(total or 0) for total in server.sql(totals_query(table)).split("|"))


def checksum_query(table: str) -> str:
    """The count and a checksum of the rows of any table, by which it is compared with one of the same types."""
    return f"select count(*), sum(hashtext(own::text)) from {table} own"


def table_checksum(server: Server, table: str) -> str:
    return server.sql(checksum_query(table))


def count_csv_rows(path: Path) -> int:
    with path.open(newline="") as file:
        return sum(1 for _ in csv.DictReader(file))
