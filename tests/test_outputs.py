"""The files that a run reads and writes."""

import numpy as np
import pytest
from harness import table

import knnlab

FRAME = table(np.arange(20.0), np.sqrt(np.arange(20)))


@pytest.mark.parametrize("role", ["data", "test"])
def test_a_table_that_is_passed_in_python_is_never_replaced(tmp_path, role):
    FRAME.to_csv(path := tmp_path / "results.csv", index=False)
    before, tables = path.read_bytes(), {"data": FRAME, role: path}
    with pytest.raises(knnlab.UserError, match="is an input of this run"):
        knnlab.run({"data": {"target": "y"}}, output=tmp_path, track=False, **tables)
    assert path.read_bytes() == before


def test_a_model_loads_from_the_path_that_it_was_saved_to(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    model = knnlab.run({"data": {"target": "y"}}, data=FRAME, track=False).model
    model.save("~/model")
    assert (knnlab.load("~/model").predict(FRAME) == model.predict(FRAME)).all()


def test_a_file_whose_name_starts_with_a_tilde_is_that_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv(tmp_path / "~draft.csv", index=False)
    spec = {"data": {"path": "~draft.csv", "target": "y"}}
    first = knnlab.run(spec, output="~out", track=False)
    assert knnlab.run(tmp_path / "~out" / "spec.yaml", track=False).best == first.best
