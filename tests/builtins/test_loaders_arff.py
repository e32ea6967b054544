import numpy as np
import pytest
from reading import ARFF, Read, plain, save
from scipy.io.arff import loadarff
from shared_data import shared

from knnlab import UserError


def test_arff_has_declared_levels_quotes_dates_and_sparse_rows(tmp_path):
    read = Read(save(tmp_path, ARFF, "t.arff"))
    assert read.values == {
        "the size": ["very, big", "NA", "small"],
        "n": [1.5, None, 4],
        "zip": ["10%", "it's", None],
        "day": [1, None, None],
    }
    assert read["the size"].levels == ("small", "very, big", "NA") and read["the size"].ordered
    assert read.table.where(2) == "t.arff:10" and not read.notices


@pytest.mark.parametrize("name", ["labor", "ionosphere", "weather.nominal", "cpu.with.vendor"])
def test_arff_agrees_with_scipy(name):
    path = shared(f"weka/{name}.arff")
    records, _ = loadarff(path)
    for column, field in zip(Read(path).columns, records.dtype.names, strict=True):
        if column.kind == "number":
            np.testing.assert_array_equal(column.values, records[field])
        else:
            assert [v or "?" for v in plain(column)] == [
                v.decode().strip("'") for v in records[field]
            ]


def test_each_arff_date_is_read_by_its_own_pattern(tmp_path):
    dates = {
        "yy/MM/dd": ("03/02/01", "2003-02-01"),
        "yyyyMMdd": ("20030201", "2003-02-01"),
        "dd/MM/yyyy": ("01/02/2003", "2003-02-01"),
        "MM/dd/yyyy": ("01/02/2003", "2003-01-02"),
        "yyyy-dd-MM'T'HH:mm:ssZ": ("2003-01-02T10:00:00+0100", "2003-02-01T09:00:00"),
        "d MMM yy h:mm a": ("1 Feb 45 1:30 PM", "1945-02-01T13:30:00"),
    }
    head = "".join(f'@attribute d{n} date "{pattern}"\n' for n, pattern in enumerate(dates))
    row = ",".join(f"'{written}'" for written, _ in dates.values())
    read = Read(save(tmp_path, f"{head}@data\n{row}\n", "t.arff"))
    assert [column.plain() for column in read.columns] == [[iso] for _, iso in dates.values()]
    with pytest.raises(UserError, match=r"t\.arff:8: '03/22/01' .* 'yy/MM/dd'"):
        Read(save(tmp_path, f"{head}@data\n{row.replace('03/02', '03/22')}\n", "t.arff"))


def test_arff_rows_may_have_tabs_comments_and_neutral_weights(tmp_path):
    head = "@attribute x real\n@attribute p {5%,10%}\n@attribute y {a,b}\n@data\n"
    rows = "1,5%\ta\n2\t10%, b%comment\n3,5%,a, {1}\n{0 4}, {1}\n"
    assert Read(save(tmp_path, head + rows.replace("5%\t", "'5%'\t"), "t.arff")).values == {
        "x": [1, 2, 3, 4],
        "p": ["5%", "10%", "5%", "5%"],
        "y": ["a", "b", "a", "a"],
    }
    for row in "1,5%,a,{5}", "{0 1}, {0.5}":
        with pytest.raises(UserError, match=r"t\.arff:5: this row has the weight"):
            Read(save(tmp_path, head + row, "t.arff"))
