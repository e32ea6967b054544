import json
import re
import subprocess
import sys

import numpy as np
import pytest
from harness import PENGUINS, command, run_json, sweep, table, write
from shared_data import ROOT

from knnlab import PluginError, UserError

FRAME = table(range(30), np.arange(30) / 4)
SPEC = {"data": {"path": PENGUINS, "target": "species"}}


def aggregator(path, body, name="mine", signature="near"):
    code = f"import numpy as np\ndef {name}({signature}):\n    {body}\n"
    return write(path, code + f"def knnlab_register(registry):\n    registry.aggregator({name})\n")


def test_a_plugin_replaces_a_built_in_with_a_notice(tmp_path):
    plugin = aggregator(tmp_path / "p.py", "return np.zeros(len(near.targets))", "mean")
    result = sweep(FRAME, plugins=plugin)
    assert result.model.predict([[9]]) == [0]
    assert any("replaces the built-in aggregator 'mean'" in notice for notice in result.notices)
    assert sweep(FRAME).model.predict([[9]]) == [2.25]


def test_two_outside_plugins_of_one_name_show_both_origins(tmp_path):
    files = [aggregator(tmp_path / f"{name}.py", f"return {name!r}") for name in "ab"]
    with pytest.raises(UserError, match=r"both .*a\.py and .*b\.py"):
        sweep(FRAME, plugins=files)


def test_the_hook_may_be_decorated(tmp_path):
    code = "import knnlab\ndef first(near): return near.targets[:, 0]\n"
    code += "@knnlab.hookimpl\ndef knnlab_register(registry): registry.aggregator(first)"
    result = sweep(FRAME, plugins=write(tmp_path / "p.py", code), aggregator="first")
    assert result.best.cv == sweep(FRAME, k=1).best.cv


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def knnlab_registr(registry): pass", "no function `knnlab_register"),
        ("def knnlab_register(reg): pass", "reg"),
        ("\ndef broken(:", "p.py:2"),
        ("def knnlab_register(registry): registry.aggregator(lambda near: 0)", "`def`"),
        (
            "def f(near, cut): pass\ndef knnlab_register(registry): registry.aggregator(f)",
            "put it after `*`",
        ),
        (
            "def f(a, b): pass\ndef knnlab_register(registry): registry.scorer(f, best='low')",
            "best='low'",
        ),
    ],
)
def test_a_mistake_in_a_plugin_file(tmp_path, code, message):
    (tmp_path / "p.py").write_text(code)
    with pytest.raises(UserError, match=re.escape(message)):
        sweep(FRAME, plugins=tmp_path / "p.py")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return near.targets", r"returned shape \(6, 5\), where \(6,\) is needed"),
        ("return near.targets[:, 0] * np.nan", "returned NaN"),
        ("pass", "returned None"),
        ("return 1 / 0", r'(?s)p\.py", line 3, in mine.*ZeroDivisionError'),
        ("near.targets.sort()", "(?s).*read-only"),
    ],
)
def test_a_failing_plugin_is_named_and_the_others_finish(tmp_path, body, message):
    plugin = aggregator(tmp_path / "p.py", body)
    result = sweep(FRAME, plugins=plugin, aggregator=["mine", "mean"])
    [failure] = result.failures
    assert "the aggregator 'mine'" in failure.error
    assert re.search(message, failure.error)
    assert result.best.cv == sweep(FRAME).best.cv
    with pytest.raises(PluginError, match="'mine'"):
        sweep(FRAME, plugins=plugin, aggregator="mine")


def test_options_without_annotations_are_read_as_they_look(tmp_path):
    body = "assert (a, b, c, d) == (0.5, [1, 2], 'x', True); return near.targets[:, 0]"
    plugin = aggregator(tmp_path / "p.py", body, signature="near, *, a=1, b=(), c, d=False")
    options = {"a": "0.5", "b": ["1", "2"], "c": "x", "d": "true"}
    assert len(sweep(FRAME, plugins=plugin, aggregator={"mine": options}).results) == 1


def test_the_example_package_is_found_through_its_entry_point(tmp_path):
    package, site = ROOT / "plugins" / "examples" / "knnlab-lorentzian", tmp_path / "site"
    install = [
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
    ]
    subprocess.run([sys.executable, *install, site, package], check=True, capture_output=True)
    env = {"PYTHONPATH": str(site)}
    listed = json.loads(command("plugins", "--json", env=env).stdout)
    [found] = (plugin for plugin in listed if plugin["name"] == "lorentzian")
    assert (found["origin"], found["options"]["scale"]["default"]) == ("knnlab-lorentzian 1.0", 1)
    assert (
        run_json(tmp_path, SPEC | {"distance": "lorentzian"}, env=env)["best"]["cv"]["accuracy"]
        > 0.95
    )

    (site / "knnlab_lorentzian.py").write_text("import a_package_that_is_gone")
    assert any("did not load" in notice for notice in run_json(tmp_path, SPEC, env=env)["notices"])
    failed = command(
        "run", tmp_path / "exp.yaml", "--set", "distance=lorentzian", env=env, status=2
    )
    assert "a_package_that_is_gone" in failed.stderr.partition("error:")[2]


def test_annotations_that_are_no_business_of_a_spec(tmp_path):
    code = """
        from __future__ import annotations
        import numpy as np

        def first(near: NeverImported, *, at: int = 0, w: np.ndarray = None):
            return near.targets[:, at]

        def knnlab_register(registry):
            registry.aggregator(first)
        """
    spec = {"target": "body_mass_g", "plugins": write(tmp_path / "p.py", code)}
    assert (
        sweep(PENGUINS, aggregator={"first": {"at": "1"}}, **spec).best.config["aggregator"]
        == "first(at=1)"
    )
    with pytest.raises(UserError, match="annotates 'w' with a type that a spec cannot hold"):
        sweep(PENGUINS, aggregator={"first": {"w": [1]}}, **spec)
