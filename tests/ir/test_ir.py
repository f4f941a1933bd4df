import numpy as np
import pytest
from support import conv, data, layer

import netc
from netc.ir import DType, Graph, Op, Origin, ShapeError, Tensor, Value, interpreter, ops
from netc.ir.verifier import InvalidGraphError, verify
from netc.passes import rewriter
from netc.passes.context import Context

ABSTRACT = {"Activation", "Comparison", "Convolution", "Elementwise", "NormalizedLoss", "Pool"}
ABSTRACT |= {"Recurrent", "Reduce", "Role", "Stored"}


@pytest.fixture
def graph():
    graph = Graph("g")
    with graph.at(Origin("layer", "Test")):
        x = graph.add_input("x", Tensor(DType.FLOAT32, (2, 3)))
        graph.add_output("y", ops.Tanh()(x * 2))
    return graph


def test_a_graph_runs_and_its_copy_is_independent(graph):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    twin = graph.copy()
    twin.nodes.clear()
    verify(graph)
    np.testing.assert_allclose(interpreter.run(graph, {"x": x})["y"], np.tanh(2 * x))


def test_types_are_checked_when_a_node_is_made(graph):
    with graph.at(Origin("layer", "Test")), pytest.raises(ShapeError, match="do not broadcast"):
        graph.inputs["x"] + np.zeros(4)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda graph: graph.nodes.reverse(), "before it is defined"),
        (lambda graph: graph.nodes.insert(0, graph.nodes[0]), "defined twice"),
        (lambda graph: graph.inputs["x"].users.clear(), "out of date"),
        (lambda graph: setattr(graph.nodes[2], "origins", ()), "no origin"),
        (lambda graph: setattr(graph.outputs["y"], "type", Tensor(DType.BOOL, ())), "have type"),
    ],
)
def test_the_verifier_finds(graph, damage, complaint):
    damage(graph)
    with pytest.raises(InvalidGraphError, match=complaint):
        verify(graph)


def test_a_rule_that_never_settles_is_named(graph):
    @rewriter.rewrite(ops.Tanh)
    def restless(node, context):
        return ops.Tanh()(*node.inputs)

    with pytest.raises(InvalidGraphError, match="`restless` does not converge"):
        rewriter.apply(graph, Context(None, None), restless)


def test_a_value_has_no_truth(graph):
    assert isinstance(graph.outputs["y"], Value)
    with pytest.raises(TypeError, match="no truth"):
        bool(graph.outputs["y"])


@pytest.mark.parametrize("name", sorted(set(ops.__all__) - ABSTRACT))
def test_onnx_spells_an_op_or_gets_its_parts(name):
    from netc.targets.onnx import qdq
    from netc.targets.onnx.spellings import spells

    kind = getattr(ops, name)
    is_leaf = issubclass(kind, ops.Input | ops.Output | ops.Stored)
    is_8_bit = issubclass(kind, qdq.OPS | ops.Saturate)  # the last is a part of `Quantize` alone
    assert is_leaf or is_8_bit or kind in spells or kind.decompose is not Op.decompose


def test_in_place_tops_become_versions(model):
    path = model(data(), conv("c", "data"), layer("r", "ReLU", "c", tops="c"))
    lines = netc.compile(path, target="ir", opt=0).ir.splitlines()
    assert "  %c'1: float32[2, 4, 6, 6] = ReLU(%c)  # r" in lines


def test_a_folded_node_remembers_every_layer(model):
    path = model(data(), conv("c", "data"), layer("p", "Power", "c", "power_param { scale: 2 }"))
    (node,) = netc.compile(path, target="ir", opt=2).graph.operations
    assert [(origin.layer, origin.span.position[0]) for origin in node.origins] == [
        ("c", 2),
        ("p", 3),
    ]
