"""Throwaway local servers, set up for bulk work. PostgreSQL is durable, as in production."""

import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import oracledb
import pyodbc

RUNNING = ExitStack()
REPOSITORY = Path(__file__).resolve().parents[2]
SETTINGS = {
    "shared_buffers": "1GB",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1h",
    "autovacuum": "off",
    "fsync": "on",
    "ssl": "off",
    "client_min_messages": "warning",
}


@dataclass(frozen=True)
class Server:
    url: str

    def psql(self, *statements: str) -> list[str]:
        """The command that runs these statements."""
        return ["psql", self.url, "-XAtq", "-v", "ON_ERROR_STOP=1", *(f"--command={sql}" for sql in statements)]

    def sql(self, *statements: str) -> str:
        return subprocess.run(self.psql(*statements), check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def copy_from(table: str, path: Path) -> str:
    """psql's command that loads a CSV file."""
    return f"\\copy {table} from {literal(path)} (format csv, header)"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def serve(kind: str, ready: str, options: list[str]) -> Iterator[tuple[str, int]]:
    """The administrator's password and the port, once the log says `ready`."""
    password, port = secrets.token_hex(12), free_port()
    # Not /tmp, which is often in memory.
    with tempfile.TemporaryDirectory(prefix="longshore-bench-", dir="/var/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)  # Under root the server runs as another user.
        log = folder / "log"
        command = [str(REPOSITORY / "docker/serve-locally"), kind, str(folder / "server"), str(port), *options]
        environment = os.environ | {"ADMIN_PASSWORD": password}
        # Leaving the block closes the pipe, which stops the server.
        with (
            log.open("w") as output,
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=output, env=environment, process_group=0) as keeper,
        ):
            while ready not in log.read_text():
                if keeper.poll() is not None:
                    raise SystemExit(f"{kind} did not start:\n{log.read_text()}")
                time.sleep(0.1)
            yield password, port


@contextmanager
def throwaway_server() -> Iterator[Server]:
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]
    options = [f"--{setting}={value}" for setting, value in SETTINGS.items()]
    with RUNNING:
        password, port = RUNNING.enter_context(serve("postgres", "ready to accept connections", options))
        yield Server(f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres")


@cache
def mariadb_login() -> tuple[str, int]:
    """The password and port of a server that starts when it is first wanted, and stops with PostgreSQL."""
    options = ["--innodb-buffer-pool-size=1G", "--innodb-log-file-size=1G"]
    password, port = RUNNING.enter_context(serve("mariadb", "ready for connections", options))
    pyodbc.connect(odbc_login(password, port), autocommit=True).execute("create database bench")
    return password, port


def odbc_login(password: str, port: int) -> str:
    return f"Driver={{MariaDB Unicode}};Server=127.0.0.1;Port={port};Uid=admin;Pwd={password}"


def mariadb() -> str:
    """The ODBC connection string of that server's database."""
    return f"{odbc_login(*mariadb_login())};Database=bench"


@cache
def oracle_emulator() -> str:
    """The URL of a user on an emulator that starts when it is first wanted, and stops with PostgreSQL."""
    password, port = RUNNING.enter_context(serve("oracle", "Mirror listening on", []))
    address = f"127.0.0.1:{port}/FREEPDB1"
    with oracledb.connect(f"system/{password}@{address}") as connection:
        connection.cursor().execute(f'create user bench identified by "{password}"')
        connection.cursor().execute("grant create session, create table, unlimited tablespace to bench")
    return f"oracle://bench:{password}@{address}"
