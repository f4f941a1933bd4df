"""The cached C: what needs a compiler, what the cache survives, and the calls from Python."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close, conv, data, layer, random_inputs

import netc
from netc.ir import interpreter
from netc.targets.c import cache, toolchain
from netc.targets.c.native import NativeNet, ThreadPool, has_compiler

TINY = data(1, 4), layer("y", "ReLU", "data")
RUN_TINY = """import netc, sys
y = netc.compile(sys.argv[1], target="c").run({"data": [[-1, 2, -3, 4]]})["y"]
assert y.tolist() == [[0, 2, 0, 4]]"""


@pytest.fixture
def runs(monkeypatch):
    """The commands of the compiler, as they are run."""
    commands, execute = [], toolchain._execute
    monkeypatch.setattr(toolchain, "_execute", lambda *x: commands.append(x[0]) or execute(*x))
    return commands


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache."""
    monkeypatch.setenv("NETC_CACHE_DIR", str(tmp_path / "cache é"))
    return tmp_path / "cache é" / "c-1"


def assert_runs(compiled):
    inputs = random_inputs(compiled)
    assert_close(compiled.run(inputs), interpreter.run(compiled.model.graph, inputs))


def test_new_weights_need_no_compiler(model, runs):
    """Not even those that are a single number."""
    path = model(
        data(1, 3, 8, 8),
        conv("a", "data", 8),
        layer("p", "PReLU", "a", "prelu_param { channel_shared: true }"),
        layer("t", "TanH", "p"),
        layer("q", "PReLU", "t", "prelu_param { channel_shared: true }"),
        conv("b", "q", 1),
        layer("u", "TanH", "b"),
        layer("s", "Scale", "u", "scale_param { bias_term: true }"),
    )
    shapes = {"a": (8, 3, 3, 3), "p": (), "q": (), "s": (1,), "s:1": (1,)}
    for seed in range(3):
        random = np.random.default_rng(seed)
        blobs = {name: random.normal(size=shape) for name, shape in shapes.items()}
        runs.clear()
        assert_runs(netc.compile(path, target="c", opt=2, set_blobs=blobs))
        assert not (seed and runs)


def test_another_model_compiles_only_its_own_code(model, runs):
    for channels in (5, 6 + time.time_ns() % 10**6):  # which no earlier run has cached
        runs.clear()
        assert_runs(netc.compile(model(data(1, channels), TINY[1]), target="c"))
    assert len([command for command in runs if "-c" in command]) == 1


def test_processes_share_a_cold_cache_and_then_need_no_compiler(model, folder):
    command = [sys.executable, "-c", RUN_TINY, model(*TINY)]
    assert [x.wait() for x in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    assert not list(folder.glob("draft-*"))
    subprocess.run(command, env=os.environ | {"PATH": ""}, check=True)

    entries = sorted(folder.iterdir(), key=lambda path: path.suffix)
    for path in entries[0], *(x for x in entries if x.suffix != ".o"):
        path.write_bytes(path.read_bytes()[:1000])
    subprocess.run(command, check=True)


def test_a_damaged_entry_is_not_found_and_can_be_stored_again(folder):
    path = cache.store("key", b"code", ".o")
    assert cache.find("key") == path and cache.find("other") is None
    path.write_bytes(b"c0de")
    assert cache.find("key") is None
    assert cache.store("key", b"code", ".o").read_bytes() == b"code"


def test_the_least_recently_used_entries_go_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 350)
    for age, key in enumerate("abc"):
        os.utime(cache.store(key, bytes(100), ".o"), (age, age))
    (folder.parent / "notes.txt").write_bytes(bytes(1000))
    assert cache.find("a")
    cache.store("d", bytes(100), ".o")
    assert sorted(path.name[0] for path in folder.iterdir()) == [*"acd"]
    assert (folder.parent / "notes.txt").exists()


def test_a_cache_that_cannot_be_written_lasts_for_the_process(folder):
    folder.parent.write_text("not a folder")
    path = cache.store("unwritable", b"code", ".o")
    assert cache.find("unwritable") == path and path.read_bytes() == b"code"


@pytest.mark.parametrize(
    ("command", "words"),
    [("no-such-cc -m64", "`CC` names `no-such-cc`"), ("false", "status 1"), ("'cc", "quote")],
)
def test_a_compiler_that_is_missing_or_broken(model, folder, monkeypatch, command, words):
    monkeypatch.setenv("CC", command)
    assert not has_compiler()
    with pytest.raises(netc.NetcError, match=words):
        netc.compile(model(*TINY), target="c").load()


