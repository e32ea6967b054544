"""What `init` writes for tables that need more than shuffled folds and the usual scores."""

import numpy as np
import pandas as pd
import pytest
import yaml
from harness import command
from shared_data import shared

import knnlab
from knnlab.draft.write import write_spec


@pytest.fixture
def draft(tmp_path):
    """Writes a table and its spec, and returns what the spec says."""

    def drafted(columns, suffix="csv"):
        frame, path = pd.DataFrame(columns), tmp_path / f"t.{suffix}"
        getattr(frame, f"to_{suffix}")(path, index=False)
        (tmp_path / "spec.yaml").unlink(missing_ok=True)
        write_spec(path, "y", tmp_path / "spec.yaml")
        return yaml.safe_load((tmp_path / "spec.yaml").read_text("utf-8"))

    return drafted


@pytest.fixture
def run(tmp_path):
    def ran(**how):
        result = knnlab.run(tmp_path / "spec.yaml", track=False, **how)
        assert not result.failures
        return result

    return ran


@pytest.fixture
def random():
    return np.random.default_rng(0)


MONTHS = pd.date_range("2010-01-01", periods=120, freq="MS")


@pytest.mark.parametrize("alone", [True, False])
def test_a_target_that_moves_with_the_date_is_validated_on_the_future(draft, run, random, alone):
    columns = {"month": MONTHS, "y": 50.0 * np.arange(120) + random.normal(0, 20, 120)}
    others = {} if alone else {"x": random.normal(size=120)}
    assert draft(columns | others)["split"]["time_ordered"]["column"] == "month"
    result = run()
    assert result.model.features == ["month", *others]
    months = result.plan.train.features[0].values
    assert all(months[f.train].max() < months[f.queries].min() for f in result.plan.folds)


def test_classes_that_move_with_the_date_count_too(draft, random):
    y = np.where(random.uniform(size=120) < np.linspace(0, 1, 120), "online", "shop")
    assert "time_ordered" in draft({"day": MONTHS, "y": y})["split"]
    told = random.normal(np.where(y == "shop", 9, 0))
    assert "kfold" in draft({"day": MONTHS, "x": told, "y": y})["split"]


def test_other_dates_leave_the_folds_shuffled(draft, random):
    for _ in range(20):
        assert "kfold" in draft({"month": MONTHS, "y": random.normal(size=120)})["split"]
    y = np.arange(120) / 7
    assert "kfold" in draft({"date_of_birth": MONTHS, "y": y})["split"]
    assert "kfold" in draft({"month": MONTHS.where(y != 1), "y": y})["split"]


def test_the_spatial_split_in_the_comment_runs(draft, run, random, tmp_path):
    places = {"pickup lat": random.uniform(40, 43, 200), "Lon": random.uniform(-9, -6, 200)}
    assert "kfold" in draft(places | {"y": random.normal(size=200)})["split"]
    offer = (tmp_path / "spec.yaml").read_text().rpartition("# split: ")[2]
    assert run(overrides=[f"split={offer}"]).plan.experiment.splitter.options["km"] == 10
    draft({"plate": places["pickup lat"], "along": places["Lon"], "y": random.normal(size=200)})
    assert "spatial" not in (tmp_path / "spec.yaml").read_text()


def test_an_amount_gets_a_log_target_and_is_never_predicted_below_zero(draft, run, random):
    x = random.normal(size=300)
    written = draft({"x": x, "y": np.maximum(x - 0.5, 0) ** 2})
    assert written["encode"]["target"] == ["identity", "log"]
    assert run().model.predict({"x": np.linspace(-9, 9, 500)}).min() == 0
    written = draft({"x": x, "y": x + random.normal(size=300)})
    assert "limits" not in written
    assert "target" not in written["encode"]


def test_a_rare_class_gets_true_probabilities_and_is_found(draft, run, random):
    x = random.normal(size=(3000, 3))
    ill = random.uniform(size=3000) < 1 / (1 + np.exp(3.3 - 1.2 * x[:, 0]))
    frame = pd.DataFrame(x, columns=list("abc")).assign(y=np.where(ill, "yes", "no"))
    assert draft(frame[:1500])["data"]["positive"] == "yes"
    scores, share = run(test=frame[1500:]).best.test, ill.mean()
    assert scores["recall"] > 0.25
    assert scores["log_loss"] < -share * np.log(share) - (1 - share) * np.log(1 - share)
    assert "threshold" not in draft(frame[:200].assign(y=np.where(x[:200, 0] > 0, "a", "b")))


