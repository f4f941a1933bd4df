"""Cfgs as people save them, weights that do not fit, and damage. NETC_MUTANTS=50000 runs long."""

import os
import random
import re
import traceback

import numpy as np
import pytest
from frontends.caffe.mutations import WHOLE, mutate_bytes
from frontends.darknet.cfgs import TINY, cfg, drawn_weights, pack, trained_tiny, write
from frontends.darknet.test_darknet_sections import SAMPLES
from PIL import Image
from support import assert_close, random_inputs, refusal

import netc
from netc.frontends.darknet.sections import LOWERINGS

MUTANTS = int(os.environ.get("NETC_MUTANTS", 400))
CONV = "conv filters=2 activation=linear"  # of 10 values


def codes(path, **options):
    return [found.code for found in netc.compile(path, target="ir", **options).diagnostics]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TINY.replace("\n", "\r\n"),
        TINY.replace("\n", "\r"),
        TINY.replace("\n", " \t\r\r\n  ").replace("=", " = ").replace("[", "[ ").rstrip(),
        re.sub(r"([\d\]])\n", r"\1  # 卷积 = [x]\n; note\n", TINY),
        TINY.encode().replace(b"small", b"\xbe\xed\xbb\xfd"),
        TINY.replace("40,30", "40,30,").replace(
            "pad=1", "groups=\npad=1.0\nxnor=0\nstopbackward=1"
        ),
    ],
)
def test_a_cfg_as_people_save_it_is_the_same_net(text, tmp_path):
    clean = netc.compile(trained_tiny(tmp_path), target="ir").ir
    path = write(tmp_path, text).rename(tmp_path / "net.cfg.txt")
    compiled = netc.compile(path, target="ir", name="net")
    assert (compiled.ir, compiled.diagnostics) == (clean, ())


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ("[maxpool]", "[maxpool", "syntax", "closing `]`"),
        ("from=-3", "from -3", "syntax", "`key=value`"),
        ("from=-3", "\xa0from=-3", "syntax", "invisible"),
        ("from=-3", "<<<<<<< HEAD", "merge-conflict", "merge"),
        ("scale_x_y=1.05", "50,60", "syntax", "second line"),
        ("[net]", "width=1", "syntax", "starts with `[net]`"),
        ("[net]", "[conv]", "syntax", "starts with `[net]`"),
        ("[maxpool]", "[local_avgpool]", "unknown-layer", "does not know"),
        ("activation=mish", "activation=silu", "unsupported", "`silu`"),
        ("activation=mish", "activation=mish # fast", "unsupported", "remark"),
        ("filters=24", "antialiasing=1", "unsupported", "changes the answer"),
        ("from=-3", "alpha=.5", "ambiguous-fork", "--ignore-field alpha"),
        ("filters=24", "filters=${N}", "bad-value", "a number"),
        ("scale_x_y=1.05", "scale_x_y=1,05", "bad-parameter", "comma"),
        ("layers=-1,4", "layers=-1 # -1,4", "bad-parameter", "reads on"),
        ("layers=-1,4", "layers=-1,10", "unknown-blob", "cannot read section 10"),
        ("mask=2,3", "mask=2,4", "bad-parameter", "below `num`"),
        ("classes=2", "classes=3", "shape-mismatch", "`filters=16`"),
    ],
)
def test_a_fault_is_reported_once_at_its_line(old, new, code, words, tmp_path):
    (found,) = refusal(write(tmp_path, TINY.replace(old, new, 1)))
    assert (found.code, found.span.position[0]) == (code, TINY.splitlines().index(old) + 1)
    assert words in found.message + found.help


def test_a_size_that_the_routes_cannot_join_is_explained(tmp_path):
    (found,) = refusal(write(tmp_path, TINY), input_shapes={"data": (1, 3, 52, 64)})
    assert ("14x16 and 13x16" in found.message, "multiples of 32" in found.help) == (True, True)


def test_a_misspelt_key_is_ignored_as_in_darknet_with_a_warning(tmp_path):
    compiled = netc.compile(write(tmp_path, cfg("upsample strde=3")))
    assert compiled.outputs == {"upsample_0": (1, 4, 12, 16)}
    assert [found.help for found in compiled.diagnostics] == ["did you mean `stride`?"]


def test_outputs_cut_off_an_unknown_head_but_not_unknown_weights(tmp_path):
    weights = pack(np.arange(1, 17))
    path = write(tmp_path, cfg(CONV, "Gaussian_yolo", "route layers=0", CONV, "local"), weights)
    (weight,) = netc.compile(path, outputs=["conv_3"]).model.layers[-1].parameters[0].array[1:]
    assert weight.ravel().tolist() == [15, 16]
    path = write(tmp_path, cfg(CONV, "local", "route layers=0", CONV), weights)
    assert [found.code for found in refusal(path, outputs=["conv_3"])] == ["unknown-layer"]


@pytest.mark.parametrize("minor", [1, 2])
def test_the_header_has_two_lengths(minor, tmp_path):
    assert not codes(write(tmp_path, cfg(CONV), pack(np.ones(10), minor=minor)))


@pytest.mark.parametrize(("count", "may_be_cut"), [(10, True), (15, False), (17, True)])
def test_weights_of_another_length_are_refused_with_both_counts(count, may_be_cut, tmp_path):
    path = write(tmp_path, cfg(CONV, CONV), pack(np.ones(count)))
    (found,) = refusal(path)
    assert f"has {count} values, but the cfg needs 16" in found.message
    if may_be_cut:
        compiled = netc.compile(path, allow_missing_weights=True)
        assert compiled.graph.is_untrained == (count < 16)
    else:
        assert refusal(path, allow_missing_weights=True)


