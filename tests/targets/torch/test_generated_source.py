"""The file that `--target=torch` writes: what it says, and what it does in PyTorch."""

import ast
import subprocess
import sys

import catalogue
import numpy as np
import pytest
from support import (
    ROOT,
    assert_close,
    assert_keeps_numbers,
    batch_norm,
    conv,
    data,
    inner_product,
    layer,
    pool,
    random_inputs,
    scale,
)

import netc
from netc.targets.python import source

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")

LENET = ROOT / "examples/lenet/lenet.prototxt"
RESIDUAL = (
    data(2, 3, 9, 9),
    conv("conv1/3x3", "data"),
    batch_norm("bn1", "conv1/3x3", tops="conv1/3x3"),
    scale("scale1", "conv1/3x3", tops="conv1/3x3"),
    layer("relu1", "ReLU", "conv1/3x3", tops="conv1/3x3"),
    conv("conv2", "conv1/3x3", settings="kernel_size: 3 pad: 1"),
    layer("sum", "Eltwise", "conv1/3x3 conv2"),
    pool("pool", "sum", "pool: AVE global_pooling: true"),
    layer("drop", "Dropout", "pool", tops="pool"),
    inner_product("fc", "pool"),
)


def written(path, **options):
    return netc.compile(path, target="torch", **options).save(path.with_suffix(".py"))[0]


def named(compiled, results):
    tensors = results if isinstance(results, tuple) else (results,)
    return dict(zip(compiled.outputs, (t.detach().numpy() for t in tensors), strict=True))


def test_it_reads_as_if_written_by_hand(model):
    text = written(model('name: "tiny-net"\n', *RESIDUAL)).read_text()
    assert text[text.index("class ") : text.index("\n    def parameter_groups")] == (
        '''\
class TinyNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1_3x3 = nn.Conv2d(3, 4, 3)
        self.bn1 = nn.BatchNorm2d(4, momentum=0.001)
        self.conv2 = nn.Conv2d(4, 4, 3, padding=1)
        self.drop = nn.Dropout(0.5)
        self.fc = nn.Linear(4, 5)

    def forward(self, data: torch.Tensor) -> torch.Tensor:
        """Compiled for data: 2x3x9x9."""
        expect_shape(data, None, 3, None, None)
        conv1_3x3 = F.relu(self.bn1(self.conv1_3x3(data)))
        conv2 = self.conv2(conv1_3x3)
        sum = conv1_3x3 + conv2
        pool = self.drop(F.adaptive_avg_pool2d(sum, 1))
        fc = self.fc(pool.flatten(1))
        return fc
'''
    )


def test_it_is_written_without_torch_and_runs_without_netc(tmp_path):
    def python(code):
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)

    python(
        "import sys; sys.modules['torch'] = sys.modules['safetensors'] = None; import netc;"
        f"netc.compile({str(LENET)!r}, target='torch', opt=2).save('lenet.py')"
    )
    python(
        "import sys; sys.modules['netc'] = None; import lenet, torch; net = lenet.load();"
        "assert (lenet.INPUTS, lenet.OUTPUTS, net.training) == (('data',), ('prob',), False);"
        "assert net(torch.zeros(3, 1, 28, 28)).shape == (3, 10)"
    )


@pytest.mark.parametrize("opt", [0, 1, 2])
def test_training_lowers_the_loss_and_moves_every_weight(model, opt):
    torch.manual_seed(0)
    net = netc.compile(model(*RESIDUAL), target="torch", opt=opt).load().train()
    before = {name: weight.clone() for name, weight in net.named_parameters()}
    x, labels, losses = torch.randn(16, 3, 9, 9), torch.zeros(16).long(), []
    optimizer = torch.optim.Adam(net.parameters(), lr=0.05)
    for _ in range(20):
        optimizer.zero_grad()
        losses.append(torch.nn.functional.cross_entropy(net(x), labels))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 2
    assert [name for name, weight in net.named_parameters() if weight.equal(before[name])] == []


