import json

import pytest
from support import conv, data, layer, pool

NET = data(1, 4, 6, 6), conv("first", "data"), layer("relu", "ReLU", "first"), pool("last", "relu")


@pytest.mark.parametrize("target", ["onnx", "torch", "triton"])
def test_each_layer_gets_a_time(cli, model, target):
    status, out, _ = cli("bench", model(*NET), "--target", target, "-O2", "--rounds=1", "--json")
    result = json.loads(out)
    assert status == 0
    assert result["seconds"] > 0
    assert result["inputs"] == {"data": [1, 4, 6, 6]}
    assert any("last" in part["name"] and part["seconds"] > 0 for part in result["parts"])


def test_the_table_names_the_layers_of_each_kernel(cli, model):
    _, out, _ = cli("bench", model(*NET), "--target=triton", "-O2", "--rounds=1")
    assert "conv_relu_kernel  first, relu" in out
    assert "ms a call, the median of 1 call" in out


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--target=dot"], 1, "times the targets"),
        (["--target=torch", "--device=cuda:99"], 1, "no device `cuda:99`"),
        (["--rounds=0"], 2, "positive"),
    ],
)
def test_refusals(cli, model, flags, status, message):
    result = cli("bench", model(*NET), *flags)
    assert result[0] == status
    assert message in result[2]
