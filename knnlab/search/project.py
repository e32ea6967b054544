"""A matrix product that gives a row the same bits in any batch, which BLAS does not."""

import numpy as np

from knnlab.arrays import Array
from knnlab.plugins.returns import read_only
from knnlab.search.machine.compiled import late_import


def project(rows: Array, matrix: Array) -> Array:
    """`rows @ matrix` in float64, each sum taken in column order."""
    rows, matrix = np.require(rows, np.float64, ["C", "A"]), np.asarray(matrix, np.float64)
    if rows.ndim != 2 or matrix.ndim != 2 or rows.shape[1] != len(matrix):
        raise ValueError(f"cannot multiply shapes {rows.shape} and {matrix.shape}")
    products = late_import("knnlab.search.machine.products")
    return np.asarray(products.multiply(read_only(rows), matrix))
