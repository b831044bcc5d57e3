"""Made-up events, the input of the workloads that time one stage each. Every value follows from its row's number."""

from pathlib import Path

import duckdb

import tpch

COLUMNS = {
    "id": "bigint",
    "customer": "text",
    "region": "text",
    "stamp": "timestamp",
    "amount": "decimal(12,2)",
    "quantity": "integer",
    "note": "text",
}
REGIONS = ["north", "south", "east", "west", "Zürich", "Malmö", "São Paulo", "Łódź", "東京", "overseas, other"]
WORDS = ["late", "paid", "gift", "returned", "größer", "café", 'the "big" one', "boxed, twice", "express", "n°", "ok"]
# For each shape: a customer's name from its number, that number, the order of the rows, and the rows of a row group.
SHAPES = {
    "shuffled": ("'C' || lpad({0}::text, 7, '0')", "hash(n, 1) % {0}", "hash(n, 2)", 122_880),
    # Long keys, of which a few have most of the rows, in the order of time.
    "skewed": ("md5({0}::text)", "floor(pow(hash(n, 1) % 1000003 / 1000003, 6) * {0})::bigint", "stamp", 1 << 20),
}


def pick(values: list[str], salt: int) -> str:
    return f"{values}[1 + (hash(n, {salt}) % {len(values)})::integer]"


def queries(shape: str, rows: int) -> dict[str, str]:
    name, number, order, _ = SHAPES[shape]
    customers = max(rows * 2 // 15, 1)
    events = f"""select n as id, {name.format(f"({number.format(customers)})")} as customer,
        if(hash(n, 3) % 50 = 0, null, {pick(REGIONS, 4)}) as region,
        timestamp '2025-01-01' + to_seconds((hash(n, 5) % 31536000)::bigint) as stamp,
        if(hash(n, 6) % 20 = 0, null, (hash(n, 7) % 500000 * 0.01)::decimal(12,2)) as amount,
        (1 + hash(n, 8) % 100)::integer as quantity,
        if(hash(n, 9) % 10 = 0, null, {pick(WORDS, 10)} || ' ' || {pick(WORDS, 11)} || ' #' || hash(n, 12) % 100000)
        as note from range({rows}) numbers(n) order by {order}, n"""
    return {
        "events": events,
        # A twentieth are changed, and a fiftieth each are gone and new.
        "later": f"""select * replace (if(id % 50 = 1, id + {rows}, id) as id,
            quantity + (id % 20 = 0)::integer as quantity) from ({events}) order by hash(id, 13)""",
        "customers": f"""select {name.format("n")} as customer, 'segment ' || hash(n, 14) % 25 as segment
            from range({customers}) numbers(n) order by hash(n, 15)""",
    }


def file(shape: str, scale: float, name: str) -> Path:
    """`name` is that of a query, with the extension of its format."""
    path = tpch.CACHE / f"{shape}-{scale:g}-{name}"
    if not path.exists():
        table, _, extension = name.partition(".")
        options = {
            "parquet": f"format parquet, row_group_size {SHAPES[shape][3]}",
            "csv": "format csv",
            "csv.gz": "format csv, compression gzip",
            "jsonl": "format json",
        }
        partial = tpch.CACHE / "events.partial"
        tpch.CACHE.mkdir(parents=True, exist_ok=True)
        duckdb.execute(
            f"copy ({queries(shape, round(6_000_000 * scale))[table]}) to '{partial}' ({options[extension]})"
        )
        partial.rename(path)
    return path
