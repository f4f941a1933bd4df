import os
import shutil

import pytest
from support import ROOT, assert_keeps_numbers
from targets.c.programs import NATIVE, STRICT, only

from netc.cli import main
from netc.passes.schedule import fusion

if not shutil.which("nvidia-smi"):
    os.environ.setdefault("TRITON_INTERPRET", "1")
# With one instruction set, the C that netc builds compiles several times faster.
os.environ.setdefault("CFLAGS", " ".join(["-O1", *STRICT, *only(NATIVE)]))


def pytest_configure(config):
    """The whole run shares one cache of compiled C, which is not the user's."""
    folder = config.rootpath / ".pytest_cache" / "netc"
    os.environ["NETC_CACHE_DIR"] = str(folder)


@pytest.fixture
def model(tmp_path):
    """Writes its arguments as one prototxt, and returns the path."""

    def write(*layers, name="net.prototxt"):
        path = tmp_path / name
        path.write_text("".join(layers), encoding="utf-8")
        return path

    return write


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `netc` in this process and in an empty folder. Returns (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as stop:
            status = stop.code
        return (status, *capsys.readouterr())

    return run


@pytest.fixture
def lenet(tmp_path):
    """A copy of the trained example, with its weights beside it."""
    for suffix in ("prototxt", "caffemodel"):
        shutil.copy(ROOT / f"examples/lenet/lenet.{suffix}", tmp_path)
    return tmp_path / "lenet.prototxt"


@pytest.fixture
def needs():
    def skip_without(*programs):
        for program in programs:
            if not shutil.which(program):
                pytest.skip(f"{program} is not installed")

    return skip_without


@pytest.fixture
def checked(model):
    """Compiles layers for Triton, and checks the kernels against the unoptimised IR."""
    pytest.importorskip("triton.language")

    def check(*layers, **options):
        return assert_keeps_numbers(model(*layers), **{"target": "triton", "opt": 2, **options})

    return check


@pytest.fixture
def groups(checked):
    """As `checked`, and gives each step but the views as text: `conv: Conv ReLU`."""

    def check(*layers, **options):
        steps = fusion.steps(checked(*layers, **options).graph).values()
        return [
            f"{step.kind}: {' '.join(node.op.kind for node in step.nodes)}"
            for step in steps
            if step.kind != "view"
        ]

    return check