def test_frozen_blobs_stay_frozen_and_shared_ones_tied_through_a_save(model):
    shared = 'param { name: "w" } param { lr_mult: 0 }'
    layers = (conv(name, x, 3, extra=shared) for name, x in (("a", "data"), ("b", "a")))
    path = written(model(data(), *layers))
    generated = source.execute(path.read_text(), str(path))
    net = generated.load()
    assert net.a.weight is net.b.weight
    assert (net.a.weight.requires_grad, net.a.bias.requires_grad) == (True, False)
    net.a.weight.data.fill_(7)
    safetensors.save_model(net, path.with_suffix(".safetensors"))
    assert (generated.load().b.weight == 7).all()


def test_parameter_groups_have_caffes_multipliers(model):
    usual = "param { lr_mult: 1 } param { lr_mult: 2 decay_mult: 0 }"
    head = 'param { name: "w" lr_mult: 10 } param { lr_mult: 0 }'
    layers = [conv("a/1", "data", 3, extra=usual), conv("b", "a/1", 3)]
    layers += [conv(name, x, 3, "kernel_size: 1", extra=head) for name, x in ("cb", "dc")]
    net = netc.compile(model(data(), *layers), target="torch").load()
    names = {parameter: name for name, parameter in net.named_parameters()}
    optimizer = torch.optim.SGD(net.parameter_groups(lr=0.5, weight_decay=0.25))
    assert {
        (group["lr"], group["weight_decay"]): [names[p] for p in group["params"]]
        for group in optimizer.param_groups
    } == {
        (0.5, 0.25): ["a_1.weight", "b.weight", "b.bias"],
        (1.0, 0.0): ["a_1.bias"],
        (5.0, 0.25): ["c.weight"],
    }


@pytest.mark.parametrize("target", ["torch", "triton"])
def test_an_untrained_build_says_so_in_both_files(model, tmp_path, target):
    from safetensors import safe_open

    for path, is_untrained in ((model(*RESIDUAL), True), (LENET, False)):
        text, weights = netc.compile(path, target=target).save(tmp_path / f"{is_untrained}.py")[:2]
        assert ("# Untrained" in text.read_text()) == is_untrained
        assert ("untrained" in safe_open(weights, "pt").metadata()) == is_untrained


def test_fx_can_trace_it():
    net, x = netc.compile(LENET, target="torch").load(), torch.rand(2, 1, 28, 28)
    assert torch.equal(torch.fx.symbolic_trace(net)(x), net(x))


@pytest.mark.parametrize(
    "kind", ["Convolution", "LRN", "LSTM", "RNN", "DetectionOutput", "ROIPooling", "Crop", "Filter"]
)
def test_export_and_compile_take_the_whole_graph(kind, tmp_path):
    compiled = catalogue.compile_sample(kind, tmp_path, target="torch")
    inputs = catalogue.sample_inputs(compiled)
    net, tensors = compiled.load(), tuple(torch.tensor(inputs[name]) for name in compiled.inputs)
    exported = torch.export.export(net, tensors).module()
    with torch.no_grad():
        for traced in (exported, torch.compile(net, backend="eager", fullgraph=True)):
            assert_close(named(compiled, traced(*tensors)), compiled.run(inputs))


FCN = (
    data(1, 3, 12, 12),
    conv("conv", "data", settings="kernel_size: 3 pad: 3"),
    pool("pool", "conv"),
    conv("up", "pool", settings="kernel_size: 4 stride: 2", type="Deconvolution"),
    layer("crop", "Crop", "up data", "crop_param { offset: 2 }"),
)
ANY_SIZE = {"data": ["N", 3, "H", "W"]}


@pytest.mark.parametrize("size", [(1, 9, 9), (3, 14, 11)])
def test_symbolic_sizes(model, size):
    sizes = dict(zip("NHW", size, strict=True))
    assert_keeps_numbers(model(*FCN), sizes, target="torch", opt=2, input_shapes=ANY_SIZE)


@pytest.mark.skipif(torch.__version__ < "2.13", reason="2.11 pins the parity of a pooled size")
def test_an_export_with_symbolic_sizes_serves_others(model):
    compiled = netc.compile(model(*FCN), target="torch", input_shapes=ANY_SIZE)
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    program = torch.export.export(
        compiled.load(), (torch.zeros(2, 3, 12, 16),), dynamic_shapes=[free]
    )
    inputs = random_inputs(compiled, N=3, H=21, W=10)
    got = program.module()(torch.from_numpy(inputs["data"]))
    assert_close(named(compiled, got), compiled.run(inputs))


