"""Who may import what."""

import ast
import graphlib
import subprocess
import sys

import pytest
from harness import write
from shared_data import ROOT

import knnlab

# Each may import only from those before it.
LAYERS = [
    *(
        "arrays",
        "errors",
        "notices",
        "paths",
        "shell",
        "text",
        "plugins",
        "spec",
        "pointer",
        "io",
        "search",
        "data",
    ),
    *(
        "pipeline",
        "model",
        "tune",
        "study",
        "report",
        "outputs",
        "tracking",
        "draft",
        "runner",
        "lookup",
    ),
    *("sklearn", "testing", "cli", "__main__"),
]


def imports(package):
    for path in sorted((ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name, []) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield path, node.module, [alias.name for alias in node.names]


def layer(path):
    return path.relative_to(ROOT / "knnlab").parts[0].removesuffix(".py")


def test_the_core_imports_no_built_in():
    assert [path for path, module, _ in imports("knnlab") if "knnlab_builtins" in module] == []


def test_built_ins_import_only_the_public_api():
    ours = [found for found in imports("plugins") if found[1].split(".")[0] == "knnlab"]
    assert {module for _, module, _ in ours} == {"knnlab"}
    assert {name for *_, names in ours for name in names} <= set(dir(knnlab))


def test_imports_point_one_way():
    for path, module, _ in imports("knnlab"):
        if module.startswith("knnlab.") and layer(path) != "__init__":
            assert LAYERS.index(module.split(".")[1]) <= LAYERS.index(layer(path)), (path, module)


def test_no_modules_import_each_other():
    needs = {}
    for path, module, names in imports("knnlab"):
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        needs.setdefault(name, set()).update([module, *(f"{module}.{n}" for n in names)])
    assert "knnlab.runner" in graphlib.TopologicalSorter(needs).static_order()  # a cycle raises


@pytest.mark.parametrize(
    ("library", "home"), [("mlflow", "tracking"), ("numba", "search"), ("rich", "cli")]
)
def test_a_heavy_library_has_one_home(library, home):
    for package, allowed in ("knnlab", {home}), ("plugins", set()):
        users = [path for path, module, _ in imports(package) if module.split(".")[0] == library]
        assert {layer(path) if package == "knnlab" else path for path in users} == allowed


@pytest.mark.parametrize("args", [["--help"], ["run", "bad.yaml"], ["run", "column.yaml"]])
def test_help_and_mistakes_load_neither_mlflow_nor_numba(tmp_path, args):
    write(tmp_path / "t.csv", "x,y\n1,2.5\n")
    write(tmp_path / "bad.yaml", "data: {path: t.csv, target: y}\ndistance: euclidian\n")
    write(tmp_path / "column.yaml", "data: {path: t.csv, target: z}\n")
    argv = [sys.executable, "-X", "importtime", "-m", "knnlab", *args]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == (0 if args == ["--help"] else 2)
    assert "typer" in loaded
    assert not loaded & {"mlflow", "numba"}
