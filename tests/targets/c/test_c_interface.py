"""What a C program sees of a model: its header, its statuses, its weights and its memory."""

import ctypes
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import WEIGHTS, assert_close, conv, data, layer, pool, random_inputs
from targets.c.programs import HERE, NATIVE, SANITIZE, STRICT, only, run
from targets.c.sweep import sweep

import netc
from netc.targets.c import chains
from netc.targets.c.native import BuiltNet

OK, BAD_ARGUMENT, UNREADABLE, DAMAGED, FOREIGN = 0, 1, 4, 5, 6
ANY_SIZE = {"data": ("N", 3, "H", "W")}
SMALL = data(1, 3, 12, 12), conv("a", "data", 8), pool("b", "a"), conv("c", "b", 5)
TABLE = f"embed_param {{ num_output: 2 input_dim: 3 {WEIGHTS} }}"
REGIONS = "roi_pooling_param { pooled_h: 2 pooled_w: 2 }"


def compiled_c(path, **options):
    return netc.compile(path, target="c", opt=2, **options)


@pytest.fixture
def library(model, tmp_path):
    """The functions of a small net, whose weights lie in `m.weights`."""
    compiled_c(model(*SMALL)).save(tmp_path / "m.c")
    run("cc", *only(NATIVE), "-shared", "-fPIC", "m.c", "-o", "m.so", "-lm", cwd=tmp_path)
    return ctypes.CDLL(tmp_path / "m.so")


def test_weights_open_from_a_file_or_from_memory_only_if_they_are_its_own(library, model, tmp_path):
    own = (tmp_path / "m.weights").read_bytes()
    compiled_c(model(*SMALL), seed=1).save(tmp_path / "other.c")
    cases = [
        (own, OK),
        (b"", DAMAGED),
        (own[:20], DAMAGED),
        (own[:-100], DAMAGED),
        (own + b"\0", DAMAGED),
        (own[:99] + bytes([own[99] ^ 1]) + own[100:], DAMAGED),
        (own[:8] + b"\2" + own[9:], FOREIGN),
        ((tmp_path / "other.weights").read_bytes(), FOREIGN),
    ]
    net, trial = ctypes.c_void_p(), tmp_path / "trial"
    for weights, status in cases:
        trial.write_bytes(weights)
        for open, *where in ("m_open", bytes(trial)), ("m_open_memory", weights, len(weights)):
            assert library[open](ctypes.byref(net), *where, 1) == status
            assert bool(net) == (status == OK)
            library.m_close(net)
    assert own[:12] == b"netc-wts\1\0\0\0"
    assert library.m_open(ctypes.byref(net), bytes(tmp_path / "missing"), 1) == UNREADABLE
    assert library.m_open(ctypes.byref(net), bytes(tmp_path), 1) == UNREADABLE


def test_null_pointers_get_a_status(library, tmp_path):
    net, weights = ctypes.c_void_p(), bytes(tmp_path / "m.weights")
    assert library.m_open(None, weights, 1) == BAD_ARGUMENT
    assert library.m_open(ctypes.byref(net), None, 1) == BAD_ARGUMENT
    assert library.m_open(ctypes.byref(net), weights, -1) == BAD_ARGUMENT
    assert library.m_run(None, None, None) == BAD_ARGUMENT
    assert library.m_open(ctypes.byref(net), weights, 0) == OK
    assert library.m_run(net, None, None) == BAD_ARGUMENT
    library.m_close(net)
    library.m_error.restype = ctypes.c_char_p
    assert len({library.m_error(status) for status in range(-1, 10)}) == 11


def test_a_bad_input_is_named_and_leaves_the_net_whole(model):
    path = model(
        *SMALL,
        data(2, name="words") + layer("table", "Embed", "words", TABLE),
        data(1, 5, name="rois") + layer("regions", "ROIPooling", "a rois", REGIONS),
    )
    net = compiled_c(path, input_shapes=ANY_SIZE).load()
    good = {"data": np.ones((1, 3, 12, 12)), "words": [0, 2], "rois": [[0, -5, 1, 400, 4]]}
    for name, value, complaint in [
        ("data", np.ones((3, 12, 12)), "`data` must be Nx3xHxW"),
        ("data", np.ones((1, 4, 12, 12)), "`data` must be Nx3xHxW"),
        ("data", np.ones((0, 3, 12, 12)), "`data` must be Nx3xHxW"),
        ("data", np.ones((1, 3, 12, 5)), "`c`"),
        ("data", np.full((1, 3, 12, 12), np.nan), "`data` holds NaN"),
        ("words", [0, 3], "`table`.* out of range"),
        ("words", [-1, 0], "`table`.* out of range"),
        ("words", [np.inf, 0], "`table`.* out of range"),
        ("rois", [[1, 0, 0, 4, 4]], "`regions`.* no image"),
        ("rois", [[0, 0, 0, 1e30, 4]], "`regions`.* no image"),
    ]:
        with pytest.raises(netc.NetcError, match=complaint):
            net(good | {name: value})
    assert_close(net(good), netc.compile(path, target="ir", opt=0).run(good))


