"""The command `seerdb-mirror`, fitted to Debian 12 and to Oracle's Rust driver.

It reaches for private names, which is why requirements.txt pins seerdb exactly.
"""

import re
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

from seerdb.common import tns
from seerdb.server import auth, launcher, session
from seerdb.server.backend import BackendError
from seerdb.server.backends import postgres
from seerdb.server.framing import PacketStream

FULL_PACKET = 8000
MOST_TRIES = 5


def avoid_what_debian_lacks() -> None:
    """A setting that is newer than orafce 4.1, and a predicate that came with PostgreSQL 16."""
    date_limit = "SET orafce.oracle_compatibility_date_limit = off"
    postgres._ORAFCE_SESSION_SETTINGS = postgres._ORAFCE_SESSION_SETTINGS.replace(date_limit, "SELECT 1")
    postgres._HELPER_FUNCTIONS_DDL = postgres._HELPER_FUNCTIONS_DDL.replace("$1 IS JSON", "NULL::boolean")


def complete_the_dictionary() -> None:
    """A type, columns, views and functions that Oracle documents and Mirror leaves out."""
    default = "c.column_default AS data_default, "
    privileges = "AS privilege FROM (SELECT "
    deferral = (
        "CASE tc.is_deferrable WHEN 'YES' THEN 'DEFERRABLE' ELSE 'NOT DEFERRABLE' END AS deferrable, "
        "CASE tc.initially_deferred WHEN 'YES' THEN 'DEFERRED' ELSE 'IMMEDIATE' END AS deferred "
    )
    for lacking, whole in [
        (default, default + "length(c.column_default) AS default_length, 'YES' AS user_generated, "),
        ("WHEN 'boolean' THEN 'NUMBER'", "WHEN 'boolean' THEN 'BOOLEAN'"),
        ("'NO ACTION' AS delete_rule", "rc.delete_rule::text AS delete_rule"),
        ("'USER NAME' END AS generated ", "'USER NAME' END AS generated, " + deferral),
        ("NULL::text AS compress_for ", "NULL::text AS compress_for, 'YES'::text AS logging, 'NO' AS read_only "),
        ("'SYS$SESSION', NULL, NULL ", "'SYS$SESSION', NULL, NULL, 'NO', 'NO' "),
        (privileges, privileges + "'CREATE TABLE' AS privilege UNION ALL SELECT "),
    ]:
        postgres._ORACLE_DICTIONARY_DDL = postgres._ORACLE_DICTIONARY_DDL.replace(lacking, whole)
    postgres._ORACLE_DICTIONARY_DDL += (
        ";CREATE OR REPLACE VIEW sys.all_dependencies AS SELECT ora_name(view_name) AS name, 'VIEW' AS type, "
        "upper(table_schema) AS referenced_owner, ora_name(table_name) AS referenced_name, "
        "upper(view_schema) AS owner, 'TABLE' AS referenced_type "
        "FROM information_schema.view_table_usage;"
        "CREATE OR REPLACE FUNCTION sys.sys_extract_utc(ora_tstz) RETURNS timestamp LANGUAGE sql "
        "AS $$ SELECT $1.utc AT TIME ZONE 'UTC' $$;"
        "CREATE OR REPLACE FUNCTION sys.sys_extract_utc(timestamptz) RETURNS timestamp LANGUAGE sql "
        "AS $$ SELECT $1 AT TIME ZONE 'UTC' $$;"
        "CREATE OR REPLACE FUNCTION sys.to_char(ora_clob) RETURNS text LANGUAGE sql AS $$ SELECT $1::text $$;"
        "CREATE OR REPLACE VIEW sys.user_tablespaces AS "
        "SELECT 8192 AS block_size, 'USERS'::text AS tablespace_name, 'LOGGING'::text AS logging;"
        "CREATE OR REPLACE VIEW sys.user_users AS "
        "SELECT sys.sys_context('userenv', 'session_user') AS username, 'USERS'::text AS default_tablespace;"
        "CREATE OR REPLACE VIEW sys.user_ts_quotas AS SELECT 'USERS'::text AS tablespace_name, -1 AS max_bytes;"
        "CREATE OR REPLACE VIEW sys.all_tab_partitions AS "
        "SELECT owner AS table_owner, table_name, logging FROM sys.all_tables WHERE false;"
        "CREATE OR REPLACE VIEW sys.all_tab_subpartitions AS TABLE sys.all_tab_partitions;"
        "CREATE OR REPLACE FUNCTION sys.ora_hash(text) RETURNS bigint LANGUAGE sql "
        "AS $$ SELECT hashtext($1)::bigint $$;"
        "CREATE OR REPLACE VIEW sys.all_policies AS SELECT upper(n.nspname) AS object_owner, "
        "ora_name(c.relname) AS object_name, 'YES'::text AS sel, 'YES'::text AS enable FROM pg_policy p "
        "JOIN pg_class c ON c.oid = p.polrelid JOIN pg_namespace n ON n.oid = c.relnamespace;"
    )


