"""The gradients of ops that PyTorch has no spelling for."""

import numpy as np
import pytest
from support import data, layer

from netc.ir import ops

pytest.importorskip("torch")


def test_a_primitive_without_a_gradient_is_refused_by_name(model, cli, tmp_path, monkeypatch):
    class Erf(ops.Abs):
        pass

    monkeypatch.setattr(ops, "Erf", Erf, raising=False)
    (plugin := tmp_path / "erf.py").write_text(
        "from netc.plugin import lowers, ops\n"
        "@lowers('ErrorFunction')\n"
        "def erf(layer, x): return ops.Erf()(x)\n"
    )
    loss = layer("y", "ErrorFunction", "data", "loss_weight: 1")
    path = model("force_backward: true\n", data(1, 2), loss)
    np.save(tmp_path / "x.npy", np.ones((1, 2), np.float32))
    words = "--backward", "--plugin", plugin, "--input", "x.npy", "-o", "blobs.npz"
    status, _, errors = cli("dump", path, *words)
    assert status == 1
    assert "no gradient for `ErrorFunction` layer `y`, which needs `Erf`" in errors
