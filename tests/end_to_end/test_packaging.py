"""`.ci/run` installs the wheel itself. These keep its lists, which are by hand, complete."""

import ast
import re
import sys
import tomllib
from fnmatch import fnmatch

from support import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SETUP = PYPROJECT["tool"]["setuptools"]
DISTRIBUTIONS = {"cv2": "opencv-python-headless", "google": "protobuf"}


def source_files():
    for package, folder in SETUP["package-dir"].items():
        for path in (ROOT / folder).rglob("*"):
            if path.is_file() and path.suffix != ".pyc":
                yield ".".join((package, *path.parent.relative_to(ROOT / folder).parts)), path.name


def test_every_package_is_listed():
    assert sorted({package for package, _ in source_files()}) == SETUP["packages"]


def test_every_data_file_is_listed():
    patterns = ["*.py", *SETUP["package-data"]["*"]]
    names = [name for _, name in source_files()]
    assert [name for name in names if not any(fnmatch(name, each) for each in patterns)] == []


def imported_modules():
    for folder in SETUP["package-dir"].values():
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield node.module


def test_what_is_imported_is_what_is_declared():
    """Caffe and Caffe2 run in Pythons of their own, and only pytest imports the pytest plug-in."""
    project = PYPROJECT["project"]
    extras = (each for name, each in project["optional-dependencies"].items() if name != "dev")
    declared = {
        re.match(r"[\w-]+", line)[0] for each in (project["dependencies"], *extras) for line in each
    }
    roots = {name.partition(".")[0] for name in imported_modules()}
    roots.add("safetensors")  # which generated modules import
    needed = roots - sys.stdlib_module_names - {"caffe", "caffe2", "pytest"}
    assert {DISTRIBUTIONS.get(name, name) for name in needed} == declared
