"""Where a tracking store is, and how to name it without giving its password away."""

import os
import re
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from urllib.parse import parse_qsl, unquote, urlsplit
from urllib.request import url2pathname

import mlflow
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from knnlab.errors import UserError
from knnlab.paths import user_path
from knnlab.tracking.quiet import quietly

UI_PORT = 5000  # that of plain `mlflow ui` too
LOCK_WAIT = 20  # seconds for which another writer of an SQLite store is waited for, as in MLflow
_DATABASES = "sqlite", "postgresql", "mysql", "mssql"
_OWN_LOCATION = re.compile(r"(?:file://|\\\\).*[/\\]mlruns[/\\](knnlab-[0-9a-f]{8})(?=[/\\]|$)")


@dataclass(frozen=True)
class Address:
    """A store's URI. `shown` is the form that may be printed."""

    uri: str = field(repr=False)
    shown: str
    file: Path | None = None  # of an SQLite store
    secrets: tuple[str, ...] = field(default=(), repr=False)
    role: str = "tracking store"
    option: str = "--tracking-uri"  # how the user names another

    @property
    def client_uri(self) -> str:
        """MLflow keeps one connection pool for each URI. With this, knnlab's is not the user's."""
        if not self.file:
            return self.uri
        url = make_url(self.uri).update_query_dict({"timeout": str(LOCK_WAIT)})
        return url.render_as_string()

    @property
    def shareable(self) -> str:
        """The URI without its user and secrets, for a command that others may read."""
        return embedded(self.file).uri if self.file else self.shown

    @property
    def home(self) -> Path:
        """The folder that holds `mlruns/`, and from which specs' paths are told."""
        return self.file.parent if self.file else Path.cwd()

    @property
    def scheme(self) -> str:
        return _scheme(self.uri)

    @property
    def is_server(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def is_database(self) -> bool:
        return self.scheme in _DATABASES

    @property
    def site(self) -> str | None:
        """Where its UI is, or will be once `knnlab ui` runs."""
        if self.is_database:
            return f"http://127.0.0.1:{UI_PORT}"
        return self.shown if self.is_server else None

    def new_location(self) -> str | None:
        """A place for an experiment's files, named so that it is known again after a move."""
        if not self.file:
            return None
        return folder_uri(self.home / "mlruns" / f"knnlab-{uuid.uuid4().hex[:8]}")

    def present_location(self, location: str) -> str:
        """Where files that the store remembers at `location` are now."""
        if not self.file or not (own := _OWN_LOCATION.match(location)):
            return location
        beside, before = self.home / "mlruns" / own[1], local_folder(own[0])
        left_behind = not beside.exists() and before and before.exists()
        return location if left_behind else folder_uri(beside) + location[own.end() :]

    def scrub(self, text: str) -> str:
        """`text` without the URI's user and secrets."""
        text = re.sub(r"://[^/\s]*@", "://", text)
        for secret in self.secrets:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
        return text


def locate(uri: str | None) -> Address:
    """`uri`, or else the one that the user gave MLflow, or else `mlflow.db` in this folder."""
    with quietly():  # or another thread's store would pass for the user's
        if not uri and not mlflow.is_tracking_uri_set():
            return embedded(Path("mlflow.db"))
        return _checked(uri or mlflow.get_tracking_uri(), "tracking URI")


def locate_registry() -> Address | None:
    """The model registry, if the user gave MLflow one apart from the tracking store."""
    option = "MLFLOW_REGISTRY_URI"  # `mlflow.set_registry_uri` sets it too
    if not (uri := os.environ.get(option)):
        return None
    return replace(_checked(uri, "registry URI"), role="model registry", option=option)


def folder_uri(folder: PurePath) -> str:
    """A folder as an artifact location. MLflow takes a Windows share only as a plain path."""
    return str(folder) if folder.drive.startswith("\\\\") else folder.as_uri()


def local_folder(location: str) -> Path | None:
    """The path that an artifact location stands for, unless it is remote."""
    if location.startswith("file:"):
        return Path(url2pathname(urlsplit(location).path))
    return Path(location) if Path(location).is_absolute() else None


def _checked(uri: str, name: str) -> Address:
    uri = uri.strip()
    scheme = _scheme(uri)
    if scheme == "file" or ("://" not in uri and not scheme.startswith("databricks")):
        raise UserError(
            f"the {name} names no database or server, and MLflow has retired its plain "
            "folders. Write it as sqlite:///path/mlflow.db or http://host:5000."
        )
    try:
        return _parse(uri, scheme)
    except UserError:
        raise
    except (ValueError, ArgumentError):
        raise UserError(
            f"the {name} is malformed. Write it as sqlite:///path/mlflow.db or "
            "http://host:5000, and percent-encode any / ? # or @ in a password."
        ) from None


def embedded(file: Path, url: URL | None = None) -> Address:
    """The address of an SQLite store."""
    file = user_path(file).resolve()
    uri = (url or URL.create("sqlite")).set(database=str(file)).render_as_string()
    if make_url(uri).database != str(file):
        raise UserError(
            f"SQLAlchemy before 2.1 cannot open {file}, since its path holds a `?`. "
            "Upgrade SQLAlchemy, or give another store with --tracking-uri."
        )
    return Address(uri, str(file), file)


def _parse(uri: str, scheme: str) -> Address:
    if scheme in _DATABASES:
        url = make_url(uri)
        if "@" in (url.host or "") or (scheme == "sqlite" and url.database in (None, "")):
            raise ValueError
        if scheme == "sqlite":
            return embedded(Path(str(url.database)), url)
        shown = URL.create(url.drivername, None, None, url.host, url.port, url.database)
        return Address(uri, str(shown), None, _secrets(url.password, uri))
    parts = urlsplit(uri)
    if scheme in ("http", "https") and (parts.port == 0 or not parts.hostname):
        raise ValueError
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="")
    return Address(uri, bare.geturl().rstrip("/"), None, _secrets(parts.password, uri))


def _secrets(password: str | None, uri: str) -> tuple[str, ...]:
    options = parse_qsl(uri.partition("?")[2])
    given = [password, *(v for k, v in options if re.search("(?i)pass|pwd|token|secret|odbc", k))]
    return tuple({form for secret in given if secret for form in (secret, unquote(secret))})


def _scheme(uri: str) -> str:
    return re.split("[:+]", uri, maxsplit=1)[0].lower()
