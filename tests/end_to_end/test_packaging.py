"""`.ci/run` installs the wheel itself. These keep its lists, which are by hand, complete."""

import tomllib
from fnmatch import fnmatch

from support import ROOT

SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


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
