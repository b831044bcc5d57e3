"""Times contenders in turn, and lays out the results."""

import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass, field
from statistics import median

from contender import LONGSHORE, Bench, Contender

TITLES = ["workload", "tool", "median, s", "range, s", "client CPU, s", "against the baseline", "peak RSS, MiB"]
HEADER = f"| {' | '.join(TITLES)} |\n{'| --- ' * len(TITLES)}|"


@dataclass
class Result:
    contender: Contender
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    peak_kibibytes: int = 0


def cpu_of_children() -> float:
    """The user and system time of the child processes that have ended. A server that still runs is not among them."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_once(bench: Bench, result: Result) -> None:
    contender, usage = result.contender, bench.scratch / "usage"
    contender.prepare()
    # No run pays for writing out what the one before it left in memory.
    bench.server.sql("checkpoint")
    os.sync()
    # A child's ru_maxrss starts at its parent's, so the parent is GNU time, which is tiny, and not this process.
    command = ["/usr/bin/time", "--format=%M", f"--output={usage}", *contender.command]
    cpu_before = cpu_of_children()
    started = time.perf_counter()
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    result.seconds.append(time.perf_counter() - started)
    result.cpu_seconds.append(cpu_of_children() - cpu_before)
    if done.returncode != 0:
        raise SystemExit(f"{contender.name} failed with status {done.returncode}:\n{done.stdout}{done.stderr}")
    contender.check()
    peak = int(usage.read_text())
    result.peak_kibibytes = max(result.peak_kibibytes, peak)
    times = f"{result.seconds[-1]:.2f} s, {result.cpu_seconds[-1]:.2f} s of CPU"
    print(f"  {contender.name}: {times}, {peak // 1024} MiB", file=sys.stderr)


def interleave(bench: Bench, contenders: list[Contender], repeats: int) -> list[Result]:
    """Each round runs every contender once, starting with a different one."""
    results = [Result(contender) for contender in contenders]
    for turn in range(repeats):
        for at in range(len(results)):
            run_once(bench, results[(turn + at) % len(results)])
    return results


def speed(results: list[Result]) -> float | None:
    """The time of the fastest baseline over Longshore's, if both have run."""
    ours = [median(result.seconds) for result in results if result.contender.tool == LONGSHORE]
    baselines = [median(result.seconds) for result in results if result.contender.is_baseline]
    return min(baselines) / ours[0] if ours and baselines else None


def table_rows(title: str, results: list[Result], compares_cpu: bool) -> list[str]:
    def cost(result: Result) -> float:
        return median(result.cpu_seconds if compares_cpu else result.seconds)

    baseline = min((r for r in results if r.contender.is_baseline), key=cost, default=None)

    def comparison(result: Result) -> str:
        if baseline is None:
            return ""
        if result is baseline:
            return "baseline"
        ratio = cost(baseline) / cost(result)
        return f"{1 / ratio:.2f}x the CPU" if compares_cpu else f"{ratio:.2f}x the speed, {1 / ratio:.2f}x the time"

    return [
        f"| {title if result is results[0] else ''} | {result.contender.name} | {median(result.seconds):.3f} "
        f"| {min(result.seconds):.2f} to {max(result.seconds):.2f} | {median(result.cpu_seconds):.2f} "
        f"| {comparison(result)} | {result.peak_kibibytes // 1024} |"
        for result in results
    ]
