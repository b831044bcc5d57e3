"""What is measured, by name."""

from collections.abc import Callable
from dataclasses import dataclass

import cluster
import copying
import dimension
import formats
import history
import loading
import migration
import mysql
import odbc
import oracle
import processing
import rejects
import shapes
import stages
import upsert
import writers
from contender import Bench, Contender


@dataclass(frozen=True)
class Workload:
    contenders: Callable[[Bench], list[Contender]]
    repeats: int = 3
    # Where the server is an emulator, only the client's own CPU time means anything.
    compares_cpu: bool = False
    # The default is the doc string of `contenders`.
    given_title: str | None = None

    @property
    def title(self) -> str:
        return self.given_title or self.contenders.__doc__ or ""


WORKLOADS = {
    "load": Workload(loading.load),
    "load-new": Workload(loading.load_new),
    "small-load": Workload(loading.small_load, repeats=9),
    "csv": Workload(loading.to_csv),
    "parquet": Workload(loading.to_parquet),
    "check-rejects": Workload(rejects.check_rejects),
    "key-rejects": Workload(rejects.key_rejects),
    "key-rejects-filled": Workload(rejects.key_rejects_filled),
    "indexes": Workload(loading.indexes),
    "table-to-table": Workload(copying.table_to_table),
    "tables": Workload(copying.tables),
    "migration": Workload(migration.migration),
    "100-tables": Workload(migration.hundred_tables),
    "1000-tables": Workload(migration.thousand_tables),
    "writers": Workload(writers.writers),
    "upsert": Workload(upsert.upsert),
    "sync": Workload(upsert.sync),
    "scd": Workload(dimension.scd),
    "mysql-load": Workload(mysql.mysql_load),
    "mysql-extract": Workload(mysql.mysql_extract),
    "mysql-to-postgres": Workload(mysql.mysql_to_postgres),
    "odbc-load": Workload(odbc.odbc_load),
    "odbc-extract": Workload(odbc.odbc_extract),
    "oracle-load": Workload(oracle.oracle_load, compares_cpu=True),
    "oracle-extract": Workload(oracle.oracle_extract, compares_cpu=True),
    "oracle-start": Workload(oracle.oracle_start),
    "transform": Workload(processing.transform),
    "join": Workload(processing.join),
    "sort": Workload(processing.sort),
    **{name: Workload(work.contenders, given_title=work.title) for name, work in stages.WORKS.items()},
    "scaling": Workload(processing.scaling),
    "cluster": Workload(cluster.cluster, repeats=5),
    "cluster-join": Workload(cluster.cluster_join, repeats=5),
    "formats": Workload(formats.formats),
    "history": Workload(history.history, repeats=21),
    "memory": Workload(loading.memory, repeats=1),
    "shapes": Workload(shapes.shapes, repeats=1),
    "spill": Workload(processing.spill, repeats=1),
}
