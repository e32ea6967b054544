"""All that was guessed about the training table, by which test files and new rows are read."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from knnlab.errors import UserError, count, listing, suggest
from knnlab.io.categories import read_ids
from knnlab.io.column import Column
from knnlab.io.header import Layout
from knnlab.io.infer import read_known
from knnlab.io.load import by_suffix, is_path, load_parts, load_table
from knnlab.io.shorthand import as_table
from knnlab.io.table import IN_MEMORY, Table, name_key
from knnlab.notices import collecting, notice
from knnlab.plugins.plugin import Step
from knnlab.plugins.registry import Registry

Read = tuple[Table, list[Column]]  # a later table, and its counterpart of each training feature

_CHUNK_ROWS = 1 << 16
_CHUNK_VALUES = 1 << 22
_CUTS = frozenset({"skip", "footer"})  # loader options that take rows off a file


@dataclass(frozen=True, eq=False)
class Schema:
    """The training table's layout, and its columns without their rows."""

    name: str
    width: int
    separator: str | None
    positions: Mapping[str, int]  # of the columns below, for later tables that have no header
    features: tuple[Column, ...]
    target: Column | None = None
    id: str | None = None  # the column that names the rows
    units: tuple[str, ...] = ()  # the words of a row of units under the header
    split_by: Column | None = None  # the splitter's column

    @classmethod
    def of(
        cls,
        table: Table,
        features: Sequence[Column],
        target: Column | None = None,
        ids: Column | None = None,
        split_by: Column | None = None,
    ) -> "Schema":
        used = [column.name for column in (*features, target, ids, split_by) if column]
        return cls(
            table.name,
            len(table.names),
            table.options.separator,
            {name: table.positions[name] for name in used},
            tuple(column.without_rows() for column in features),
            target.without_rows() if target else None,
            ids.name if ids else None,
            tuple(table.units),
            split_by.without_rows() if split_by else None,
        )

    def read(
        self, source: Any, registry: Registry, loader: Step | None, override: Step | None = None
    ) -> Read:
        """Read new rows, and leave none out by a guess.

        `source` is a path, a dict of paths, a frame, an array, or one row as a dict or a pandas
        Series. `loader` is the spec's. `override` is one that the user names for these rows.
        """
        source = as_table(source, self.features)
        if override:
            return self._read(source, registry, override, self._to_predict)
        if is_path(source):
            loader = self._loader_for(Path(source), registry, loader)
        return self._read_uncut(source, registry, loader, self._to_predict, _CUTS)

    def read_chunks(
        self,
        source: Any,
        registry: Registry,
        loader: Step | None,
        override: Step | None = None,
        rows: int | None = None,
    ) -> Iterator[Read]:
        """As `read`, in one or more chunks of at most `rows` rows; by default a few megabytes.

        A file is never held whole if its loader yields it in parts. Each chunk's table has the
        number of its `first_row`, and the same columns.
        """
        source = as_table(source, self.features)
        step = override
        if is_path(source) and not override:
            step = self._loader_for(Path(source), registry, loader)
        if not is_path(source) or (step and not override and _CUTS & step.given.keys()):
            table, features = self.read(source, registry, loader, override)
            for start, stop in self._chunks(table, rows):
                yield table.part(start, stop), [c.take(slice(start, stop)) for c in features]
            return
        schema = self
        for part in load_parts(Path(source), registry, step, self._to_predict):
            for start, stop in self._chunks(part, rows):
                table = part.part(start, stop)
                features = schema._match(table, schema.features, self._find(table, self._names))
                schema = schema._settled_by(table, features)
                yield table, features

    def read_test(self, source: Any, registry: Registry, loader: Step | None) -> Read:
        """Read a test table, for which the spec's loader holds whatever its suffix."""
        layout = replace(self._to_predict, keep_rows=False)
        return self._read_uncut(as_table(source, self.features), registry, loader, layout, {"skip"})

    def read_target(self, table: Table) -> Column | None:
        """The target of a later table, if it has one."""
        return self._read_optional(table, self.target)

    def read_split_by(self, table: Table) -> Column | None:
        """The splitter's column in a later table, if it has one that can be read."""
        with collecting(), suppress(UserError):
            return self._read_optional(table, self.split_by)
        return None

    def read_ids(self, table: Table) -> Column | None:
        """The names of a later table's rows, if it has them."""
        if self.id is None or (index := self._find_optional(table, self.id)) is None:
            return None
        return read_ids(table, index, self.id)

    def _read_optional(self, table: Table, known: Column | None) -> Column | None:
        if known is None or (index := self._find_optional(table, known.name)) is None:
            return None
        return self._match(table, [known], [index])[0]

    def _read(self, source: Any, registry: Registry, loader: Step | None, layout: Layout) -> Read:
        table = load_table(source, registry, loader, layout)
        return table, self._match(table, self.features, self._find(table, self._names))

    def _read_uncut(
        self, source: Any, registry: Registry, loader: Step | None, layout: Layout, cuts: Set[str]
    ) -> Read:
        """The options `cuts` took rows off the training file, so use them only if need be."""
        if loader is None or not (cuts := cuts & loader.given.keys()):
            return self._read(source, registry, loader, layout)
        defaults = {option: loader.plugin.parameters[option].default for option in cuts}
        uncut = replace(loader, options={**loader.options, **defaults})
        try:
            with collecting() as notices:
                table, features = self._read(source, registry, uncut, layout)
        except UserError as error:
            try:
                with collecting() as notices:
                    table, features = self._read(source, registry, loader, layout)
            except UserError:
                raise error from None
            # Cutting a header away must not turn matching by name into matching by position.
            if not table.named and self._has_names:
                raise
        for text in notices:
            notice(text)
        return table, features

    def _loader_for(self, path: Path, registry: Registry, loader: Step | None) -> Step | None:
        """The spec's loader reads files of the training file's kind. Others go by their suffix."""
        if loader is None:
            return None
        trained, usual = Path(self.name), by_suffix(path, registry)
        same_suffix = path.suffix.lower() == trained.suffix.lower()
        same_kind = same_suffix and usual is by_suffix(trained, registry)
        return loader if same_kind or usual is loader.plugin else None

    def _chunks(self, table: Table, rows: int | None) -> Iterator[tuple[int, int]]:
        vectors = sum(c.values.shape[1] for c in self.features if c.kind == "vector")
        rows = rows or int(np.clip(_CHUNK_VALUES // (len(table.names) + vectors), 1, _CHUNK_ROWS))
        return ((start, start + rows) for start in range(0, max(1, len(table)), rows))

    def _settled_by(self, chunk: Table, features: list[Column]) -> "Schema":
        """The schema for the chunks after this one, which must keep to the notation it showed."""
        settled = []
        for known, column in zip(self.features, features, strict=True):
            for option in "dates", "decimal":
                before, now = getattr(known.notation, option), getattr(column.notation, option)
                if chunk.first_row and before and now != before:
                    raise UserError(
                        f"{chunk.where(0)}: from here on, column {known.name!r} is written with "
                        f"`{option}: {now!r}`, but earlier rows were read with {before!r}. "
                        f"Set the loader option `{option}`."
                    )
            settled.append(replace(known, notation=column.notation))
        return replace(self, features=tuple(settled), separator=chunk.options.separator)

    def _match(self, table: Table, known: Sequence[Column], indices: Sequence[int]) -> list[Column]:
        pairs = list(zip(known, indices, strict=True))
        table.take_decimal_mark_from(index for column, index in pairs if column.kind == "number")
        if table.options.separator != self.separator:  # so its decimal mark may differ too
            pairs = [(self._noted_for(table, column), index) for column, index in pairs]
        return [read_known(table, index, column) for column, index in pairs]

    def _noted_for(self, table: Table, column: Column) -> Column:
        """The column without its decimal mark, unless that is a point and `table` is no file."""
        if table.options is IN_MEMORY and column.notation.decimal == ".":
            return column
        return self._unmarked.get(column.name, column)

    def _find(self, table: Table, names: list[str]) -> Sequence[int]:
        """Where `table` has each of the training columns `names`."""
        if table.named and (self._has_names or any(map(_is_numbered, table.names))):
            return _by_name(table, names)
        if table.named:
            notice(
                f"{table.name}: its columns are matched by position, "
                "as the training ones had no names."
            )
        width = len(table.names)
        if width == self.width:
            return [self.positions[name] for name in names]
        if width == len(names):
            return range(width)
        whole = f", or all {self.width} of the training table" if self.width > len(names) else ""
        raise UserError(
            f"{table.name} has {count(width, 'column')}, to be matched by position. It needs the "
            f"{count(len(names), 'feature')} ({listing(names)}){whole}."
        )

    def _find_optional(self, table: Table, name: str) -> int | None:
        try:
            return self._find(table, [*self._names, name])[-1]
        except UserError:
            return None

    @cached_property
    def _to_predict(self) -> Layout:
        return Layout(self.features, self.width, self._has_names, self.units, keep_rows=True)

    @cached_property
    def _names(self) -> list[str]:
        return [column.name for column in self.features]

    @cached_property
    def _has_names(self) -> bool:
        return any(name != f"c{self.positions[name] + 1}" for name in self._names)

    @cached_property
    def _unmarked(self) -> dict[str, Column]:
        """The columns that have a decimal mark, without it."""
        columns = *self.features, self.target, self.split_by
        marked = [c for c in columns if c and c.notation.decimal]
        return {column.name: column.with_notation(decimal=None) for column in marked}


def _is_numbered(name: str) -> bool:
    return bool(re.fullmatch(r"c\d+", name, re.IGNORECASE))


def _by_name(table: Table, names: list[str]) -> list[int]:
    if all(name in table.positions for name in names):
        return [table.positions[name] for name in names]
    present = set(map(name_key, table.names))
    if lacking := [name for name in names if name_key(name) not in present]:
        raise UserError(_lacking(table, names, lacking))
    found: dict[str, str] = {}
    for name in names:
        own = table.find(name)
        if own != name and (own in names or own in found.values()):
            raise UserError(f"{table.name} has no column {name!r}, only {own!r}.")
        found[name] = own
    return [table.positions[found[name]] for name in names]


def _lacking(table: Table, needed: list[str], lacking: list[str]) -> str:
    """The message for absent columns. Only a column that has no use could be one of them."""
    first, *others = lacking
    sentences = [f"{table.name} has no column {first!r}, which training used."]
    used = set(map(name_key, needed))
    if spare := [name for name in table.names if name_key(name) not in used]:
        sentences.append(suggest(first, spare, otherwise="Its other columns are"))
    if others:
        sentences.append(f"It also lacks {listing(others)}.")
    return " ".join(sentences)
