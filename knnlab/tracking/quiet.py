"""Keep MLflow private, silent and quicker to give up, for knnlab's own calls only."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_ALWAYS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_UV_AUTO_DETECT": "false",  # or a model takes the working folder's pyproject.toml along
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # or a database stays open after it is deleted
}
# Retries come after 0, 2 and 4 seconds. With MLflow's own values they take four minutes.
_UNLESS_SET = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": "0",
}
_one_thread = threading.RLock()  # MLflow reads its settings from the environment, which all share


@contextmanager
def quietly(**settings: str | None) -> Iterator[None]:
    """Apply these and knnlab's standing settings inside the block, and put the user's back."""
    with _one_thread:
        defaults = {name: os.environ.get(name, value) for name, value in _UNLESS_SET.items()}
        wanted = {**defaults, **_ALWAYS, **settings}
        before = {name: os.environ.get(name) for name in wanted}
        logger = logging.getLogger("mlflow")
        level = logger.level
        migrations = logging.getLogger("alembic.runtime.migration")
        silence = logging.Filter("nothing")  # a level will not do: older MLflows reset it
        try:
            _set_environment(wanted)
            migrations.addFilter(silence)
            if level:  # it has none until MLflow's import gives it one
                logger.setLevel(logging.CRITICAL)
            yield
        finally:
            migrations.removeFilter(silence)
            if level:
                logger.setLevel(level)
            _set_environment(before)


def _set_environment(settings: Mapping[str, str | None]) -> None:
    for name, value in settings.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
