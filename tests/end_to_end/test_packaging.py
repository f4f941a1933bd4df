"""`.ci/run` installs the wheel itself. These keep its patterns and dependencies complete."""

import ast
import re
import sys
import tomllib

from support import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SETUP = PYPROJECT["tool"]["setuptools"]
DISTRIBUTIONS = {"PIL": "pillow", "google": "protobuf"}


def test_every_file_is_packaged():
    for folder in (ROOT / each for each in SETUP["package-dir"].values()):
        packaged = {path for each in SETUP["package-data"]["*"] for path in folder.glob(each)}
        files = {path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}
        assert files - packaged == set()


def imported_modules():
    for folder in SETUP["package-dir"].values():
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield node.module


def test_only_developers_get_an_opencv():
    project = PYPROJECT["project"]
    lists = {"": project["dependencies"], **project["optional-dependencies"]}
    assert [name for name, needs in lists.items() if "opencv" in str(needs)] == ["dev"]
    assert {"image", "report", "all"} <= lists.keys()  # released names


def test_what_is_imported_is_what_is_declared():
    """Caffe and Caffe2 run in Pythons of their own, and only pytest imports the pytest plug-in.

    OpenCV is the user's own: any distribution of it that netc installed would overwrite theirs.
    """
    project = PYPROJECT["project"]
    optional = project["optional-dependencies"]
    extras = (optional[name] for name in optional.keys() - {"dev", "benchmarks"})
    declared = {
        re.match(r"[\w-]+", line)[0] for each in (project["dependencies"], *extras) for line in each
    }
    roots = {name.partition(".")[0] for name in imported_modules()}
    roots |= {"safetensors", "ziglang"}  # generated modules import the one, and netc runs the other
    needed = roots - sys.stdlib_module_names - {"caffe", "caffe2", "cv2", "pytest"}
    assert {DISTRIBUTIONS.get(name, name) for name in needed} == declared