def test_a_change_of_classes_is_named(tmp_path):
    trained_tiny(tmp_path)
    (found,) = refusal(
        write(tmp_path, TINY.replace("classes=2", "classes=1").replace("=14", "=12"))
    )
    assert "`classes=2`" in found.help


def test_a_connected_section_pins_the_size_unless_it_is_cut_off(tmp_path):
    path = write(tmp_path, cfg(CONV, "connected"), pack(np.ones(10 + 97)))
    larger = {"input_shapes": {"data": (1, 4, 9, 9)}}
    assert "trained with 1x96" in refusal(path, **larger)[0].message
    assert not codes(path, outputs=["conv_0"], **larger)


@pytest.mark.parametrize(
    ("data", "code"),
    [(b"", "truncated"), (pack(np.ones(10))[:-1], "truncated"), (b"\n\x05LeNet" * 8, "wrong-file")],
)
def test_what_is_no_weights_file(data, code, tmp_path):
    assert [found.code for found in refusal(write(tmp_path, cfg(CONV), data))] == [code]


def test_without_weights_it_is_untrained_unless_some_nearby_fit(tmp_path):
    path = write(tmp_path, cfg(CONV))
    (tmp_path / "other.weights").write_bytes(pack(np.ones(12)))
    assert codes(path) == ["untrained"]
    (tmp_path / "net_best.weights").write_bytes(pack(np.ones(10)))
    assert "net_best.weights" in refusal(path)[0].help
    assert "give the cfg" in refusal(tmp_path / "other.weights")[0].help


def test_the_c_leaves_darknets_weights_their_name(cli, tmp_path):
    assert cli(write(tmp_path, cfg(CONV)), "--target=c")[0] == 0
    assert not (tmp_path / "net.weights").exists()
    path = write(tmp_path, cfg(CONV), weights := pack(np.ones(10)))
    assert cli(path, "-O2", "--target=c")[0] == cli(path, "--target=c", "-o", "out/")[0] == 0
    assert (tmp_path / "net.weights").read_bytes() == weights
    assert (tmp_path / "out/net.weights").exists()
    assert cli("verify", path, "--built", "net.c")[0] == 0


def test_tuned_weights_come_back_from_pytorch(tmp_path):
    path = trained_tiny(tmp_path)
    source = netc.compile(path, target="torch")
    _, tensors = source.save(tmp_path / "module.py")
    path.with_suffix(".weights").unlink()
    back, inputs = netc.compile(path, tensors), random_inputs(source)
    assert not back.diagnostics
    assert_close(back.run(inputs), source.run(inputs))


@pytest.mark.parametrize(
    "flags", ["", "--input-order rgb", "--input-order bgr --input-dtype uint8 --scale 1/255"]
)
def test_an_image_goes_in_as_rgb_from_0_to_1(flags, cli, tmp_path):
    Image.new("RGB", (4, 4), (255, 51, 0)).save(tmp_path / "orange.png")
    path = write(tmp_path, cfg("avgpool", shape=(3, 4, 4)))
    assert cli("run", path, "--input", "orange.png", *flags.split(), "-o", "y.npz")[0] == 0
    np.testing.assert_allclose(np.load("y.npz")["avgpool_0"].ravel(), [1, 0.2, 0], atol=1e-6)


def mutate_lines(text, keys, source):
    lines = text.splitlines()
    for _ in range(source.randint(1, 3)):
        at = source.randrange(len(lines))
        key = source.choice([lines[at].partition("=")[0], source.choice(keys)])
        values = source.choices([*WHOLE, 0.5, 1e-40, 3e38, "mish"], k=source.choice([1, 1, 1, 2]))
        new = [f"{key}={','.join(map(str, values))}"] * 4 + [f"[{source.choice([*LOWERINGS])}]", ""]
        lines[at : at + source.randrange(2)] = [source.choice(new)]
    return "\n".join(lines)


def test_a_damaged_file_compiles_or_is_refused(tmp_path):
    region = cfg("region num=2 classes=2 anchors=1,2,3,4 softmax=1", shape=(14, 2, 2))
    nets = [(TINY, drawn_weights(write(tmp_path, TINY)))] * 6 + [(region, pack())]
    nets += [(cfg(*sections), pack(*arrays)) for sections, arrays, _ in SAMPLES.values()]
    keys = sorted({*re.findall(r"(\w+)=", "".join(text for text, _ in nets))})
    compiled, crashes = 0, {}
    for seed in range(MUTANTS):
        source = random.Random(seed)
        (text, weights), way = source.choice(nets), source.choice("bwllll")
        text = mutate_lines(text, keys, source) if way == "l" else text
        text = mutate_bytes(text.encode(), source) if way == "b" else text
        path = write(tmp_path, text, mutate_bytes(weights, source) if way == "w" else weights)
        options = {"target": source.choice(["ir", "onnx", "caffe"]), "opt": source.randrange(3)}
        options |= source.choice([{}, {}, {"dynamic": True}, {"detections": 5}])
        try:
            netc.compile(path, allow_missing_weights=way == "l", **options)
            compiled += 1
        except netc.NetcError as failure:
            assert str(failure)
        except Exception as fault:
            crashes.setdefault(str(traceback.extract_tb(fault.__traceback__)[-1]), (seed, fault))
    assert crashes == {}
    assert MUTANTS / 20 < compiled < MUTANTS
