"""The generated module's runtime. A mock of CUDA's streams and graphs stands in for the card."""

import random
import threading
from contextlib import contextmanager

import pytest
import torch
from support import conv, data, inner_product, layer, pool, random_inputs
from torch.utils._python_dispatch import TorchDispatchMode

import netc
from netc.targets.python import execution, source
from netc.targets.triton import target


def inception(name, bottom):
    return (
        conv(f"{name}a", bottom, 4, "kernel_size: 1")
        + conv(f"{name}b1", bottom, 4, "kernel_size: 1")
        + conv(f"{name}b", f"{name}b1", 4, "kernel_size: 3 pad: 1")
        + conv(f"{name}c1", bottom, 4, "kernel_size: 1", type="Deconvolution")
        + conv(f"{name}c", f"{name}c1", 4, "kernel_size: 1")
        + pool(f"{name}d1", bottom, "pool: MAX kernel_size: 3 pad: 1")
        + conv(f"{name}d", f"{name}d1", 4, "kernel_size: 1")
        + layer(name, "Concat", " ".join(name + branch for branch in "abcd"))
    )


BRANCHES = (
    *(data(1, 4, 3, 3), inception("one", "data"), inner_product("side", "one")),
    *(inception("two", "one"), inner_product("fc", "two")),
)


class Cuda:
    """Capture records what each step has to follow. Replay takes any order that keeps to that."""

    def __init__(self, monkeypatch):
        self.current, self.capturing, self.streams = None, None, []
        self.random = random.Random(0)
        for name in ("Stream", "CUDAGraph", "stream", "graph", "synchronize"):
            monkeypatch.setattr(torch.cuda, name, getattr(self, name))

    def Stream(self, device, priority=0):
        self.streams.append(Stream())
        self.streams[-1].priority = priority
        return self.streams[-1]

    def CUDAGraph(self):
        return Graph(self.random)

    def synchronize(self, device):
        assert not self.capturing, "a capture may not wait for the device"

    @contextmanager
    def stream(self, stream):
        outer, self.current = self.current, stream
        yield
        self.current = outer

    @contextmanager
    def graph(self, graph, stream, capture_error_mode):
        self.capturing, self.origin, stream.follows = graph, stream, {"capture"}
        with self.stream(stream):
            yield
        assert stream.follows == {"capture", *graph.nodes}, "a stream was not joined"
        self.capturing = None

    def enqueue(self, work):
        if not self.capturing:
            return work()
        assert "capture" in self.current.follows, "a stream was not forked from the capture"
        assert self.current.priority != self.origin.priority, "its workspace goes with the graph"
        self.capturing.nodes[work] = self.current.follows - {"capture"}
        self.current.follows = self.current.follows | {work}
        return None


class Stream:
    follows = frozenset()

    def record_event(self):
        return self.follows

    def wait_event(self, event):
        self.follows = self.follows | event

    def wait_stream(self, other):
        self.wait_event(other.record_event())


class Graph:
    def __init__(self, random):
        self.nodes, self.random = {}, random

    def replay(self):
        done = set()
        while ready := [n for n, after in self.nodes.items() if n not in done and after <= done]:
            # The latest is the most likely to overtake a step that it should have waited for.
            work = self.random.choice([ready[-1], self.random.choice(ready)])
            work()
            done.add(work)


def on_cpu(path, **options):
    import triton

    if not triton.knobs.runtime.interpret:
        pytest.skip("the mock needs the interpreter")
    return netc.compile(path, target="triton", opt=2, **options).load()


def on_mock(plan, monkeypatch):
    cuda = Cuda(monkeypatch)
    for kind in {type(step) for step in plan.steps}:
        run = kind.__call__
        monkeypatch.setattr(kind, "__call__", lambda step, run=run: cuda.enqueue(run.__get__(step)))
    plan.device, plan.captures = torch.device("cuda", 0), True
    return cuda


