"""Commands that are printed for pasting."""

import json
import os
import subprocess
import sys

import pytest

from knnlab import shell

AWKWARD = ["plain.yaml", "a b", "it's", 'k={"p": 1}', "a&b|c^d", "%PATH%", "$HOME", "", "C:\\x y\\"]


def test_this_platforms_shell_gives_the_arguments_back():
    script = "import json, sys; print(json.dumps(sys.argv[1:]))"
    line = shell.command(sys.executable, "-c", script, *AWKWARD)
    done = subprocess.run(line, shell=True, capture_output=True, check=True, env=os.environ)
    assert json.loads(done.stdout) == AWKWARD


@pytest.mark.parametrize(
    ("argument", "quoted"),
    [
        ("C:\\runs\\exp.yaml", "C:\\runs\\exp.yaml"),
        ("my exp.yaml", '"my exp.yaml"'),
        ("R&D.yaml", '"R&D.yaml"'),
        ("it's", '"it\'s"'),
        ('d={"a": "x&y"}', '"d={""a"": ""x&y""}"'),
        ("C:\\my runs\\", '"C:\\my runs\\\\"'),
        ("50%x%", '"50"^%"x"^%""'),
        ("", '""'),
    ],
)
def test_cmd_exe_gets_double_quotes(monkeypatch, argument, quoted):
    monkeypatch.setattr(shell, "WINDOWS", True)
    assert shell.command("knnlab", argument) == f"knnlab {quoted}"
