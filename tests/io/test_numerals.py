"""Columns of a large file that are parsed as numbers at once read just as their text would."""

import os
import random
import threading

import pytest
from knnlab_builtins.loaders import files
from reading import Read, loaders, save

from knnlab import UserError
from knnlab.io import parts
from knnlab.io.infer import type_columns
from knnlab.io.load import load_table
from knnlab.io.numerals import Numerals

ROWS = 3000
LATE = ["", "NA", "NaN", "nan", "?", "inf", "-inf", "tall", "007", " 2.5 ", "+1e3", '""', '"2.5"']
LATE += ["1 234", "$4.5", "(3)", "-99.5", "123456789012345678", "#DIV/0!", "0x10", "1_0", "5%"]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 2048)
    monkeypatch.setattr(parts, "_HEAD", 1001)
    monkeypatch.setattr(parts, "_MOST_THREADS", 1)


def fractions(folder, late="4.5"):
    rows = [f"{n}.50,{n % 7:03},{123456789012345678 + n % 3}" for n in range(ROWS)]
    rows[2200] = f"{late},001,123456789012345678"
    return save(folder, "x,code,id\n" + "\n".join(rows))


def outcome(path, **options):
    try:
        read = Read(path, **options)
    except UserError as error:
        return str(error)
    described = [(c.kind, c.levels, c.notation) for c in read.columns]
    return read.values, described, read.notices, read.table.written().to_pydict()


@pytest.mark.parametrize("seed", range(60))
def test_any_file_reads_as_it_does_through_text(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    separator, mark = rng.choice([",.", ";,", ";.", "\t,"])
    writers = [
        lambda: f"{rng.uniform(-50, 50):.2f}",
        lambda: repr(rng.random() * 10 ** rng.randint(-9, 9)),
        lambda: f"{rng.uniform(1, 9):.3f}",  # which could have a thousands mark
        lambda: str(rng.randint(0, 99)),
        lambda: rng.choice(["red", "NA", "NaN", '"a b"']),
    ]
    columns = [writers[0], *rng.choices(writers, k=3)]
    rng.shuffle(columns)
    rows = [[write() for write in columns] for _ in range(ROWS)]
    for _ in range(rng.randint(0, 2)):
        rows[rng.randrange(ROWS // 2, ROWS)][rng.randrange(4)] = rng.choice(LATE)
    lines = [separator.join(row).replace(".", mark) for row in [list("abcd"), *rows]]
    filler = ["", "# note", 3 * separator, lines[0], "1", lines[5].replace(mark, ".")]
    lines.insert(rng.randrange(ROWS // 2, ROWS), rng.choice(filler) if seed % 3 == 0 else "")
    path = save(tmp_path, "\n".join(lines))
    stated = [{"types": {"a": "category"}}, {"missing": ["-99.5", "tall"]}, {"footer": 2}]
    options = rng.choice([{}, {}, {"decimal": mark}, *stated])
    typed = outcome(path, **options)
    monkeypatch.setattr(parts, "_HEAD", 2 * ROWS)
    assert typed == outcome(path, **options)


@pytest.mark.parametrize("late", ["4.5", "", "NA"])
def test_a_file_of_plain_numbers_is_read_once_and_its_codes_stay_codes(tmp_path, monkeypatch, late):
    monkeypatch.setattr(parts, "_reread", lambda *_: pytest.fail("it was read again"))
    read = Read(fractions(tmp_path, late))
    assert isinstance(read.table.columns[0], Numerals)
    assert read.values["x"][2199:2202] == [2199.5, 4.5 if late == "4.5" else None, 2201.5]
    assert (read["code"].levels[:2], len(read["id"].levels)) == (("000", "001"), 3)


def test_a_late_bad_cell_is_named_with_its_line(tmp_path):
    with pytest.raises(UserError, match=r"t\.csv:2202: 'tall' in column 'x'"):
        Read(fractions(tmp_path, "tall"))


def test_labels_stay_as_they_were_written(tmp_path):
    assert Read(fractions(tmp_path), types={"x": "category"}).values["x"][2000] == "2000.50"


@pytest.mark.parametrize("mark", ".,")
def test_a_total_is_found_below_parsed_rows(tmp_path, mark):
    rows = "".join(f"r;{n}.5\n" for n in range(ROWS)) + f"Total;{ROWS * ROWS / 2}\n"
    assert len(Read(save(tmp_path, "name;x\n" + rows.replace(".", mark))).table) == ROWS


def test_a_file_that_changes_before_its_text_is_needed_is_a_stop(tmp_path):
    table = load_table(fractions(tmp_path), loaders())
    fractions(tmp_path, "44.5")
    with pytest.raises(UserError, match="changed while it was being read"):
        type_columns(table, ["x"], {"x": "category"})


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_pipe_is_read_only_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    text = fractions(tmp_path).read_text()
    threading.Thread(target=pipe.write_text, args=[text], daemon=True).start()
    assert Read(pipe, types={"x": "category"}).values["x"][2000] == "2000.50"
