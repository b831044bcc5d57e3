"""The workloads that write by key."""

from collections.abc import Callable

import duckdb

import tpch
from contender import LONGSHORE, Bench, Contender, require_equal
from server import copy_from

VALUES = [column for column in tpch.ORDERS if column != "o_orderkey"]


def listed(table: str) -> str:
    return ", ".join(f"{table}.{column}" for column in VALUES)


ON_CONFLICT = (
    "insert into target select * from staged on conflict (o_orderkey) "
    f"do update set ({', '.join(VALUES)}) = ({listed('excluded')})"
)
MERGE = (
    "merge into target using staged on target.o_orderkey = staged.o_orderkey "
    f"when matched and ({listed('target')}) is distinct from ({listed('staged')}) "
    f"then update set ({', '.join(VALUES)}) = ({listed('staged')}) "
    f"when not matched then insert values (staged.o_orderkey, {listed('staged')})"
)


def load_orders(bench: Bench) -> None:
    server, path = bench.server, tpch.csv_file(bench.scale, "orders")
    server.sql("drop table if exists orders", tpch.create_table("orders", columns=tpch.ORDERS))
    server.sql(copy_from("orders", path))
    require_equal("orders has", server.sql("select count(*) from orders"), str(duckdb.read_csv(str(path)).shape[0]))


def target_equals_orders(bench: Bench) -> Callable[[], None]:
    """A check that the table `target` has the rows of `orders`. It then drops that table."""
    expected = tpch.table_checksum(bench.server, "orders")

    def check() -> None:
        require_equal("the target has", tpch.table_checksum(bench.server, "target"), expected)
        bench.server.sql("drop table target")

    return check


def columns_of_yesterday() -> tuple[str, str]:
    """A select list in which a tenth of `orders` differs, and the condition that leaves a twentieth out."""
    share = "(hashint8(o_orderkey)::bigint + 2147483648) % 20"
    old = [f"({c} + ({share} < 2)::int)::decimal(15,2) {c}" if c == "o_totalprice" else c for c in tpch.ORDERS]
    return ", ".join(old), f"{share} < 19"


def upsert(bench: Bench) -> list[Contender]:
    """Upsert of orders, a tenth changed and a twentieth new"""
    server, path = bench.server, tpch.csv_file(bench.scale, "orders")
    load_orders(bench)
    check = target_equals_orders(bench)
    yesterday, existed = columns_of_yesterday()

    def prepare() -> None:
        server.sql(
            tpch.create_table("target", columns=tpch.ORDERS),
            f"insert into target select {yesterday} from orders where {existed}",
            "alter table target add primary key (o_orderkey)",
            "vacuum (freeze, analyze) target",
        )

    def by_hand(*statements: str) -> list[str]:
        return server.psql("create temporary table staged (like target)", copy_from("staged", path), *statements)

    ours = [bench.binary, "copy", str(path), server.url, "--table", "target", "--method", "upsert"]
    return [
        Contender(LONGSHORE, ours, prepare, check),
        Contender("psql", by_hand(ON_CONFLICT), prepare, check, "COPY and ON CONFLICT", is_baseline=True),
        Contender("psql", by_hand("analyze staged", MERGE), prepare, check, "COPY and a MERGE of the changes"),
    ]


def sync(bench: Bench) -> list[Contender]:
    """Sync of orders with a key and two indexes, 1% changed, new or gone"""
    server, path = bench.server, tpch.csv_file(bench.scale, "orders")
    load_orders(bench)
    check = target_equals_orders(bench)
    share = "(hashint8(o_orderkey)::bigint + 2147483648) % 400"

    def prepare() -> None:
        server.sql(
            "create table target as table orders",
            f"update target set o_totalprice = o_totalprice + 1 where {share} < 2",
            f"update target set o_orderkey = -o_orderkey where {share} = 2",
            "alter table target add primary key (o_orderkey)",
            *(f"create index on target ({column})" for column in ["o_custkey", "o_orderdate"]),
            "vacuum (freeze, analyze) target",
        )

    copy = [bench.binary, "copy", str(path), server.url, "--table", "target"]
    return [
        Contender(LONGSHORE, [*copy, "--method", "sync"], prepare, check, "sync"),
        Contender(LONGSHORE, [*copy, "--mode", "truncate"], prepare, check, "a full reload", is_baseline=True),
    ]
