"""Paths as users write them."""

import os
from pathlib import Path


def user_path(written: str | os.PathLike[str]) -> Path:
    """The path with `~` expanded. `Path.expanduser` would raise on a file such as `~draft.csv`."""
    return Path(os.path.expanduser(written))  # noqa: PTH111
