"""Every registered layer, through every target that has a runtime here."""

import catalogue
import pytest
from support import ROOT, assert_close

from netc.frontends.caffe.registry import Registry

KINDS = sorted(Registry())


def check(kind, folder, tolerance=1e-4, **options):
    reference = catalogue.compile_sample(kind, folder, target="ir", opt=0)
    inputs = catalogue.sample_inputs(reference)
    got = catalogue.compile_sample(kind, folder, **options).run(inputs)
    assert_close(got, reference.run(inputs), tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("target", ["onnx", "torch", "triton"])
def test_a_target_agrees_with_the_ir(kind, target, tmp_path):
    pytest.importorskip(target)
    check(kind, tmp_path, target=target, opt=2)


@pytest.mark.parametrize("kind", KINDS)
def test_c_agrees_with_the_ir(kind, tmp_path):
    check(kind, tmp_path, target="c", opt=2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("opset", [13, 18, 21])
def test_opsets(kind, opset, tmp_path):
    check(kind, tmp_path, opset=opset, opt=0)


@pytest.mark.parametrize("kind", KINDS)
def test_float16_onnx(kind, tmp_path):
    check(kind, tmp_path, tolerance=1e-2, dtype="float16", opt=2)


def test_the_layer_table_is_fresh():
    page = (ROOT / "docs/layers.md").read_text()
    assert page == catalogue.page(), "run `python tests/catalogue.py`"