def test_rare_ones_among_zeros_are_a_class_and_no_amount(draft, run, random):
    written = draft({"x": random.normal(size=200), "y": (np.arange(200) < 12).astype(int)})
    assert (written["data"]["positive"], written["threshold"]) == ("1", "f1")
    assert run().task == "classification"


def test_an_identifier_names_the_rows_only_if_it_never_repeats(draft, run, random):
    columns = {"sample_no": np.arange(60) // 2, "parcel": [f"P-{i}" for i in range(60)]}
    columns |= {"x": random.normal(size=60), "y": random.normal(size=60)}
    assert draft(columns)["data"]["id"] == "parcel"
    assert run().model.features == ["x"]


def test_a_wide_table_selects_its_few_telling_columns(draft, run, random):
    x, y = random.normal(size=(60, 600)), np.arange(60) % 2
    x[:, :5] += 2 * y[:, None]
    written = draft(pd.DataFrame(x).add_prefix("g").assign(y=np.where(y, "a", "b")))
    assert {"select_best": {"columns": [10, 50]}} in written["transform"]
    assert run().best.cv["accuracy"] > 0.9


def reviews(random, rows=300):
    """Texts, and whether each has a kind word."""
    kind = random.uniform(size=rows) < 0.5
    filler = random.integers(1000, size=(rows, 2))
    words = np.where(kind, "lovely", "awful")
    return [f"room {a} was {w} on day {b}" for w, (a, b) in zip(words, filler, strict=True)], kind


@pytest.mark.parametrize("beside", [[], ["noise"]])
def test_free_text_is_kept_where_it_tells_the_target(draft, run, random, beside):
    texts, kind = reviews(random)
    columns = {name: random.normal(size=300) for name in beside}
    written = draft(columns | {"review": texts, "y": np.where(kind, "good", "bad")})
    assert written["data"]["types"]["review"] == "text"
    assert run().best.cv["accuracy"] > 0.95


def test_free_text_is_dropped_where_another_column_says_the_same(draft, random):
    texts, kind = reviews(random)
    written = draft({"stars": 1 + 4 * kind, "review": texts, "y": np.where(kind, "good", "bad")})
    assert written["data"]["drop"] == ["review"]


@pytest.mark.parametrize("telling", ["vector", "size"])
def test_a_long_vector_neither_drowns_a_number_nor_is_drowned(draft, run, random, telling):
    vectors, size = random.normal(0, 500, (400, 4)), random.normal(size=400)
    y = vectors[:, 0] / 500 if telling == "vector" else size
    draft({"vector": list(vectors), "size": size, "y": y}, "parquet")
    assert run().best.cv["rmse"] < 0.4


def test_the_command_takes_files_side_by_side(tmp_path, random):
    for prefix, rows in ("", 200), ("new_", 50):
        y = random.integers(3, size=rows)
        np.save(tmp_path / f"{prefix}x.npy", random.normal(9 * np.eye(8)[y]).astype("float16"))
        np.save(tmp_path / f"{prefix}y.npy", y)
    tests = "--test", "new_x.npy", "--test", "new_y.npy"
    command("init", "embedding=x.npy", "y.npy", "--target", "y", *tests, cwd=tmp_path)
    written = yaml.safe_load((tmp_path / "x.yaml").read_text())
    assert written["data"]["test"] == {"embedding": "new_x.npy", "y": "new_y.npy"}
    assert "cosine" in written["distance"]
    assert knnlab.run(tmp_path / "x.yaml", track=False).best.test["accuracy"] == 1


def test_banking77s_text_is_its_feature(tmp_path):
    found = write_spec(shared("banking77/train.csv"), "category", tmp_path / "spec.yaml")
    assert [(column.name, column.kind) for column in found.features] == [("text", "text")]