def test_any_order_that_the_graph_allows_gives_the_same_numbers(model, monkeypatch):
    network = on_cpu(model(*BRANCHES))
    images = torch.randn(3, 1, 4, 3, 3)
    expected = [network(x) for x in images]
    cuda = on_mock(plan := network.plan(images[0]), monkeypatch)
    for x, wanted in zip(images, expected, strict=True):
        torch.testing.assert_close(network(x), wanted, rtol=0, atol=0)
    assert len(cuda.streams) == 5
    assert len(plan.graph.nodes) == len(plan.steps) > len(plan.slots)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_graph_that_lacks_its_waits_is_never_used(model, monkeypatch):
    network, x = on_cpu(model(*BRANCHES)), torch.randn(1, 4, 3, 3)
    network(x)  # so that the arena holds the right results
    on_mock(plan := network.plan(x), monkeypatch)
    for step in plan.steps:
        step.after = ()
    with pytest.raises(RuntimeError, match=r"differs from its kernels.*graph=False"):
        network(x)
    assert plan.graph is None


def test_overlap_is_off_and_capture_on_unless_asked(model, tmp_path, monkeypatch):
    path = netc.compile(model(data(), conv("y", "data")), target="triton").save(tmp_path / "m.py")[
        0
    ]
    generated = source.execute(path.read_text(), str(path))
    monkeypatch.setattr(generated, "choose_device", lambda wanted: torch.device("cuda", 0))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    usual, other = generated.build({}), generated.build({}, overlap=True, graph=False)
    assert (usual.overlap, usual.captures) == (False, True)
    assert (other.overlap, other.captures) == (True, False)
    assert not generated.Plan(other.device, graph=False).captures


def test_a_runner_answers_with_a_later_call_than_the_one_that_captures(model, monkeypatch):
    seen, run, load = [], execution.run, target._load

    def capturing(generated):
        network = load(generated)
        network.captures = True
        return network

    monkeypatch.setattr(target, "_load", capturing)
    monkeypatch.setattr(execution, "run", lambda *given: seen.append(given[2]) or run(*given))
    compiled = netc.compile(model(data(1, 2, 2, 2), layer("y", "AbsVal", "data")), target="triton")
    inputs = random_inputs(compiled)
    assert (compiled.run(inputs)["y"] == abs(inputs["data"])).all()
    assert [(given["data"] == inputs["data"]).all() for given in seen] == [False, True]


def test_two_modules_in_two_threads_take_turns_with_pytorchs_flags(model):
    def flags():
        cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
        return cudnn.conv.fp32_precision, matmul.fp32_precision, cudnn.benchmark, cudnn.allow_tf32

    path, x = model(data(1, 2, 2, 2), layer("y", "AbsVal", "data")), torch.ones(1, 2, 2, 2)
    exact, rough, before, seen = on_cpu(path), on_cpu(path, tf32=True), flags(), []
    rival = threading.Thread(target=rough, args=(x,))

    def interrupted():
        rival.start()
        rival.join(0.2)
        seen.append(torch.backends.cudnn.conv.fp32_precision)

    exact.plan(x).steps[:] = [interrupted]
    rough.plan(x).steps[:] = [lambda: seen.append(torch.backends.cudnn.conv.fp32_precision)]
    exact(x)
    rival.join()
    assert seen == ["ieee", "tf32"]
    assert flags() == before


def test_a_call_leaves_pytorchs_precision_flags_following_their_parent(model, monkeypatch):
    path = model(data(1, 2, 2, 2), layer("y", "AbsVal", "data"))
    flags = torch.backends.cudnn.conv, torch.backends.cuda.matmul

    def under(precision):
        monkeypatch.setattr(torch.backends, "fp32_precision", precision)
        return [flag.fp32_precision for flag in flags]

    before = [under(precision) for precision in ("ieee", "tf32", "none")]
    for precision in ("none", "tf32"):
        under(precision)
        on_cpu(path)(torch.ones(1, 2, 2, 2))
        assert [under(precision) for precision in ("ieee", "tf32", "none")] == before
    assert before[0][1] == "ieee"


