"""A store that is an SQL database: check its version, and create an SQLite one safely."""

import os
from functools import cache
from pathlib import Path

import mlflow
import sqlalchemy
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy.pool import NullPool

from knnlab import shell
from knnlab.errors import UserError
from knnlab.tracking import internals
from knnlab.tracking.address import Address, embedded
from knnlab.tracking.quiet import quietly


def holds_store(address: Address, patience: int) -> bool:
    """Whether the database holds a store. One of another version of MLflow is refused.

    This comes before MLflow sees the database. MLflow would wait minutes for one that is down,
    create tables in an empty one, and migrate an older one for good.
    """
    if address.file and not _has_content(address.file):
        return False
    timeout = {"connect_timeout": patience} if address.scheme in ("postgresql", "mysql") else {}
    engine = sqlalchemy.create_engine(address.client_uri, connect_args=timeout, poolclass=NullPool)
    with engine.connect() as connection:
        tables = sqlalchemy.inspect(connection).get_table_names()
        revision = None
        if "alembic_version" in tables:
            revision = connection.scalar(sqlalchemy.text("SELECT version_num FROM alembic_version"))
    if revision and "experiments" in tables:
        _check_revision(address, revision)
        return True
    if address.file or revision or "experiments" in tables:
        raise UserError(
            f"{address.shown} is not an MLflow store, or its creation was interrupted. "
            "Move it away, or give another with --tracking-uri."
        )
    return False


def create(file: Path) -> None:
    """Make an SQLite store.

    MLflow's creation survives neither a kill nor a second process, so it happens under a lock
    and under another name.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = file.with_name(f"{file.name}.lock")
    partial = file.with_name(f"{file.name}.partial")
    with FileLock(lock):
        if not _has_content(file):
            for stale in partial, Path(f"{partial}-journal"):
                stale.unlink(missing_ok=True)
            with quietly():  # which leaves no connection open
                internals.create_tables(embedded(partial).uri, file.parent)
            partial.replace(file)
    if os.name == "posix":  # whoever takes the lock from now on only finds that the store exists
        lock.unlink(missing_ok=True)


def _has_content(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0


def _check_revision(address: Address, found: str) -> None:
    needed, *older = _revisions()
    if found == needed:
        return
    if found in older:
        uri = address.uri if address.file else "URI"  # any other may hold a password
        age = "an older"
        remedy = (
            f"Back it up and run `{shell.command('mlflow', 'db', 'upgrade', uri)}`, after which "
            "older versions cannot open it. Or install the version that made it."
        )
    else:
        age, remedy = "a newer", "Upgrade MLflow."
    raise UserError(
        f"{address.shown} is from {age} version of MLflow, and was left as it is: its schema is "
        f"{found}, and MLflow {mlflow.__version__} needs {needed}. {remedy}"
    )


@cache
def _revisions() -> list[str]:
    """The schemas that the installed MLflow knows, its own first."""
    migrations = ScriptDirectory(str(Path(mlflow.__file__).parent / "store" / "db_migrations"))
    return [script.revision for script in migrations.walk_revisions()]
