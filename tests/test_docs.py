"""The manual's examples, each page's in order, in a folder with the manual's data."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import run_python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\n)?^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def examples(page, language):
    blocks = BLOCK.findall(page.read_text())
    return [code for skipped, kind, code in blocks if kind == language and not skipped]


SETUP = examples(ROOT / "docs" / "getting-started.md", "python")[0]


@pytest.fixture(scope="module")
def manuals_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    run_python(SETUP, cwd=folder)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem
)
def test_examples_run(page, manuals_data, tmp_path, request):
    shutil.copytree(manuals_data, tmp_path, dirs_exist_ok=True)
    if page.stem == "pokemon":
        shutil.copy(request.getfixturevalue("outside") / "pokemon.csv", tmp_path)
    script = tmp_path / "example.py"
    script.write_text("\n".join(code for code in examples(page, "python") if code != SETUP))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    commands = "".join(examples(page, "sh")) + "python example.py"
    options = {"cwd": tmp_path, "env": {**os.environ, "PATH": path}, "capture_output": True}
    done = subprocess.run(["sh", "-ec", commands], text=True, **options)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_ci_runs_the_readmes_test_command():
    [command] = re.findall(r"^python3 .*pytest.*$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()
