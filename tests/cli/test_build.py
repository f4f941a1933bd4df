import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, command, conv, data

import netc
from netc.cli import COMMANDS, command_parser, console

PLUGIN = """
from netc.plugin import lowers

@lowers("Twice")
def twice(layer, x):
    return 2 * x
"""

PLAIN_TO_BOTH = "a#b$(c) d:größe (1)]{x},+@!~.bin"


def run(*words):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def touch(path):
    time.sleep(0.05)  # file times move in ticks
    path.touch()


def test_the_summary(cli, lenet):
    status, out, err = cli("lenet.prototxt", "-O2")
    assert (status, out) == (0, "")
    assert [line.strip() for line in err.splitlines()] == [
        "weights  lenet.caffemodel (16,250 parameters)",
        "input  data (1x1x28x28)",
        "output  prob (1x10)",
        f"wrote  lenet.onnx ({Path('lenet.onnx').stat().st_size / 1000:.1f} kB)",
    ]
    assert cli(lenet, "--quiet") == (0, "", "")


def test_the_summary_leaves_out_long_formulas(cli, lenet):
    err = cli(lenet, "--input-shape", "data=N,1,H,W", "--outputs", "conv1,pool2")[2]
    assert "conv1 (Nx8x(H - 4)x(W - 4))" in err and "pool2 (Nx16x?x?)" in err


def test_warnings_as_errors_and_as_json(cli, model):
    path = model(data(), conv("conv", "data"))
    status, _, err = cli(path, "--werror", "--diagnostics", "json")
    assert status == 1 and not Path("net.onnx").exists()
    assert [json.loads(err)[key] for key in ("severity", "code")] == ["error", "untrained"]
    status, _, err = cli(path, "--diagnostics", "json")
    assert status == 0 and json.loads(err)["severity"] == "warning"
    assert "untrained: fillers (112 parameters, seed 0)" in cli(path)[2]


def test_one_warning_is_accepted_by_its_code(cli, model):
    path = model(data(), conv("conv", "data"))
    assert cli(path, "--werror", "--accept", "crop-offset")[0] == 1
    status, _, err = cli(path, "--werror", "--accept", "crop-offset,untrained")
    assert status == 0 and err.startswith("note[untrained]")
    assert cli(path, "--werror", "--accept", "untrained", "--quiet") == (0, "", "")
    assert cli(path, "--outputs", "typo", "--accept", "unknown-blob")[0] == 1


@pytest.mark.parametrize("words", ["compile", "run", "dump", "info", "verify", "golden record"])
def test_the_weights_may_follow_the_model(cli, lenet, words):
    shutil.copy(ROOT / "examples/lenet/digit.png", ".")
    Path("far").mkdir()
    lenet.with_suffix(".caffemodel").rename("far/w.bin")
    given = ["--input", "digit.png"] if words in ("run", "dump") else []
    status, _, err = cli(*words.split(), lenet, "--werror", "far/lost.bin")
    assert status == 1 and "far/lost.bin" in err
    assert cli(*words.split(), lenet, "far/w.bin", "--werror", *given)[0] == 0


@pytest.mark.parametrize(
    "words",
    [
        *("-w a -w b", "a -w b", "-w a b", "a b", "--mean a --mean b"),
        *("--reinit a --reinit b", "--verify --against a --against b"),
    ],
)
def test_a_second_file_or_edit_is_not_dropped(cli, lenet, words):
    status, _, err = cli(lenet, *words.split())
    assert status == 2 and " b" in err.splitlines()[-1]


def test_progress_shows_only_on_a_terminal(cli, lenet, monkeypatch):
    monkeypatch.setattr(console, "_PATIENCE", -1)
    monkeypatch.setenv("TERM", "xterm")
    plain = cli(lenet, "--verify")[2]
    assert "\r" not in plain
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(sys.stderr, "fileno", lambda: 2)
    monkeypatch.setattr(os, "get_terminal_size", lambda _: os.terminal_size((80, 24)))
    *progress, last = cli(lenet, "--verify")[2].split("\r\x1b[K")
    assert last == plain and not any("\n" in line for line in progress)
    for task in ("compiling", "running the unoptimised IR", "writing lenet.onnx"):
        assert any(task in line for line in progress)