def keep_a_lob_a_lob_in_a_case() -> None:
    """In Oracle a CASE that gives a LOB is a LOB. Mirror would describe it as a VARCHAR2 or a RAW, with no locator.

    This knows the select list of Longshore's own reads, where the item before it tells a BLOB from a CLOB.
    """
    long_lob = re.compile(r"CASE WHEN .+ > \d+ THEN .+ END", re.IGNORECASE)
    computed = postgres._computed_column_types

    def with_cases(sql: str) -> dict[int, int]:
        found = dict(computed(sql))
        items = postgres._select_list_items(sql) if "CASE WHEN" in sql else []
        for position, (before, item) in enumerate(pairwise(items), start=1):
            if before.startswith("CASE WHEN") and long_lob.fullmatch(item):
                found[position] = postgres.TNS_TYPE_BLOB if "utl_raw" in before.lower() else postgres.TNS_TYPE_CLOB
        return found

    postgres._computed_column_types = with_cases


def size_a_clob_in_utf16() -> None:
    """Oracle counts a CLOB in units of UTF-16. Mirror reads by those, but states the size in characters."""
    size = tns._lob_value_size
    tns._lob_value_size = lambda value: len(value.encode("utf-16-be")) // 2 if isinstance(value, str) else size(value)


def define_an_empty_result() -> None:
    """Mirror ends a query with a LOB and no rows before the client has defined the LOB.

    The Rust driver then sends the query again, with its defines and no values, which Mirror would try to run.
    """
    answer = session._answer_query

    def defining(stream: PacketStream, backend: object, request: Any, cursors: Any, *more: Any) -> Any:
        last = cursors._next - 1
        if not (request.define_types and request.sql and request.sql == cursors.query_sql(last)):
            return answer(stream, backend, request, cursors, *more)
        stream.write_packet(session.TNS_DATA, session.encode_fetch_response([], [], cursor_id=last, more=False))
        return []

    session._answer_query = defining


def tell_what_sessions_wait_for() -> None:
    """The columns of V$SESSION that show a wait, for a lock or for the client, from those of PostgreSQL."""
    last = "a.backend_start AS logon_time "
    seconds = "floor(extract(epoch FROM clock_timestamp() - a.state_change))::integer"
    waits = (
        f", {seconds} AS last_call_et, {seconds} AS seconds_in_wait, 'WAITING'::text AS state, "
        "CASE a.wait_event_type WHEN 'Lock' THEN 'Application' WHEN 'Client' THEN 'Idle' END AS wait_class, "
        "CASE a.wait_event_type WHEN 'Lock' THEN 'enq: TX - row lock contention' "
        "WHEN 'Client' THEN 'SQL*Net message from client' END AS event "
    )
    postgres._ORACLE_DICTIONARY_DDL = postgres._ORACLE_DICTIONARY_DDL.replace(last, last + waits)


def bear_with_dropped_tables() -> None:
    """The dictionary looks at every user's tables, and would fail on one that is dropped meanwhile.

    Oracle's own is read as of one moment. Here a query that meets such a table is run again.
    """
    lookup = r"(\(quote_ident\(\w+\.table_schema\) \|\| '\.' \|\| quote_ident\(\w+\.table_name\)\))::regclass"
    postgres._ORACLE_DICTIONARY_DDL = re.sub(lookup, r"to_regclass\1", postgres._ORACLE_DICTIONARY_DDL)
    # A synonym outlasts the user who owned it.
    postgres._ORACLE_DICTIONARY_DDL = postgres._ORACLE_DICTIONARY_DDL.replace(
        "has_schema_privilege(lower(s.owner),", "has_schema_privilege(to_regnamespace(quote_ident(lower(s.owner))),"
    )
    vanished = re.compile("could not open relation with OID|cache lookup failed")
    execute = postgres.PostgresBackend.execute

    def again(backend: Any, sql: str, binds: Any = ()) -> Any:
        for _ in range(MOST_TRIES):
            try:
                return execute(backend, sql, binds)
            except Exception as error:
                if not (vanished.search(str(error)) and sql.lstrip().upper().startswith(("SELECT", "WITH"))):
                    raise
        return execute(backend, sql, binds)

    postgres.PostgresBackend.execute = again


def wait_for_whole_arrays() -> None:
    """Mirror takes an array for whole when one of its packets happens to end between two rows.

    It also parses a message anew with each packet, so all those that have come are gathered first.
    """
    complete = session._complete_message

    def counting(parse: Callable[[bytes], object], body: bytes) -> None:
        request = parse(body)
        rows = len(getattr(request, "bind_rows", []))
        if 1 < rows < getattr(request, "iterations", getattr(request, "fetch", 0)):
            raise session.Truncated("the array has more rows")

    def gathering(stream: PacketStream, body: bytes, parse: Callable[[bytes], object]) -> bytes | None:
        parts = [body]
        with suppress(TimeoutError):
            while len(body) > FULL_PACKET and (packet := stream.read_packet(within=0.02)):
                parts.append(packet[1])
        return complete(stream, b"".join(parts), partial(counting, parse))

    session._complete_message = gathering


