"""Fit an encoder to each feature of a training fold, and turn rows into one float matrix."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset, Rows
from knnlab.errors import PluginError, UserError
from knnlab.io.column import Column
from knnlab.pipeline.config import Rules
from knnlab.pipeline.vectors import MAX_CELLS, EachComponent, Encoded, as_matrix
from knnlab.plugins import returns
from knnlab.plugins.plugin import Step
from knnlab.plugins.scaled import Scaled

MAX_WIDTH = 20_000
_BLOCK = 1 << 16  # cells encoded at a time, so that columns meet in the cache


class _ColumnEncoder:
    """One feature's fitted encoder, with what fills its gaps."""

    def __init__(
        self, column: Column, train: Array, step: Step, stored: Any, rules: Rules, **context: Any
    ) -> None:
        self.step, self._column, self._train = step, column, train
        self.is_vector = column.kind == "vector"
        self.as_text = column.coded or step.plugin.accepts in ("categorical", "text")
        self.leaves_vectors = self.is_vector and step.plugin.changes_nothing
        self.encode = self._fit(rules, context) if stored is None else stored
        self.is_scaled = isinstance(self.encode, Scaled) and not (self.as_text or self.is_vector)

    def _fit(self, rules: Rules, context: Mapping[str, Any]) -> Any:
        column = self._column
        values, picks = self._given(column, self._train[:1] if self.leaves_vectors else self._train)
        if self.is_vector and self.step.plugin.accepts == "numeric":
            return EachComponent([self._fit_to(part, rules, context) for part in values.T])
        return self._fit_to(values[picks], rules, context)

    def _fit_to(self, values: Array, rules: Rules, context: Mapping[str, Any]) -> Any:
        column = self._column
        if values.ndim == 1 and not self.as_text and _is_constant(values, rules.rounding):
            values = np.full_like(values, values[0])
        levels = column.levels if column.ordered else ()
        try:
            encode = self.step(values, levels=levels, seed=rules.seed, **context)
        except UserError as error:
            raise UserError(f"column {column.name!r}: {error}") from None
        return returns.function(self.step, encode)

    def __call__(self, column: Column, positions: Array) -> Array:
        """(rows,) or (rows, width)."""
        values, picks = self._given(column, positions)
        encoded = self.step.guard(self.encode, values)
        return returns.shaped(self.step, encoded, (len(values),), (len(values), None))[picks]

    @cached_property
    def median(self) -> float:
        """What fills a gap: the training median, or 0 for a column with no value at all."""
        values = self._column.values[self._train]
        present = values[~np.isnan(values)]
        return float(np.median(present)) if len(present) else 0.0

    def _given(self, column: Column, positions: Array) -> tuple[Array, Array | slice]:
        """The values for the encoder, and which of them each row has. No text is repeated."""
        if self.is_vector:
            return as_matrix(column.values.view(positions)), slice(None)
        values = column.values.take(positions)
        if column.coded:
            occurs = np.zeros(len(column.levels) + 1, bool)
            occurs[values] = True  # -1, for missing, is the last
            texts = [column.levels[code] for code in np.flatnonzero(occurs[:-1]).tolist()]
            if occurs[-1]:
                texts.append("")
            return np.array(texts, object), (occurs.cumsum() - 1)[values]
        if self.as_text:
            numbers, picks = np.unique(values, return_inverse=True)
            return np.array(["" if np.isnan(n) else f"{n:.15g}" for n in numbers], object), picks
        gaps = np.isnan(values)
        return np.where(gaps, self.median, values) if gaps.any() else values, slice(None)


