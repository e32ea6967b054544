"""What stays in the working folder: results that no store has yet, and a remote store's reports."""

import json
from contextlib import suppress
from pathlib import Path

from knnlab.data.write import whole_file
from knnlab.errors import UserError
from knnlab.sweep.score import Outcome


class Kept:
    def __init__(self, home: Path) -> None:
        self.folder = home / ".knnlab"

    def prepare(self) -> None:
        try:
            self.folder.mkdir(exist_ok=True)
        except OSError as error:
            raise UserError(
                f"cannot make {self.folder}, for the report and for results that the tracking "
                f"store misses: {error.strerror}. Run from a folder that you can write to."
            ) from None
        self._write(".gitignore", "*\n")

    def put(self, key: str, outcome: Outcome) -> bool:
        """Whether it could be kept."""
        with suppress(UserError):
            self.prepare()
            self._write(f"{key}.json", json.dumps(outcome.to_plain()))
            return True
        return False

    def get(self, key: str, index: int) -> Outcome | None:
        with suppress(OSError, ValueError):
            return Outcome.from_plain(index, json.loads((self.folder / f"{key}.json").read_bytes()))
        return None

    def drop(self, key: str) -> None:
        with suppress(OSError):
            (self.folder / f"{key}.json").unlink()

    def report(self, sweep: str, page: str) -> str | None:
        with suppress(UserError):
            self.prepare()
            return str(self._write(f"report-{sweep}.html", page))
        return None

    def _write(self, name: str, text: str) -> Path:
        with whole_file(self.folder / name) as file:
            file.write(text.encode())
        return self.folder / name