def test_the_same_bytes_in_any_folder_and_process(tmp_path):
    script = """if True:
        import sys
        from netc.cli import main
        for target in ("onnx", "c", "torch", "triton", "caffe2", "caffe", "ir", "dot"):
            model = f"{sys.argv[1]}/net.prototxt"
            assert not main([model, "-O2", f"--target={target}", "-o", f"out/{target}"])
        assert not main([model, "--reinit", "-o", "out/fresh.onnx", "--manifest", "out/m.json"])
    """
    results = []
    for seed, folder in enumerate([tmp_path / "a", tmp_path / "b/c d"]):
        shutil.copytree(ROOT / "golden/residual", folder / "model")
        source, env = [folder / "model", "model"][seed], os.environ | {"PYTHONHASHSEED": str(seed)}
        subprocess.run([sys.executable, "-c", script, source], cwd=folder, env=env, check=True)
        written = filter(Path.is_file, (folder / "out").rglob("*"))
        results.append({path.relative_to(folder): path.read_bytes() for path in written})
    assert len(results[0]) == 16 and results[0] == results[1]


def test_the_manifest(cli, lenet):
    np.save("mean.npy", np.ones(1))
    assert cli(lenet, "-o", "out/m.py", "--mean", "mean.npy", "--manifest", "out/m.json")[0] == 0
    manifest = json.loads(Path("out/m.json").read_text())
    assert (manifest["version"], manifest["netc"]) == (1, netc.__version__)
    assert {"target": "torch", "opt": 1, "mean": "../mean.npy"}.items() <= manifest[
        "options"
    ].items()
    entries = manifest["sources"] + manifest["outputs"]
    sources = ["../lenet.prototxt", "../lenet.caffemodel", "../mean.npy"]
    assert [entry["path"] for entry in entries] == [*sources, "m.py", "m.safetensors"]
    for entry in entries:
        assert (
            entry["sha256"] == hashlib.sha256(Path("out", entry["path"]).read_bytes()).hexdigest()
        )


def test_the_depfile_has_all_that_was_read(cli, lenet):
    np.save("x.npy", np.ones((1, 1, 28, 28)))
    Path("layers.py").write_text(PLUGIN)
    words = ["--plugin", "layers.py", "--verify", "--input", "data=x.npy", "--depfile", "m.d"]
    assert cli("lenet.prototxt", *words)[0] == 0
    rule = Path("m.d").read_text().replace("\\\n", "").splitlines()[0].split()
    assert rule == ["lenet.onnx:", "lenet.prototxt", "lenet.caffemodel", "layers.py", "x.npy"]


@pytest.mark.parametrize(
    ("tool", "name", "flags"),
    [
        ("make", PLAIN_TO_BOTH, []),
        ("ninja", PLAIN_TO_BOTH, []),
        ("make", "a[1]*?&'\"^<>`.bin", ["--depfile-for", "make"]),
        ("make", "a[1].bin", ["--depfile-for", "make"]),
        ("ninja", "~a[1]=(b)", ["--depfile-for", "ninja"]),
    ],
)
def test_a_file_name_stays_data_in_the_depfile(cli, lenet, needs, tool, name, flags):
    needs(tool)
    weights = lenet.with_suffix(".caffemodel").rename(name)
    Path("a1.bin").touch()  # which a wildcard would match
    assert cli("lenet.prototxt", "-w", name, "--depfile", "m.d", *flags)[0] == 0
    Path("Makefile").write_text("lenet.onnx:\n\ttouch $@\ninclude m.d\n")
    Path("build.ninja").write_text(
        "rule r\n command = touch $out\n depfile = m.d\nbuild lenet.onnx: r\n"
    )
    run(tool)
    assert "touch" not in run(tool)
    touch(weights)
    assert "touch" in run(tool)
    weights.unlink()
    assert "touch" in run(tool)


def test_an_odd_folder_above_the_project_stays_out_of_the_depfile(cli, lenet, monkeypatch):
    project = lenet.parent / "O'Brien & Co [old]"
    project.mkdir()
    for file in lenet.parent.glob("lenet.*"):
        file.rename(project / file.name)
    monkeypatch.chdir(project)
    assert cli(project / lenet.name, "--depfile", "m.d")[0] == 0
    assert Path("m.d").read_text().split()[:3] == ["lenet.onnx:", "\\", "lenet.prototxt"]


