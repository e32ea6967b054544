"""Real tables load as they lie, and agree with pandas once it is told how each is written."""

import numpy as np
import pandas as pd
import pytest
from reading import Read, plain
from shared_data import shared

from knnlab.data.screen import unfit

BARE = {"header": None}
ADULT = {"header": None, "skipinitialspace": True, "na_values": "?"}
SPACES = {"header": None, "sep": r"\s+", "na_values": "?"}
TEXT = {
    "abalone/abalone.data": (BARE, []),
    "adult/adult.data": (ADULT, []),
    "adult/adult.test": (ADULT | {"skiprows": 1}, []),
    "autompg/auto-mpg.data": (SPACES, ["c9"]),
    "california/housing.csv": ({}, []),
    "ccpp/Folds5x2_pp.xlsx": (None, []),
    "letter/letter-recognition.data": (BARE, []),
    "optdigits/optdigits.tra": (BARE, []),
    "optdigits/optdigits.tes": (BARE, []),
    "pendigits/pendigits.tra": (BARE, []),
    "pendigits/pendigits.tes": (BARE, []),
    "penguins/penguins.csv": ({}, []),
    "penguins/penguins-raw.csv": (
        {"parse_dates": ["Date Egg"]},
        ["Sample Number", "Individual ID"],
    ),
    "synthetic/synthetic_train_200.txt": (BARE, []),
    "synthetic/synthetic_test_40.txt": (BARE, []),
    "titanic/train.csv": ({}, ["PassengerId", "Name", "Ticket", "Cabin"]),
    "titanic/test.csv": ({}, ["PassengerId", "Name", "Ticket", "Cabin"]),
    "vowel/vowel-training_set.csv": ({}, ["row.names"]),
    "vowel/vowel-test_set.csv": ({}, ["row.names"]),
    "wdbc_lantz/wisc_bc_data.csv": ({}, ["id"]),
    "winequality/winequality-red.csv": ({"sep": ";"}, []),
    "winequality/winequality-white.csv": ({"sep": ";"}, []),
    "zip/zip.train.txt.gz": (SPACES, []),
    "zip/zip.test.txt.gz": (SPACES, []),
}


@pytest.mark.parametrize("name", TEXT)
def test_values_and_types_agree_with_pandas(name):
    (options, identifiers), path = TEXT[name], shared(name)
    frame = (
        pd.read_excel(path, engine="openpyxl") if options is None else pd.read_csv(path, **options)
    )
    columns = Read(path).columns
    for column, (_, expected) in zip(columns, frame.items(), strict=True):
        assert (
            column.kind
            == {"f": "number", "i": "number", "M": "date", "O": "category"}[expected.dtype.kind]
        )
        if column.kind == "category":
            assert plain(column) == [None if pd.isna(v) else v.strip() for v in expected]
        elif column.kind == "date":
            assert plain(column) == (expected - pd.Timestamp(0)).dt.days.tolist()
        else:
            np.testing.assert_allclose(column.values, expected, rtol=1e-14)
    assert [column.name for column in columns if unfit(column)] == identifiers


@pytest.mark.parametrize(
    ("name", "rows", "numbers", "categories"),
    [
        ("weka/credit-g", 1000, 7, 14),
        ("weka/hypothyroid", 3772, 7, 23),
        ("vowel/vowel", 990, 10, 4),
    ],
)
def test_arff_tables_have_their_declared_shape(name, rows, numbers, categories):
    read = Read(shared(f"{name}.arff"))
    shape = (len(read.table), read.kinds.count("n"), read.kinds.count("c"))
    assert shape == (rows, numbers, categories)


def test_adults_test_labels_are_unseen_not_near_misses():
    schema = Read(shared("adult/adult.data")).schema()
    test = Read(shared("adult/adult.test"), schema=schema)
    assert test["c15"].levels == ("<=50K", ">50K", "<=50K.", ">50K.")
    assert [c.levels for c in test.columns[:-1]] == [c.levels for c in schema.features[:-1]]
