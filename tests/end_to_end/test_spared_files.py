"""Which files netc replaces, in every command and target."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, command

import netc

# The words after the model, and a file that they write without naming it.
UNNAMED = [
    ("compile", "", "lenet.onnx"),
    ("compile", "-o out/", "out/lenet.onnx"),
    ("compile", "--target torch", "lenet.py"),
    ("compile", "-o m.py", "m.safetensors"),
    ("compile", "--target triton -o m.py", "m.safetensors"),
    ("compile", "--target c", "lenet.c"),
    ("compile", "-o m.c", "m.h"),
    ("compile", "-o m.c", "m.weights"),
    ("compile", "-o m.c --embed-weights", "m.h"),
    ("compile", "-o m.prototxt", "m.caffemodel"),
    ("compile", "--target caffe2 -o out", "out/init_net.pb"),
    ("compile", "-o m.pb", "m.init.pb"),
    ("compile", "--target dot", "lenet.dot"),
    ("compile", "--target ir -o out/", "out/lenet.ir"),
    ("compile", "--target onnx -o notes.txt", "notes.txt"),
    ("compile", "-o m.onnx --depfile Makefile", "Makefile"),
    ("compile", "-o m.onnx --manifest notes", "notes"),
    ("run", f"--input {ROOT}/examples/lenet/digit.png -o out/", "out/lenet.npz"),
    ("dump", "", "lenet.npz"),
    ("dump", "-o out/", "out/lenet.npz"),
    ("dump", "--format binaryproto -o out/", "out/prob"),
]

# A plug-in runs in the middle of a build, after the model was read.
TAMPERING = """
import os, pathlib
from netc.plugin import lowers

@lowers("Meanwhile")
def meanwhile(layer, x):
    path = pathlib.Path({name!r})
    {action}
    return x
