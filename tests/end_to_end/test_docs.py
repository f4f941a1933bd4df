"""Runs the `sh` and `python` blocks of each page, in order, beside a copy of the examples."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

PAGES = sorted((ROOT / "docs").glob("*.md"))
PROGRAMS = ("dot", "make", "cmake", "ninja", "pnnx")


def steps(page):
    """Commands for the blocks. Python blocks in a row share one process, and so their names."""
    found = []
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "sh":
            found.append(["bash", "-euc", code])
        elif found and found[-1][0] == sys.executable:
            found[-1][-1] += code
        else:
            found.append([sys.executable, "-c", code])
    return found


@pytest.mark.parametrize(
    "page", [page for page in PAGES if steps(page)], ids=lambda page: page.stem
)
def test_the_examples_of_a_page(page, tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for program in PROGRAMS:
        is_used = any(re.search(rf"\b{program}\b", step[-1], re.I) for step in steps(page))
        if is_used and not shutil.which(program, path=path):
            pytest.skip(f"`{program}` is not installed")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for step in steps(page):
        done = subprocess.run(
            step, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{step[-1]}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in readme] == []
