"""Small files that unfold into huge tables are read in proportion, or refused, within 2 GB."""

import gzip
import json
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from shared_data import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")

READ = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
from reading import Read
from knnlab import UserError
try:
    print(len(Read(sys.argv[1]).table), "rows")
except UserError as error:
    print(error)
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10)
"""


def repeated(path, head, text, mebibytes):
    """A gzip file may be several in a row, so one packed block serves many times."""
    block = gzip.compress(text * ((1 << 20) // len(text)))
    path.write_bytes(gzip.compress(head) + block * mebibytes)


def parquet(path):
    rows = pa.table({"x": np.zeros(10**7, bool)})
    with pq.ParquetWriter(path, rows.schema) as writer:
        writer.write_table(rows)
    content = path.read_bytes()
    path.unlink()
    path.mkdir()
    for number in range(130):
        (path / f"{number}.parquet").write_bytes(content)


def sheet(path, cells):
    book = openpyxl.Workbook()
    for row in ["x", "y"], [1, 2], [3, 4]:
        book.active.append(row)
    for row, column, value in cells:
        book.active.cell(row, column, value)
    book.save(path)


def large_member(path, name, mebibytes):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(name, b"")
        archive.infolist()[0].file_size = mebibytes << 20


def sparse_arff(path):
    head = "".join(f"@attribute a{n} real\n" for n in range(21_000))
    path.write_text(head + "@data\n" + "{0 1}\n" * 21_000)


FILES = {
    "newlines.csv.gz": (lambda p: repeated(p, b"x,y\n1,2\n", b"\n", 256), "1 rows"),
    "newlines.jsonl.gz": (lambda p: repeated(p, b'{"x": 1}', b"\n", 256), "1 rows"),
    "huge.csv.gz": (lambda p: repeated(p, b"x,y\n", b"1,2\n", 4100), "more than 4 GiB"),
    "rows.jsonl.gz": (lambda p: repeated(p, b"", b'{"x":1}\n', 3000), "values or more"),
    "rows.arff.gz": (
        lambda p: repeated(p, b"@attribute x real\n@attribute y real\n@data\n", b"1,2\n", 3000),
        "the limit is 100,000,000",
    ),
    "line.csv.gz": (lambda p: repeated(p, b"x,y\n", b"1", 256), "a line of more than 64 MiB"),
    "rows.parquet": (parquet, "1,300,000,000 values"),
    "keys.jsonl": (
        lambda p: p.write_text("\n".join(json.dumps({f"k{n}": 1}) for n in range(21_000))),
        "21,000 different keys",
    ),
    "space.xlsx": (lambda p: sheet(p, [(1048576, 26, " ")]), "2 rows"),
    "diagonal.xlsx": (lambda p: sheet(p, [(n, n, 1) for n in range(4, 9000)]), "stray cells"),
    "huge.xlsx": (lambda p: large_member(p, "xl/worksheets/sheet1.xml", 1500), "more than 1 GiB"),
    "huge.npz": (lambda p: large_member(p, "x.npy", 5000), "more than 4 GiB"),
    "wide.npy": (lambda p: np.save(p, np.zeros((1, 10**6), "u1")), "The limit is 100,000"),
    "sparse.arff": (sparse_arff, "the limit is 100,000,000"),
}


@pytest.mark.parametrize("name", FILES)
def test_memory_goes_by_the_real_cells(tmp_path, name):
    make, expected = FILES[name]
    make(tmp_path / name)
    argv = [sys.executable, "-c", READ, tmp_path / name]
    *said, megabytes = subprocess.check_output(argv, cwd=ROOT / "tests", text=True).splitlines()
    assert expected in said[0]
    assert int(megabytes) < 900
