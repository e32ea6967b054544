"""One plugin of every kind. A spec uses them with `plugins: [every_kind.py]`."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor


def fixed_width(path, *, widths: list[int]):
    """Text whose columns have fixed widths, under a line of names."""
    ends = np.cumsum(widths)
    names, *rows = (
        [line[end - width : end].strip() for width, end in zip(widths, ends, strict=True)]
        for line in path.read_text(encoding="utf-8").splitlines()
    )
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}


def last_rows(rows, *, count: int = 20):
    """Validate on the last `count` rows of the file."""
    in_file_order = np.argsort(rows)
    return [(in_file_order[:-count], in_file_order[-count:])]


def log_scale(train):
    """The logarithm of positive numbers, in units of its training spread."""
    spread = np.log(train).std() or 1.0
    return lambda column: np.log(column) / spread


def slopes(train, targets):
    """A straight line in each column, fitted by least squares."""
    means = np.nanmean(train, axis=0)
    fitted = np.linalg.lstsq(np.nan_to_num(train - means), targets - targets.mean())[0]
    return lambda rows: np.nan_to_num(rows - means) * fitted + targets.mean() / len(means)


def correlation_weights(train, targets):
    """Weigh each column by the size of its correlation with the target."""
    columns, centred = train - train.mean(axis=0), targets - targets.mean()
    sizes = np.linalg.norm(columns, axis=0) * np.linalg.norm(centred)
    return np.abs(centred @ columns) / np.where(sizes > 0, sizes, 1)


def clipped(a, b, *, most: float = 0.5) -> float:
    """The sum of the differences, of which none counts for more than `most`."""
    total = 0.0
    for i in range(len(a)):
        total += min(abs(a[i] - b[i]), most)
    return total


def midrange(near):
    """Halfway between the neighbours' lowest and highest targets."""
    return (near.targets.min(axis=1) + near.targets.max(axis=1)) / 2


def max_error(truth, predicted) -> float:
    """The worst miss."""
    return np.abs(truth - predicted).max()


def tree(train, targets, seed, *, depth: int = 3):
    """One shallow decision tree, to compare the winner with."""
    return DecisionTreeRegressor(max_depth=depth, random_state=seed).fit(train, targets)


def knnlab_register(registry):
    registry.loader(fixed_width, suffixes=[".fwf"])
    registry.splitter(last_rows)
    registry.encoder(log_scale, accepts="numeric")
    registry.adjuster(slopes, task="regression")
    registry.transform(correlation_weights)
    registry.distance(clipped)
    registry.aggregator(midrange, task="regression")
    registry.scorer(max_error, task="regression", best="min")
    registry.baseline(tree, task="regression")
