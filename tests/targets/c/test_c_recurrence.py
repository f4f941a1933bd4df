"""LSTM and RNN are one loop in C, and give what their unrolled steps give."""

import numpy as np
import pytest
from support import WEIGHTS, assert_close, data, layer, random_inputs
from targets.c.programs import SANITIZE, Program

import netc


def recurrent(name, kind, hidden, steps=5, batch=2, *, static=False, exposed=False):
    """The layer, with inputs of its own."""
    states = ["h", "c"][: 2 if kind == "LSTM" else 1] * exposed
    shapes = {"x": (steps, batch, 7), "cont": (steps, batch)}
    shapes |= {"static": (batch, 3)} if static else {}
    shapes |= dict.fromkeys(states, (1, batch, hidden))
    inputs = "".join(data(*shape, name=f"{name}_{blob}") for blob, shape in shapes.items())
    body = f"recurrent_param {{ num_output: {hidden} expose_hidden: {int(exposed)} {WEIGHTS} }}"
    tops = " ".join([name, *(f"{name}_last_{state}" for state in states)])
    return inputs + layer(name, kind, " ".join(f"{name}_{blob}" for blob in shapes), body, tops)


def sample(reference, **sizes):
    """`cont` has resets, and also numbers that scale the state."""
    inputs = random_inputs(reference, **sizes)
    return {name: np.clip(2 * x + 1, 0, 1) if "cont" in name else x for name, x in inputs.items()}


def test_every_form_at_the_edges_of_a_vector_under_the_sanitizers(model, tmp_path):
    forms = [
        (1, 1, 1, False, False),
        (13, 5, 2, True, True),
        (16, 4, 5, False, True),
        (37, 3, 9, True, False),
        (200, 3, 1, False, False),
        (70, 2, 60, False, True),
    ]
    path = model(
        *(
            recurrent(f"{kind}{i}", kind, hidden, steps, batch, static=static, exposed=exposed)
            for kind in ("LSTM", "RNN")
            for i, (hidden, steps, batch, static, exposed) in enumerate(forms)
        )
    )
    reference, compiled = (netc.compile(path, target=target) for target in ("ir", "c"))
    assert compiled.ir.count("Recurrence") == 2 * len(forms)
    inputs = sample(reference)
    for got in Program(compiled, tmp_path, flags=SANITIZE)([inputs, inputs], threads=3):
        assert_close(got, reference.run(inputs))


def test_a_symbolic_batch(model):
    shapes = {"y_x": (5, "N", 7), "y_cont": (5, "N")}
    path = model(recurrent("y", "LSTM", 20))
    reference, compiled = (netc.compile(path, target=t, input_shapes=shapes) for t in ("ir", "c"))
    for batch in (1, 11, 2):
        inputs = sample(reference, N=batch)
        assert_close(compiled.run(inputs), reference.run(inputs))


@pytest.mark.parametrize("kind", ["LSTM", "RNN"])
def test_the_source_does_not_grow_with_the_steps(model, tmp_path, kind):
    def lines(steps):
        compiled = netc.compile(model(recurrent("y", kind, 8, steps, batch=16)), target="c", opt=2)
        return compiled.save(tmp_path / "m.c")[0].read_text().count("\n")

    assert abs(lines(1000) - lines(10)) < 20