def test_a_system_compiler_that_cannot_build_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "cc").symlink_to(shutil.which("false"))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert toolchain.candidates()[0].command == (str(tmp_path / "cc"),)
    assert toolchain.find_compiler() == toolchain.candidates()[1]


def test_a_compiler_beside_the_model_is_not_taken(tmp_path, monkeypatch):
    (tmp_path / "cc").symlink_to(shutil.which("true"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", ".")
    monkeypatch.setenv("CC", "cc")
    assert not toolchain.candidates()
    monkeypatch.setenv("CC", "./cc")
    assert toolchain.candidates()[0].command == (str(tmp_path / "cc"),)


def test_zig_stands_in_and_takes_the_same_kernels(model, monkeypatch):
    pytest.importorskip("ziglang")
    compiled = netc.compile(model(*TINY), target="c")
    expected = compiled.load().instruction_set
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CFLAGS", f"{os.environ['CFLAGS']} -DBY_ZIG")
    assert "-mcpu=baseline" in toolchain.find_compiler().command
    assert compiled.load().instruction_set == expected
    assert_runs(compiled)


def test_cc_keeps_its_backslashes_on_windows(monkeypatch):
    monkeypatch.setattr(toolchain, "_IS_WINDOWS", True)
    monkeypatch.setenv("CC", r'"C:\Program Files\zig.exe" cc -I\\host\include')
    assert toolchain._words("CC") == [r"C:\Program Files\zig.exe", "cc", r"-I\\host\include"]


@pytest.fixture
def busy(model):
    """A net of any size that is worth several threads, an input, and its answer."""
    path = model(data(1, 3, 96, 96), conv("y", "data", 32))
    compiled = netc.compile(path, target="c", opt=2, dynamic=True, engines=["direct"])
    inputs = {"data": np.random.default_rng(0).random((1, 3, 96, 96), np.float32)}
    return compiled, inputs, compiled.load(threads=1)(inputs)["y"]


def test_nets_share_a_pool_whose_size_may_change(busy):
    compiled, inputs, expected = busy
    pool = ThreadPool(3)
    nets = [NativeNet.of(compiled.graph, pool) for _ in range(2)]

    def call(i):
        pool.resize(1 + i // 8 % 4)
        return (nets[i % 2](inputs)["y"] == expected).all()

    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(call, range(64)))
    assert compiled.load(threads=5).pool.threads == 5


def test_results_are_the_callers_own_at_each_size(busy):
    compiled, inputs, expected = busy
    net, x = compiled.load(), inputs["data"]
    first = net(inputs)["y"]
    for part in (x[..., :20, :30], x[..., :30, :20], np.float64(x[..., ::-1])):
        assert_close(net({"data": part}), interpreter.run(compiled.graph, {"data": part}))
    assert (first == expected).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="nothing forks")
def test_a_child_can_call_though_a_thread_was_in_a_call_at_the_fork(busy):
    compiled, inputs, expected = busy
    net, stop = compiled.load(threads=3), threading.Event()

    def call_in_a_loop():
        while not stop.is_set():
            net(inputs)

    (thread := threading.Thread(target=call_in_a_loop)).start()
    try:
        for _ in range(5):
            if not (child := os.fork()):
                signal.alarm(30)
                os._exit(int((net(inputs)["y"] != expected).any()))
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        thread.join()


def test_the_steps_are_timed_with_no_other_build(busy, runs):
    compiled, inputs, _ = busy
    net = compiled.load()
    runs.clear()
    net.time_steps()
    net(inputs)
    assert [step.name for step in net.steps() if step.operation.startswith("direct")] == ["y"]
    assert all(step.seconds > 0 for step in net.steps()) and not runs


@pytest.mark.parametrize("target", ["c", "onnx"])
def test_run_loads_once(model, monkeypatch, target):
    compiled = netc.compile(model(*TINY), target=target)
    assert_runs(compiled)
    monkeypatch.setattr(compiled.job.target, "runner", None)
    assert_runs(compiled)


def test_threads_are_for_the_runtimes_that_have_their_own(model):
    path = model(*TINY)
    assert netc.compile(path).load(threads=3).get_session_options().intra_op_num_threads == 3
    for target, threads in (("torch", 2), ("c", -1), ("c", "2")):
        with pytest.raises(netc.NetcError, match="threads"):
            netc.compile(path, target=target).load(threads=threads)
