"""The workload that keeps a type 2 dimension."""

import json
import subprocess
from functools import cache
from pathlib import Path

import tpch
from contender import LONGSHORE, Bench, Contender, peer, require_equal
from server import copy_from, literal
from upsert import columns_of_yesterday, listed, load_orders

OPEN = "date '9999-12-31'"
COLUMNS = ", ".join(tpch.ORDERS)
BY_HAND = [
    "analyze staged",
    "update dim set valid_to = date '2026-01-02', is_current = false from staged "
    f"where dim.o_orderkey = staged.o_orderkey and is_current "
    f"and ({listed('dim')}) is distinct from ({listed('staged')})",
    f"insert into dim select (select max(sk) from dim) + row_number() over (), staged.*, "
    f"date '2026-01-02', {OPEN}, true "
    "from staged where not exists (select from dim where dim.o_orderkey = staged.o_orderkey and is_current)",
]


def scd(bench: Bench) -> list[Contender]:
    """Type 2 on orders, a tenth changed and a twentieth new"""
    server, path = bench.server, tpch.csv_file(bench.scale, "orders")
    load_orders(bench)
    yesterday, existed = columns_of_yesterday()
    old = f"select {yesterday} from orders where {existed}"

    def checksum(rows: str) -> str:
        return tpch.table_checksum(server, f"({rows})")

    expected = [checksum("select * from orders"), checksum(f"{old} except select * from orders")]

    def check(table: str, is_current: str) -> None:
        found = [checksum(f"select {COLUMNS} from {table} where {negation} {is_current}") for negation in ["", "not"]]
        require_equal("the dimension has", found, expected)
        server.sql(f"drop table {table}")

    def prepare() -> None:
        server.sql(
            f"create table dim as select row_number() over () sk, *, date '2026-01-01' valid_from, {OPEN} valid_to, "
            f"true is_current from ({old}) old",
            "alter table dim add primary key (sk), add unique (o_orderkey, valid_from)",
            "vacuum (freeze, analyze) dim",
        )

    def dlt(file: Path) -> list[str]:
        return peer("peers.py", "dlt_scd2", server.url, "dim", str(file), json.dumps(tpch.ORDERS))

    @cache
    def first_night_of_dlt() -> None:
        """It keeps a hash of each row, so it must have made the dimension itself."""
        file = bench.scratch / "yesterday.csv"
        server.sql(f"\\copy ({old}) to {literal(file)} (format csv, header)")
        subprocess.run(dlt(file), check=True, capture_output=True)
        server.sql("alter table by_dlt.dim rename to first_night")

    def prepare_dlt() -> None:
        first_night_of_dlt()
        server.sql("create table by_dlt.dim (like by_dlt.first_night including all)")
        server.sql("insert into by_dlt.dim table by_dlt.first_night", "vacuum (freeze, analyze) by_dlt.dim")
        # With less, PostgreSQL does not hash dlt's NOT IN, and goes through one table for each row of the other.
        server.sql("alter role current_user set work_mem = '256MB'")

    def check_dlt() -> None:
        server.sql("alter role current_user reset work_mem")
        check("by_dlt.dim", "_dlt_valid_to is null")

    job = Path(__file__).with_name("jobs") / "scd.yaml"
    ours = [bench.binary, "run", str(job), "-p", f"db={server.url}", "-p", f"orders={path.resolve()}"]
    stage = ["create temporary table staged (like orders)", copy_from("staged", path)]
    by_hand = server.psql("begin", *stage, *BY_HAND, "commit")
    return [
        Contender(LONGSHORE, ours, prepare, lambda: check("dim", "is_current")),
        Contender("psql", by_hand, prepare, lambda: check("dim", "is_current"), "COPY, UPDATE and INSERT", True),
        Contender("dlt", dlt(path), prepare_dlt, check_dlt, "scd2"),
    ]
