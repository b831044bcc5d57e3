"""The workloads in which a constraint refuses some rows of `lineitem`."""

from dataclasses import replace

import tpch
from contender import LONGSHORE, Bench, Contender, require_equal
from loading import loader, longshore_load, source_table
from server import copy_from, literal

# True of 99.9% of the rows; the others are scattered evenly.
ACCEPTED = "l_partkey % 1000 <> 0"
FOREIGN_KEY = "foreign key (l_partkey) references most_parts"
HAS_PARENT = "exists (select from most_parts where most_parts.l_partkey = staged.l_partkey)"


def check_reject_file(bench: Bench) -> None:
    path = bench.scratch / "rejects.csv"
    refused = tpch.expected_totals(bench.scale)[0] - tpch.expected_totals(bench.scale, ACCEPTED)[0]
    require_equal("the count of rejects is", tpch.count_csv_rows(path), refused)
    path.unlink()


def longshore_with_rejects(bench: Bench) -> list[str]:
    return [*longshore_load(bench), "--rejects", str(bench.scratch / "rejects.csv")]


def check_rejects(bench: Bench) -> list[Contender]:
    """Load with rows that break a CHECK"""
    refusing = loader(bench, LONGSHORE, longshore_with_rejects(bench), f"check ({ACCEPTED})", kept=ACCEPTED)
    clean = loader(bench, LONGSHORE, longshore_load(bench), "check (l_partkey % 1000 <> -1)")

    def check() -> None:
        refusing.check()
        check_reject_file(bench)

    return [replace(refusing, variant="0.1% refused", check=check), replace(clean, variant="clean", is_baseline=True)]


def with_orphans(bench: Bench, is_filled: bool) -> list[Contender]:
    """A table that is filled has the accepted rows once before the load, and so twice after it."""
    server = bench.server
    parts = f"generate_series(1, {round(200_000 * bench.scale)}::bigint) l_partkey"
    server.sql(
        "drop table if exists most_parts",
        f"create table most_parts as select * from {parts} where {ACCEPTED}",
        "alter table most_parts add primary key (l_partkey)",
        "vacuum (freeze, analyze) most_parts",
    )
    expected = tuple(total * (2 if is_filled else 1) for total in tpch.expected_totals(bench.scale, ACCEPTED))

    def prepare() -> None:
        server.sql(tpch.create_table("target"))
        if is_filled:
            fill = f"insert into target select * from {source_table(bench)} where {ACCEPTED}"
            server.sql(fill, "vacuum (freeze, analyze) target")
        server.sql(f"alter table target add {FOREIGN_KEY}")

    def check() -> None:
        keys = (
            "select count(*) from pg_constraint where conrelid = 'target'::regclass and contype = 'f' and convalidated"
        )
        require_equal("the count of valid foreign keys is", server.sql(keys), "1")
        require_equal("the load left the totals", tpch.table_totals(server, "target"), expected)
        check_reject_file(bench)
        server.sql("drop table target")

    rejects = literal(bench.scratch / "rejects.csv")
    by_hand = server.psql(
        "begin",
        "create temporary table staged (like target)",
        copy_from("staged", bench.csv),
        "analyze staged",
        f"\\copy (select * from staged where not {HAS_PARENT}) to {rejects} (format csv, header)",
        f"insert into target select * from staged where {HAS_PARENT}",
        "commit",
    )
    return [
        Contender(LONGSHORE, longshore_with_rejects(bench), prepare, check),
        Contender("psql", by_hand, prepare, check, "temporary table, anti-join and INSERT", is_baseline=True),
    ]


def key_rejects(bench: Bench) -> list[Contender]:
    """CSV into an empty table with a foreign key, 0.1% orphans rejected"""
    return with_orphans(bench, is_filled=False)


def key_rejects_filled(bench: Bench) -> list[Contender]:
    """CSV into a filled table with a foreign key, 0.1% orphans rejected"""
    return with_orphans(bench, is_filled=True)
