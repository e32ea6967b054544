import csv
import subprocess
import sys

import numpy as np
import pytest
import yaml
from harness import command, write
from reading import BODY
from shared_data import shared

import knnlab
from knnlab.draft.write import write_spec
from knnlab.notices import collecting


def save(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def drafted(folder, columns, target="y", **options):
    """The spec's path, and what it says."""
    spec = folder / "spec.yaml"
    write_spec(save(folder / "t.csv", columns), target, spec, **options)
    return spec, yaml.safe_load(spec.read_text("utf-8"))


def numbers(rows, seed=0):
    return np.random.default_rng(seed).uniform(size=rows).round(5)


@pytest.mark.parametrize(
    ("file", "target", "dropped", "at_least"),
    [
        ("penguins/penguins-raw.csv", "Species", {"Sample Number", "Individual ID"}, 0.97),
        ("titanic/train.csv", "Survived", {"Name", "Ticket", "Cabin"}, 0.8),
        ("adult/adult.data", "c15", set(), 0.85),
        ("california/housing.csv", "median_house_value", set(), -47_000),
        ("weka/credit-g.arff", "class", set(), 0.72),
    ],
)
def test_init_then_run_works_untouched(tmp_path, file, target, dropped, at_least):
    found = write_spec(shared(file), target, tmp_path / "spec.yaml")
    assert set(found.dropped) == dropped
    result = knnlab.run(tmp_path / "spec.yaml", track=False)
    assert not result.failures
    scores = result.best.cv
    assert (scores["accuracy"] if "accuracy" in scores else -scores["rmse"]) > at_least


def test_the_command_writes_here_and_overwrites_nothing(tmp_path):
    save(tmp_path / "data" / "my table.csv", {"x": numbers(30), "[bold]": numbers(30, 1)})
    argv = [sys.executable, "-m", "knnlab", "init", "data/my table.csv", "--target", "[bold]"]
    first = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "[bold] (regression) from 1 feature and 30 rows" in first.stdout
    assert "knnlab run 'my table.yaml'" in first.stdout
    (tmp_path / "my table.yaml").write_text("mine")
    again = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert (again.returncode, (tmp_path / "my table.yaml").read_text()) == (2, "mine")
    assert "exists" in again.stderr


@pytest.mark.parametrize("rows", [2, 3, 4, 5, 8, 13])
@pytest.mark.parametrize("classes", [False, True])
def test_the_grid_fits_a_tiny_table(tmp_path, rows, classes):
    y = np.resize(["cat", "dog"], rows) if classes else numbers(rows, 1)
    columns = {"x": numbers(rows), "kind": np.resize(list("aab"), rows), "y": y}
    result = knnlab.run(drafted(tmp_path, columns)[0], track=False)
    assert not result.failures
    assert len(result.model.predict({"x": 0.5, "kind": "a"})) == 1


def test_rows_without_a_target_do_not_count_towards_k(tmp_path):
    spec, written = drafted(tmp_path, {"x": numbers(99), "y": [*numbers(5, 1), *[""] * 94]})
    assert max(written["k"]) <= 4
    assert len(knnlab.run(spec, track=False).model.train) == 5


ODD = ["null", "~", "no", "010", "a: b", "a #b", "- x", "[x]", "{{ x }}", "*a", "it's", '"q"']
ODD += ["back\\slash", "größe", "体重", "🐧", "two\nlines", "a\u2028b", "%d", "x" * 1500]


@pytest.mark.parametrize("role", ["feature", "dropped"])
def test_any_name_or_category_stays_text(tmp_path, role):
    cells = np.resize(ODD[3:9] + ODD[-4:-2], 40) if role == "feature" else [""] * 40
    columns = {"x": numbers(40), **dict.fromkeys(ODD, cells), "y: #1": numbers(40, 1)}
    spec = tmp_path / "spec.yaml"
    found = write_spec(save(tmp_path / "t.csv", columns), "y: #1", spec)
    model = knnlab.run(spec, track=False).model
    assert model.features == [column.name for column in found.features]
    assert len(model.features) == 1 + len(ODD) * (role == "feature")


@pytest.mark.parametrize("name", ["data/t.csv", "specs/~t.csv", "specs/null", "a: #b/é.csv"])
def test_paths_are_relative_to_the_spec(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "specs").mkdir()
    table = save(tmp_path / name, {"x": numbers(9), "y": numbers(9, 1)}).relative_to(tmp_path)
    write_spec(table, "y", tmp_path / "specs" / "s.yaml", test=table)
    monkeypatch.chdir(tmp_path.parent)
    assert knnlab.run(tmp_path / "specs" / "s.yaml", track=False).best.test
    assert "~" in name or str(tmp_path) not in (tmp_path / "specs" / "s.yaml").read_text("utf-8")


def test_it_drops_what_is_no_feature_and_says_why(tmp_path):
    columns = {"n": range(1, 201), "note": [f"seen on day {i}" for i in range(200)]}
    columns |= {"gap": [""] * 200, "x": numbers(200), "leak": numbers(200, 1)}
    with collecting() as notices:
        spec, written = drafted(tmp_path, columns | {"y": ["a"] * 100 + ["b"] * 100}, drop=["LEAK"])
    assert set(written["data"]["drop"]) == {"note", "gap", "leak"}
    assert written["data"]["types"] == {"x": "number"}
    for reason in "names the rows", "free text", "empty":
        assert reason in spec.read_text() and reason in " ".join(notices)


@pytest.mark.parametrize(
    ("sizes", "task"),
    [
        ([30, 5], "classification"),
        ([10, 11, 9, 10, 12, 10], "classification"),
        ([1, 5, 30, 25, 8, 2], "regression"),
        ([2] * 30, "regression"),
        ([1] * 8, "regression"),
    ],
)
def test_whole_numbers_get_a_stated_guess_that_can_be_overridden(tmp_path, sizes, task):
    columns = {"x": numbers(sum(sizes)), "y": np.repeat(np.arange(len(sizes)), sizes)}
    with collecting() as notices:
        assert drafted(tmp_path / "guessed", columns)[1]["data"]["task"] == task
    assert (f"Guessed {task}" in " ".join(notices)) == (len(sizes) > 2)
    [other] = {"regression", "classification"} - {task}
    spec, _ = drafted(tmp_path / "stated", columns, task=other)
    assert knnlab.run(spec, track=False).task == other


def test_a_date_can_be_the_target(tmp_path):
    days = np.datetime64("2024-01-01") + np.arange(30)
    spec, _ = drafted(tmp_path, {"x": numbers(30), "y": days})
    assert knnlab.run(spec, track=False).task == "regression"


def test_a_wide_table_gets_a_short_spec(tmp_path):
    columns = {f"p{i}": numbers(20, i) for i in range(300)} | {"y": numbers(20, 300)}
    spec, _ = drafted(tmp_path, columns)
    assert len(spec.read_text().splitlines()) < 25
    assert len(knnlab.run(spec, track=False).model.features) == 300


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"x": [1, 2], "yy": [1, 2]}, {}, "no column 'y'. Did you mean 'yy'"),
        ({"x": [1, 2], "y": [1.5, ""]}, {}, "1 row with a value of 'y'"),
        ({"id": range(30), "y": numbers(30)}, {}, "no column left"),
        ({"x": numbers(30), "y": [f"a b{i}" for i in range(30)]}, {}, "'y' is free text"),
        ({"x": [1, 2], "y": ["a", "b"]}, {"task": "regression"}, "t.csv:2: 'a' .* not a number"),
        ({"x": [1, 2], "y": ["a", "b"]}, {"drop": ["y"]}, "is the target"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(tmp_path, columns, options, message):
    with pytest.raises(knnlab.UserError, match=message):
        drafted(tmp_path, columns, **options)
    assert not (tmp_path / "spec.yaml").exists()


def test_a_missing_folder_is_named(tmp_path):
    table = save(tmp_path / "t.csv", {"x": numbers(9), "y": numbers(9, 1)})
    with pytest.raises(knnlab.UserError, match=r"cannot write .*No such file"):
        write_spec(table, "y", tmp_path / "absent" / "spec.yaml")


def test_init_gets_past_a_stray_word(tmp_path):
    write(tmp_path / "t.csv", f"g,a,y\n{BODY}g0,POA,120\n")
    init = "init", "t.csv", "--target", "y"
    assert "--loader" in command(*init, cwd=tmp_path, status=2).stderr
    command(*init, "--loader", "{csv: {missing: [POA]}}", cwd=tmp_path)
    assert "61 rows" in command("run", "t.yaml", "--dry-run", cwd=tmp_path).stdout


def test_init_matches_the_test_tables_spelling_of_the_classes(tmp_path):
    write(tmp_path / "t.csv", "y,a,b\n" + BODY)
    write(tmp_path / "test.csv", "y,a,b\ng0.,21,101.5\nG1,22,111.5\n")
    command("init", "t.csv", "--target", "y", "--test", "test.csv", cwd=tmp_path)
    test = knnlab.run(tmp_path / "t.yaml", track=False).plan.test
    assert sorted(test.target.plain()) == ["g0", "g1"]


def test_a_clean_table_gets_one_notice_and_its_id_is_listed_once(tmp_path):
    prices = (numbers(200, 1) * 1e6).astype(int)
    columns = {"parcel": [f"P{i}" for i in range(200)], "x": numbers(200), "y": prices}
    with collecting() as notices:
        spec, written = drafted(tmp_path, columns)
    assert notices == ["Column 'parcel' names the rows, so it is `data.id` and no feature."]
    assert written["data"]["id"] == "parcel" and "drop" not in written["data"]
    assert knnlab.run(spec, overrides=["k=5"], track=False).model.features == ["x"]


def test_the_id_can_be_stated_even_if_it_repeats(tmp_path):
    save(tmp_path / "t.csv", {"Shop": list("abc") * 9, "x": numbers(27), "y": numbers(27, 1)})
    command("init", "t.csv", "--target", "y", "--id", "shop", cwd=tmp_path)
    data = yaml.safe_load((tmp_path / "t.yaml").read_text("utf-8"))["data"]
    assert (data["id"], list(data["types"])) == ("Shop", ["x"])


def test_a_second_table_of_another_length_is_taken_for_a_test_table(tmp_path):
    files = {
        str(rows): save(tmp_path / f"{rows}.csv", {"x": range(rows), "y": range(rows)})
        for rows in (8, 9)
    }
    with pytest.raises(knnlab.UserError, match="goes after --test"):
        write_spec(files, "y", tmp_path / "spec.yaml")
