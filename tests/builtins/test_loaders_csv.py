import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile

import pyarrow as pa
import pytest
from harness import said, scores, sweep, write
from knnlab_builtins.loaders import files
from reading import ROWS, Read, save

from knnlab import UserError

CLEAN = "city,price,rooms\nSão Paulo,1234.5,3\nKöln,-0.25,1\nKöln,20000,2\n"
VALUES = {"city": ["São Paulo", "Köln", "Köln"], "price": [1234.5, -0.25, 2e4], "rooms": [3, 1, 2]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def test_a_clean_file_gives_no_notice(tmp_path):
    read = Read(save(tmp_path, CLEAN))
    assert (read.values, read.notices) == (VALUES, [])


FORMS = {
    "crlf": (CLEAN.replace("\n", "\r\n"), ""),
    "carriage returns": (CLEAN.replace("\n", "\r"), ""),
    "no final newline": (CLEAN[:-1], ""),
    "byte-order mark": (CLEAN.encode("utf-8-sig"), ""),
    "cp1252": (CLEAN.encode("cp1252"), "cp1252"),
    "utf-16": (CLEAN.replace(",", "\t").encode("utf-16"), "utf_16"),
    "tabs": (CLEAN.replace(",", "\t"), "tabs"),
    "bars": (CLEAN.replace(",", " | "), "'|'"),
    "decimal commas": (EUROPEAN, "decimal mark is taken to be ','"),
    "thousands points": (EUROPEAN.replace("1234", "1.234").replace("20000", "20.000"), "1234.5"),
    "thousands commas": (CLEAN.replace("20000", '"20,000"'), "'20,000' is 20000"),
    "thousands spaces": (EUROPEAN.replace("20000", "20\u202f000"), "is 20000"),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";"), ""),
    "padding": (CLEAN.replace(",", " ,  "), ""),
    "tab padding": (CLEAN.replace(",", ",\t"), ""),
    "padded quotes": (CLEAN.replace("Köln,", ' "Köln" , ').replace(",3", ', "3"'), ""),
    "runs of spaces": (CLEAN.replace("São Paulo", ' "São Paulo"').replace(",", "   "), "spaces"),
    "title": ("Sales, 2024\n\n" + CLEAN, "t.csv:3: the table is taken to start here"),
    "title from a sheet": ("Sales,,\n,,\nYear,2024,\n" + CLEAN, "t.csv:4: the table"),
    "comments": ('# say "hi\n#\n# a,b,c\n' + CLEAN + "# end\n", "comments (4 in all)"),
    "empty rows": (CLEAN.replace("3\n", "3\n\n  \n,,\n") + "\n\x1a", "t.csv:5: rows without"),
    "trailing separators": (CLEAN.replace("\n", ",,\n"), ""),
    "on the rows only": (CLEAN.replace("\n", ",\n").replace("rooms,", "rooms"), ""),
    "on the header only": (CLEAN.replace("rooms", "rooms,"), ""),
    "totals": (CLEAN + "Total,21234.25,6\n", "totals"),
    "numpy's header": ("# " + CLEAN, ""),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, form):
    content, said = FORMS[form]
    read = Read(save(tmp_path, content))
    assert read.values == VALUES
    assert said in read.said if said else not read.notices


def zipped(data):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("t.csv", data)
    return content.getvalue()


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zip": zipped}
PACKERS["zst"] = lambda data: pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files_are_read_and_damaged_ones_refused(tmp_path, suffix):
    packed = PACKERS[suffix](CLEAN.encode())
    assert Read(save(tmp_path, packed, f"t.data.{suffix.upper()}")).values == VALUES
    with pytest.raises(UserError, match="cannot be unpacked"):
        Read(save(tmp_path, packed[:-12], f"cut.csv.{suffix}"))