@pytest.mark.parametrize("name", [*(f"a{x}b" for x in ";=\n*|&'\"^<>`["), "lib(a)", ".IGNORE"])
def test_a_name_that_make_or_ninja_would_misread_is_refused(cli, lenet, name):
    lenet.with_suffix(".caffemodel").rename(name)
    status, _, err = cli(lenet, "-w", name, "--depfile", "m.d")
    assert status == 1 and "a depfile cannot name" in err
    assert not Path("m.d").exists() and not Path("lenet.onnx").exists()


@pytest.mark.parametrize("tool", ["make", "cmake"])
def test_the_examples_rebuild_only_when_they_must(tmp_path, needs, tool):
    root = tmp_path / "my project"
    for name in ("build", "lenet"):
        shutil.copytree(ROOT / "examples" / name, root / name)
    if tool == "make":
        needs("make")
        build, output = ("make", "-C", root / "build"), root / "build/lenet.onnx"
    else:
        needs("cmake", "ninja")
        run("cmake", "-G", "Ninja", "-S", root / "build", "-B", root / "out")
        build, output = ("ninja", "-C", root / "out"), root / "out/lenet.onnx"
    run(*build)
    first, contents = output.stat().st_mtime_ns, output.read_bytes()
    run(*build)
    assert output.stat().st_mtime_ns == first
    touch(root / "lenet/lenet.caffemodel")
    run(*build)
    assert output.stat().st_mtime_ns > first and output.read_bytes() == contents


@pytest.mark.parametrize(
    ("generator", "tool", "arguments", "companions"),
    [
        ("Ninja", "ninja", "gen/net.v2.c", ["gen/net.v2.h", "gen/net.v2.weights"]),
        ("Unix Makefiles", "make", "net.c", ["net.h", "net.weights"]),
        ("Ninja", "ninja", "net.c --embed-weights", ["net.h"]),
        ("Ninja", "ninja", "net.py", ["net.safetensors"]),
    ],
)
def test_cmake_knows_the_companions_as_outputs(
    lenet, needs, generator, tool, arguments, companions
):
    needs("cmake", tool)
    output, *options = arguments.split()
    (lenet.parent / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(companions NONE)
        include("{ROOT}/examples/build/netc.cmake")
        netc_compile({output} lenet.prototxt {" ".join(options)})
        add_custom_target(models ALL DEPENDS {" ".join(companions)})
    """)
    out = lenet.parent / "out"
    run("cmake", "-G", generator, "-S", lenet.parent, "-B", out)
    run(tool, "-C", out)
    assert "Generating" not in run(tool, "-C", out)
    (out / companions[-1]).unlink()
    run(tool, "-C", out)
    assert all((out / name).is_file() for name in companions)
    touch(lenet.with_suffix(".caffemodel"))
    assert "Generating" in run(tool, "-C", out)


@pytest.mark.parametrize("words", ["", "compile", "verify", "info", "golden", "golden record"])
def test_help_imports_nothing_heavy(words):
    done = command(*words.split(), "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "argparse" in imported
    assert not imported & {"numpy", "lark", "onnx"}


@pytest.mark.parametrize("words", [*COMMANDS, "golden record", "golden check"])
def test_help_is_short_and_its_examples_parse(cli, words, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    short, whole = (cli(*words.split(), flag)[1] for flag in ("--help", "--help-all"))
    assert short.count("\n") <= 45 and "--help-all" in short and len(whole) >= len(short)
    for example in re.findall(r"^  netc (.*)", short, re.M):
        command_parser(words.split()[0]).parse_args(example.removeprefix(words.split()[0]).split())


def test_output_that_its_encoding_cannot_hold_is_escaped(model):
    done = command(
        "info", model(data(name="\u5c42")), env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.returncode == 0 and "\\u5c42" in done.stdout


def test_a_plain_compile_imports_no_checks(lenet):
    done = command(lenet, cwd=lenet.parent, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "numpy" in imported
    assert not imported & {"netc.tools", "netc.driver.outline", "netc.cli.manifest", "onnxruntime"}
