"""Time loading and typing a CSV against pandas.read_csv.

python benchmarks/loading.py [--rows N] [TABLE ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from timing import best_of

from knnlab.io.infer import type_columns
from knnlab.io.load import load_table
from knnlab.notices import collecting
from knnlab.plugins.discovery import load_registry

TABLES = ("numbers", "mixed", "semicolons")


def columns(table, rows):
    """Twenty columns: fractions, or also counts, categories and empty cells."""
    random = np.random.default_rng(0)
    found = {f"x{n}": random.normal(100, 30, rows).round(4) for n in range(20)}
    if table == "mixed":
        found |= {f"x{n}": random.integers(0, 5000, rows) for n in range(4)}
        found |= {f"x{n}": random.choice(["north", "south", "east 2"], rows) for n in range(4, 8)}
        for name in ("x8", "x9"):
            found[name][random.random(rows) < 0.05] = np.nan
    return {name: pa.array(column, from_pandas=True) for name, column in found.items()}


def time_file(table, rows, path, registry):
    pyarrow.csv.write_csv(pa.table(columns(table, rows)), path)
    options = {}
    if table == "semicolons":
        path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))
        options = {"sep": ";", "decimal": ","}

    def load():
        loaded = load_table(path, registry)
        return type_columns(loaded, loaded.names)

    np.testing.assert_allclose(load()[9].values, pd.read_csv(path, **options)["x9"])
    (ours, _), (theirs, _) = (
        best_of(load, 5, 3),
        best_of(lambda: pd.read_csv(path, **options), 5, 3),
    )
    print(
        f"{table:<11}{path.stat().st_size / 1e6:4.0f} MB  knnlab {ours:.3f} s  "
        f"pandas {theirs:.3f} s  {theirs / ours:.2f}x"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", default=TABLES, help=", ".join(TABLES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, collecting():
        registry = load_registry()
        for table in arguments.tables:
            time_file(table, arguments.rows, Path(folder) / "table.csv", registry)


if __name__ == "__main__":
    main()
