"""Which network a file stands for: rules, data layers, `--outputs`, `--deploy` and sizes."""

import pytest
from support import conv, data, inner_product, kinds, layer, pool, refusal

import netc

CROP = "transform_param { crop_size: 5 }"
IMAGES = "data_param { batch_size: 4 } transform_param { crop_size: 6 }"
TRAINING = (
    layer("train", "Data", "", IMAGES + " include { phase: TRAIN }", "data label"),
    inner_product("fc", "data"),
    layer("loss", "SoftmaxWithLoss", "fc label"),
    layer("accuracy", "Accuracy", "fc label"),
)


def compiled(path, **options):
    return netc.compile(path, target="ir", opt=0, **options)


def codes(path, **options):
    return [found.code for found in refusal(path, **options)]


@pytest.mark.parametrize(
    ("rule", "options", "stays"),
    [
        ("include { phase: TRAIN }", {}, False),
        ("include { phase: TRAIN }", {"phase": "TRAIN"}, True),
        ("include { phase: TRAIN } include {}", {}, True),
        ("exclude { phase: TEST }", {}, False),
        ("include { stage: 'file' stage: 'mine' }", {}, False),
        ("include { stage: 'file' stage: 'mine' }", {"stages": ["mine"]}, True),
        ("include { not_stage: 'file' }", {}, False),
        ("include { min_level: 1 }", {}, False),
        ("include { min_level: 1 max_level: 2 }", {"level": 2}, True),
        ("phase: TRAIN", {}, True),
    ],
)
def test_state_rules(model, rule, options, stays):
    state = "state { phase: TRAIN level: 1 stage: 'file' }"
    path = model(state, data(), layer("a", "TanH", "data"), layer("b", "ReLU", "data", rule))
    assert ("b" in compiled(path, **options).outputs) == stays


@pytest.mark.parametrize(
    ("type", "body", "shape"),
    [
        ("Data", IMAGES, (4, 3, 6, 6)),
        ("Data", f"data_param {{ batch_size: 4 a_forks_field: 1 }} {CROP}", (4, 3, 5, 5)),
        ("ImageData", "image_data_param { new_height: 5 new_width: 7 is_color: 0 }", (1, 1, 5, 7)),
        ("WindowData", f"window_data_param {{ batch_size: 2 }} {CROP}", (2, 3, 5, 5)),
        (
            "MemoryData",
            "memory_data_param {batch_size:2 channels:1 height:3 width:4}",
            (2, 1, 3, 4),
        ),
    ],
)
def test_a_data_layer_gives_the_shape_that_it_states(model, type, body, shape):
    path = model(layer("source", type, "", body, "data label"))
    assert compiled(path).inputs == {"data": shape, "label": shape[:1]}


@pytest.mark.parametrize("type", ["Data", "HDF5Data", "AnnotatedData", "Python", "Input"])
def test_any_other_is_asked_for_its_shape(model, type):
    path = model(layer("data", type, ""), layer("y", "ReLU", "data"))
    assert codes(path) == ["missing-shape"]
    assert compiled(path, input_shapes={"data": (2, "N")}).outputs == {"y": (2, "N")}


def test_dummy_data_is_an_input_if_it_is_random_or_named(model):
    fills = 'shape { dim: 2 } data_filler { type: "gaussian" } data_filler { value: 1 }'
    path = model(layer("d", "DummyData", "", f"dummy_data_param {{ {fills} }}", "noise ones"))
    assert compiled(path).inputs == {"noise": (2,)}
    assert compiled(path, input_shapes={"ones": [3]}).inputs == {"noise": (2,), "ones": (3,)}


def test_outputs_cut_off_what_they_do_not_need(model):
    beyond = layer("z", "Frob", "y other", "frob_param { k: 1 }"), conv("c", "z", 0, "typo: 1")
    path = model(data(2), layer("other", "Input", ""), layer("y", "Exp", "data"), *beyond)
    result = compiled(path, outputs=["y", "data"])
    assert (list(result.inputs), list(result.outputs)) == (["data"], ["y", "data_out"])


def test_an_output_is_the_last_version_of_its_blob(model):
    path = model(data(), conv("c", "data"), layer("r", "ReLU", "c", tops="c"), pool("p", "c"))
    assert kinds(compiled(path, outputs=["c"])) == ["Conv", "ReLU"]


def test_a_net_that_ends_in_silence_gives_what_it_silences(model):
    path = model(data(), layer("y", "ReLU", "data"), layer("end", "Silence", "y", tops=""))
    assert list(compiled(path).outputs) == ["y"]


def test_deploy_takes_the_inference_net_out_of_a_training_net(model):
    result = compiled(model(*TRAINING), deploy=True)
    assert (result.inputs, result.outputs) == ({"data": (4, 3, 6, 6)}, {"prob": (4, 5)})
    assert kinds(result)[-1] == "Softmax"


