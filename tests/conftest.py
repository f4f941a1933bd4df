import os
import shutil

import pytest

from netc.cli import main

if not shutil.which("nvidia-smi"):
    os.environ.setdefault("TRITON_INTERPRET", "1")


@pytest.fixture
def model(tmp_path):
    """Writes its arguments as one prototxt, and returns the path."""

    def write(*layers, name="net.prototxt"):
        path = tmp_path / name
        path.write_text("".join(layers), encoding="utf-8")
        return path

    return write


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `netc` in this process and in an empty folder. Returns (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as stop:
            status = stop.code
        return (status, *capsys.readouterr())

    return run
