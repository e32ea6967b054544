"""The plain scan: measure every pair. It needs no structure, so it serves any distance."""

import time

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.jit import kernel
from knnlab.search.machine.lanes import at
from knnlab.search.machine.threads import BRIEF, LONG, spread
from knnlab.search.methods.best import Best, Request, consider

HERTZ = 2e9
CACHED = 32_768  # values in a block of rows, which stays in the cache for all the queries


def pair_cost(width: int) -> int:
    """Cycles to measure a pair, roughly."""
    return 16 + width // 2


def search(request: Request, numbers: Array) -> None:
    """Answer the queries with these `numbers`."""
    size, width = request.reference.shape
    cost = size * pair_cost(width)
    if 0 < len(numbers) < 4 and cost > 4 * BRIEF and request.k * 100 < size:
        return _search_parts(request, numbers)
    if len(numbers) > 1 and not request.distance.plugin.built_in:  # it may cost anything
        start = time.perf_counter()
        _run(request, numbers[:1], 0, size)
        cost, numbers = max(cost, int((time.perf_counter() - start) * HERTZ)), numbers[1:]
    spread(
        lambda i, j: _run(request, numbers[i:j], 0, size),
        len(numbers),
        least=1 + BRIEF // cost,
        most=1 + LONG // cost,
    )


def _run(request: Request, numbers: Array, start: int, stop: int) -> None:
    block = max(request.k, min(1024, 16 + CACHED // request.queries.shape[1]))
    request.run(_scan, numbers, start, stop, np.empty(block, np.int32))


def _search_parts(request: Request, numbers: Array) -> None:
    """With too few queries to share out, the threads share out the rows."""
    queries, k, parts = request.queries[numbers], request.k, []

    def work(start: int, stop: int) -> None:
        part = Request(request.distance, request.loop, request.reference, queries, k)
        _run(part, np.arange(len(queries)), start, stop)
        parts.append((part.distances[:, : stop - start], part.rows[:, : stop - start]))

    size, width = request.reference.shape
    spread(work, size, least=1 + 2 * BRIEF // pair_cost(width), most=1 + LONG // pair_cost(width))
    distances, rows = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
    order = np.arange(len(queries))[:, None], np.lexsort((rows, distances))[:, :k]
    request.distances[numbers], request.rows[numbers] = distances[order], rows[order]


@kernel
def _scan(best: Best, numbers: Array, start: int, stop: int, block: Array) -> None:
    for query in numbers:
        best.held[query] = 0
    count = 32
    while start < stop:
        # Blocks double, so that each brings only about k rows that must be sorted.
        count = 2 * count if 2 * count < len(block) else len(block)
        count = count if start + count < stop else stop - start
        for i in range(count):
            block[i] = start + i
        for query in numbers:
            consider(best, query, at(block, 0), count)
        start += count
