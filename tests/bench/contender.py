"""What a workload is made of: contenders, each a command with its set-up and its check."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import tpch
from server import Server

LONGSHORE = "longshore"


@dataclass(frozen=True)
class Bench:
    server: Server
    binary: str
    scale: float
    scratch: Path
    # Of the made-up events.
    shape: str

    @property
    def csv(self) -> Path:
        return tpch.csv_file(self.scale)

    def python_peer(self, function: str, table: str, path: Path, url: str | None = None) -> list[str]:
        return peer("peers.py", function, url or self.server.url, table, str(path), json.dumps(tpch.COLUMNS))


@dataclass(frozen=True)
class Contender:
    tool: str
    command: list[str]
    prepare: Callable[[], object]
    check: Callable[[], None]
    variant: str = ""
    # Times are compared with that of the fastest contender that is a baseline.
    is_baseline: bool = False

    @property
    def name(self) -> str:
        return f"{self.tool}, {self.variant}" if self.variant else self.tool


def peer(script: str, *arguments: str) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name(script)), *arguments]


def require_equal(what: str, got: object, expected: object) -> None:
    if got != expected:
        raise SystemExit(f"wrong result: {what} {got}, expected {expected}")
