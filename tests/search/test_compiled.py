"""Compiling: lazy, kept on disk, never stale, and right on other processors."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

import knnlab

LOGGED = "import logging, sys; logging.basicConfig(level='INFO', stream=sys.stdout)\n"


def python(*arguments, cwd=None, **environment):
    command, environment = [sys.executable, "-B", *arguments], os.environ | environment
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_nothing_loads_numba_before_it_runs():
    code = """
import sys, knnlab, knnlab.runner, knnlab_builtins.distances
knnlab.project, knnlab.spread, knnlab.compiled(lambda: 1)
print("numba" in sys.modules)
"""
    assert python("-c", code) == "False\n"


def test_the_cache_is_used_until_a_callee_in_another_file_changes(tmp_path):
    (tmp_path / "outer.py").write_text(
        "import knnlab\nfrom inner import g\n@knnlab.compiled\ndef f(x): return g(x) + 1\n"
    )
    for factor, compiles in ((2, True), (2, False), (3, True)):
        inner = f"import knnlab\n@knnlab.compiled\ndef g(x): return {factor} * x\n"
        (tmp_path / "inner.py").write_text(inner)
        said = python("-c", LOGGED + "import outer; print(outer.f(10))", cwd=tmp_path)
        assert said.split()[-1] == str(10 * factor + 1)
        assert ("knnlab.compile" in said) == compiles


@pytest.mark.parametrize("damaged", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_compiled_again_and_mended(tmp_path, damaged):
    code = LOGGED + "import knnlab; print(*knnlab.nearest([[0]], [[2]], 1))"
    python("-c", code, NUMBA_CACHE_DIR=str(tmp_path))
    files = list(tmp_path.rglob(damaged))
    assert files
    for file in files:
        file.write_bytes(b"")
    for compiles in (True, False):
        said = python("-c", code, NUMBA_CACHE_DIR=str(tmp_path))
        assert said.endswith("[[2.]] [[0]]\n")
        assert ("knnlab.compile" in said) == compiles


def test_a_disabled_compiler_is_named():
    code = """
import knnlab
for call in (lambda: knnlab.nearest([[0]], [[2]], 1), lambda: knnlab.project([[1]], [[1]])):
    try:
        call()
    except knnlab.UserError as error:
        print(error)
"""
    assert python("-c", code, NUMBA_DISABLE_JIT="1").count("NUMBA_DISABLE_JIT is set") == 2


def test_a_search_needs_no_writable_folder(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    said = python(
        "-c", LOGGED + "import knnlab; print(*knnlab.nearest([[0]], [[2]], 1))", **nowhere
    )
    assert "knnlab.compile" in said
    assert said.endswith("[[2.]] [[0]]\n")


def test_source_without_a_file_and_closures():
    space = {}
    exec("def double(x): return 2 * x", space)
    assert knnlab.compiled(space["double"])(4) == 8
    assert [knnlab.compiled(lambda x: x + n)(1) for n in (1, 2)] == [2, 3]  # noqa: B023


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="these are x86 targets")
@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx2,+fma"), ("generic", "")])
def test_narrower_vectors_give_the_same_answers(name, features):
    from llvmlite.binding import get_host_cpu_features

    if features and not get_host_cpu_features()["avx2"]:
        pytest.skip("this processor cannot run AVX2")
    chosen = (
        "each_method and (uniform or binary or odd) and (euclidean or manhattan or 2.75)"
        " or every_float16 or each_dtype and cosine or sketches_lose and embeddings"
        " or dtw_keeps_the_bits or column_sum_has and 29"
    )
    paths = [str(Path(__file__).parents[1] / name) for name in ("search", "builtins/test_dtw.py")]
    arguments = "-m", "pytest", "-q", "-p", "no:cacheprovider", *paths, "-k", chosen
    assert "19 passed" in python(*arguments, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)
