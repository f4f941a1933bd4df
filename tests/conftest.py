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

# The files and folders of `-m quick`. The entry nearest to a test decides.
QUICK = {
    "cli": True,
    "end_to_end/test_interface.py": True,
    "end_to_end/test_packaging.py": True,
    "formats/test_proto.py": True,
    "frontends": True,
    "frontends/caffe/test_mutations.py": False,
    "frontends/caffe/test_random_nets.py": False,
    "frontends/darknet/test_darknet_sections.py": False,
    "frontends/test_binary_mutations.py": False,
    "grammar": True,
    "ir": True,
    "passes": True,
    "passes/legalize/test_long_sums.py": False,
    "passes/schedule": False,
    "passes/schedule/test_fit_kernels.py": True,  # it builds and runs C
    "targets/onnx/test_onnx.py": True,
    "targets/onnx/test_signature.py": True,
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    paths = {ROOT / "tests" / name: is_quick for name, is_quick in QUICK.items()}
    if missing := [str(path) for path in paths if not path.exists()]:
        raise pytest.UsageError(f"QUICK names what does not exist: {', '.join(missing)}")
    for item in items:
        if next((paths[x] for x in (item.path, *item.path.parents) if x in paths), False):
            item.add_marker("quick")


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