def test_text_past_the_limit_is_refused_packed_or_not(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    text = b"1,2\n" * 300
    for path in (save(tmp_path, text), save(tmp_path, gzip.compress(text), "t.gz")):
        with pytest.raises(UserError, match="the limit"):
            Read(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n3,4,5\n6,7\n", "t.csv:4: line 1 has 2 cells, but this row has 3"),
        ("a,b\n1,2\n3\n6,7\n", "t.csv:3: line 1 has 2 cells, but this row has 1"),
        ("a,b,c\n1,2\n3,4,5\n6,7,8\n", "t.csv:2: "),
        ("1,2\n3,4,5\n6,7,8\n", "t.csv:1: "),
        ('a,b\n"x\ny",2\n3,4,5\n6,7\n', "t.csv:4: "),
        ('a,b\n1,"x\n2,y\n3,z\n', "t.csv:2: a quote opens here"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "t.csv:2: a quote opens here"),
        ("", "is empty"),
        ("\n# nothing\n", "is empty"),
        ("a,b\n", "no rows, only columns: 'a', 'b'"),
        ("," * 100_000 + "1\n", "The limit is 100,000"),
        (bytes(range(256)) * 9, "is not text"),
        (CLEAN.encode("utf-16-le")[:20], "set the loader option `encoding`"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_broken_file_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        Read(save(tmp_path, text))


def test_rows_know_their_lines_and_their_text(tmp_path):
    table = Read(save(tmp_path, 'Title\n\na,b,c\n# note\n1.50,"x\n\n# y",0\n\n02.5, z,0\n')).table
    assert [table.where(row) for row in range(len(table))] == ["t.csv:5", "t.csv:9"]
    assert table.written().select(["a", "b"]).to_pydict() == {
        "a": ["1.50", "02.5"],
        "b": ["x\n\n# y", " z"],
    }
    assert table.written().to_pylist()[1:] == [{"a": "02.5", "b": " z", "c": "0"}]


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("1,2\n3,4\n", {}, {"c1": [1, 3], "c2": [2, 4]}),
        ("1,2\n3,4\n", {"header": True}, {"1": [3], "2": [4]}),
        ("1,2\n3,4\n", {"names": ["a", "b"]}, {"a": [1, 3], "b": [2, 4]}),
        ("x,y\n3,4\n", {"names": ["a", "b"]}, {"a": [3], "b": [4]}),
        ("a,b\nc,d\n", {"header": False}, {"c1": ["a", "c"], "c2": ["b", "d"]}),
        ("a,b\nc,b\na,d\n", {}, {"c1": ["a", "c", "a"], "c2": ["b", "b", "d"]}),
        ("0,1,2\n0.5,3,1\n", {}, {"0": [0.5], "1": [3], "2": [1]}),
        ("id,2020\n1,0.5\n", {}, {"id": [1], "2020": [0.5]}),
        (
            "red,,\ntan,1,2\nred,3,4\n",
            {},
            {"c1": ["red", "tan", "red"], "c2": [None, 1, 3], "c3": [None, 2, 4]},
        ),
        ("x,y\nNA,a\n\nNA,b\n3,c\n", {}, {"x": [None, None, 3], "y": ["a", "b", "c"]}),
        (
            "4.5,5.5,class\n" + "2,1,a\n" * 5,
            {},
            {"4.5": [2] * 5, "5.5": [1] * 5, "class": ["a"] * 5},
        ),
        ("NA,2\n1,3\n", {}, {"c1": [None, 1], "c2": [2, 3]}),
        (",x\n0,a\n1,b\n", {}, {"c1": [0, 1], "x": ["a", "b"]}),
        ("x,x,x_2\n1,2,3\n", {}, {"x": [1], "x_3": [2], "x_2": [3]}),
        (
            '"x"\t"y"\n"a"\t1\t2\n"b"\t3\t4\n',
            {},
            {"row.names": ["a", "b"], "x": [1, 3], "y": [2, 4]},
        ),
        ("x\n1,5\n2\n3,25\n", {}, {"x": [1.5, 2, 3.25]}),
        ("city\nNew York\nSan Jose\n", {}, {"city": ["New York", "San Jose"]}),
        ("#,hue\n1,#f00\n", {}, {"#": [1], "hue": ["#f00"]}),
        ("hue,n\n#f00,1\n#0f0,2\n", {}, {"hue": ["#f00", "#0f0"], "n": [1, 2]}),
        ("n,x\n#10,1\n#note\n\u3000,\xa0\n漢,2\n", {}, {"n": ["#10", "漢"], "x": [1, 2]}),
        ("a;b\n1,5;2\n-99,9;3\n", {"missing": ["-99,9"]}, {"a": [1.5, None], "b": [2, 3]}),
        ("a,b\n1.5,2\ninf,3\n", {"missing": ["inf"]}, {"a": [1.5, None], "b": [2, 3]}),
        ("# of rooms,y\n1,2\n", {}, {"# of rooms": [1], "y": [2]}),
        ("a,b\n# 1,2\n", {"comment": ""}, {"a": ["# 1"], "b": [2]}),
        ("a,b\n%1,2\n3,4\n", {"comment": "%"}, {"a": [3], "b": [4]}),
        ('size,n\n5" disk,1\n', {}, {"size": ['5" disk'], "n": [1]}),
        ('a,b\n"x,1\n', {"quotes": False}, {"a": ['"x'], "b": [1]}),
        ("a:b\n1:2\n", {"separator": ":"}, {"a": [1], "b": [2]}),
        ("p,q\nr,s\na,b\n1,2\nend\n", {"skip": 2, "footer": 1}, {"a": [1], "b": [2]}),
        ("a,n\nx,1\ny,2\nTotal,9\n", {}, {"a": ["x", "y", "Total"], "n": [1, 2, 9]}),
        ("a,n\nx,1\ny,2\nTotal,3\n", {"footer": 0}, {"a": ["x", "y", "Total"], "n": [1, 2, 3]}),
        ("a,b\nя,1\n".encode("cp1251"), {"encoding": "cp1251"}, {"a": ["я"], "b": [1]}),
    ],
)
def test_layout_is_guessed_and_each_guess_can_be_overridden(tmp_path, text, options, values):
    assert Read(save(tmp_path, text), **options).values == values


@pytest.mark.parametrize("seed", range(150))
def test_what_the_csv_module_writes_is_read_back(tmp_path, seed):
    rng = random.Random(seed)
    words = ["é ü", 'say "hi"', "a,b", "a;b", "two\nlines", "x\ty", "#x", "it's", "plain", "a|b"]
    mark, separator = rng.choice([(".", ","), (".", "\t"), (",", ";"), (".", ";"), (",", "\t")])
    size = rng.randint(2, 90)
    columns = {"n": [rng.randint(-99, 99) + 0.25 for _ in range(size)]}
    for index in range(rng.randint(1, 4)):
        choices = rng.choice([words, [None, *range(1000)]])
        columns[f"x{index}"] = [rng.choice(choices) for _ in range(size)]
    text = io.StringIO()
    text.write(rng.choice(["", "", "Report\n\n", "# made by hand\n"]))
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerow(columns)
    for n, *others in zip(*columns.values(), strict=True):
        writer.writerow([str(n).replace(".", mark), *others])
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    assert Read(save(tmp_path, content)).values == columns


@pytest.mark.parametrize("seed", range(10))
def test_damaged_text_never_gives_a_traceback(tmp_path, seed):
    rng = random.Random(seed)
    pieces = [*',;"\n\t #.-\0é', "1", "NA", "a", "1,5", "2024-01-02", "1/2/03", "inf", "1e999", "%"]
    outcomes = set()
    for _ in range(60):
        text = list(rng.choice([CLEAN, EUROPEAN, ""]))
        for _ in range(rng.randint(1, 12)):
            at = rng.randint(0, len(text))
            text[at : at + rng.randint(0, 2)] = rng.choice(pieces)
        try:
            read = Read(save(tmp_path, "".join(text)))
            assert {len(column.values) for column in read.columns} == {len(read.table)}
            outcomes.add("read")
        except UserError as error:
            assert "t.csv" in str(error)
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_na_is_missing_where_all_other_text_is_quoted(tmp_path):
    body = "".join(f'{a},"{g}"\n' for g, a, _ in ROWS)
    from_r = sweep(write(tmp_path / "r.csv", f'"a","y"\n{body}30,NA\n'))
    assert from_r.model.classes.tolist() == ["g0", "g1", "g2"]
    namibia = sweep(write(tmp_path / "t.csv", f'"a","y"\n{body}30,"NA"\n'))
    assert namibia.model.classes.tolist() == ["NA", "g0", "g1", "g2"]
    assert said(namibia, "'NA' is a category")
    both = sweep(write(tmp_path / "b.csv", f'"a","y"\n{body}30,"NA"\n31,NA\n'))
    assert scores(both) == scores(namibia)


@pytest.mark.parametrize("roles", ["\t\tclass", "meta\t\tc", "\t\t"])
@pytest.mark.parametrize("types", ["continuous\tdiscrete\tdiscrete", "c\tlow high\td"])
def test_oranges_header_rows_are_no_data(tmp_path, types, roles):
    rows = "".join(f"{n}.5\tlow\t{'ab'[n % 2]}\n" for n in range(40))
    read = Read(save(tmp_path, f"x\tsize\ty\n{types}\n{roles}\n{rows}", "t.tab"))
    assert (len(read.table), read.kinds, read["y"].levels) == (40, "ncc", ("a", "b"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\nr,1,2\ns,3,4\nt,5,6\n", "t.csv:1: .* it lacks a name"),
        ("x\ty\n1\t2\n3\t\t4\n5\t6\n7\t8\n", "t.csv:3: .* A tab is doubled"),
        ("x,y\n1,2\nx,y\n3,4\n", "t.csv:3: the header is repeated"),
        ((",x,y\n" + "0,a,b\n1,c,d\n" * 5) * 2, "t.csv:12: the header is repeated"),
    ],
)
def test_a_slip_in_the_layout_is_named_for_what_it_is(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        Read(save(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("'x','side'\n1,'left'\n2,'up, right'\n", {"x": [1, 2], "side": ["left", "up, right"]}),
        ("x, side\n'1.5', left\n2, 'far left'\n", {"x": [1.5, 2], "side": ["left", "far left"]}),
        ("x,era\n1,'80s\n2,'90s\n", {"x": [1, 2], "era": ["'80s", "'90s"]}),
        ("x,who\n1,O'Neil\n2,d'Arc\n", {"x": [1, 2], "who": ["O'Neil", "d'Arc"]}),
        ("x\ty\n1\t5\ta\n2\t7\tb\n", {"row.names": [1, 2], "x": [5, 7], "y": ["a", "b"]}),
    ],
)
def test_single_quotes_and_numbered_rows_are_read(tmp_path, text, values):
    assert Read(save(tmp_path, text)).values == values


@pytest.mark.parametrize("bad", ["#DIV/0!", "about 3", "inf"])
def test_a_bad_cell_does_not_make_a_header_of_the_first_row(tmp_path, bad):
    rows = "".join(f"{n}.5,{n % 7},{n}\n" for n in range(30))
    with pytest.raises(UserError, match=f"t.csv:1: '{bad}'"):
        Read(save(tmp_path, f"{bad},3,12\n{rows}"))
    assert Read(save(tmp_path, f"id,400,410\n{rows}")).table.names == ["id", "400", "410"]
