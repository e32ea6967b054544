"""A matrix product that gives a row the same bits in any batch, which BLAS does not."""

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.compiled import compiled
from knnlab.search.machine.threads import spread

BLOCK = 64  # rows turned into columns, so that vectors are full however narrow the matrix


def project(rows: Array, matrix: Array) -> Array:
    """`rows @ matrix` in float64, each sum taken in column order."""
    rows, matrix = (np.require(x, np.float64, ["C", "W", "A"]) for x in (rows, matrix))
    if rows.ndim != 2 or matrix.ndim != 2 or rows.shape[1] != len(matrix):
        raise ValueError(f"cannot multiply shapes {rows.shape} and {matrix.shape}")
    out = np.empty((len(rows), matrix.shape[1]))
    least = 1 + 1_000_000 // (1 + matrix.size)
    spread(lambda i, j: _multiply(rows[i:j], matrix, out[i:j]), len(rows), least=least)
    return out


@compiled
def _multiply(rows: Array, matrix: Array, out: Array) -> None:
    inner, width = matrix.shape
    columns, sums = np.zeros((inner, BLOCK)), np.empty(BLOCK)
    for start in range(0, len(rows), BLOCK):
        block, done = rows[start : start + BLOCK], out[start : start + BLOCK]
        for i in range(len(block)):
            for c in range(inner):
                columns[c, i] = block[i, c]
        for j in range(width):
            for i in range(BLOCK):
                sums[i] = 0
            for c in range(inner):
                weight = matrix[c, j]
                for i in range(BLOCK):
                    sums[i] += weight * columns[c, i]
            for i in range(len(block)):
                done[i, j] = sums[i]
