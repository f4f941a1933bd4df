"""Who chooses an engine: the cost model, `--engine`, `--tune` and its file."""

import json

import pytest
from support import command, conv, data, inner_product, layer, refusal

import netc
from netc.targets.triton import engines

NET = data(1, 4, 5, 5), conv("c", "data"), layer("r", "ReLU", "c"), inner_product("fc", "r")


def chosen(compiled):
    return {node.origin.layer: node.engine for node in compiled.graph.operations if node.engine}


def names(compiled):
    return [engine.name for engine in chosen(compiled).values()]


@pytest.fixture
def tuner(monkeypatch):
    """Lets `--tune` time the interpreter in place of a card."""
    from netc.targets.triton import tuner

    monkeypatch.setattr(tuner, "card_name", lambda device: "Mock")
    monkeypatch.setattr(engines, "_SHORTLIST", 2)


@pytest.fixture
def tuned(model, tmp_path, tuner):
    compiled = netc.compile(model(*NET), target="triton", opt=2, tune=True)
    return compiled, compiled.save(tmp_path / "m.py")[2]


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        ([], ["triton", "triton"]),
        (["CUDNN"], ["cudnn", "triton"]),
        (["InnerProduct=cublas"], ["triton", "cublas"]),
        (["cudnn", "Linear=cublas"], ["cudnn", "cublas"]),
    ],
)
def test_forced_engines_keep_the_numbers(checked, requests, expected):
    compiled = checked(*NET, engines=requests)
    assert names(compiled) == expected
    assert all(f" on {name}(" in compiled.ir for name in expected)


def test_an_engine_that_cannot_run_the_named_op_is_reported(model):
    compiled = netc.compile(model(*NET), target="triton", engines=["Convolution=cublas"])
    assert "cannot run `Convolution` layer `c`" in compiled.diagnostics[-1].message


def test_the_cost_model_splits_a_small_product_and_hands_over_a_huge_one(model):
    def engine(*shape):
        path = model(data(*shape), conv("y", "data", 512, "kernel_size: 3 pad: 1"))
        return chosen(netc.compile(path, target="triton", opt=2, dtype="float16"))["y"]

    assert dict(engine(1, 512, 7, 7).config)["split"] > 1
    assert dict(engine(32, 64, 14, 14).config)["split"] == 1
    assert engine(128, 512, 28, 28).name == "cudnn"


def test_a_tuning_file_repeats_the_build_without_a_gpu(model, tuned, tmp_path):
    first, path = tuned
    again = netc.compile(model(*NET), target="triton", opt=2, tuning_file=path)
    assert path.name == "m.tuning.json"
    assert again.save(tmp_path / "again/m.py")[0].read_text() == (tmp_path / "m.py").read_text()
    assert chosen(again) == chosen(first)


def test_the_file_overrules_the_model_and_engine_overrules_the_file(model, checked, tuned):
    _, path = tuned
    document = json.loads(path.read_text())
    entry = next(entry for name, entry in document["kernels"].items() if name.startswith("conv"))
    tile = entry["engines"]["triton"] | {"block_m": 128}
    entry["engines"] = {"cudnn": entry["engines"]["cudnn"], "triton": tile}
    path.write_text(json.dumps(document))
    options = {"target": "triton", "opt": 2, "tuning_file": path}
    assert chosen(netc.compile(model(*NET), **options))["c"].name == "cudnn"
    assert dict(chosen(netc.compile(model(*NET), engines="triton", **options))["c"].config) == tile


def test_tuning_another_size_adds_to_the_file(model, tuned, tmp_path):
    _, path = tuned
    options = {"target": "triton", "opt": 2, "tuning_file": path}
    options["input_shapes"] = {"data": ("N", 4, 5, 5)}
    assert "untuned" in [found.code for found in netc.compile(model(*NET), **options).diagnostics]
    netc.compile(model(*NET), tune=True, **options).save(tmp_path / "other.py")
    assert len(json.loads(path.read_text())["kernels"]) == 4


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "Expecting value"),
        ("[1]", "another structure"),
        ('{"format": "netc-tuning", "version": 2}', "version 2"),
        ('{"format": "netc-tuning", "version": 1}', "lacks the key 'kernels'"),
        (
            '{"format": "netc-tuning", "version": 1, "kernels": {"pool:": {"card": "", "engines":'
            '{"triton": {"block_m": "x", "block_n": 8, "warps": 4}}}}}',
            "cannot run",
        ),
    ],
)
def test_a_wrong_tuning_file_is_refused(model, tmp_path, text, reason):
    (path := tmp_path / "tuning.json").write_text(text)
    (fault,) = refusal(model(*NET), target="triton", tuning_file=path)
    assert fault.code == "bad-tuning-file"
    assert reason in fault.message


def test_tuning_without_a_gpu_is_refused(model, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert [fault.code for fault in refusal(model(*NET), target="triton", tune=True)] == ["no-gpu"]


def test_generating_imports_neither_torch_nor_triton(model, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = command(model(*NET), "-O2", "--target=triton", "-o", tmp_path / "m.py")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "numpy" in imported
    assert not imported & {"torch", "triton"}
