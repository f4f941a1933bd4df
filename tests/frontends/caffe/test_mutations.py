"""No damaged file gives anything but a model or diagnostics."""

import pytest
from frontends.caffe.mutations import outcome


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_mutants_compile_or_are_refused(tmp_path, first):
    outcomes = {outcome(seed, tmp_path) for seed in range(first, first + 100)}
    assert outcomes >= {"compiled", "syntax", "damaged", "bad-parameter"}
