"""Exact nearest neighbours. Numba is imported only when a search or compiled function first runs.

The rest of knnlab uses `index.py`. Behind it, `exact.py` sends each query to one of the
`methods/`, which are built from the parts in `machine/`.

Every answer is, bit for bit, that of a *plain scan*, which measures every pair in float64. The
fast methods save time in two steps. They first compare rows in low precision, many at once, and
keep a shortlist that provably holds the answer. Then they measure only the shortlist. Comparing
and selecting share one loop, so no matrix of distances is ever stored.

The rows

    reference   The rows that are searched. A `Table` reads them in their own dtype, in place.
    query       A row whose neighbours are wanted.
    widen       To convert a row to float64, which is exact for every dtype that a table keeps.
    measure     To call the distance's own function on a query and a widened row.
    norm        The p for which a distance declares that it grows with the p-norm of a - b.
    mapping     What a distance does to rows before that holds: cosine scales them to length 1.
    top-k       A query's k nearest measured rows so far, in order.

Low precision

    point       A mapped row, centred, scaled and rounded by the `Quantiser`.
    word        32 bits of a point: a float32, two int16 or four bytes.
    error       How far rounding moved a point.
    outlier     A row that cannot be quantised. It has no point, and is always measured.
    key         The p-th power of the distance between two points, as an int32 that sorts like it.
    slack       The most by which errors can move the root of a query's key from the true norm.
    stretch     The same, as a factor, for the errors that grow with the distance.
    radius      The largest root of a key that a row of a query's answer can still have.
    limit       That radius, as a key. It falls as nearer rows are found.
    shortlist   The rows whose keys are within a query's limit.
    leaders     The k rows of a shortlist with the smallest keys.

Many at once

    panel       64 points, stored word by word, so that one load brings a word of them all.
    lane        One of the 64 places in a panel. Spare lanes hold *padding*, beyond every limit.
    block       The queries that one thread scans together. Each has a *slot* in its arrays.
    tile        Six queries of a block, whose keys for one panel are summed in registers.
    kernel      A compiled loop that Python calls. It releases the GIL and allocates nothing.

Skipping panels

    box         The smallest and largest value of each column in a panel. The tree skips by it.
    pivot       One of a few rows around which the others are grouped. The scan skips by it.
    sketch      A point's leading principal components. The key of two sketches is quick to
                compute, and bounds the key of their points from below.

Each bound is derived beside its code: in `quantiser.py`, `pivots.py` and `sketch.py`.
Costs are rough counts of processor cycles. They choose among methods and never change an answer.
"""