def test_deploy_strips_unknown_losses_and_what_prepares_their_labels(model):
    targets = layer("targets", "Frob", "label"), layer("l1", "SmoothL1Loss", "box targets")
    path = model(*TRAINING, inner_product("box", "data", 4), *targets)
    assert list(compiled(path, deploy=True).outputs) == ["box", "prob"]


def test_deploy_drops_targets_and_gives_what_is_left_unread(model):
    path = model(
        data(2, 3),
        data(2, 5, name="target"),
        inner_product("coarse", "data"),
        layer("loss1", "EuclideanLoss", "coarse target"),
        inner_product("fine", "coarse"),
        layer("loss2", "EuclideanLoss", "fine target"),
    )
    result = compiled(path, deploy=True)
    assert (list(result.inputs), list(result.outputs)) == (["data"], ["fine"])


@pytest.mark.parametrize("type", ["HDF5Data", "Input"])
def test_deploy_finds_labels_that_come_first_and_are_sliced(model, type):
    path = model(
        layer("source", type, "", tops="label data"),
        layer("slice", "Slice", "label", tops="kind box"),
        inner_product("fc", "data"),
        layer("loss", "EuclideanLoss", "box fc"),
    )
    result = compiled(path, deploy=True, input_shapes={"data": (1, 3)})
    assert (list(result.inputs), list(result.outputs)) == (["data"], ["fc"])


def test_sizes_stay_symbolic_with_caffes_rounding(model):
    path = model(data(), conv("c", "data"), pool("p", "c", "kernel_size: 2 stride: 2"))
    shapes = {"data": ("N", 3, "H", 9)}
    assert compiled(path, input_shapes=shapes).outputs == {"p": ("N", 4, "(H + 1) // 2 - 1", 4)}


@pytest.mark.parametrize(
    "pin",
    [
        inner_product("pin", "c"),
        layer("pin", "Reshape", "c", "reshape_param { shape { dim: [0, 144] } }"),
        layer("pin", "Scale", "c", "scale_param { axis: 2 }"),
    ],
)
def test_the_layer_that_pins_a_size_is_named(model, pin):
    path = model(data(), conv("c", "data"), pin, layer("y", "ReLU", "pin"))
    (found,) = refusal(path, input_shapes={"data": ("N", 3, "H", "W")})
    assert (found.code, found.span.position[0]) == ("pinned-size", 3)
    assert compiled(path, input_shapes={"data": ("N", 3, 8, 8)}).outputs["y"][0] == "N"


@pytest.mark.parametrize(
    ("type", "bottoms", "body"),
    [
        ("LRN", "a", ""),
        ("Eltwise", "a data", ""),
        ("Flatten", "a", ""),
        ("Pooling", "a", "pooling_param { kernel_size: 1 }"),
    ],
)
def test_what_caffe_gets_wrong_in_place_is_refused(model, type, bottoms, body):
    path = model(data(), layer("a", "TanH", "data"), layer("b", type, bottoms, body, "a"))
    assert codes(path) == ["in-place"]


def test_a_v0_layer_has_no_rules_and_needs_a_type(model):
    net = 'input: "x" input_dim: [1, 1, 2, 2] layers { bottom: "x" top: "y" exclude {} layer {%s} }'
    assert list(compiled(model(net % 'type: "relu"')).outputs) == ["y"]
    assert codes(model(net % 'name: "y"')) == ["bad-parameter"]


def test_hdf5_output_is_a_sink(model):
    path = model(data(), layer("y", "ReLU", "data"), layer("save", "HDF5Output", "data", tops=""))
    assert list(compiled(path).outputs) == ["y"]


def test_independent_faults_come_in_one_run_with_nothing_that_follows_from_them(model, tmp_path):
    path = model(
        data(),
        conv("a", "data", settings="kernal_size: 3"),
        layer("relu", "ReLU", "aa", tops="a"),
        pool("b", "a", "kernel_size: 2 stride: 0"),
        layer("c", "Relu", "b"),
        layer("d", "Eltwise", "c data"),
        layer("e", "Softmax", "data", "softmax_param { axis: 4 }"),
        inner_product("f", "e"),
    )
    (tmp_path / "w").write_text("version https://git-lfs.github.com/spec/v1\n")
    found = refusal(path, weights=tmp_path / "w")
    assert {(d.span.position[0] if d.span else 0, d.code) for d in found} == {
        (0, "wrong-file"),
        (2, "unknown-field"),
        (3, "unknown-blob"),
        (4, "bad-parameter"),
        (5, "unknown-layer"),
        (7, "shape-mismatch"),
    }
    assert len(found) == 6


def test_an_unknown_field_counts_only_where_the_layer_reads_it(model):
    foreign = layer(
        "a", "ReLU", "data", "lrn_param { typo: 1 } engine: 'MKL' forward_type: FLOAT16"
    )
    path = model(data(), foreign, conv("b", "a", settings="kernel_size: 1 rounding: UP"))
    assert codes(path) == ["unknown-field"]
    assert list(compiled(path, ignore_fields=["rounding"]).outputs) == ["b"]
