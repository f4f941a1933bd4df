import shutil

import pytest
from support import ROOT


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