class Encoding:
    """The encoders of one training fold. `columns` names the feature behind each encoded column."""

    def __init__(
        self,
        data: Dataset,
        train: Array,
        targets: Array,
        steps: Mapping[str, Step],
        rules: Rules,
        stored: Mapping[str, Any] | None = None,
    ) -> None:
        """`targets` are those of the rows `train`. `stored` is what `stages` gave before."""
        context = {"targets": returns.read_only(targets), "labels": data.labels}
        self._names = [f"encoder {column.name}" for column in data.features]
        known = [(stored or {}).get(name) for name in self._names]
        with np.errstate(all="ignore"):
            self._fitted = [
                _ColumnEncoder(column, train, steps[column.name], encode, rules, **context)
                for column, encode in zip(data.features, known, strict=True)
            ]
            scalings = {i: f.encode for i, f in enumerate(self._fitted) if f.is_scaled}
            widths = [
                1 if i in scalings else self._piece(data, i, train[:1]).size
                for i in range(len(data.features))
            ]
        self._scaled = list(scalings)
        self._others = [(i, f) for i, f in enumerate(self._fitted) if i not in scalings]
        self._centres = np.array([[scaling.centre] for scaling in scalings.values()], float)
        self._scales = np.array([[scaling.scale] for scaling in scalings.values()], float)
        self._starts = np.cumsum([0, *widths]).tolist()
        self._scaled_at = np.array([self._starts[index] for index in scalings], int)
        names = [column.name for column in data.features]
        self._is_lone_vector = len(names) == 1 and self._fitted[0].leaves_vectors
        cells = 0 if self._is_lone_vector else sum(widths) * len(data)
        if sum(widths) > MAX_WIDTH or cells > MAX_CELLS:
            raise UserError(
                f"{len(data):,} rows encode to {sum(widths):,} columns, and the limits are "
                f"{MAX_WIDTH:,} columns and {MAX_CELLS:,} cells. Drop some: "
                f"{names[np.argmax(widths)]!r} alone makes {max(widths):,}."
            )
        self.columns = tuple(name for name, n in zip(names, widths, strict=True) for _ in range(n))

    def stages(self) -> dict[str, Any]:
        """What each feature's encoder returned."""
        return {name: f.encode for name, f in zip(self._names, self._fitted, strict=True)}

    def __call__(self, data: Rows, positions: Array) -> Encoded:
        if self._is_lone_vector:
            view: Encoded = data.features[0].values.view(positions)
            return view
        matrix = np.empty((len(positions), len(self.columns)))
        rows = max(_BLOCK // len(self.columns), 1024)
        with np.errstate(all="ignore"):
            for start in range(0, len(positions), rows):
                block = positions[start : start + rows]
                matrix[start : start + rows] = self._block(data, block).T
        return matrix

    def _block(self, data: Rows, positions: Array) -> Array:
        block = np.empty((len(self.columns), len(positions)))
        if self._scaled:
            block[self._scaled_at] = self._scaled_block(data, positions)
        for index, fitted in self._others:
            piece = self._piece(data, index, positions)
            start, stop = self._starts[index : index + 2]
            if piece.size != (stop - start) * len(positions):
                raise PluginError(f"{fitted.step.plugin} must give every row the same width.")
            block[start:stop] = piece.T
        if np.count_nonzero(np.isfinite(block)) < block.size:  # quicker than `all` on one row
            encoded, row = np.argwhere(~np.isfinite(block))[0]
            step = self._fitted[np.searchsorted(self._starts, encoded, "right") - 1].step
            raise PluginError(
                f"{step.plugin} returned {block[encoded, row]} for column "
                f"{self.columns[encoded]!r} at {data.where(positions[row])}."
            )
        return block

    def _scaled_block(self, data: Rows, positions: Array) -> Array:
        """Encode all `Scaled` columns at once. A call for each would slow a one-row query."""
        block = np.array([data.features[index].values[positions] for index in self._scaled])
        gaps = np.isnan(block)
        if np.count_nonzero(gaps):
            for place in np.flatnonzero(gaps.any(axis=1)):
                block[place, gaps[place]] = self._fitted[self._scaled[place]].median
        block -= self._centres
        block /= self._scales
        return block

    def _piece(self, data: Rows, index: int, positions: Array) -> Array:
        column, fitted = data.features[index], self._fitted[index]
        try:
            return fitted(column, positions)
        except UserError as error:
            raise _first_refusal(fitted, data, column) or error from None


def _is_constant(values: Array, rounding: float) -> bool:
    """Whether the values differ only as 0.3 and 0.1 + 0.2 do. Scaling would blow that up."""
    tolerance = rounding * abs(values[0])
    return bool(abs(values[-1] - values[0]) <= tolerance and np.ptp(values) <= tolerance)


def _first_refusal(fitted: _ColumnEncoder, data: Rows, column: Column) -> UserError | None:
    """Find, by halving, the earliest line of the file whose value the encoder refuses."""

    def refusal(positions: Array) -> UserError | None:
        try:
            fitted(column, positions)
        except UserError as error:
            return error
        return None

    suspects = np.argsort(data.rows)
    while len(suspects) > 1:
        early, late = np.array_split(suspects, 2)
        suspects = early if refusal(early) else late
    error = refusal(suspects)
    return error and UserError(f"{data.where(suspects[0])}: column {column.name!r}: {error}")
