"""Turn whatever MLflow, a database or an artifact store raises into one plain sentence."""

import gc
import re
import sqlite3
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import mlflow
import requests
from mlflow.exceptions import RestException

from knnlab.errors import PluginError, UserError
from knnlab.tracking.address import Address

_HTTP_CAUSES = {
    401: "it refuses these credentials with HTTP 401",
    403: "it does not allow this user to do that (HTTP 403)",
}


class StoreError(UserError):
    """The store could not be reached, read or written. `status` is a server's HTTP status."""

    def __init__(self, address: Address, cause: str, status: int | None = None) -> None:
        super().__init__(
            f"cannot use the {address.role} {address.shown}: {cause}. "
            f"Mend that, or give another with {address.option}."
        )
        self.cause, self.status = cause, status


@contextmanager
def translate_errors(address: Address) -> Iterator[None]:
    """Raise a `StoreError` for any failure, since each artifact store has its own exceptions."""
    try:
        yield
    except (UserError, PluginError):
        raise
    except KeyboardInterrupt as error:
        # The interrupted statement's cursor locks an SQLite store for as long as it is held.
        traceback.clear_frames(error.__traceback__)
        gc.collect()
        raise
    except Exception as error:
        status = _http_status(error)
        raise StoreError(address, address.scrub(_cause(error, status)), status) from None


def _http_status(error: Exception) -> int | None:
    if isinstance(error, RestException):
        return int(error.get_http_status_code())
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code
    found = re.search(r"(?:error code|too many) (\d{3})\b", str(error))
    return int(found[1]) if found else None


def _cause(error: BaseException, status: int | None) -> str:
    """The innermost reason that a person can act on."""
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    for link in reversed(chain):
        if isinstance(link, TimeoutError | requests.Timeout):
            return "it does not answer"
        if isinstance(link, OSError) and isinstance(link.strerror, str):
            return link.strerror.lower() + (f" ({link.filename})" if link.filename else "")
        if isinstance(link, sqlite3.Error):
            return str(link)
        if isinstance(link, ImportError) and link.name == "sqlalchemy.pool":
            return f"MLflow {mlflow.__version__} needs SQLAlchemy below 2.1, or an upgrade"
    if status in _HTTP_CAUSES:
        return _HTTP_CAUSES[status]
    if status and not isinstance(error, RestException):  # whose text is the server's own
        return f"it answers with HTTP {status}"
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