def test_only_a_kernel_that_follows_a_kernel_alone_is_launched_early(model):
    network = on_cpu(model(*BRANCHES))
    network.overlap = True
    steps = network.plan(torch.zeros(1, 4, 3, 3)).steps
    early = [i for i, step in enumerate(steps) if "launch_pdl" in getattr(step, "settings", ())]
    assert early
    for i in early:
        before = [step for step in steps[:i] if step.stream == steps[i].stream]
        assert hasattr(before[-1], "kernel")
        assert not steps[i].after


def test_a_returned_tensor_is_not_overwritten(model):
    network = netc.compile(model(data(), conv("y", "data")), target="triton").load()
    first = network(torch.ones(2, 3, 8, 8))
    kept = first.clone()
    assert not torch.equal(network(torch.zeros(2, 3, 8, 8)), kept)
    assert torch.equal(first, kept)
    assert first.is_contiguous()


def test_a_chain_takes_turns_in_two_buffers(model):
    layers = [conv(f"c{i + 1}", f"c{i}", 4, "kernel_size: 3 pad: 1") for i in range(6)]
    network = netc.compile(model(data(1, 4, 4, 4, name="c0"), *layers), target="triton").load()
    assert len(network.plan(torch.zeros(1, 4, 4, 4)).slots) == 3  # and one for the input


@pytest.mark.parametrize("sizes", [{"N": 1, "H": 7, "W": 10}, {"N": 3, "H": 8, "W": 5}])
def test_symbolic_sizes(checked, sizes):
    layers = conv("c", "data"), pool("p", "c"), pool("g", "p", "pool: AVE global_pooling: true")
    shapes = {"data": ("N", 3, "H", "W")}
    checked(data(), *layers, input_shapes=shapes, sizes=sizes, outputs=["p", "g"])


def test_sizes_come_and_go_and_wrong_ones_are_refused(model):
    path, shapes = model(data(), conv("y", "data")), {"data": (1, 3, "H", 4)}
    network = netc.compile(path, target="triton", input_shapes=shapes).load()
    network.most_plans = 2
    with torch.inference_mode():
        assert [network(torch.ones(1, 3, n, 4)).shape[2] for n in (3, 4, 5)] == [1, 2, 3]
    assert [network(torch.ones(1, 3, n, 4)).shape[2] for n in (5, 3)] == [3, 1]
    with pytest.raises(ValueError, match="needs H to be at least 3"):
        network(torch.ones(1, 3, 2, 4))
    with pytest.raises(ValueError, match="expected"):
        network(torch.ones(1, 3, 4, 5))


def test_a_shape_that_the_data_decides_is_made_after_the_graph(model):
    path = model(
        data(3, 4, 2, 2) + data(3, name="keep"),
        layer("r", "ReLU", "data") + layer("y", "Filter", "r keep"),
    )
    network, x = on_cpu(path), torch.randn(3, 4, 2, 2)
    for keep in ([1, 0, 1], [0, 1, 0]):
        selector = torch.tensor(keep)
        assert torch.equal(network(x, selector.float()), x.relu()[selector.bool()])

    class NoWaiting(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            assert "nonzero" not in str(function)
            return function(*args, **kwargs or {})

    with NoWaiting():
        network.plan(x, selector).replay()


def test_layers_may_have_the_names_of_the_modules_own_globals(checked):
    names = ["plan", "weights", "torch", "tl", "schedule", "partial", "seconds", "max", "Plan", "F"]
    bottoms = ["data", *names]
    types = ("TanH", "MVN")
    layers = [layer(name, types[i % 2], bottoms[i]) for i, name in enumerate(names)]
    checked(data(1, 2, 3, 3), *layers, layer('a\\"\\n)#', "ReLU", "F"))
