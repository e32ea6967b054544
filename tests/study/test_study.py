"""Studies, against their tables run alone."""

import csv
import json
import signal

import jsonschema
import numpy as np
import pytest
import yaml
from harness import command, run_json, said, sweep, write
from scipy.stats import friedmanchisquare, rankdata, wilcoxon
from shared_data import ROOT, shared
from study.studies import saved_tables, scores_on, study, waves

import knnlab

PLUGIN = """
    import os, pathlib, signal

    def counted(near):
        # Each call leaves a mark, and one of them kills the process.
        with open("calls", "a") as calls:
            calls.write(".")
        if str(os.path.getsize("calls")) == os.environ.get("DIE_AT"):
            os.kill(os.getpid(), signal.SIGKILL)
        return near.targets[:, 0]

    def fussy(near):
        if near.targets.max() > 100:
            raise ValueError("too large")
        return near.targets.mean(axis=1)

    def broken(near):
        raise KeyError("oops")

    def knnlab_register(registry):
        for aggregator in counted, fussy, broken:
            registry.aggregator(aggregator)
    """


def test_a_score_is_what_that_configuration_is_expected_to_score_alone():
    frames = {"a": waves(0), "b": waves(1)}
    found = study(frames, seed="3..4", k="1..12", distance=["euclidean", "chebyshev"])
    assert len(found.scores) == 8
    for row in found.scores:
        alone = sweep(frames[row["table"]], seed=row["seed"], k="1..12", distance=row["name"])
        assert row["score"] == alone.expected["rmse"]
        assert row["score"] >= alone.best.cv["rmse"]
    both = sweep(frames["b"], seed=3, k="1..12", distance=["euclidean", "chebyshev"])
    assert found.to_dict()["tables"]["b"] == both.to_dict()


def test_a_test_table_gives_the_score_at_the_k_that_validation_chose():
    spec = {"data": {"target": "y"}, "seed": [0], "k": "1..12", "baselines": "linear"}
    found = knnlab.run(spec, data=waves(0), test=waves(1), track=False)
    alone = sweep(waves(0), test=waves(1), k="1..12", baselines="linear")
    linear = alone.learners[0].of("test", "rmse")
    assert list(scores_on(found, "data").values()) == [alone.best.test["rmse"], linear]


def test_a_blend_and_a_baseline_take_part():
    spec = {"k": "1..6", "aggregator": ["mean", "median"], "select": "blend", "baselines": "linear"}
    scores, alone = scores_on(study({"a": waves(0)}, **spec), "a"), sweep(waves(0), **spec)
    assert list(scores) == ["mean", "median", "blend", "linear (baseline)"]
    assert scores["blend"] == alone.expected["rmse"]
    assert scores["linear (baseline)"] == alone.learners[0].score


def test_configurations_are_matched_across_tables_with_other_types_of_column():
    colours = np.random.default_rng(0).choice(["red", "green", "blue"], 60)
    frames = {"numbers": waves(0), "mixed": waves(1).assign(colour=colours)}
    frames["categories"] = frames["mixed"][["colour", "y"]]
    encode = {"numeric": ["min_max", "z_score"], "categorical": ["one_hot", "target_mean"]}
    found = study(frames, encode=encode)
    assert len(found.contenders) == 4
    for row in found.scores:
        own = {use: row["config"][f"encode.{use}"] for use in encode}
        assert row["score"] == sweep(frames[row["table"]], encode=own).best.cv["rmse"]


