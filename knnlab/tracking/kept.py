"""What stays in the working folder: results that no store has yet, and a remote store's reports."""

import json
from contextlib import suppress
from pathlib import Path

from knnlab.errors import UserError
from knnlab.io.write import whole_file
from knnlab.tune.score import CVResult


class Kept:
    def __init__(self, home: Path) -> None:
        self.folder = home / ".knnlab"

    def prepare(self) -> None:
        try:
            self.folder.mkdir(exist_ok=True)
            (self.folder / ".gitignore").write_text("*\n")
        except OSError as error:
            raise UserError(
                f"cannot make {self.folder}, for the report and for results that the tracking "
                f"store misses: {error.strerror}. Run from a folder that you can write to."
            ) from None

    def write(self, name: str, text: str) -> str | None:
        """The file's path, or None if it could not be written."""
        with suppress(UserError):
            self.prepare()
            with whole_file(self.folder / name) as file:
                file.write(text.encode())
            return str(self.folder / name)
        return None

    def put(self, key: str, outcome: CVResult) -> str | None:
        return self.write(f"{key}.json", json.dumps(outcome.to_plain()))

    def get(self, key: str, index: int) -> CVResult | None:
        with suppress(OSError, ValueError):
            return CVResult.from_plain(
                index, json.loads((self.folder / f"{key}.json").read_bytes())
            )
        return None

    def drop(self, key: str) -> None:
        with suppress(OSError):
            (self.folder / f"{key}.json").unlink()
