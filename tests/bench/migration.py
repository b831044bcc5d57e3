"""The workloads that copy a whole PostgreSQL database, with its keys and indexes, to another on the same server."""

import shlex
from dataclasses import replace

import tpch
from contender import LONGSHORE, Bench, Contender, require_equal
from copying import TABLES
from loading import need_table
from server import Server

STRUCTURE = [
    "alter table customer add primary key (c_custkey)",
    "alter table part add primary key (p_partkey)",
    "alter table partsupp add primary key (ps_partkey, ps_suppkey), add foreign key (ps_partkey) references part",
    "alter table orders add primary key (o_orderkey), add foreign key (o_custkey) references customer",
    "alter table lineitem add primary key (l_orderkey, l_linenumber), add foreign key (l_orderkey) references orders",
    "create index on orders (o_custkey)",
    "create index on lineitem (l_partkey, l_suppkey)",
    "create index on lineitem (l_shipdate)",
]
# The names are left out, since each tool may choose its own.
DEFINITIONS = """
    select conrelid::regclass || ' ' || pg_get_constraintdef(oid) from pg_constraint
    where connamespace = 'public'::regnamespace and convalidated
    union all
    select regexp_replace(indexdef, 'INDEX \\S+', 'INDEX') from pg_indexes where schemaname = 'public' order by 1"""


def empty_database(server: Server, name: str) -> Server:
    server.sql(f"drop database if exists {name}", f"create database {name}")
    return Server(f"{server.url.rpartition('/')[0]}/{name}")


def migrators(bench: Bench, source: Server, tables: list[str]) -> list[Contender]:
    target = empty_database(bench.server, "migrated")

    def contents(server: Server) -> tuple[str, str]:
        return server.sql(DEFINITIONS), server.sql(*map(tpch.checksum_query, tables))

    expected = contents(source)

    def contender(tool: str, command: list[str]) -> Contender:
        return Contender(
            tool,
            command,
            lambda: empty_database(bench.server, "migrated"),
            lambda: require_equal("the copy has", contents(target), expected),
            is_baseline=tool != LONGSHORE,
        )

    dump = shlex.join(["pg_dump", "--format=custom", "--compress=0", source.url])
    restore = shlex.join(["pg_restore", "--single-transaction", "--dbname", target.url])
    clone = ["pgcopydb", "clone", "--restart", "--dir", str(bench.scratch / "pgcopydb")]
    return [
        contender(LONGSHORE, [bench.binary, "copy", source.url, target.url, "--tables", "*", "--with", "all"]),
        contender("pg_dump", ["bash", "-eo", "pipefail", "-c", f"{dump} | {restore}"]),
        contender("pgcopydb", [*clone, "--source", source.url, "--target", target.url]),
    ]


def migration(bench: Bench) -> list[Contender]:
    """Five tables with their keys and indexes to another database"""
    source = empty_database(bench.server, "shop")
    tables = TABLES | {"lineitem": tpch.COLUMNS}
    for name, columns in tables.items():
        need_table(replace(bench, server=source), name, tpch.csv_file(bench.scale, name), columns)
    source.sql(*STRUCTURE)
    return migrators(bench, source, list(tables))


def many_tables(bench: Bench, count: int) -> list[Contender]:
    source = empty_database(bench.server, f"small_{count}")
    tables = [f"t{at}" for at in range(count)]
    for at, table in enumerate(tables):
        parent = f"references {tables[at // 2]}" if at % 2 else ""
        source.sql(
            f"create table {table} (id integer primary key, parent integer {parent}, note varchar(40))",
            f"insert into {table} select n, n, 'note ' || n * {at} from generate_series(1, 100) n",
        )
    return migrators(bench, source, tables)


def hundred_tables(bench: Bench) -> list[Contender]:
    """A hundred small tables with their keys to another database"""
    return many_tables(bench, 100)


def thousand_tables(bench: Bench) -> list[Contender]:
    """A thousand small tables with their keys to another database"""
    return many_tables(bench, 1_000)
