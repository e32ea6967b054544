"""The error of kriging within patches of near rows, and its gradient in the space that they lie in.

Let K be a patch's covariances, as in kriging.py at a smoothness of 0, and P its inverse with the
unknown mean projected out. Kriging row i from all the others then misses by (P y)ᵢ / Pᵢᵢ (Dubrule's
formula), so one inverse gives every row's leave-one-out error.

A name such as `by_table` is the error's slope in `table`.
A patch is held as (columns, rows) in float32, so that the inner loops run along its rows.
"""

import numpy as np

from knnlab import Array, compiled

ONE = np.float32(1)
BLUR = np.float32(1e-3)  # keeps the slope of a distance finite at 0


@compiled
def slopes(
    patches: Array,
    cells: tuple[Array, Array],
    targets: Array,
    table: Array,
    matrix: Array,
    noise: float,
) -> tuple[Array, Array, float]:
    """The slopes of the logarithm of the patches' error: in `table`, in the matrix, and in `noise`.

    A row lies at its cells' values in `table`, times `matrix` unless that is empty. The slope in
    the matrix is that in a further one, at the identity.
    """
    slots, fractions = cells
    by_table, by_matrix = np.zeros(len(table)), np.zeros(matrix.shape, np.float32)
    by_noise, total, transposed = 0.0, 0.01, matrix.T.copy()  # a perfect fit ends the descent
    for patch in patches:
        points, own = _gather(patch, cells, table, targets)
        if not own.any():  # equal targets are predicted exactly
            continue
        if len(matrix):
            points = product(transposed, points)
        covariances, by_square = _covariances(points, noise)
        error, by_covariance = _error(_precision(covariances), own)
        total += error
        for i in range(len(patch)):
            by_noise += by_covariance[i, i]
        by_points = product(points, _laplacian(by_square, by_covariance))
        if len(matrix):
            _add(by_matrix, product(points, by_points.T.copy()))
            by_points = product(matrix, by_points)
        for i, row in enumerate(patch):
            for c in range(len(points)):
                passed_on = by_points[c, i] * fractions[row, c]
                by_table[slots[row, c]] += by_points[c, i] - passed_on
                by_table[slots[row, c] + np.uint32(1)] += passed_on
    return by_table / total, by_matrix / total, by_noise / total


@compiled
def _gather(
    patch: Array, cells: tuple[Array, Array], table: Array, targets: Array
) -> tuple[Array, Array]:
    """The rows' places and targets, each less the first row's, which spares float32's digits."""
    slots, fractions = cells
    points = np.empty((slots.shape[1], len(patch)), np.float32)
    own, origin = np.empty((targets.shape[1], len(patch)), np.float32), np.empty(len(points))
    for i, row in enumerate(patch):
        for c in range(len(points)):
            low, high = table[slots[row, c]], table[slots[row, c] + np.uint32(1)]
            place = low + fractions[row, c] * (high - low)
            if i == 0:
                origin[c] = place
            points[c, i] = place - origin[c]
        for c in range(len(own)):
            own[c, i] = targets[row, c] - targets[patch[0], c]
    return points, own


@compiled
def _covariances(points: Array, noise: float) -> tuple[Array, Array]:
    """K, and the slope of each entry in the squared distance."""
    width, size = points.shape
    values, by_square = np.zeros((size, size), np.float32), np.empty((size, size), np.float32)
    for i in range(size):
        for c in range(0, width - 1, 2):
            first, second = points[c, i], points[c + 1, i]
            for j in range(size):
                x, y = points[c, j] - first, points[c + 1, j] - second
                values[i, j] += x * x + y * y
        if width % 2:
            last = points[width - 1, i]
            for j in range(size):
                values[i, j] += (points[width - 1, j] - last) * (points[width - 1, j] - last)
        for j in range(size):
            distance = np.sqrt(values[i, j])
            values[i, j] = ONE / (ONE + distance)
            by_square[i, j] = -values[i, j] * values[i, j] / (distance + distance + BLUR)
        values[i, i] += noise
    return values, by_square


@compiled
def _laplacian(by_square: Array, by_covariance: Array) -> Array:
    """The matrix that sums each pair's pull on its two rows. It overwrites `by_square`."""
    size = len(by_square)
    for i in range(size):
        by_square[i, i] = 0
        for j in range(size):
            by_square[i, j] *= np.float32(-4) * by_covariance[i, j]
    sums = product(np.ones((1, size), np.float32), by_square)[0]
    for i in range(size):
        by_square[i, i] = -sums[i]
    return by_square


@compiled
def _add(total: Array, more: Array) -> None:
    for i in range(len(total)):
        for j in range(len(total)):
            total[i, j] += more[i, j]


@compiled
def _precision(matrix: Array) -> Array:
    """P, by Gauss-Jordan elimination in place. K is positive definite, so it needs no pivoting."""
    size = len(matrix)
    pivot, factors = np.empty(size, np.float32), np.empty(size, np.float32)
    for k in range(size):
        scale = ONE / matrix[k, k]
        for i in range(size):
            pivot[i] = matrix[k, i] * scale
        for i in range(size):
            factors[i], matrix[i, k] = matrix[i, k], 0
        pivot[k] = scale
        for i in range(size):
            factor = factors[i]
            for j in range(size):
                matrix[i, j] -= factor * pivot[j]
        for j in range(size):
            matrix[k, j] = pivot[j]
    sums = product(np.ones((1, size), np.float32), matrix)[0]
    total = sums.sum()
    for i in range(size):
        share = sums[i] / total
        for j in range(size):
            matrix[i, j] -= share * sums[j]
    return matrix


@compiled
def _error(precision: Array, targets: Array) -> tuple[float, Array]:
    """The sum of squared leave-one-out errors, and its slope in K."""
    outputs, size = targets.shape
    pulls = product(targets, precision)  # P y
    leverages, weighted = np.empty((outputs, size), np.float32), np.empty_like(precision)
    error = np.float32(0)
    for i in range(size):
        square = np.float32(0)
        for c in range(outputs):
            miss = pulls[c, i] / precision[i, i]
            square += miss * miss
            leverages[c, i] = miss / precision[i, i]
        error += square
        factor = (square + square) / precision[i, i]
        for j in range(size):
            weighted[i, j] = factor * precision[i, j]
    by_covariance, echoes = product(precision, weighted), product(leverages, precision)
    for i in range(size):
        for c in range(outputs):
            pull, echo = pulls[c, i], echoes[c, i]
            for j in range(size):
                by_covariance[i, j] -= pull * echoes[c, j] + echo * pulls[c, j]
    return float(error), by_covariance


@compiled
def product(left: Array, right: Array) -> Array:
    """`left @ right` in float32, summed in a fixed order."""
    depth, width = right.shape
    out = np.zeros((len(left), width), np.float32)
    for i in range(len(left)):
        for k in range(0, depth - 3, 4):  # four terms for each load and store of `out`
            w, x, y, z = left[i, k], left[i, k + 1], left[i, k + 2], left[i, k + 3]
            for j in range(width):
                pair = w * right[k, j] + x * right[k + 1, j]
                out[i, j] += pair + (y * right[k + 2, j] + z * right[k + 3, j])
        for k in range(depth - depth % 4, depth):
            w = left[i, k]
            for j in range(width):
                out[i, j] += w * right[k, j]
    return out
