"""Time 1-NN under dynamic time warping beside dtaidistance and aeon, and check the answers.

    python benchmarks/series.py                every shape
    python benchmarks/series.py OSULeaf walk   those whose names hold one of these words
    python benchmarks/series.py --seed 7 walk  other random shapes

Each peer computes its matrix of distances in compiled code, on all threads. A peer that would take
over a second is timed on the first queries only, and its time, marked ~, is scaled up.
"""

import argparse
import math
import time

import numpy as np
from aeon.distances import dtw_pairwise_distance
from dtaidistance import dtw
from timing import DATA, best_of, hardware

import knnlab
from knnlab.search.machine.threads import thread_count

UCR = [("GunPoint", 1), ("ArrowHead", 1), ("OSULeaf", 0.07), ("OSULeaf", 1), ("ACSF1", 0.04)]
UCR += [("ACSF1", 1)]


def problems(seed):
    """(name, reference, queries, window): the UCR archive's tables, then random walks."""
    for name, window in UCR:
        files = [DATA / "ucr" / f"{name}_{part}.tsv.gz" for part in ("TRAIN", "TEST")]
        if files[0].exists():
            yield name, *(np.loadtxt(file)[:, 1:].copy() for file in files), window
    random = np.random.default_rng(seed)
    for window in (0.03, 0.1, 1):
        rows, queries, length = random.integers((50, 20, 250), (1000, 200, 1000))
        walks = random.normal(size=(rows + queries, length)).cumsum(axis=1)
        yield "walk", walks[:rows], walks[rows:], window


def with_dtaidistance(reference, queries, band):
    block = (0, len(queries)), (len(queries), len(queries) + len(reference))
    series = np.vstack([queries, reference])
    found = dtw.distance_matrix_fast(series, block=block, window=band + 1, compact=True)
    return np.reshape(found, (len(queries), -1)).min(axis=1)


def with_aeon(reference, queries, band):
    window = min(1.0, (band + 0.5) / reference.shape[1])
    squares = dtw_pairwise_distance(queries, reference, window=window, n_jobs=thread_count())
    return np.sqrt(squares.min(axis=1))


def peer_time(peer, reference, queries, band, expected):
    """(seconds, whether that is an estimate)."""
    few = 2 * thread_count()
    peer(reference[:2], queries[:2], band)  # it may compile
    start = time.perf_counter()
    peer(reference, queries[:few], band)
    count = min(len(queries), few * math.ceil(1 / (time.perf_counter() - start)))
    seconds, found = best_of(lambda: peer(reference, queries[:count], band), 3)
    np.testing.assert_allclose(found, expected[:count], rtol=1e-9)
    return seconds * len(queries) / count, count < len(queries)


def compare(name, reference, queries, window):
    def search():
        return knnlab.nearest(reference, queries, 1, {"dtw": {"window": window}})[0][:, 0]

    knnlab.nearest(reference[:2], queries[:2], 1, {"dtw": {"window": window}})
    ours, distances = best_of(search, 5)
    length = reference.shape[1]
    band = math.ceil(round(window * length, 6))
    peers = with_dtaidistance, with_aeon
    theirs = [peer_time(peer, reference, queries, band, distances) for peer in peers]
    shown = [f"{'~' if estimated else ''}{1e3 * seconds:.0f}" for seconds, estimated in theirs]
    ratio = min(theirs)[0] / ours
    miss = "  below 10" if ratio < 10 and length >= 250 else ""
    label = f"{name} {len(reference)}x{len(queries)}x{length} window={window}"
    print(f"{label:40}{1e3 * ours:9.1f}{shown[0]:>14}{shown[1]:>10}{ratio:8.1f}{miss}", flush=True)


def main():
    form = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=form)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(hardware())
    print(f"{'milliseconds':40}{'knnlab':>9}{'dtaidistance':>14}{'aeon':>10}   ratio")
    for name, *problem in problems(arguments.seed):
        if not arguments.words or any(word in name for word in arguments.words):
            compare(name, *problem)


if __name__ == "__main__":
    main()
