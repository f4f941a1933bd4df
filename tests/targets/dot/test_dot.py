import json
import re
import subprocess
from graphlib import TopologicalSorter
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import ROOT, conv, data, layer, pool

import netc

NETDEF = """
op { input: "data" input: "w" output: "Conv_0" type: "Conv" }
op { input: "Conv_0" output: "Conv_0" type: "Relu" }
op { input: "Conv_0" output: "y" type: "Int8Softmax" }
"""


@pytest.fixture
def draw(cli, needs):
    """The boxes, frames and arrows as Graphviz reads them."""
    needs("dot")

    def read(*words):
        status, _, err = cli(*words, "-o", "graph.dot")
        assert status == 0, err
        done = subprocess.run(["dot", "-Tdot_json", "graph.dot"], capture_output=True, check=True)
        assert not done.stderr
        graph = json.loads(done.stdout)
        objects = graph["objects"]
        arrows = [(edge["tail"], edge["head"], edge["label"]) for edge in graph["edges"]]
        order = TopologicalSorter()
        for tail, head, _ in arrows:
            order.add(head, tail)
        order.prepare()  # raises on a cycle
        frames = [
            [objects[i]["label"] for i in each["nodes"]] for each in objects if "nodes" in each
        ]
        boxes = {each["label"]: each["fillcolor"] for each in objects if "nodes" not in each}
        return boxes, frames, [label.strip() for *_, label in arrows]

    return read


@pytest.fixture
def net(model):
    relu = layer("relu", "ReLU", "conv", tops="conv")
    return model(data(), conv("conv", "data"), relu, pool("pool", "conv"), conv("last", "pool"))


def test_shapes_and_colours_and_no_cycle(draw, net):
    boxes, frames, arrows = draw(net)
    assert arrows == ["2x3x8x8", "2x4x6x6", "2x4x6x6", "2x4x3x3", "2x4x1x1"] and not frames
    assert boxes[r"Conv 3x3\nconv"] == boxes[r"Conv 3x3\nlast"]
    assert (
        len({boxes[r"Conv 3x3\nconv"], boxes[r"ReLU\nrelu"], boxes[r"MaxPool 3x3 /2\npool"]}) == 3
    )


def test_fusion_groups_are_boxed(draw, net):
    assert draw(net, "-O2")[1] == [[r"Conv 3x3\nconv", r"ReLU\nrelu"]]


def test_draws_the_graph_of_another_target(draw, net):
    boxes, frames, _ = draw(net, "-O2", "--target", "triton")
    assert frames and any(r"\non triton" in label for label in boxes)


def test_names_stay_data(cli, model, needs):
    needs("dot")
    names = ['a"]; x -> y; //', "back\\", r"\N\l", "&lt;<b>", "größe", "node", "{|}"]
    quoted = [json.dumps(name, ensure_ascii=False) for name in ["data", *names]]
    layers = [
        f'layer {{ name: {top} type: "TanH" bottom: {bottom} top: {top} }}'
        for bottom, top in pairwise(quoted)
    ]
    long = layer("x" * 20_000, "TanH", "data")
    assert cli(model(data(), *layers, long), "--name", '"}', "-o", "graph.svg")[0] == 0
    picture = ElementTree.parse("graph.svg")
    assert {text.text for text in picture.iterfind(".//{*}text")} >= {*names, '"}'}
    assert len(picture.findall(".//{*}g[@class='node']")) == len(names) + 4


def test_every_golden_network_renders(draw):
    for path in ROOT.glob("golden/*/net.prototxt"):
        assert draw(path, "-O2")[0]


def test_a_model_with_an_unknown_layer(draw, model):
    boxes, _, arrows = draw(model(data(), layer("odd", "Mystery", "data"), conv("conv", "odd")))
    assert list(boxes) == [r"Input\ndata", r"Mystery (unsupported)\nodd", r"Convolution\nconv"]
    assert arrows == [r"data\n 2x3x8x8", "odd"]


def test_a_netdef_without_its_init_net(draw, model):
    path = model(NETDEF, name="predict.pbtxt")
    boxes, _, arrows = draw(path)
    assert r"Conv\nConv_0\nw" in boxes and r"Int8Softmax (unsupported)\ny" in boxes
    assert arrows == ["data", "Conv_0", "Conv_0"]
    netc.compile(path, target="dot").save("api.dot")
    assert Path("api.dot").read_text() == Path("graph.dot").read_text()


def test_a_broken_model_is_not_drawn(cli, model):
    assert cli(model(data(), conv("conv", "dato")), "--target", "dot")[0] == 1
    assert not Path("net.dot").exists()


def test_only_a_picture_needs_graphviz(cli, net, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, out, _ = cli(net, "--target", "dot", "-o", "-", "--werror")
    assert status == 0 and re.match(r"digraph net \{", out)
    status, _, err = cli(net, "-o", "graph.svg")
    assert status == 1 and "install Graphviz" in err and not Path("graph.svg").exists()
