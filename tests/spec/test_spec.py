import random
import re

import pytest
from harness import PENGUINS, write

import knnlab
from knnlab.spec.experiment import read_experiment
from knnlab.tune.plan import make_plan

DATA = f"data: {{path: {PENGUINS}, target: species}}\n"


@pytest.fixture
def read(tmp_path):
    return lambda text, *sets: read_experiment(write(tmp_path / "exp.yaml", DATA + text), sets)


@pytest.mark.parametrize(
    ("written", "ks"),
    [
        ("4", [4]),
        ("010", [10]),
        ("[5, 1, 3, 3]", [1, 3, 5]),
        ("1, 3", [1, 3]),
        ("1..4", [1, 2, 3, 4]),
        ("1..9 step 4", [1, 5, 9]),
        ("[1..3, 10]", [1, 2, 3, 10]),
    ],
)
def test_forms_of_k(read, written, ks):
    assert read(f"k: {written}").spec.k == ks


def test_yaml_guesses_nothing(read):
    experiment = read(
        "encode: {columns: {a: {equal_interval: {order: [no, yes, 1.10, null]}}}}\n"
        "scorers: {accuracy_within: {tolerance: 1e-3}}"
    )
    [encoder] = experiment.steps("encoder", "encode", "columns", "a")
    assert encoder.options["order"] == ["no", "yes", "1.10", "null"]
    assert experiment.steps("scorer", "scorers")[0].options == {"tolerance": 0.001}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("k: yes", ":2: k: 'yes' is not a k"),
        ("k: 0", ":2: k: '0' must count upwards"),
        ("k: 9..1", "must count upwards"),
        ("k: 1..999999999", "at most 100,000"),
        ("k: []", "k is empty"),
        ("k: 1\nk: 2", ":3: 'k' is already set at"),
        ("\ndistanse: manhattan", ":3: there is no key 'distanse'. Did you mean 'distance'?"),
        ("target: y", "'target' belongs under `data:`"),
        ("distance:\n- euclidean\n- manhatan", ":4: there is no distance 'manhatan'. Did you mean"),
        ("distance:\n  minkowski:\n    q: 3", ":4: minkowski has no option 'q'"),
        ("distance:\n  minkowski:\n    p: [2, big]", ":4: p: 'big' does not suit minkowski"),
        ("scorers: f2", ":2: there is no scorer 'f2'. For regression there are rmse, mae"),
        ("scorers: acuracy", "Did you mean 'accuracy'? For regression"),
        ("baselines: [linear, forrest]", "Did you mean 'forest'?"),
        ("distance: {minkowski: 3}", "the options of minkowski need names"),
        ("encode: {numeric: divide_by}", "divide_by needs the option 'constant'"),
        ("encode: z_score", "encode holds `key: value` lines"),
        ("split: {kfold: {folds: [3, 5]}}", "cannot be swept"),
        ("split: {kfold: {folds: 1}}", "greater than or equal to 2"),
        ("ties: frist", "Did you mean 'first'?"),
        ("seed: -1", ":2: seed cannot be '-1'"),
        ("plugins: [gone.py]", ":2: cannot read the plugin file"),
        ("encode:\n\tnumeric: log", ":3: this is not valid YAML"),
        ("k: [1, 2\nseed: 3", ":2: this is not valid YAML"),
        ("k: " + "[" * 5000, "nests at most"),
        ("k: &a [*a]", "nests at most"),
        ("# " + "x" * 300_000, "at most 256,000 bytes"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9)),
            "at most 200,000 values",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_gets_its_line_and_cause(read, text, message):
    with pytest.raises(knnlab.UserError, match=re.escape(message)) as caught:
        read(text)
    assert "exp.yaml" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("aggregator: mean", ":2: the aggregator 'mean' is for regression"),
        ("encode: {columns: {iland: one_hot}}", "Did you mean 'island'?"),
        ("encode: {columns: {island: z_score}}", "column 'island' holds categories"),
        ("encode: {columns: {species: one_hot}}", "'species' is not a feature"),
        ("split: none", "only `data.test` to choose on"),
        (
            "k: 1..200\ndistance: {minkowski: {p: [" + ",".join(map(str, range(1, 600))) + "]}}",
            "119,800 candidates",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_that_only_the_data_shows(read, text, message):
    with pytest.raises(knnlab.UserError, match=re.escape(message)):
        make_plan(read(text))


def test_lists_sweep_and_repeats_do_not(read):
    plan = make_plan(read("distance: [euclidean, euclidean, {minkowski: {p: [1.5, 3]}}]"))
    labels = [configuration.labels["distance"] for configuration in plan.grid]
    assert labels == ["euclidean", "minkowski(p=1.5)", "minkowski(p=3)"]


def test_set_changes_keys_and_is_blamed_for_its_mistakes(read):
    experiment = read("k: 3\nsplit: kfold", "k=1..2", "split.kfold.folds=3", "data.drop=[year]")
    assert (experiment.spec.k, experiment.spec.data.drop) == ([1, 2], ["year"])
    assert experiment.splitter.options == {"folds": 3}
    with pytest.raises(knnlab.UserError, match=r"^--set k=x: "):
        read("k: 3", "k=x")


def test_a_dict_spec_is_not_changed_by_overrides():
    spec = {"data": {"path": PENGUINS, "target": "species"}}
    assert read_experiment(spec, ["data.target=sex"]).spec.data.target == "sex"
    assert spec["data"]["target"] == "species"


def test_the_resolved_spec_plans_the_same_sweep(read):
    plan = make_plan(read("encode: {columns: {year: [one_hot, {cyclic: {period: 3}}]}}\nk: 1..3"))
    again = make_plan(read_experiment(plan.resolved()))
    assert [again.key(i) for i in range(2)] == [plan.key(i) for i in range(2)]
    assert plan.key(0) != plan.key(1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_spec_saved_on_windows(tmp_path, encoding):
    text = "# Größe der Häuser\r\ndata:\r\n  path: a.csv\r\n  target: größe\r\n"
    (tmp_path / "exp.yaml").write_bytes(text.encode(encoding))
    assert read_experiment(tmp_path / "exp.yaml").spec.data.target == "größe"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["prix €", "£", "×", "ÀÉ", "–1", "m²"])
def test_symbols_in_a_spec_are_not_garbled(tmp_path, name, encoding):
    text = f"data: {{path: a.csv, target: {name}, drop: [{name}2]}}\n"
    (tmp_path / "exp.yaml").write_bytes(text.encode(encoding))
    assert read_experiment(tmp_path / "exp.yaml").spec.data.target == name


def test_no_break_spaces_are_spaces(read):
    assert read("encode:\n\xa0\xa0numeric:\xa0log").spec.encode.numeric == ["log"]


def test_no_mangled_spec_gives_a_traceback(tmp_path):
    good = DATA + (
        "encode:\n  numeric: [min_max, z_score]\n  columns:\n    year: {divide_by: {constant: 9}}\n"
        "distance: [euclidean, {minkowski: {p: [1.5, 3]}}]\n"
        "k: 1..9 step 2\nsplit: {kfold: {folds: 3}}\n"
    )
    chance, refused = random.Random(0), 0
    for _ in range(400):
        at = chance.randrange(len(good))
        piece = chance.choice([*"[]{}:,-&*!?|>'\"\n\t #%\0", "null", "[]", "{}", ": ", ""])
        (tmp_path / "exp.yaml").write_text(good[:at] + piece + good[at + chance.randrange(9) :])
        try:
            read_experiment(tmp_path / "exp.yaml")
        except knnlab.UserError:
            refused += 1
    assert 200 < refused < 400


def test_set_takes_a_column_name_with_a_dot():
    experiment = read_experiment({"data": {"target": "y"}}, ["encode.columns.Age.Years=log"])
    assert experiment.spec.encode.columns == {"Age.Years": ["log"]}
