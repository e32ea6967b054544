"""Remember where a spec's latest winner is, so that loading it need not import MLflow.

A pointer is a small file beside an SQLite store. It carries the store's stamp, which changes with
every write to the store, and counts only while that stamp is the same. So it is never stale.
"""

import hashlib
import json
import os
import re
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from knnlab.paths import user_path
from knnlab.spec.document import Document

_CHANGE_COUNTER = slice(24, 28)  # in an SQLite file's header


@dataclass(frozen=True)
class Winner:
    uri: str
    folder: str | None  # of its files, if they are on this machine
    notice: str | None = None  # for whoever loads it


def stamp(store: Path) -> list[Any] | None:
    """None if the store keeps a write-ahead log or is being written, and so cannot be stamped."""
    if any(Path(f"{store}-{suffix}").exists() for suffix in ("wal", "journal")):
        return None
    with store.open("rb") as file:
        counter = file.read(100)[_CHANGE_COUNTER].hex()
    return [str(store), counter, store.stat().st_mtime_ns, metadata.version("mlflow")]


def write(store: Path, store_stamp: list[Any] | None, spec: Document, winner: Winner) -> None:
    """`store_stamp` was taken before the winner was looked up."""
    with suppress(OSError):  # a read-only store only loads more slowly
        file = _file(store, spec)
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"stamp": store_stamp, "winner": asdict(winner)}))


def read(spec: Document, tracking_uri: str | None) -> Winner | None:
    """The spec's latest winner, if a pointer to it still holds."""
    if (store := _plain_store(tracking_uri)) is None:
        return None
    with suppress(OSError, ValueError, KeyError, TypeError):
        pointer = json.loads(_file(store, spec).read_bytes())
        if pointer["stamp"] and pointer["stamp"] == stamp(store):
            return Winner(**pointer["winner"])
    return None


def _file(store: Path, spec: Document) -> Path:
    key = repr([store.name, spec.path and spec.path.resolve(), spec.data])
    return store.parent / "mlruns" / f".winner-{hashlib.sha256(key.encode()).hexdigest()[:16]}"


def _plain_store(uri: str | None) -> Path | None:
    """The SQLite file in use, where that can be told without MLflow and SQLAlchemy."""
    mlflow = sys.modules.get("mlflow")
    if not uri and mlflow and mlflow.is_tracking_uri_set():
        uri = mlflow.get_tracking_uri()
    uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db"
    plain = re.fullmatch(r"sqlite:///([^?%]+)", uri.strip())
    return user_path(plain[1]).resolve() if plain else None
