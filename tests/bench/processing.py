"""The workloads that go from files through stages to a file. Their jobs are in jobs/."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import duckdb

import processing_peers
import tpch
from contender import LONGSHORE, Bench, Contender, peer, require_equal

SPILL_BUDGET_MIB = 256
HEAVY_QUERY = """select l_orderkey, upper(l_comment[:12]) || '/' || lower(l_shipmode) as label,
    len(string_split(l_comment, ' ')) as words, replace(l_shipinstruct, ' ', '_') as instruction,
    strftime(l_shipdate + 30, '%d.%m.%Y') as due, l_receiptdate - l_shipdate as days,
    length(regexp_replace(trim(l_comment), ' +', ' ', 'g')) * 100 + instr(l_comment, 'e') as digest,
    strftime(l_shipdate, '%Y%m%d') || strftime(l_commitdate, '%Y%m%d') as shipped,
    if(l_shipmode in ('AIR', 'REG AIR'), reverse(l_comment), split_part(l_shipinstruct, ' ', 1)) as urgency,
    round(l_extendedprice * (1 - l_discount) * (1 + l_tax), 2) as charge from lineitem"""


def job(bench: Bench, name: str, *options: str) -> list[str]:
    files = {table: tpch.csv_file(bench.scale, table) for table in tpch.TABLES} | {"out": bench.scratch / "out.csv"}
    parameters = [f"--param={name}={path}" for name, path in files.items()]
    return [bench.binary, "run", str(Path(__file__).parent / "jobs" / f"{name}.yaml"), *parameters, *options]


def sources(bench: Bench) -> dict[str, tuple[str, dict[str, str]]]:
    return {table: (str(tpch.csv_file(bench.scale, table)), columns) for table, columns in tpch.TABLES.items()}


def checksum(rows: duckdb.DuckDBPyRelation, ordered_by: str) -> object:
    """Numbers count to four places, since Polars computes in doubles."""
    is_number = [any(word in str(kind) for word in ["DECIMAL", "DOUBLE", "INT"]) for kind in rows.types]
    values = [
        f"round({name}::double, 4)::decimal(18,4)::text" if number else f"{name}::text"
        for name, number in zip(rows.columns, is_number, strict=True)
    ]
    result = rows.query("own", f"select count(*), sum(hash({', '.join(values)})) from own").fetchall()
    if not ordered_by:
        return result
    placed = f"select row_number() over () as place, {ordered_by} from own"
    return result, rows.query("own", f"select sum(hash(place, {ordered_by})) from ({placed})").fetchall()


def contender(bench: Bench, tool: str, command: list[str], query: str, ordered_by: str = "") -> Contender:
    """Its output has the rows of the query, and in its order as far as the columns `ordered_by` show."""
    output = bench.scratch / "out.csv"

    def check() -> None:
        names, expected = answer(json.dumps(sources(bench)), query, ordered_by)
        got = checksum(duckdb.read_csv(str(output), dtype=names, sample_size=1000).select(*names), ordered_by)
        require_equal(f"{tool} wrote rows with the checksum", got, expected)
        output.unlink()

    return Contender(tool, command, lambda: None, check, is_baseline=tool != LONGSHORE)


@cache
def answer(files: str, query: str, ordered_by: str) -> tuple[dict[str, str], object]:
    rows = duckdb.sql(processing_peers.views(json.loads(files)) + query)
    kinds = ["DOUBLE" if str(kind).startswith("DECIMAL") else str(kind) for kind in rows.types]
    return dict(zip(rows.columns, kinds, strict=True)), checksum(rows, ordered_by)


def beside_peers(bench: Bench, name: str, ordered_by: str = "") -> list[Contender]:
    arguments = [name, json.dumps(sources(bench)), str(bench.scratch / "out.csv")]
    commands = {LONGSHORE: job(bench, name)}
    commands |= {tool: peer("processing_peers.py", tool, *arguments) for tool in ["polars", "duckdb"]}
    query = processing_peers.QUERIES[name]
    return [contender(bench, tool, command, query, ordered_by) for tool, command in commands.items()]


def transform(bench: Bench) -> list[Contender]:
    """Lookup, filter and two derived columns"""
    return beside_peers(bench, "transform")


def join(bench: Bench) -> list[Contender]:
    """Join with orders, and aggregate"""
    return beside_peers(bench, "join")


def sort(bench: Bench) -> list[Contender]:
    """Full sort"""
    return beside_peers(bench, "sort", "l_shipdate, l_partkey")


def scaling(bench: Bench) -> list[Contender]:
    """A transform-heavy job"""
    one, two = (contender(bench, LONGSHORE, job(bench, "heavy", f"--partitions={n}"), HEAVY_QUERY) for n in [1, 2])
    return [replace(two, variant="2 partitions"), replace(one, variant="1 partition", is_baseline=True)]


def spill(whole: Bench) -> list[Contender]:
    """Ten times the memory budget of 256 MiB"""
    bench, folder = replace(whole, scale=whole.scale * 7), whole.scratch / "spill"
    folder.mkdir()
    options = [f"--memory={SPILL_BUDGET_MIB}MiB", f"--spill-dir={folder}"]
    line = "l_orderkey, l_linenumber"
    queries = {
        "sort": processing_peers.QUERIES["sort"],
        "wide_join": "select * exclude (o_orderkey) from lineitem join orders on l_orderkey = o_orderkey",
        "aggregate": f"select {line}, count(*) as rows, max(l_comment) as comment from lineitem group by all",
        "remove_duplicates": "select * from lineitem where l_linenumber = 1",
        "fork_and_join": "select *, sum(l_quantity) over (partition by l_orderkey) as total from lineitem",
    }

    def spilling(name: str, query: str) -> Contender:
        plain = contender(bench, LONGSHORE, job(bench, name, *options), query)

        def check() -> None:
            plain.check()
            require_equal("the spill folder has", list(folder.iterdir()), [])

        return replace(plain, variant=name.removeprefix("wide_").replace("_", " "), check=check)

    return [spilling(name, query) for name, query in queries.items()]
