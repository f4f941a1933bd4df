"""An edit changes what the model computes, so it runs once however it is asked for."""

import numpy as np
import pytest
from support import data, layer

import netc


@pytest.mark.parametrize(
    "passes", [None, [], ["preprocess"], ["preprocess", "no-ops", "preprocess"]]
)
def test_the_mean_comes_off_once(model, passes):
    path = model(data(1, 1, 1, 1), layer("y", "Power", "data"))
    compiled = netc.compile(path, target="ir", mean=[1], passes=passes)
    assert compiled.run({"data": np.full((1, 1, 1, 1), 10, np.float32)})["y"].item() == 9
