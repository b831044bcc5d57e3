"""The peers that are Python libraries, each as a whole process: peers.py FUNCTION URL TABLE FILE COLUMNS_AS_JSON.

Each imports only its own library, and is given the column types where Longshore is by the table.
"""

import json
import sys
from pathlib import Path


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def duckdb_run(url: str, statement: str) -> None:
    import duckdb
    import duckdb_extension_postgres_scanner as package

    extension = next(Path(package.__file__).parent.rglob("*.duckdb_extension"))
    duckdb.execute(f"load {quoted(str(extension))}; attach {quoted(url)} as pg (type postgres); {statement}")


def duckdb_load(url: str, table: str, path: str, columns: dict[str, str]) -> None:
    duckdb_run(url, f"insert into pg.{table} from read_csv({quoted(path)}, header = true, columns = {columns})")


def duckdb_create(url: str, table: str, path: str, columns: dict[str, str]) -> None:
    duckdb_run(url, f"create table pg.{table} as from read_csv({quoted(path)})")


def duckdb_extract(url: str, table: str, path: str, columns: dict[str, str]) -> None:
    # Row order is not asked of anyone, and keeping it would hold DuckDB to one stream.
    duckdb_run(url, f"set preserve_insertion_order = false; copy (from pg.{table}) to {quoted(path)}")


def polars_load(url: str, table: str, path: str, columns: dict[str, str]) -> None:
    import polars as pl

    types = {
        "bigint": pl.Int64,
        "integer": pl.Int32,
        "decimal(15,2)": pl.Decimal(15, 2),
        "date": pl.Date,
        "text": pl.String,
    }
    frame = pl.read_csv(path, schema={column: types[kind] for column, kind in columns.items()})
    frame.write_database(table, url, engine="adbc", if_table_exists="append")


def connectorx_extract(url: str, table: str, path: str, columns: dict[str, str]) -> None:
    import os

    import connectorx
    import pyarrow.parquet

    split = {"partition_on": next(iter(columns)), "partition_num": len(os.sched_getaffinity(0))}
    pyarrow.parquet.write_table(connectorx.read_sql(url, f"select * from {table}", return_type="arrow", **split), path)


def pyodbc_load(url: str, table: str, path: str, columns: dict[str, str]) -> None:
    import csv
    from itertools import islice

    import pyodbc

    with pyodbc.connect(url) as connection, Path(path).open(newline="") as file:
        cursor, rows = connection.cursor(), islice(csv.reader(file), 1, None)
        cursor.fast_executemany = True
        # Otherwise it makes room for the gigabytes that the driver says a parameter may have.
        cursor.setinputsizes([(pyodbc.SQL_VARCHAR, 48, 0)] * len(columns))
        while batch := list(islice(rows, 10_000)):
            cursor.executemany(f"insert into {table} values ({', '.join('?' * len(columns))})", batch)


def oracle_login(url: str) -> str:
    return url.removeprefix("oracle://").replace(":", "/", 1)


def arrow_csv_options(columns: dict[str, str]) -> object:
    import pyarrow as pa
    import pyarrow.csv

    types = {"bigint": pa.int64(), "integer": pa.int32(), "decimal(15,2)": pa.decimal128(15, 2), "date": pa.date32()}
    return pyarrow.csv.ConvertOptions(column_types={c: types.get(kind, pa.string()) for c, kind in columns.items()})


def oracledb_load(url: str, table: str, path: str, columns: dict[str, str]) -> None:
    import oracledb
    import pyarrow.csv

    rows = pyarrow.csv.read_csv(path, convert_options=arrow_csv_options(columns))
    places = ", ".join(f":{number + 1}" for number in range(len(columns)))
    with oracledb.connect(oracle_login(url)) as connection:
        connection.cursor().executemany(f"insert into {table} values ({places})", rows, batch_size=2000)
        connection.commit()


def oracledb_extract(url: str, table: str, path: str, columns: dict[str, str]) -> None:
    import oracledb
    import pyarrow.parquet

    with oracledb.connect(oracle_login(url)) as connection:
        rows = connection.fetch_df_all(f"select * from {table}", arraysize=2000, fetch_decimals=True)
    pyarrow.parquet.write_table(pyarrow.table(rows), path)


def dlt_scd2(url: str, table: str, path: str, columns: dict[str, str]) -> None:
    import os

    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    import dlt
    import pyarrow.csv
    from dlt.sources.helpers.transform import add_row_hash_to_table

    rows = dlt.resource(
        pyarrow.csv.read_csv(path, convert_options=arrow_csv_options(columns)),
        name=table,
        write_disposition={"disposition": "merge", "strategy": "scd2", "row_version_column_name": "row_hash"},
    ).add_map(add_row_hash_to_table("row_hash"))
    folder = str(Path(os.environ["LONGSHORE_HOME"]) / "dlt")
    pipeline = dlt.pipeline("bench", folder, destination=dlt.destinations.postgres(url), dataset_name="by_dlt")
    pipeline.run(rows, loader_file_format="csv")


if __name__ == "__main__":
    function, url, table, path, columns = sys.argv[1:]
    globals()[function](url, table, path, json.loads(columns))