def test_progress_counts_up_once_over_all_tables_and_seeds():
    spec, calls = {"data": {"target": "y"}, "seed": "0..2", "baselines": "linear"}, []
    knnlab.run(spec, data=waves(0), track=False, on_progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert set(calls) == {(done, 30) for done in range(31)}


def test_seeds_are_never_counted_as_tables():
    found = study({"a": waves(0)}, seed=range(12), baselines="linear")
    assert (found.by_seed[0, :, 0] < found.by_seed[0, :, 1]).all()
    assert "nothing can be told" in found.conclusion
    assert found.friedman_p is None
    assert [(pair["wins"], pair["p"]) for pair in found.pairs] == [(1, 1)]


@pytest.mark.parametrize("scorer", ["rmse", "r2"])
def test_enough_tables_tell_the_better_contender(scorer):
    frames = {f"t{seed}": waves(seed, 150) for seed in range(6)}
    found = study(frames, baselines="linear", scorers=scorer)
    assert found.conclusion.startswith(
        "euclidean mean ranks first, and is clearly better than every"
    )
    assert [rank["mean_rank"] for rank in found.ranks] == [1, 2]
    assert found.pairs[0]["p"] == found.friedman_p == pytest.approx(2 / 2**6)


def test_a_contender_that_fails_on_a_table_ranks_last_there(tmp_path):
    frames = {"small": waves(0), "large": waves(1).assign(y=lambda rows: rows.y + 1000)}
    plugin = write(tmp_path / "my.py", PLUGIN)
    found = study(frames, plugins=plugin, aggregator=["fussy", "median", "broken"])
    assert [contender.name for contender in found.contenders] == ["fussy", "median"]
    assert scores_on(found, "large")["fussy"] is None
    assert found.verdict.ranks[1].tolist() == [2, 1]
    assert said(found, "broken has no score on any table")


def test_a_table_that_fails_does_not_stop_the_others(tmp_path):
    data = saved_tables(tmp_path, 3)
    data[0]["path"] = "absent.csv"
    waves(1).assign(y=lambda rows: rows.y + 1000).to_csv(tmp_path / "t1.csv", index=False)
    write(tmp_path / "my.py", PLUGIN)
    found = run_json(tmp_path, {"data": data, "plugins": "my.py", "aggregator": "fussy"}, status=1)
    assert list(found["tables"]) == ["t2"]
    errors = {failure["table"]: failure["error"] for failure in found["failures"]}
    assert "absent.csv" in errors["t0"]
    assert "too large" in errors["t1"]


@pytest.mark.parametrize(
    ("second", "seed", "message"),
    [
        ("{path: t1.csv, target: y}", 0, r"e.yaml:3: each table of a study needs a name"),
        ("{name: a, path: t1.csv, target: y}", 0, r"e.yaml:3: two tables are named 'a'"),
        ("name: b\n    targit: y", 0, r"e.yaml:4: there is no key 'data.targit'"),
        ("{name: b, path: t1.csv}", 0, r"e.yaml:3: data.target is missing"),
        ("{name: b, path: iris, loader: sklearn, target: target}", 0, r"e.yaml:3: .* one task"),
        (
            "{name: b, path: t1.csv, target: y}",
            "4..1",
            r"e.yaml:4: seed: '4..1' must count upwards",
        ),
        ("{name: b, path: t1.csv, target: y}", "[0, x]", r"e.yaml:4: seed: 'x' is not a seed"),
        ("{name: b, path: t1.csv, target: y}", "0..4000000000", r"at most 1,000 values of seed"),
    ],
)
def test_a_mistake_is_told_with_its_line(tmp_path, second, seed, message):
    saved_tables(tmp_path, 2)
    text = f"data:\n  - {{name: a, path: t0.csv, target: y}}\n  - {second}\nseed: {seed}\n"
    with pytest.raises(knnlab.UserError, match=message):
        knnlab.run(write(tmp_path / "e.yaml", text), track=False)


def test_set_changes_every_table_and_can_make_a_study(tmp_path):
    data = saved_tables(tmp_path, 2)
    found = run_json(tmp_path, {"data": data}, "--dry-run", "--set", "data.drop=x0")
    assert [list(table["features"]) for table in found["tables"].values()] == [["x1"], ["x1"]]
    path = write(tmp_path / "one.yaml", "data: {path: t0.csv, target: y}")
    seeds = knnlab.run(path, overrides=["seed=0..4 step 2"], track=False)
    assert [(row["table"], row["seed"]) for row in seeds.scores] == [
        ("t0", 0),
        ("t0", 2),
        ("t0", 4),
    ]


def test_a_study_killed_halfway_resumes_to_the_same_verdict(tmp_path):
    write(tmp_path / "my.py", PLUGIN)
    spec = {"data": saved_tables(tmp_path, 3), "seed": "0..1", "plugins": "my.py"}
    spec |= {"aggregator": "counted", "distance": ["euclidean", "manhattan"]}
    calls = tmp_path / "calls"
    whole = run_json(tmp_path, spec, cwd=tmp_path)
    assert not (tmp_path / ".knnlab").exists()
    needed = len(calls.read_text())
    calls.unlink()

    killing = {"env": {"DIE_AT": str(needed // 2 + 8)}, "status": -signal.SIGKILL}
    command("run", "exp.yaml", "--no-track", cwd=tmp_path, **killing)
    calls.unlink()
    resumed = run_json(tmp_path, spec, "--resume", cwd=tmp_path)
    assert 0 < len(calls.read_text()) < needed // 2
    for key in "scores", "ranks", "friedman_p", "pairs", "conclusion":
        assert resumed[key] == whole[key]


def test_its_folder_holds_the_scores_the_models_and_a_spec_that_runs_again(tmp_path):
    spec = {"data": saved_tables(tmp_path, 2), "seed": [5, 2], "aggregator": ["mean", "median"]}
    path, out = write(tmp_path / "e.yaml", json.dumps(spec)), tmp_path / "out"
    printed = command("run", path, "--no-track", "-o", out).stdout
    assert "With only 2 tables, nothing can be told" in printed
    again = knnlab.run(out / "spec.yaml", track=False)
    with (out / "scores.csv").open() as file:
        for row in csv.DictReader(file):
            by_seed = [scores_on(again, row["table"], seed)["median"] for seed in (5, 2)]
            assert float(row["median"]) == pytest.approx(np.mean(by_seed))
    predicted = knnlab.load(out / "tables" / "t1" / "model").predict(waves(9))
    assert np.array_equal(predicted, again.tables["t1"].model.predict(waves(9)))
    with pytest.raises(knnlab.UserError, match=r"is a study.*DIR/tables/NAME/model"):
        knnlab.load(path)


def test_users_text_stays_text_in_every_file(tmp_path):
    names = ["=1+cmd|x", "../up", r"[a]_50% \input{b} & <i>$", "A/b", "a\\b"]
    study({name: waves(seed) for seed, name in enumerate(names)}, output=tmp_path / "out")
    out = tmp_path / "out"
    assert "\n'=1+cmd|x," in (out / "scores.csv").read_text()
    assert r"| \[a\]\_50% \\input{b} \& \<i\>\$ |" in (out / "scores.md").read_text()
    escaped = r"{[}a]\_50\% \textbackslash{}input\{b\} \& \textless{}i\textgreater{}\$ & "
    assert escaped in (out / "scores.tex").read_text()
    folders = {path.parent.name.casefold() for path in out.glob("tables/*/report.html")}
    assert len(folders) == len(names)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_the_example_plans_its_plugin_against_the_built_ins():
    printed = command("run", ROOT / "experiments" / "study.yaml", "--dry-run").stdout
    assert "Contenders: hassanat, euclidean, manhattan, linear (baseline)" in printed


def test_the_json_schema_takes_a_study():
    example = ROOT / "experiments" / "study.yaml"
    schema = json.loads(command("schema", example).stdout)
    spec = yaml.safe_load(example.read_text())
    jsonschema.validate(spec, schema)
    del spec["data"][1]["name"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(spec, schema)


def test_euclidean_against_dtw_on_the_ucr_tables():
    published = {  # the archive's error rates of 1-NN, with each distance
        "GunPoint": [0.0867, 0.0933],
        "ArrowHead": [0.2000, 0.2971],
        "ItalyPowerDemand": [0.0447, 0.0496],
        "OSULeaf": [0.4793, 0.4091],
        "ACSF1": [0.4600, 0.3600],
    }
    data = [
        {"name": name, "target": "c1", "task": "classification"}
        | {"path": shared(f"ucr/{name}_TRAIN.tsv.gz"), "test": shared(f"ucr/{name}_TEST.tsv.gz")}
        for name in published
    ]
    spec = {"data": data, "k": 1, "encode": {"numeric": "identity"}, "ties": "first"}
    spec |= {"distance": ["euclidean", {"dtw": {"window": 1}}], "split": "none"}
    found = knnlab.run(spec, track=False)
    errors = np.array(list(published.values()))
    assert 1 - found.means == pytest.approx(errors, abs=5e-5)
    assert [rank["mean_rank"] for rank in found.ranks] == [1.4, 1.6]
    assert found.pairs[0]["p"] == pytest.approx(wilcoxon(*errors.T).pvalue)
    assert "With only 5 tables, nothing can be told" in found.conclusion


def test_a_plugin_against_built_ins_and_a_baseline_on_the_suite():
    with shared("suite/index.csv").open() as file:
        index = [row for row in csv.DictReader(file) if row["task"] == "regression"]
    tables = {
        row["name"]: {"path": shared(f"suite/{row['name']}.csv.gz"), "target": row["target"]}
        | {"task": "regression"}
        for row in index
    }
    spec = {"plugins": ROOT / "experiments" / "hassanat.py", "baselines": "linear", "k": "1..9"}
    spec |= {
        "distance": ["hassanat", "euclidean", "manhattan"],
        "split": {"holdout": {"fraction": 0.03}},
    }
    data = [{"name": name, **table} for name, table in tables.items()]
    found = knnlab.run(spec | {"data": data, "seed": "0..2"}, track=False).to_dict()

    scores = np.reshape([row["score"] for row in found["scores"]], (8, 3, 4))
    names, means = [row["name"] for row in found["scores"][:4]], scores.mean(axis=1)
    mean_ranks = dict(zip(names, rankdata(means, axis=1).mean(axis=0), strict=True))
    assert {rank["name"]: rank["mean_rank"] for rank in found["ranks"]} == mean_ranks
    assert found["friedman_p"] == pytest.approx(friedmanchisquare(*means.T).pvalue)
    least = min(wilcoxon(means[:, a], means[:, b]).pvalue for a in range(4) for b in range(a))
    assert min(pair["p"] for pair in found["pairs"]) == pytest.approx(min(6 * least, 1))
    for place, table in enumerate(tables.values()):
        alone = knnlab.run(spec | {"data": table, "seed": 2, "distance": "hassanat"}, track=False)
        assert scores[place, 2, [0, 3]].tolist() == [
            alone.expected["rmse"],
            alone.learners[0].score,
        ]
