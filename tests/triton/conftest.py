import pytest
from support import assert_keeps_numbers

from netc.passes import fusion

pytest.importorskip("triton.language")


@pytest.fixture
def checked(model):
    """Compiles layers for Triton, and checks the kernels against the unoptimised IR."""

    def check(*layers, **options):
        return assert_keeps_numbers(model(*layers), **{"target": "triton", "opt": 2, **options})

    return check


@pytest.fixture
def groups(checked):
    """As `checked`, and gives each step but the views as text: `conv: Conv ReLU`."""

    def check(*layers, **options):
        steps = fusion.steps(checked(*layers, **options).graph).values()
        return [
            f"{step.kind}: {' '.join(node.op.kind for node in step.nodes)}"
            for step in steps
            if step.kind != "view"
        ]

    return check
