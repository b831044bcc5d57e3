"""The peers of the stage workloads, each as a whole process: stage_peers.py TOOL WORK FILES_AS_JSON OUTPUT.

Each is asked for the order that Longshore gives, in which NULL comes first.
"""

import json
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

# For each table its path, and for a text file the types of its columns.
Files = dict[str, tuple[str, dict[str, str]]]

VALUES = ["customer", "region", "stamp", "amount", "quantity", "note"]
CHANGED_ROW = ", ".join(f"if(later.id is null, events.{name}, later.{name}) as {name}" for name in VALUES)
DIFFERS = " or ".join(f"events.{name} is distinct from later.{name}" for name in VALUES)
QUERIES = {
    "top": "from events order by amount desc nulls last, id limit 10",
    "join": """select segment, count(*) as events, sum(amount) as total from events join customers using (customer)
        group by all order by segment""",
    "groups": """select customer, count(*) as events, sum(amount) as total, max(stamp) as latest from events
        group by all order by customer""",
    "distinct": """select region, count(distinct customer) as customers from events
        group by all order by region nulls first""",
    "changes": f"""select coalesce(later.id, events.id) as id, {CHANGED_ROW},
        case when events.id is null then 1 when later.id is null then 2 else 3 end as change_code
        from events full join later on events.id = later.id where {DIFFERS} order by 1""",
    "running": """select *,
        sum(quantity) over (partition by customer order by stamp, id rows unbounded preceding)::bigint as total
        from events order by customer, stamp, id""",
    "text": """select id, upper(region) as region, regexp_replace(note, '[0-9]+', 'N', 'g') as note,
        strftime(stamp, '%d.%m.%Y') as day,
        case when quantity < 10 then 'small' when quantity < 50 then 'medium' else 'large' end as size from events""",
    "few_groups": """select region, count(*) as events, sum(amount) as total, min(stamp) as earliest from events
        group by all order by region nulls first""",
    "latest": """from events qualify row_number() over (partition by customer order by stamp desc, id desc) = 1
        order by customer""",
    "filter": "from events where region = 'Malmö' and quantity > 95",
    "sort": "from events order by customer, stamp, id",
    "lookup": """select events.* exclude (place), segment
        from (select *, row_number() over () as place from events) events
        left join customers using (customer) order by place""",
    "copy": "from events",
}


def views(files: Files) -> str:
    def reader(path: str, columns: dict[str, str]) -> str:
        if path.endswith(".parquet"):
            return f"read_parquet('{path}')"
        return f"{'read_json' if path.endswith('.jsonl') else 'read_csv'}('{path}', columns = {columns})"

    return f"with {', '.join(f'{name} as not materialized (from {reader(*file)})' for name, file in files.items())} "


def with_duckdb(work: str, files: Files, output: str) -> None:
    import duckdb

    duckdb.execute(f"copy ({views(files)} {QUERIES[work]}) to '{output}'")


def with_polars(work: str, files: Files, output: str) -> None:
    import polars as pl

    def scan(name: str) -> pl.LazyFrame:
        path, columns = files[name]
        if path.endswith(".parquet"):
            return pl.scan_parquet(path)
        types: dict[str, pl.DataType] = {"bigint": pl.Int64(), "integer": pl.Int32(), "text": pl.String()}
        # Doubles are its fastest type for money.
        types |= {"timestamp": pl.Datetime("us"), "decimal(12,2)": pl.Float64()}
        schema = {name: types[kind] for name, kind in columns.items()}
        return pl.scan_ndjson(path, schema=schema) if path.endswith(".jsonl") else pl.scan_csv(path, schema=schema)

    def changes() -> pl.LazyFrame:
        is_gone, is_new = pl.col("id_later").is_null(), pl.col("id").is_null()
        differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_later")) for name in VALUES)
        values = (pl.when(is_gone).then(name).otherwise(f"{name}_later").alias(name) for name in ["id", *VALUES])
        pairs = events.join(scan("later"), on="id", how="full", suffix="_later").filter(differs)
        return pairs.select(*values, change_code=pl.when(is_new).then(1).when(is_gone).then(2).otherwise(3)).sort("id")

    events, quantity, stamp = scan("events"), pl.col("quantity"), pl.col("stamp")
    totals = [pl.len().alias("events"), pl.col("amount").sum().alias("total")]
    size = pl.when(quantity < 10).then(pl.lit("small")).when(quantity < 50).then(pl.lit("medium"))
    in_order = events.sort("customer", "stamp", "id")
    frames: dict[str, Callable[[], pl.LazyFrame]] = {
        "top": lambda: events.sort("amount", "id", descending=[True, False], nulls_last=True).head(10),
        "join": lambda: events.join(scan("customers"), on="customer").group_by("segment").agg(totals).sort("segment"),
        "groups": lambda: (
            events.group_by("customer").agg(totals[0], total_or_null(), latest=stamp.max()).sort("customer")
        ),
        "distinct": lambda: events.group_by("region").agg(customers=pl.col("customer").n_unique()).sort("region"),
        "changes": changes,
        "running": lambda: in_order.with_columns(total=quantity.cast(pl.Int64).cum_sum().over("customer")),
        "text": lambda: events.select(
            "id",
            pl.col("region").str.to_uppercase(),
            pl.col("note").str.replace_all("[0-9]+", "N"),
            day=stamp.dt.strftime("%d.%m.%Y"),
            size=size.otherwise(pl.lit("large")),
        ),
        "few_groups": lambda: events.group_by("region").agg(*totals, earliest=stamp.min()).sort("region"),
        "latest": lambda: in_order.unique("customer", keep="last", maintain_order=True),
        "filter": lambda: events.filter(pl.col("region") == "Malmö", quantity > 95),
        "sort": lambda: in_order,
        "lookup": lambda: events.join(scan("customers"), on="customer", how="left", maintain_order="left"),
        "copy": lambda: events,
    }

    def total_or_null() -> pl.Expr:
        return pl.when(pl.col("amount").count() > 0).then(pl.col("amount").sum()).alias("total")

    frame = frames[work]()
    if output.endswith(".parquet"):
        frame.sink_parquet(output, compression="snappy")
    elif output.endswith(".jsonl"):
        frame.sink_ndjson(output)
    else:
        frame.sink_csv(output)


if __name__ == "__main__":
    tool, work, files, output = sys.argv[1:]
    {"duckdb": with_duckdb, "polars": with_polars}[tool](work, json.loads(files), output)
