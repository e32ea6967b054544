"""The docs' examples run, and the docs leave nothing out."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import typer
from harness import command, write
from shared_data import ROOT

from knnlab.cli import app
from knnlab.plugins.discovery import load_registry
from knnlab.spec.schema import Data, Encode, Spec
from knnlab.spec.study import read_spec

PAGES = [
    page.relative_to(ROOT) for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
]
# These need a server or a cluster, and have tests of their own.
ELSEWHERE = re.compile(r"knnlab ui|--scheduler|--tracking-uri")
SESSION = """
import contextlib, io, json, sys
names = {}
for line in sys.stdin:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(json.loads(line), names)
    print(json.dumps(printed.getvalue()), flush=True)
"""


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", text(page), re.MULTILINE | re.DOTALL)


def outputs(page, folder):
    """Run a page's examples in `folder`, and yield what each block prints.

    A block that starts with a file's name is that file. The other Python is one session.
    """
    shutil.copytree(ROOT / "experiments", folder / "experiments")
    argv = [sys.executable, "-c", SESSION]
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(argv, cwd=folder, env=environment, **pipes) as session:
        for language, code in blocks(page):
            printed = ""
            if named := re.match(r"# (\S+\.\w+)\n", code):
                write(folder / named[1], code)
            if language == "yaml":
                read_spec(write(folder / "block.yaml", code))
            elif language == "python" and not named:
                print(json.dumps(code), file=session.stdin, flush=True)
                printed = json.loads(session.stdout.readline())
            elif language == "sh":
                for line in code.splitlines():
                    if line.startswith("knnlab ") and not ELSEWHERE.search(line):
                        printed = command(*shlex.split(line, comments=True)[1:], cwd=folder).stdout
            yield language, code, printed


def shape(line):
    """A line without its numbers, whose last digits vary with the libraries' versions."""
    return re.sub(r"[-+]?\d[\d.,e]*|[\s─=]", "", line)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=str)
def test_examples_run_and_print_what_is_shown(page, tmp_path):
    """A block of text that follows an example which prints shows some of those lines."""
    real = set()
    for language, code, printed in outputs(page, tmp_path):
        if language == "text" and real:
            assert [line for line in code.splitlines() if shape(line) not in real] == []
        real = {"…", "", *map(shape, printed.splitlines())} if printed else set()


def test_the_tutorial_ends_in_the_example_package():
    files = [code.split("\n", 1) for _, code in blocks("docs/plugins.md") if code.startswith("# ")]
    package = {name[2:]: code for name, code in files if name != "# exp.yaml"}
    assert len(package) == 2
    assert package == {name: text(f"plugins/examples/knnlab-lorentzian/{name}") for name in package}


def test_every_built_in_and_option_is_documented():
    docs = text("docs/methods.md") + text("docs/tables.md")
    plugins = [plugin for plugin in load_registry().plugins if plugin.built_in]
    assert [plugin.name for plugin in plugins if not plugin.help] == []
    names = {name for plugin in plugins for name in (plugin.name, *plugin.parameters)}
    assert {name for name in names if not re.search(rf"[`{{]{name}[`:]", docs)} == set()


def test_every_spec_key_is_documented():
    keys = {
        f"{prefix}{key}"
        for prefix, part in (("", Spec), ("data.", Data), ("encode.", Encode))
        for key in part.model_fields
    }
    assert {key for key in keys if f"| `{key}` |" not in text("docs/spec.md")} == {"data", "encode"}


def test_every_command_and_option_is_documented():
    commands = typer.main.get_command(app).commands
    words = {f"knnlab {name}" for name in commands}
    words |= {o for found in commands.values() for p in found.params for o in p.opts if o[0] == "-"}
    assert {word for word in words if word not in text("docs/commands.md")} == set()


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        path = ROOT / page.parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