def test_a_run_allocates_only_to_grow_and_survives_a_lack_of_memory(model, tmp_path, monkeypatch):
    monkeypatch.setattr(chains, "LARGE_BYTES", 1)
    compiled_c(model(sweep(5, layers=6)), input_shapes=ANY_SIZE).save(tmp_path / "model.c")
    assert ".window =" in (tmp_path / "model.c").read_text()
    flags = *SANITIZE, "-O0", *only(NATIVE), "-I."
    run("cc", *flags, HERE / "memory.c", "-o", "memory", "-lm", "-pthread", cwd=tmp_path)
    run(tmp_path / "memory", cwd=tmp_path)


def test_separate_nets_run_at_once(model, tmp_path):
    compiled = compiled_c(model(*SMALL), input_shapes=ANY_SIZE)
    source, *_ = compiled.save(tmp_path / "m.c")
    nets = [BuiltNet(source, threads) for threads in (1, 2)]
    samples = [random_inputs(compiled, N=2, H=side, W=90) for side in range(60, 100)]
    expected = [nets[0](sample)["c"].tobytes() for sample in samples]
    with ThreadPoolExecutor() as threads:
        results = threads.map(lambda net: [net(x)["c"].tobytes() for x in samples], nets)
        assert list(results) == [expected] * 2


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_all_instruction_sets_build_without_warnings(model, tmp_path, compiler):
    compiled_c(model(sweep(0)), input_shapes=ANY_SIZE).save(tmp_path / "m.c")
    run(compiler, "-O2", "-std=c11", *STRICT, "-c", "m.c", cwd=tmp_path)


def test_two_models_link_into_one_cpp_program(model, tmp_path):
    for stem in ("face-v1.2", "3d"):
        compiled_c(model(*SMALL), embed_weights=True).save(tmp_path / f"{stem}.c")
        run("cc", *only(NATIVE), *STRICT, "-c", f"{stem}.c", cwd=tmp_path)
    (tmp_path / "main.cpp").write_text(
        """#include "face-v1.2.h"
        #include "3d.h"
        int main() {
            face_v1_2_net *face;
            net_3d_net *other;
            return face_v1_2_open(&face, nullptr, 1) || net_3d_open(&other, nullptr, 1);
        }"""
    )
    run("c++", *STRICT, "-pedantic", "main.cpp", "face-v1.2.o", "3d.o", "-pthread", cwd=tmp_path)
    run(tmp_path / "a.out")
    assert not list(tmp_path.glob("*.weights"))


def test_names_stay_data(model):
    names = ['*/ #error "', "a\\", "??/", "line\nbreak", "x, y" * 40, "naïve %s ${name} {0}"]
    quoted = [json.dumps(name, ensure_ascii=False) for name in names]
    layers = [f'layer {{ name: {x} type: "TanH" bottom: "data" top: {x} }}' for x in quoted]
    path = model(data(), *layers)
    sample = random_inputs(
        compiled := compiled_c(path, input_shapes={"data": ("int", 3, 8, 8)}), int=2
    )
    assert_close(compiled.run(sample), netc.compile(path, target="ir", opt=0).run(sample))
    assert set(compiled.outputs) == set(names)


def test_only_the_kernels_in_use_are_written(model, tmp_path):
    source, header, _ = compiled_c(model(data(), pool("p", "data"))).save(tmp_path / "m.c")
    assert "Kernel max_pool" in source.read_text()
    assert [
        x for x in ("void microkernel", "run_winograd", "top_k(") if x in source.read_text()
    ] == []
    assert "Input 0: `data`, 2x3x8x8" in header.read_text()


def test_writing_needs_no_compiler_and_running_says_that_it_does(cli, lenet, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    assert cli(lenet, "-O2", "-o", "lenet.c")[0] == 0
    for command in ("verify", "bench"):
        status, _, complaint = cli(command, lenet, "--target=c")
        assert (status, "a compiler, and `CC` names `no-such-cc`" in complaint) == (1, True)


def test_verify_bench_and_golden(cli, lenet):
    assert cli("verify", lenet, "-O2", "--target=c")[0] == 0
    status, table, _ = cli("bench", lenet, "-O2", "--target=c", "--rounds=2")
    assert (status, "conv1" in table) == (0, True)
    assert cli("golden", "record", lenet, "-O2", "--target=c", "-o", "set")[0] == 0
    assert cli("golden", "check", "set")[0] == 0
