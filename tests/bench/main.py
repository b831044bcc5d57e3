"""Measures Longshore beside its peers, checks every result, and prints a Markdown table."""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import events
import measure
import stages
import tpch
from contender import LONGSHORE, Bench
from server import REPOSITORY, SETTINGS, throwaway_server
from workloads import WORKLOADS

SERVERS_TOOLS = ["psql", "pg_dump", "pgcopydb", "mariadb"]
USUAL_PEERS = [*SERVERS_TOOLS, "duckdb", "polars", "connectorx", "pyodbc", "odbc2parquet", "dlt", "oracledb"]
USUAL_TOOLS = [LONGSHORE, *USUAL_PEERS]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}, or stages (default: all)")
    parser.add_argument("--shape", choices=events.SHAPES, default="shuffled", help="of the stage workloads' events")
    parser.add_argument("--scale", type=float, default=0.5, help="TPC-H scale factor (default: 0.5, 3.0 M rows)")
    parser.add_argument("--repeats", type=int, help="runs of each tool (default: 3 for most workloads)")
    parser.add_argument("--binary", type=Path, help="the longshore to measure (default: build one for release)")
    parser.add_argument(
        "--tools",
        type=lambda names: names.split(","),
        default=USUAL_TOOLS,
        help=f"default: {','.join(USUAL_TOOLS)}; pgloader runs only when named, as it takes minutes",
    )
    arguments = parser.parse_args()
    arguments.workloads = [
        name for given in arguments.workloads for name in (stages.WORKS if given == "stages" else [given])
    ]
    if unknown := (set(arguments.workloads) - set(WORKLOADS)) | (set(arguments.tools) - {*USUAL_TOOLS, "pgloader"}):
        parser.error(f"no such workload or tool: {', '.join(sorted(unknown))}")
    return arguments


def find_binary(arguments: argparse.Namespace) -> str:
    if arguments.binary:
        return str(arguments.binary.resolve())
    if LONGSHORE in arguments.tools:
        build = ["cargo", "build", "--release", "--locked", "--package", LONGSHORE, "--features", "cluster"]
        subprocess.run(build, cwd=REPOSITORY, check=True)
    return str(tpch.CACHE.parent / "release" / LONGSHORE)


def describe(bench: Bench) -> str:
    settings = ", ".join(f"{name}={value}" for name, value in SETTINGS.items())
    libraries = ["duckdb", "polars", "connectorx", "pyodbc", "dlt", "oracledb"]
    peers = ", ".join(f"{name} {version(name)}" for name in libraries)
    return (
        f"TPC-H lineitem at scale {bench.scale:g} ({tpch.expected_totals(bench.scale)[0]:,} rows). "
        f"{len(os.sched_getaffinity(0))} cores, shared with PostgreSQL {bench.server.sql('show server_version')} "
        f"({settings}). {peers}."
    )


def main() -> None:
    arguments = parse_arguments()
    binary = find_binary(arguments)
    with throwaway_server() as server, tempfile.TemporaryDirectory(dir=tpch.CACHE) as scratch:
        os.environ["LONGSHORE_HOME"] = scratch
        bench = Bench(server, binary, arguments.scale, Path(scratch), arguments.shape)
        stage_speeds = []
        lines = [describe(bench), "", measure.HEADER]
        try:
            for name in dict.fromkeys(arguments.workloads or WORKLOADS):
                workload = WORKLOADS[name]
                contenders = [c for c in workload.contenders(bench) if c.tool in arguments.tools]
                print(workload.title if contenders else f"{workload.title}: none of its tools chosen", file=sys.stderr)
                results = measure.interleave(bench, contenders, arguments.repeats or workload.repeats)
                lines += measure.table_rows(workload.title, results, workload.compares_cpu)
                if name in stages.WORKS and (speed := measure.speed(results)):
                    stage_speeds.append(speed)
            if len(stage_speeds) == len(stages.WORKS):
                lines += [
                    "",
                    f"The geometric mean of the stage workloads' speeds is {geometric_mean(stage_speeds):.2f}x.",
                ]
        finally:
            print("\n".join(lines))


if __name__ == "__main__":
    main()
