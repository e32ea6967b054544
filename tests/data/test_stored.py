"""A dataset survives being stored, and reads new rows as it did before."""

import json
import pickle

import numpy as np
import pytest
from harness import write
from reading import loaders

from knnlab import UserError
from knnlab.data.roles import load_test, load_training
from knnlab.data.stored import from_stored, to_stored
from knnlab.spec.experiment import read_experiment

TEXT = "parcel;day;mass;hue;note;y\n" + "".join(
    f"{i:03};{i + 13}/01/2024;{i},5 kg;{'ab'[i % 2]};word {i};{'no' if i % 4 else 'yes'}\n"
    for i in range(12)
)


def experiment(folder, **data):
    data = {"path": write(folder / "t.csv", TEXT), "target": "y", "types": {"note": "text"}} | data
    return read_experiment({"data": data})


def test_a_stored_dataset_is_whole_and_reads_new_rows(tmp_path):
    train = load_training(experiment(tmp_path, id="parcel"))
    plain, arrays = to_stored(train)
    assert all(array.dtype != object for array in arrays.values())
    back = pickle.loads(pickle.dumps(from_stored(json.loads(json.dumps(plain)), arrays)))
    assert [c.plain() for c in back.columns] == [c.plain() for c in train.columns]
    assert (back.ids.plain(), back.positive) == (train.ids.plain(), 1)
    new = write(tmp_path / "new.csv", "9;01/02/2024;1,234 kg;B;new;\n")
    table, features = back.schema.read(new, loaders(), None)
    assert [c.plain() for c in features] == [["2024-02-01"], [1.234], ["b"], ["new"]]
    assert back.schema.read_ids(table).plain() == ["9"]


def test_ids_stay_as_written_and_leave_the_order_alone(tmp_path):
    named = load_training(experiment(tmp_path, id="parcel"))
    dropped = load_training(experiment(tmp_path, drop="parcel"))
    np.testing.assert_array_equal(named.rows, dropped.rows)
    assert named.ids.plain() == [f"{row:03}" for row in named.rows]
    assert [c.name for c in named.features] == [c.name for c in dropped.features]


def test_a_test_table_need_not_have_ids(tmp_path):
    spec = experiment(tmp_path, id="parcel")
    train = load_training(spec)
    row = {"day": "2024-01-01", "mass": 1, "hue": "a", "note": "x", "y": "no"}
    assert load_test(spec, train, [row]).ids is None
    assert load_test(spec, train, [row | {"parcel": 2**60 + 1}]).ids.plain() == [2**60 + 1]


def test_the_positive_class_is_the_stated_or_the_rarer_or_the_later(tmp_path):
    def positive(**data):
        train = load_training(experiment(tmp_path, id="parcel", **data))
        return train.labels[train.positive]

    assert (positive(), positive(positive="No"), positive(target="hue")) == ("yes", "no", "b")
    assert positive(relabel={"yes": "a"}) == "a"
    with pytest.raises(UserError, match="no class 'maybe'"):
        positive(positive="maybe")
    with pytest.raises(UserError, match="one of two classes, but 'mass' holds amounts"):
        positive(target="mass", positive="1")


def test_the_time_column_is_stored_and_read_where_new_rows_have_it(tmp_path):
    data = {"path": write(tmp_path / "t.csv", TEXT), "target": "y", "features": "hue"}
    spec = read_experiment({"data": data, "split": {"time_ordered": {"column": "day"}}})
    back = from_stored(*to_stored(load_training(spec).take([3, 1])))
    assert back.split_by.plain() == [f"2024-01-{row + 13}" for row in back.rows]

    def times(**row):
        table, _ = back.schema.read({"hue": "a"} | row, loaders(), None)
        return back.schema.read_split_by(table)

    assert times(day="01/02/2024").plain() == ["2024-02-01"]
    assert times() is None and times(day="soon") is None