def take_quoted_names_after_a_schema() -> None:
    """Mirror would look for the table `etl.` in a statement on `etl."Order"`."""
    postgres._STATEMENT_TABLE = re.compile(r"\b(?:FROM|UPDATE|INTO)\s+([\w.]++)(?!\")", re.IGNORECASE)


def run_blocks_of_ddl() -> None:
    """Mirror has no EXECUTE IMMEDIATE. This knows the blocks that Longshore makes of it, and their handlers."""
    quoted = r"'((?:[^']|'')*)'"
    check = rf" INTO found; IF found <> '(.*?)' THEN RAISE_APPLICATION_ERROR\((-\d+), {quoted}\); END IF"
    call = rf"EXECUTE IMMEDIATE {quoted}(?:{check})?;"
    passing = r"IF SQLCODE <> -(?P<passed>\d+) THEN RAISE; END IF;"
    undoing = rf"(?P<undo>(?:BEGIN {call} EXCEPTION WHEN OTHERS THEN NULL; END; )*)RAISE;"
    handler = rf"EXCEPTION WHEN OTHERS THEN (?:{passing}|{undoing}) "
    block = re.compile(rf"(?:DECLARE found VARCHAR2\(\d+\); )?BEGIN (?P<body>(?:{call} )+)(?:{handler})?END;")
    execute = postgres.PostgresBackend.execute

    def run(backend: Any, statement: str, expected: str, code: str, message: str) -> None:
        result = execute(backend, statement.replace("''", "'"))
        if code and result.rows[0][0] != expected:
            raise BackendError(message.replace("''", "'"), ora_code=-int(code))

    def with_blocks(backend: Any, sql: str, binds: Any = ()) -> Any:
        found = block.fullmatch(sql)
        if not found:
            return execute(backend, sql, binds)
        try:
            for step in re.findall(call, found["body"]):
                run(backend, *step)
        except BackendError as error:
            for step in re.findall(call, found["undo"] or ""):
                with suppress(BackendError):
                    run(backend, *step)
            if str(error.ora_code) != found["passed"]:
                raise
        return execute(backend, "COMMIT")

    postgres.PostgresBackend.execute = with_blocks


def close_tables_and_add_policies() -> None:
    """Mirror knows neither. A check stands in for READ ONLY, and a policy is listed but hides nothing."""
    stand_ins = {
        r"(ALTER TABLE .+) READ ONLY": r"\1 ADD CONSTRAINT read_only CHECK (false) NOT VALID",
        r"(ALTER TABLE .+) READ WRITE": r"\1 DROP CONSTRAINT read_only",
        r"(?i)begin dbms_rls\.add_policy\(object_name => '(\w+)'.+": r"CREATE POLICY listed ON \1 USING (true)",
    }
    execute = postgres.PostgresBackend.execute

    def standing_in(backend: Any, sql: str, binds: Any = ()) -> Any:
        for pattern, stand_in in stand_ins.items():
            if found := re.fullmatch(pattern, sql):
                execute(backend, "COMMIT")
                backend._conn.execute(found.expand(stand_in))
                return execute(backend, "COMMIT")
        return execute(backend, sql, binds)

    postgres.PostgresBackend.execute = standing_in


def keep_table_locks() -> None:
    """After a query Mirror ends a transaction that has written nothing, unless it has a savepoint."""
    execute = postgres.PostgresBackend.execute

    def keeping(backend: Any, sql: str, binds: Any = ()) -> Any:
        result = execute(backend, sql, binds)
        backend._user_savepoint |= sql.upper().startswith("LOCK TABLE")
        return result

    postgres.PostgresBackend.execute = keeping


def offer_the_12c_verifier() -> None:
    """Mirror challenges thin clients with the 11g password verifier, which the Rust driver does not have."""
    session.make_challenge = partial(auth.make_challenge, verifier_type=auth.VFR_12C_SHA2)
    tns.VFR_11G_SHA1 = auth.VFR_12C_SHA2


if __name__ == "__main__":
    avoid_what_debian_lacks()
    complete_the_dictionary()
    keep_a_lob_a_lob_in_a_case()
    size_a_clob_in_utf16()
    define_an_empty_result()
    tell_what_sessions_wait_for()
    bear_with_dropped_tables()
    wait_for_whole_arrays()
    take_quoted_names_after_a_schema()
    close_tables_and_add_policies()
    run_blocks_of_ddl()
    keep_table_locks()
    offer_the_12c_verifier()
    signal.signal(signal.SIGQUIT, lambda *_: signal.raise_signal(signal.SIGKILL))
    launcher.main()