"""


@pytest.fixture(params=["attributes", "cache"])
def stamps(request, monkeypatch, tmp_path_factory):
    """Both kinds of file system."""

    def unsupported(*arguments):
        raise OSError(95, "Operation not supported")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    for name in ("setxattr", "getxattr") if request.param == "cache" else ():
        monkeypatch.setattr(os, name, unsupported, raising=False)


def listing():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(("verb", "words", "name"), UNNAMED)
def test_a_file_of_the_users_is_spared(cli, lenet, verb, words, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("mine")
    before = listing()
    status, _, err = cli(verb, lenet, *words.split())
    assert status == 1 and f"error[overwrites-file]: this would replace `{name}`" in err
    assert listing() == before
    assert cli(verb, lenet, *words.split(), "--force")[0] == 0
    assert listing()[name] != b"mine"
    assert cli(verb, lenet, *words.split(), "--reinit", "--name", "other")[0] == 0


@pytest.mark.parametrize(
    "words", ["-o m.onnx", "-o M.ONNX", "--target caffe2 --format text -o m.pbtxt", "--depfile m.d"]
)
def test_a_typed_path_with_a_suitable_suffix_is_replaced(cli, lenet, words):
    typed = Path(words.split()[-1])
    typed.write_text("mine")
    assert cli(lenet, *words.split())[0] == 0 and typed.read_bytes() != b"mine"


def test_the_suffix_of_a_links_target_must_suit_too(cli, lenet):
    Path("tuned.caffemodel").write_text("mine")
    Path("m.onnx").symlink_to("tuned.caffemodel")
    assert cli(lenet, "-o", "m.onnx")[0] == 1 and Path("m.onnx").read_text() == "mine"


def test_an_output_is_netcs_until_one_bit_changes(cli, lenet, stamps):
    weights = Path("m.safetensors")
    assert cli(lenet, "-o", "m.py")[0] == 0
    weights.touch()
    assert cli(lenet, "-o", "m.py", "--reinit")[0] == 0
    status = weights.stat()
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x7f")
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert cli(lenet, "-o", "m.py")[0] == 1
    assert sorted(listing()) == ["lenet.caffemodel", "lenet.prototxt", "m.py", "m.safetensors"]


def test_a_file_that_windows_holds_names_its_holder_and_stays_netcs(
    cli, lenet, stamps, monkeypatch
):
    def refused(self, target, replace=Path.replace):
        if target.suffix != ".caffemodel":
            return replace(self, target)
        (fault := PermissionError(13, "Access is denied")).winerror = 5
        raise fault

    assert cli(lenet, "-o", "m.prototxt")[0] == 0
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refused)
        assert "another program" in cli(lenet, "-o", "m.prototxt", "--reinit")[2]
        loaded = netc.compile("m.prototxt")
        with pytest.raises(netc.NetcError, match="this program loaded"):
            netc.compile(lenet, target="caffe", reinit="ip2").save("m.prototxt")
    assert loaded.inputs and cli(lenet, "-o", "m.prototxt", "--reinit")[0] == 0


def test_a_copy_without_stamps_is_known_by_its_bytes_or_its_manifest(cli, lenet, monkeypatch):
    assert cli(lenet, "-o", "a/m.py", "--manifest", "a/m.json")[0] == 0
    for copy in "bcd":
        shutil.copytree("a", copy, copy_function=shutil.copyfile)
    assert cli(lenet, "-o", "b/m.py")[0] == 0
    assert cli(lenet, "-o", "c/m.py", "--reinit")[0] == 1
    assert cli(lenet, "-o", "d/m.py", "--reinit", "--manifest", "d/m.json")[0] == 0


@pytest.mark.parametrize("words", ["-o lenet.prototxt", "-o lenet.caffemodel", "--target caffe"])
def test_force_replaces_no_input(cli, lenet, words):
    before = listing()
    status, _, err = cli(lenet, *words.split(), "--force")
    assert status == 1 and "is an input" in err and listing() == before


def test_an_input_with_an_equals_sign_is_an_input(cli, lenet):
    np.save("lr=0.1.npy", np.ones((1, 1, 28, 28)))
    assert (
        "is an input" in cli("dump", lenet, "--input", "lr=0.1.npy", "-o=lr=0.1.npy", "--force")[2]
    )


@pytest.mark.parametrize(
    "words", ["-o m.caffemodel", "-o m.tflite", "--target torch -o m.pt", "--target onnx -o m.py"]
)
def test_a_suffix_of_another_format_is_refused(cli, lenet, words):
    before = listing()
    status, _, err = cli(lenet, *words.split())
    assert status == 1 and "not the format being written" in err and listing() == before


@pytest.mark.parametrize("name", ["m.wasm", "m.tar.gz", "m.onxx"])
def test_an_unknown_suffix_chooses_no_target(cli, lenet, name):
    assert cli(lenet, "-o", name)[0] == 1 and not Path(name).exists()
    assert cli(lenet, "--target=onnx", "-o", "m.onnx.tmp")[0] == 0


@pytest.mark.parametrize("name", ["model", "weights", "mean", "plugins", "set_blobs", "path"])
def test_a_nul_in_a_path_is_a_netc_error(lenet, name):
    given = {"model": lenet, name: {"ip2": "a\0.npy"} if name == "set_blobs" else "a\0.py"}
    with pytest.raises(netc.NetcError, match=r"NUL|null"):
        path = given.pop("path", None)
        netc.compile(**given, target="torch").save(path)


def test_a_dash_is_standard_output_or_an_error(lenet, cli):
    before = listing()
    words = [sys.executable, "-m", "netc", "dump", lenet, "-o", "-"]
    assert subprocess.run(words, capture_output=True).stdout.startswith(b"PK")
    assert cli(lenet, "--target", "torch", "-o", "-")[0] == 1
    assert cli("dump", lenet, "--format", "binaryproto", "-o", "-")[0] == 2
    assert cli("golden", "record", lenet, "-o", "-")[0] == 2
    assert listing() == before
    assert cli(lenet, "-o", "./-")[0] == 0 and Path("-").is_file()


def test_standard_output_by_its_path_is_not_replaced(lenet):
    with (lenet.parent / "redirected").open("w+b") as file:
        words = [sys.executable, "-m", "netc", lenet, "-q", "-o", "/dev/stdout"]
        assert subprocess.run(words, stdout=file).returncode == 0
        file.seek(0)
        assert file.read() == netc.compile(lenet).save(lenet.parent / "m.onnx")[0].read_bytes()


@pytest.mark.parametrize("words", ["compile --target c", "dump --format binaryproto"])
def test_no_companion_is_put_beside_a_stream(cli, lenet, words):
    os.mkfifo("pipe")
    before = listing()
    status, _, err = cli(*words.split(), lenet, "-o", "pipe")
    assert status == 1 and "cannot be the stream" in err and listing() == before
    with pytest.raises(netc.NetcError, match="cannot be the stream"):
        netc.compile(lenet, target="torch").save("pipe")


@pytest.mark.parametrize("words", ["--output=", "--manifest=out/", "--depfile=out/", "--depfile=-"])
def test_a_path_that_names_no_file_is_bad_usage(cli, lenet, words):
    before = listing()
    assert cli(lenet, words)[0] == 2 and listing() == before


def test_save_follows_the_same_rules(lenet, tmp_path):
    compiled = netc.compile(lenet, target="torch")
    assert compiled.save(f"{tmp_path}/out/")[0] == tmp_path / "out/lenet.py"
    (tmp_path / "m.safetensors").write_text("mine")
    for name, complaint in (("m.py", "would replace"), ("m.pt", "not the format")):
        with pytest.raises(netc.NetcError, match=complaint):
            compiled.save(tmp_path / name)
    assert len(compiled.save(tmp_path / "m.py", force=True)) == 2


def test_drafts_are_cleared_once_their_build_is_dead(cli, lenet):
    script = """if True:
        import pathlib
        from netc.support import files
        files.save({pathlib.Path("m.onnx"): map(input, ["writing\\n"])})
    """
    Path(".notes.0123abcd.new").touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", script], **pipes) as other:
        other.stdout.readline()
        assert cli(lenet, "-o", "m.onnx")[0] == 0
        assert len([*Path().glob(".m.onnx.*")]) == 1
        other.send_signal(signal.SIGKILL)
    assert cli(lenet, "-o", "m.onnx")[0] == 0
    assert [path.name for path in Path().glob(".*")] == [".notes.0123abcd.new"]


@pytest.mark.parametrize(
    ("name", "action", "words"),
    [
        ("lenet.caffemodel", "os.truncate(path, 0)", "compile"),
        ("lenet.caffemodel", "os.truncate(path, 0)", "compile --dtype float16"),
        ("lenet.caffemodel", "path.write_bytes(bytes(path.stat().st_size))", "compile"),
        ("lenet.caffemodel", "path.write_bytes(bytes(path.stat().st_size))", "dump"),
        ("lenet.prototxt", "path.write_text(path.read_text() + '#')", "compile"),
        ("meanwhile.py", "path.write_text('')", "compile"),
        ("lenet.caffemodel", "os.truncate(path, 0)", "compile --target c"),
    ],
)
def test_a_source_that_changes_meanwhile_is_named(cli, lenet, name, action, words):
    last = 'layer { name: "m" type: "Meanwhile" bottom: "prob" top: "m" }'
    lenet.write_text(lenet.read_text() + last)
    Path("meanwhile.py").write_text(TAMPERING.format(name=name, action=action))
    done = command(*words.split(), lenet.name, "--plugin", "meanwhile.py")
    assert done.returncode == 1 and f"[source-changed]: `{name}`" in done.stderr
    assert not [*Path().glob("*.onnx*"), *Path().glob("*.npz*")]


def test_a_program_may_change_all_but_the_mapped_weights(lenet, tmp_path):
    compiled = netc.compile(lenet)
    lenet.write_text("")
    compiled.save(tmp_path / "m.onnx")
    lenet.with_suffix(".caffemodel").write_text("")
    with pytest.raises(netc.NetcError, match=r"lenet\.caffemodel` changed"):
        compiled.save(tmp_path / "m.onnx")
