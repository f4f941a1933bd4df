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
TOP_PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md"]
PROGRAMS = ("dot", "make", "cmake", "ninja", "pnnx")


def steps(page):
    """Commands for the blocks. Python blocks in a row share one process, and so their names."""
    found = []
    text = page.read_text("utf-8")
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S):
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


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


@pytest.mark.parametrize(
    "page", [*TOP_PAGES, *PAGES], ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_links_lead_somewhere(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_index_lists_every_page():
    index = prose(ROOT / "docs/README.md")
    assert [page.name for page in PAGES if f"({page.name})" not in index] == ["README.md"]
