"""Jobs on workers, each held to one core."""

import atexit
import os
import subprocess
from dataclasses import replace

import processing
import processing_peers
from contender import LONGSHORE, Bench, Contender


def held_to(cores: list[int]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores))]


def start_worker(bench: Bench, core: int) -> str:
    """Gives its address. It idles while others are timed, and ends with the benchmark."""
    command = [*held_to([core]), bench.binary, "worker", "--listen", "127.0.0.1:0"]
    worker = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    atexit.register(worker.terminate)
    greeting = worker.stderr.readline() if worker.stderr else ""
    if not greeting.startswith("listening on "):
        raise SystemExit(f"the worker did not start: {greeting}")
    return greeting.split()[-1]


def on_workers(bench: Bench, job: str, query: str) -> list[Contender]:
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise SystemExit("two workers need two cores")
    workers = [start_worker(bench, core) for core in cores]

    def variant(name: str, own_cores: int, worker_count: int) -> Contender:
        flags = [f"--workers={','.join(workers[:worker_count])}"] if worker_count else []
        command = [*held_to(cores[:own_cores]), *processing.job(bench, job, *flags)]
        return replace(processing.contender(bench, LONGSHORE, command, query), variant=name)

    return [
        variant("2 workers, the coordinator on their cores", 2, 2),
        replace(variant("1 worker, the coordinator on its core", 1, 1), is_baseline=True),
        variant("1 worker, the coordinator on both cores", 2, 1),
        variant("no worker, 2 cores", 2, 0),
        variant("no worker, 1 core", 1, 0),
    ]


def cluster(bench: Bench) -> list[Contender]:
    """A transform-heavy job on workers"""
    return on_workers(bench, "heavy", processing.HEAVY_QUERY)


def cluster_join(bench: Bench) -> list[Contender]:
    """A join and an aggregate on workers"""
    return on_workers(bench, "join", processing_peers.QUERIES["join"])
