"""The plain scan: measure every pair. It needs no structure, so it serves any distance."""

import time

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.jit import kernel
from knnlab.search.machine.lanes import LANES, at
from knnlab.search.machine.threads import BRIEF, LONG, spread
from knnlab.search.methods.top_k import Request, TopK, consider, merged
from knnlab.search.methods.top_k import measure as measure_rows

HERTZ = 2e9
TIMED = 16_384  # rows that show what a distance costs. For a block form, one panel does
CACHED = 32_768  # values in a block of rows, which stays in the cache for all the queries


def pair_cost(width: int) -> int:
    """Cycles to measure a pair, roughly."""
    return 16 + width // 2


def search(request: Request, numbers: Array) -> None:
    """Answer the queries with these `numbers`."""
    size, width = request.reference.shape
    cost = size * pair_cost(width)
    if len(numbers) < 4 and cost > 4 * BRIEF and request.k * 100 < size:
        return _search_by_rows(request, numbers)
    plugin = request.distance.plugin
    brief = BRIEF if plugin.built_in else 16 * BRIEF  # a plugin's chunks each change threads
    if len(numbers) > 1 and (plugin.block or not plugin.built_in):  # it may cost anything
        start = time.perf_counter()
        timed = min(size, max(request.k, LANES if plugin.block else TIMED))
        _run(request, numbers[:1], 0, timed)
        cost = max(cost, int((time.perf_counter() - start) * HERTZ * size / timed))
        if timed == size:
            numbers = numbers[1:]
    spread(
        lambda i, j: _run(request, numbers[i:j], 0, size),
        len(numbers),
        least=1 + brief // cost,
        most=1 + LONG // cost,
    )


def measure(request: Request, rows: Array) -> None:
    """Fill the request's distances with those to each query's own `rows`, unsorted."""
    cost = rows.shape[1] * pair_cost(request.reference.shape[1])
    spread(
        lambda i, j: request.run(_measure_listed, rows, i, j),
        len(rows),
        least=1 + BRIEF // cost,
        most=1 + LONG // cost,
    )


def _run(request: Request, numbers: Array, start: int, stop: int) -> None:
    block = max(request.k, min(1024, 16 + CACHED // request.queries.shape[1]))
    if request.distance.plugin.block:
        block += -block % LANES
    request.run(_scan, numbers, start, stop, np.empty(block, np.int32))


def _search_by_rows(request: Request, numbers: Array) -> None:
    """Answer queries that are too few to share out, by sharing the rows among the threads."""
    queries, k, parts = request.queries[numbers], request.k, {}

    def work(start: int, stop: int) -> None:
        part = Request(request.distance, request.loop, request.reference, queries, k)
        _run(part, np.arange(len(queries)), start, stop)
        parts[start] = part.distances[:, : stop - start], part.rows[:, : stop - start]

    size, width = request.reference.shape
    spread(work, size, least=1 + 2 * BRIEF // pair_cost(width), most=1 + LONG // pair_cost(width))
    answers = [parts[start] for start in sorted(parts)]
    request.distances[numbers], request.rows[numbers] = merged(answers, k)


@kernel
def _measure_listed(top: TopK, rows: Array, start: int, stop: int) -> None:
    for query in range(start, stop):
        measure_rows(top, query, at(rows, query), rows.shape[1], at(top.distances, query))


@kernel
def _scan(top: TopK, numbers: Array, start: int, stop: int, block: Array) -> None:
    for query in numbers:
        top.held[query] = 0
    count = LANES // 2
    while start < stop:
        # Blocks double, so that each brings only about k rows that must be sorted.
        count = 2 * count if 2 * count < len(block) else len(block)
        count = count if start + count < stop else stop - start
        for i in range(count):
            block[i] = start + i
        for query in numbers:
            consider(top, query, at(block, 0), count)
        start += count
