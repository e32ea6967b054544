"""Small studies for tests."""

import numpy as np
from harness import table

import knnlab


def waves(seed, rows=60):
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, (rows, 2))
    return table(x, np.sin(x).sum(axis=1) + random.normal(0, 0.1, rows))


def study(frames, output=None, **spec):
    """An untracked study of frames, by name."""
    spec["data"] = [{"name": name, "target": "y"} for name in frames]
    return knnlab.run(spec, data=frames, track=False, output=output)


def scores_on(found, table, seed=0):
    return {s["name"]: s["score"] for s in found.scores if (s["table"], s["seed"]) == (table, seed)}


def saved_tables(folder, count):
    """The `data` of a study, whose tables are written to `folder`."""
    for seed in range(count):
        waves(seed).to_csv(folder / f"t{seed}.csv", index=False)
    return [{"name": f"t{n}", "path": f"t{n}.csv", "target": "y"} for n in range(count)]
