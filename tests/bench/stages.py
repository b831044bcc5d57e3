"""The workloads that time one stage or one file format each, on made-up events. Their jobs are in jobs/stages/."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import duckdb

import events
import stage_peers
from contender import LONGSHORE, Bench, Contender, peer, require_equal
from processing import checksum


@dataclass(frozen=True)
class Work:
    title: str
    # The name of the job, and of the peers' query.
    job: str
    source: str = "parquet"
    target: str = "parquet"
    other_table: str | None = None

    def contenders(self, bench: Bench) -> list[Contender]:
        names = {"events": f"events.{self.source}"}
        if self.other_table:
            names[self.other_table] = f"{self.other_table}.parquet"
        paths = {table: events.file(bench.shape, bench.scale, name) for table, name in names.items()}
        files = json.dumps({table: (str(path), events.COLUMNS) for table, path in paths.items()})
        output = bench.scratch / f"out.{self.target}"
        # A text file is read with declared types, as the peers read it.
        name = "convert" if self.job == "copy" and self.source != "parquet" else self.job
        job = Path(__file__).parent / "jobs" / "stages" / f"{name}.yaml"
        parameters = [f"--param={name}={path}" for name, path in (paths | {"out": output}).items()]
        commands = {LONGSHORE: [bench.binary, "run", str(job), *parameters]}
        commands |= {tool: peer("stage_peers.py", tool, self.job, files, str(output)) for tool in ["polars", "duckdb"]}

        def contender(tool: str, command: list[str]) -> Contender:
            def check() -> None:
                written = totals(stage_peers.views({"written": (str(output), events.COLUMNS)}) + "from written")
                expected = cached_totals(stage_peers.views(json.loads(files)) + stage_peers.QUERIES[self.job])
                require_equal(f"{tool} wrote rows with the checksum", written, expected)
                output.unlink()

            return Contender(tool, command, lambda: None, check, is_baseline=tool != LONGSHORE)

        return [contender(tool, command) for tool, command in commands.items()]


def totals(query: str) -> object:
    """The first column tells each row from the others, and so shows their order."""
    rows = duckdb.sql(query)
    return checksum(rows, rows.columns[0])


cached_totals = cache(totals)

WORKS = {
    "top": Work("Sort, then the first 10", "top"),
    "join-aggregate": Work("Join, then aggregate", "join", other_table="customers"),
    "many-groups": Work("Many groups", "groups"),
    "count-distinct": Work("Distinct count", "distinct"),
    "change-capture": Work("Change capture", "changes", other_table="later"),
    "running-total": Work("Running total by key", "running"),
    "text-functions": Work("Case, regex and date format", "text"),
    "few-groups": Work("Few groups, from CSV", "few_groups", source="csv"),
    "latest": Work("Latest row of each key", "latest"),
    "filter": Work("Selective filter", "filter"),
    "sort-events": Work("Sort", "sort"),
    "lookup": Work("Lookup", "lookup", other_table="customers"),
    "from-jsonl": Work("JSON Lines to Parquet", "copy", source="jsonl"),
    "from-csv": Work("CSV to Parquet", "copy", source="csv"),
    "from-gzip": Work("gzip CSV to Parquet", "copy", source="csv.gz"),
    "to-csv": Work("Parquet to CSV", "copy", target="csv"),
    "to-jsonl": Work("Parquet to JSON Lines", "copy", target="jsonl"),
}
