"""A PostgreSQL server of the tests' own, in a temporary folder. It listens only on a Unix socket in that folder."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pyarrow as pa
import pytest
from psycopg import sql

PORT = 5432  # only names the socket's file
_TYPES = {"double": "float8", "float": "real", "bool": "boolean", "int": "bigint", "uint": "numeric", "date": "date"}
_TYPES |= {"timestamp": "timestamp", "time": "time", "duration": "interval"}


def _programs():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        pytest.skip("PostgreSQL is not installed")
    return Path(found).resolve().parent


@functools.cache
def _socket_folder():
    """Start the server, once for each process. It refuses to run as root."""
    programs, folder = _programs(), tempfile.mkdtemp(prefix="arraytree-pg-")
    atexit.register(shutil.rmtree, folder)
    account = {}
    if os.geteuid() == 0:
        import pwd

        nobody = pwd.getpwnam("nobody")
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def run(program, *arguments):
        command = [programs / program, "-D", f"{folder}/data", *arguments]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **account)

    run("initdb", "--username=tests", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
    settings = f"-c listen_addresses='' -k {folder} -p {PORT} -c fsync=off -c timezone=America/St_Johns"
    run("pg_ctl", "start", "--wait", "--log", f"{folder}/log", "-o", settings)
    atexit.register(run, "pg_ctl", "stop", "--mode=immediate")
    return folder


def _column_type(dtype):
    if getattr(dtype, "tz", None):
        return "timestamptz"
    name = str(getattr(dtype, "value_type", dtype))
    return next((own for start, own in _TYPES.items() if name.startswith(start)), "text")


def connect(table, name="data", types=None):
    """A connection that holds the Arrow table in a transaction, which closing it rolls back."""
    connection = psycopg.connect(host=_socket_folder(), hostaddr="", port=PORT, user="tests", dbname="postgres")
    connection.execute("SET statement_timeout = '120s'")
    columns = [
        sql.Identifier(field.name) + sql.SQL(" " + (types or {}).get(field.name, _column_type(field.type)))
        for field in table.schema
    ]
    connection.execute(sql.SQL("CREATE TEMP TABLE {} ({})").format(sql.Identifier(name), sql.SQL(", ").join(columns)))
    with connection.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(sql.Identifier(name))) as copy:
        for row in zip(*map(pa.ChunkedArray.to_pylist, table.columns), strict=True):
            copy.write_row(row)
    return connection
