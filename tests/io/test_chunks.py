"""A file that is read or written in chunks gives what it gives whole."""

import csv
import io
import random

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from knnlab_builtins.loaders import columnar, files
from reading import Read, loaders, save

from knnlab import UserError
from knnlab.io.write import write_csv, write_csv_chunks, write_parquet_chunks
from knnlab.notices import collecting

FRAME = pd.DataFrame({"x": np.arange(900) / 4, "hue": ["red", "tan", None] * 300})


@pytest.fixture
def small_blocks(monkeypatch):
    return lambda: (
        monkeypatch.setattr(files, "BLOCK", 1024),
        monkeypatch.setattr(columnar, "_PART", 200),
    )


def chunks(schema, source, rows=None):
    with collecting():
        return list(schema.read_chunks(source, loaders(), None, rows=rows))


WRITERS = {
    "t.csv": lambda path: FRAME.to_csv(path, index=False),
    "t.csv.gz": lambda path: FRAME.to_csv(path, index=False, sep=";", decimal=","),
    "t.txt": lambda path: FRAME.to_csv(path, index=False, header=False, encoding="utf-16"),
    "t.parquet": FRAME.to_parquet,
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "t.npy": lambda path: np.save(path, FRAME.fillna("").to_numpy(str)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_chunks_hold_every_row_with_its_place(tmp_path, small_blocks, name):
    WRITERS[name](path := tmp_path / name)
    schema = Read(FRAME).schema()
    whole = Read(path, schema=schema).table
    small_blocks()
    parts = chunks(schema, path, rows=70)
    assert max(len(table) for table, _ in parts) <= 70
    for index, expected in enumerate(Read(FRAME).values.values()):
        assert [value for _, columns in parts for value in columns[index].plain()] == expected
    places = {t.first_row + row: t.where(row) for t, _ in parts for row in range(len(t))}
    assert places == {row: whole.where(row) for row in range(900)}


@pytest.mark.parametrize("seed", range(25))
def test_blocks_may_end_anywhere_in_a_messy_file(tmp_path, small_blocks, seed):
    rng = random.Random(seed)
    words = ["é€", "a,b", "two\n\n# lines", 'say "hi"', "plain", "x" * 40]
    rows = [[rng.choice(words[4:] if n < 90 else words), n + 0.5] for n in range(400)]
    text, end = io.StringIO(), rng.choice(["\n", "\r\n", "\r"])
    for row in [["word", "n"], *rows]:
        csv.writer(text, lineterminator="\r\n").writerow(row)
        text.write(rng.choice(["", "", "", "\r\n", ",\r\n", '# a "note\r\n']))
    content = text.getvalue().replace("\r\n", end).encode(rng.choice(["utf-8", "utf-16", "cp1252"]))
    whole = Read(save(tmp_path, content))
    small_blocks()
    read = Read(tmp_path / "t.csv")
    assert read.values == {"word": [row[0] for row in rows], "n": [row[1] for row in rows]}
    assert read.table.lines.tolist() == whole.table.lines.tolist()
    assert sorted(read.notices) == sorted(whole.notices)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,2,3", "t.csv:702: line 1 has 2 cells, but this row has 3"),
        ("tall,red", "t.csv:702: 'tall'"),
        ('1,"red', "t.csv:702: a quote opens"),
        ("x,hue", "t.csv:702: the header is repeated"),
    ],
)
def test_a_fault_in_a_late_chunk_has_its_line(tmp_path, small_blocks, row, message):
    small_blocks()
    path = save(tmp_path, "x,hue\n" + "1,red\n" * 700 + f"{row}\n" + "1,red\n" * 700)
    with pytest.raises(UserError, match=message):
        chunks(Read(FRAME).schema(), path)


def test_later_chunks_keep_to_the_date_order_of_the_first(tmp_path):
    schema = Read({"day": ["2024-01-01"]}).schema()
    parts = chunks(schema, save(tmp_path, "day\n13/01/1970\n01/02/1970\n"), rows=1)
    assert [columns[0].values.tolist() for _, columns in parts] == [[12], [31]]
    with pytest.raises(UserError, match=r"t\.csv:3: .*`dates`"):
        chunks(schema, save(tmp_path, "day\n13/01/1970\n01/13/1970\n"), rows=1)


def test_json_rows_may_lack_a_key_for_a_whole_chunk(tmp_path, small_blocks):
    small_blocks()
    path = save(tmp_path, '{"x": 1, "hue": "red"}\n' + '{"x": 2}\n' * 500, "t.jsonl")
    parts = chunks(Read(FRAME).schema(), path)
    assert [hue for _, columns in parts for hue in columns[1].plain()] == ["red"] + [None] * 500


def test_a_header_alone_is_one_empty_chunk(tmp_path):
    [(table, columns)] = chunks(Read(FRAME).schema(), save(tmp_path, "x,hue\n"))
    assert (table.written().num_rows, [c.plain() for c in columns]) == (0, [[], []])


def test_chunks_are_written_as_one_table():
    table = pa.table({"x": [None, 1.5, 2], "text": [None, "=1+1", "=a,b"]})
    parts = [pa.table({"x": pa.nulls(1, pa.float64()), "text": [None]}), table[1:2], table[2:]]
    whole, text, columns = io.BytesIO(), io.BytesIO(), io.BytesIO()
    with collecting() as notices:
        write_csv(table, whole)
        write_csv_chunks(parts, text)
    assert text.getvalue() == whole.getvalue() == b"x,text\n,\n1.5,'=1+1\n2,\"'=a,b\"\n"
    assert len(notices) == 1 and "2 cells" in notices[0]
    write_parquet_chunks(parts, columns)
    assert pd.read_parquet(columns).equals(table.to_pandas())


@pytest.mark.parametrize("name", ["t.csv", "t.csv.zst", "t.csv.xz", "t.csv.zip"])
@pytest.mark.parametrize("header", ["t", "te", "tex"])
def test_a_block_that_ends_within_a_character_is_still_utf_8(tmp_path, small_blocks, name, header):
    text = "漢字" * 2000
    content = f"{header},n\n{text},1\n".encode()
    with fsspec.open(tmp_path / name, "wb", compression="infer") as file:
        file.write(content)
    small_blocks()
    assert Read(tmp_path / name).values == {header: [text], "n": [1]}
