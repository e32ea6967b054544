"""One seeded order of the rows that depends only on their content.

Folds and equal distances follow it, so a sorted or shuffled file gives the same scores.
"""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from knnlab.arrays import Array
from knnlab.io.column import Column, sort_levels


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
    if column.coded:
        # By rank, so that a class is the same whether it comes as a label or as its code.
        present = np.unique(column.values).tolist()
        ranked = sort_levels(column.levels[code] for code in present if code >= 0)
        ranks = {level: rank for rank, level in enumerate(ranked, 2)}
        return _scramble(
            np.array([*(ranks.get(level, 0) for level in column.levels), 1], np.uint64)
        )[column.values]
    values = column.values + 0.0  # makes -0.0 into 0.0
    values[np.isnan(values)] = np.inf  # NaN has many bit patterns, and no cell is infinite
    return _scramble(values.view(np.uint64))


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
