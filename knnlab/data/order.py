"""One seeded order of the rows that depends only on their content.

Folds and equal distances follow it, so a sorted or shuffled file gives the same scores.
"""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from knnlab.arrays import Array
from knnlab.io.column import Column, sort_levels
from knnlab.io.vectors import map_blocks

_LARGEST = np.float64(np.finfo(np.float32).max)


def fingerprints(columns: Sequence[Column]) -> Array:
    """A 64-bit hash of each row, whatever the names and the order of its columns."""
    rows = np.zeros(len(columns[0].values), np.uint64)
    seen: Counter[int] = Counter()
    for column in columns:
        cells = _cell_hashes(column)
        # A column is known by its values. Columns with the same values, as the axes of a grid
        # have, are told apart by a counter, or (1, 2) would hash as (2, 1) does.
        content = int(cells.sum())
        seen[content] += 1
        cells *= _hash(f"{content} {seen[content]}") | np.uint64(1)
        rows += cells
    return rows


def comparable_fingerprints(columns: Sequence[Column]) -> Array:
    """A hash of each row, equal for equal rows of a training table and of one read by it."""
    rows = np.zeros(len(columns[0].values), np.uint64)
    for index, column in enumerate(columns):
        if column.kind == "category":  # a later table keeps the training table's codes
            cells = _scramble(column.values.astype(np.uint64))
        else:
            cells = _cell_hashes(column)
        rows += cells * (_hash(str(index)) | np.uint64(1))
    return rows


def content(column: Column) -> Array:
    """What a digest of the column must cover besides its levels: for vectors, a hash of each."""
    return _cell_hashes(column) if column.kind == "vector" else np.asarray(column.values)


def seeded_order(hashes: Array, seed: int) -> Array:
    keys = _scramble(hashes + _hash(str(seed)))
    order = np.argsort(keys)
    repeats = keys[order[1:]] == keys[order[:-1]]
    if not repeats.any():
        return order
    # Identical rows are told apart by a counter, so that they do not clump.
    order = np.argsort(keys, kind="stable")
    place = np.arange(len(keys), dtype=np.uint64)
    counter = place - np.maximum.accumulate(place * np.append(True, ~repeats))
    return order[np.argsort(_scramble(keys[order] + counter))]


def _cell_hashes(column: Column) -> Array:
    if column.kind == "vector":
        view = column.values
        if "hashes" not in view.per_row:
            view.per_row["hashes"] = _vector_hashes(view.base)
        return np.asarray(view.per_row["hashes"][view.rows])
    if column.kind == "text":
        hashes = np.array([*map(_hash, column.levels), _hash("")])
        return np.asarray(hashes[column.values])
    if column.kind == "category":
        # By rank, so that a class is the same whether it comes as a label or as its code.
        present = np.unique(column.values).tolist()
        ranked = sort_levels(column.levels[code] for code in present if code >= 0)
        ranks = {level: rank for rank, level in enumerate(ranked, 2)}
        hashes = np.array([*(ranks.get(level, 0) for level in column.levels), 1], np.uint64)
        return np.asarray(_scramble(hashes)[column.values])
    values = column.values + 0.0  # makes -0.0 into 0.0
    values[np.isnan(values)] = np.inf  # NaN has many bit patterns, and no cell is infinite
    return _scramble(values.view(np.uint64))


def _vector_hashes(base: Array) -> Array:
    """A hash of each row's values, whichever dtype holds them.

    It is a sum of the row's 32-bit words, each times a fixed random factor. The words are those of
    the values as float32, and of what that rounding left over, which is zero for narrower dtypes.
    """
    width = base.shape[1]
    factors = _scramble(np.arange(1, 3 * width + 1, dtype=np.uint64))

    def hashed(block: Array) -> Array:
        rounded = np.clip(block, -_LARGEST, _LARGEST) if block.itemsize > 4 else block
        rounded = np.add(rounded, 0, dtype=np.float32, casting="unsafe")  # makes -0.0 into 0.0
        sums = np.einsum("ij,j->i", rounded.view(np.uint32), factors[:width])
        if not np.can_cast(block.dtype, np.float32):
            rest = block.astype(np.float64, copy=False) - rounded + 0.0
            sums += np.einsum("ij,j->i", rest.view(np.uint32), factors[width:])
        return np.asarray(sums)

    return _scramble(map_blocks(hashed, base))


def _hash(text: str) -> np.uint64:
    return np.uint64(int.from_bytes(blake2b(text.encode(), digest_size=8).digest()))


def _scramble(bits: Array) -> Array:
    """Spread every bit over the whole word, in place (the finaliser of SplitMix64)."""
    for start in range(0, len(bits), 1 << 15):  # a block stays in the cache
        block = bits[start : start + (1 << 15)]
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            block ^= block >> np.uint64(shift)
            block *= np.uint64(factor)
        block ^= block >> np.uint64(31)
    return bits
