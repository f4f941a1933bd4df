"""Whatever goes wrong, the earlier outputs stay whole and netc says one line."""

import hashlib
import os
import random
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import command

from netc import NetcError
from netc.formats import safetensors
from netc.support import files
from netc.support.files import saving


@pytest.fixture
def earlier(tmp_path, lenet, monkeypatch):
    """A folder with the outputs of an earlier build, which must be all that it ever holds."""
    monkeypatch.chdir(tmp_path)
    folder = Path("out")
    folder.mkdir()
    contents = {"m.py": "model", "m.safetensors": "weights"}
    files.save({folder / name: [text.encode()] for name, text in contents.items()})
    yield folder
    assert {path.name: path.read_text() for path in folder.iterdir()} == contents


@pytest.fixture
def ctrl_c():
    """A shell starts its background jobs with SIGINT ignored, and Python leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def start(*words, **settings):
    command = [sys.executable, "-m", "netc", *words]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **settings)


def test_a_disk_that_fills_up_between_the_model_and_its_weights(earlier, lenet):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    words = ["-o", "out/m.py", "--manifest", "out/new/m.json"]
    done = command(
        lenet, *words, preexec_fn=limit, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert done.returncode == 1
    assert done.stderr == "error[cannot-write]: cannot write `out/m.safetensors`: File too large\n"


def test_a_read_only_folder(earlier, lenet, needs):
    as_a_user = []
    if os.geteuid() == 0:  # who may write anywhere
        needs("setpriv")
        as_a_user = ["setpriv", "--bounding-set=-dac_override"]
    earlier.chmod(0o555)
    words = [*as_a_user, sys.executable, "-m", "netc", lenet, "-o", "out/m.py"]
    done = subprocess.run(words, capture_output=True, text=True)
    earlier.chmod(0o755)
    assert done.returncode == 1
    assert done.stderr == "error[cannot-write]: cannot write `out/m.py`: Permission denied\n"


def test_ctrl_c_while_the_weights_are_written(cli, earlier, lenet, monkeypatch, ctrl_c):
    def interrupted(tensors, metadata):
        yield b"half"
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(safetensors, "chunks", interrupted)
    assert cli(lenet, "-o", "out/m.py") == (130, "", "netc: interrupted\n")


def test_a_kill_leaves_no_draft(earlier):
    script = """if True:
        import pathlib, signal
        from netc.support import files
        files.save({pathlib.Path("out/m.py"): map(signal.raise_signal, [signal.SIGTERM])})
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 143


def test_ctrl_c_cannot_part_a_model_from_its_weights(tmp_path, monkeypatch, ctrl_c):
    replace = Path.replace

    def interrupted(self, target):
        signal.raise_signal(signal.SIGINT)
        return replace(self, target)

    paths = [tmp_path / "m.py", tmp_path / "m.safetensors"]
    files.save({path: [b"old"] for path in paths})
    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        files.save({path: [b"new"] for path in paths})
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new", b"new"]


def test_a_failed_rename_puts_the_others_back(earlier, monkeypatch):
    replace = Path.replace

    def refused(self, target):
        if target.name == "m.safetensors":
            raise PermissionError(1, "Operation not permitted")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", refused)
    with pytest.raises(NetcError, match=r"m\.safetensors`: Operation not permitted"):
        files.save({earlier / name: [b"new"] for name in ("m.py", "extra", "m.safetensors")})


@pytest.mark.parametrize("words", [["compile", "-o", "-"], ["info"]])
def test_a_closed_pipe(lenet, words):
    reader, writer = os.pipe()
    os.close(reader)
    done = start(*words, lenet, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


def test_standard_output_on_a_full_disk(lenet, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    with (tmp_path / "table.txt").open("w") as file:
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        done = start("info", lenet, stdout=file, preexec_fn=limit, env=env)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "too large" in done.stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--manifest", "lenet.caffemodel"], "is an input"),
        (["--depfile", "out/../out/m.safetensors"], "named for two outputs"),
        (["--depfile", "out/m.py"], "named for two outputs"),
        (["--manifest", "out"], "it is a folder"),
        (["--manifest", "lenet.prototxt/m.json"], "Not a directory"),
        (["--manifest", "x" * 300], "too long"),
    ],
)
def test_a_companion_that_cannot_be_written_stops_them_all(cli, earlier, lenet, words, complaint):
    status, _, err = cli(lenet, "-o", "out/m.py", *words)
    assert status == 1 and complaint in err and err.count("error[") == 1


def test_a_link_stays_a_link_and_a_mode_stays(cli, lenet):
    real, link = Path("real.onnx"), Path("link.onnx")
    real.touch(0o600)
    link.symlink_to(real)
    assert cli(lenet, "-o", link)[0] == 0
    assert link.is_symlink() and real.stat().st_size and real.stat().st_mode & 0o777 == 0o600


def test_the_nets_name_chooses_no_file(cli, lenet, tmp_path):
    for target in ("onnx", "caffe2", "dot"):
        assert cli(lenet, "--target", target, "--name", "../up/x")[0] == 0
    assert {path.stem for path in tmp_path.iterdir()} == {"lenet"}
    assert not (tmp_path.parent / "up").exists()


def test_chunks_of_any_length_are_written_and_hashed_whole(tmp_path):
    lengths = (3, 0, 9 << 20, 1, 3 << 20, 3 << 20, 5)
    chunks, path = [random.Random(n).randbytes(n) for n in lengths], tmp_path / "m.onnx"
    whole = b"".join(chunks)
    with path.open("wb") as stream:
        assert saving._write(stream, chunks) == hashlib.sha256(whole).hexdigest()
    assert path.read_bytes() == whole
