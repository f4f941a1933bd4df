"""Every BVLC layer against the numbers of real Caffe."""

import numpy as np
import pytest
from frontends.caffe.recordings import FAMILIES, RECORDED, recording
from support import assert_close

import netc
from netc.frontends.caffe.registry import Registry


def check(family, suffix, **options):
    inputs, expected = recording(RECORDED / f"{family}.prototxt")
    got = netc.compile(RECORDED / f"{family}{suffix}", **options).run(inputs)
    assert_close(got, expected)
    for name, wanted in expected.items():  # beside an empty window's -FLT_MAX, all else is small
        np.testing.assert_allclose(got[name], wanted, rtol=1e-3, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("target", "opt"), [("ir", 0), ("onnx", 2), ("torch", 1)])
def test_gives_caffes_numbers(family, target, opt):
    check(family, ".prototxt", target=target, opt=opt)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_caffemodel_alone_gives_them_too(family):
    check(family, ".caffemodel", target="ir", opt=0)


def test_every_lowering_is_tested():
    tests = [*RECORDED.glob("*.prototxt"), *RECORDED.parent.rglob("test_*.py")]
    text = "".join(path.read_text("utf-8") for path in tests)
    assert [kind for kind in Registry() if f'"{kind.split(".")[-1]}"' not in text] == []
