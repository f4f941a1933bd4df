"""The form of the prototxt that the target caffe writes."""

import pytest
from support import ROOT, WEIGHTS, assert_close, batch_norm, conv, data, layer, random_inputs, scale

import netc
from netc.formats.caffe.schema import SCHEMA
from netc.formats.proto import text

BLOCK = (
    data(),
    conv("conv", "data"),
    batch_norm("bn", "conv", tops="conv"),
    scale("gain", "conv", tops="conv"),
    layer("relu", "ReLU", "conv", tops="conv"),
)


@pytest.fixture
def written(tmp_path):
    """The layers that a model is written as, once netc has read them back to the same numbers."""

    def write(path, **options):
        compiled = netc.compile(path, target="caffe", **options)
        prototxt, _ = compiled.save(tmp_path / "out.prototxt")
        source = netc.compile(path, target="ir", **options)
        inputs = random_inputs(source)
        assert_close(netc.compile(prototxt, target="ir").run(inputs), source.run(inputs))
        return text.read(SCHEMA["NetParameter"], "", prototxt.read_bytes()).layer

    return write


def outline(layers):
    return [(each.name, each.type, *each.top) for each in layers]


@pytest.mark.parametrize("opt", [0, 1])
def test_layers_keep_their_names_and_stay_in_place(opt, model, written):
    assert outline(written(model(*BLOCK), opt=opt)) == [
        ("data", "Input", "data"),
        ("conv", "Convolution", "conv"),
        ("bn", "BatchNorm", "conv"),
        ("gain", "Scale", "conv"),
        ("relu", "ReLU", "conv"),
    ]


def test_o2_merges_batch_norms(model, written):
    assert [each.type for each in written(model(*BLOCK), opt=2)] == ["Input", "Convolution", "ReLU"]


def test_a_v1_model_is_upgraded_with_its_rates(model, written):
    path = model(
        'input: "data" input_dim: [1, 2, 3, 3] '
        'layers { name: "fc" type: INNER_PRODUCT bottom: "data" top: "fc" blobs_lr: [1, 2] '
        f"weight_decay: [1, 0] inner_product_param {{ num_output: 2 {WEIGHTS} }} }}"
    )
    _, fc = written(path)
    assert (fc.type, fc.inner_product_param.weight_filler.type) == ("InnerProduct", "xavier")
    assert [(spec.lr_mult, spec.decay_mult) for spec in fc.param] == [(1, 1), (2, 0)]


def test_shared_weights_stay_shared(model, written):
    twins = (conv(name, "data", extra='param { name: "w" }') for name in "ab")
    assert [each.param[0].name for each in written(model(data(), *twins))[1:]] == ["w", "w"]


def test_a_slice_stays_one_layer_and_its_spare_top_is_silenced(model, written):
    path = model(data(), layer("cut", "Slice", "data", tops="a b c"))
    _, cut, silence = written(path, outputs=["a", "c"])
    assert (cut.top[::2], silence.bottom) == (["a", "c"], cut.top[1:2])


def test_a_loss_keeps_its_weight(model, written):
    path = model(
        data(), data(name="goal"), layer("l", "EuclideanLoss", "data goal", "loss_weight: 3")
    )
    assert written(path)[-1].loss_weight == [3]


def test_the_caffemodel_is_a_model_by_itself(tmp_path):
    source = ROOT / "examples/lenet/lenet.prototxt"
    _, weights = netc.compile(source, target="caffe").save(tmp_path / "out.prototxt")
    reference = netc.compile(source, target="ir")
    inputs = random_inputs(reference)
    assert_close(netc.compile(weights, target="ir").run(inputs), reference.run(inputs))


def test_a_forks_layer_is_noted(cli, model):
    path = model(data(), layer("p", "Permute", "data", "permute_param { order: [0, 2, 3, 1] }"))
    status, _, err = cli(path, "-o", "out.prototxt")
    assert status == 0
    assert "BVLC Caffe lacks `Permute`" in err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--input-shape=data=N,3,8,8", "-o", "m.prototxt"], "needs numbers for `N`"),
        (["-o", "m.caffemodel"], "not the format being written"),
        ([], "is an input"),
    ],
)
def test_refusals(cli, model, flags, words):
    status, _, err = cli(model(*BLOCK), "--target=caffe", *flags)
    assert status == 1
    assert words in err
