"""Runs the README's blocks in an environment that has only what a plain install brings."""

import os
import re
import shutil
import subprocess
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from support import ROOT

README = (ROOT / "README.md").read_text("utf-8")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
(_, FIRST), (_, TESTS), *USES = re.findall(r"^```(\w+)\n(.*?)^```", README, re.M | re.S)
INSTALL = "python3 -m venv .venv && .venv/bin/pip install . && "


def link_packages(requirements, site):
    """Links installed packages, and those that they need, into `site`. It stands in for pip."""
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            package = distribution(requirement.name)
            for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(package.locate_file(name))
            link_packages(package.requires or [], site)


def install_plainly(folder):
    """Makes a virtual environment with this checkout's netc, and returns its site-packages."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    link_packages(PROJECT["dependencies"], site)
    (site / "netc").symlink_to(ROOT / "netc")
    (folder / "bin/netc").write_text(f'#!/bin/sh\nexec "{folder}/bin/python" -m netc "$@"\n')
    (folder / "bin/netc").chmod(0o755)
    return site


def test_every_use_works_after_the_plain_install(tmp_path, needs):
    needs("cc")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    site = install_plainly(tmp_path / ".venv")
    path = os.pathsep.join([str(tmp_path / ".venv/bin"), os.environ["PATH"]])

    def run(*words):
        variables = os.environ | {"PATH": path, "PYTHONPATH": ""}
        done = subprocess.run(words, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, f"{words[-1]}\n{done.stdout}{done.stderr}"

    run(
        "bash", "-euc", 'for x in cv2 onnxruntime torch; do ! python -c "import $x" || exit 1; done'
    )
    assert FIRST.startswith(INSTALL)
    run("bash", "-euc", FIRST.removeprefix(INSTALL))
    assert (tmp_path / "lenet.onnx").exists()
    for language, code in USES:
        if "import cv2" in code:  # the user's own
            link_packages(["opencv-python-headless"], site)
        if language == "c":
            (tmp_path / "main.c").write_text(code)
        else:
            run(*{"sh": ("bash", "-euc"), "python": ("python", "-c")}[language], code)


def test_ci_repeats_the_test_command():
    assert TESTS in (ROOT / ".ci/run").read_text()


def test_the_install_page_gives_each_extras_packages():
    def packages(extra):
        for requirement in map(Requirement, PROJECT["optional-dependencies"][extra]):
            yield from (x for inner in requirement.extras for x in packages(inner))
            yield from {requirement.name} - {"netc"}

    page = (ROOT / "docs/install.md").read_text("utf-8")
    rows = re.findall(r"\| `([\w ]+)` \| `(\w+)` \|$", page, re.M)
    assert all(names.split() == [*packages(extra)] for names, extra in rows)
    assert {name for names, _ in rows for name in names.split()} == {*packages("all")}