def test_an_offset_for_one_size_is_not_used_on_another(model):
    net = netc.compile(model(*FCN), target="torch").load()
    assert net(torch.zeros(5, 3, 12, 12)).shape == (5, 4, 12, 12)
    with pytest.raises(ValueError, match=r"\(None, 3, 12, 12\), not \(1, 3, 20, 20\)"):
        net(torch.zeros(1, 3, 20, 20))


def test_a_loss_is_not_divided_by_another_batch_size(model):
    loss = layer("loss", "SigmoidCrossEntropyLoss", "data target")
    net = netc.compile(model(data(2, 3), data(2, 3, name="target"), loss), target="torch").load()
    with pytest.raises(ValueError, match="expected the shape"):
        net(torch.zeros(4, 3), torch.zeros(4, 3))


def test_code_without_sizes_takes_any(model):
    path = model(*RESIDUAL)
    other = netc.compile(path, target="ir", input_shapes={"data": [5, 3, 20, 13]})
    inputs = random_inputs(other)
    got = netc.compile(path, target="torch").load()(torch.from_numpy(inputs["data"]))
    assert_close(named(other, got), other.run(inputs))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-2), ("bfloat16", 5e-2)])
def test_narrow_floats(model, dtype, tolerance):
    path = model(*RESIDUAL)
    compiled = netc.compile(path, target="torch", opt=2, dtype=dtype)
    assert {weight.dtype for weight in compiled.load().parameters()} == {getattr(torch, dtype)}
    inputs = random_inputs(compiled)
    got = {name: array.astype(np.float32) for name, array in compiled.run(inputs).items()}
    assert_close(got, netc.compile(path, target="ir").run(inputs), tolerance)


@pytest.mark.parametrize("opt", [1, 2])
def test_preprocessing(model, opt):
    path = model(*FCN[:3])
    steps = {"mean": [104, 117, 123], "scale": 0.5, "input_order": "rgb", "input_layout": "nhwc"}
    image = np.random.default_rng(0).uniform(0, 255, (1, 12, 12, 3)).astype(np.float32)
    prepared = ((image[..., ::-1] - [104, 117, 123]) * 0.5).transpose(0, 3, 1, 2)
    got = netc.compile(path, target="torch", opt=opt, **steps).run({"data": image})
    assert_close(got, netc.compile(path, target="ir").run({"data": prepared}))


AWKWARD = (
    *("class", "self", "torch", "F", "nn", "forward", "training", "device", "top_k", "t1", "None"),
    *("1x1", "a.b", "a/b", "a_b", "größe", "名前", "__init__", "_modules", "", r"\n", r"a\\"),
    r"\"\"\"; raise SystemExit #",
)


def test_names_stay_data(model):
    def quoted(name, bottom):
        return (
            conv("NAME", "BOTTOM", 3, "kernel_size: 1")
            .replace("NAME", name)
            .replace("BOTTOM", bottom)
        )

    layers = map(quoted, AWKWARD, ("data", *AWKWARD))
    path = model(f'name: "{AWKWARD[-1]}"', data(), *layers)
    assert len(list(assert_keeps_numbers(path, target="torch").load().children())) == len(AWKWARD)
    tree = ast.parse(written(path).read_text())
    assert not any(getattr(node, "id", "") == "SystemExit" for node in ast.walk(tree))
    outputs = next(node.value for node in tree.body[::-1] if isinstance(node, ast.Assign))
    assert ast.literal_eval(outputs) == ('"""; raise SystemExit #',)


def test_every_attribute_of_a_module_is_reserved():
    public = {name for name in dir(torch.nn.Module()) if not name.startswith("_")}
    assert public <= set(source.MODULE_ATTRIBUTES)


def test_the_source_cannot_take_the_place_of_its_weights(cli):
    status, _, errors = cli(LENET, "--target=torch", "-o", "m.safetensors", "--force")
    assert (status, "is where the weights go" in errors) == (1, True)
